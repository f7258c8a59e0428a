"""Beam's file systems."""

from typing import Any


def has_file_system_options() -> bool:
    """Whether this process has set any, or is a worker, which has those of its job."""
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.value_provider import RuntimeValueProvider

    return bool(FileSystems._pipeline_options or RuntimeValueProvider.runtime_options)


def allow_empty_upload(file: Any) -> None:
    """Beam uploads an empty file to S3 in no parts, and S3 wants one at least."""
    uploader = file.raw._uploader
    finish = uploader.finish

    def finish_with_a_part() -> None:
        if not (uploader.parts or uploader.buffer):
            uploader._write_to_s3(b"")
        finish()

    uploader.finish = finish_with_a_part
