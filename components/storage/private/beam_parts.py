"""What Beam's file systems have in common and do not make public."""

import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Client = TypeVar("Client")
_shared_clients: dict[Hashable, Any] = {}


def has_file_system_options() -> bool:
    """Whether this process has set options for Beam's file systems, or is a worker, which has those of its job."""
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.value_provider import RuntimeValueProvider

    return bool(FileSystems._pipeline_options or RuntimeValueProvider.runtime_options)


def shared_client(build: Callable[[Any], Client], options: Any) -> Client:
    """`build(options)`, which is called once for each process and set of options. Beam builds a client for each call.

    `options` are Beam's `PipelineOptions`, or on a worker a dict.
    """
    options_key = options
    if isinstance(options, dict):
        options_key = tuple(sorted((name, repr(value)) for name, value in options.items()))
    key = (build, options_key, os.getpid())
    if key not in _shared_clients:
        _shared_clients.setdefault(key, build(options))  # Another thread may have been faster.
    return _shared_clients[key]


def allow_empty_upload(file: Any) -> None:
    """Fixes one of Beam's open uploads to S3. Beam would send an empty file in no parts, and S3 wants one."""
    uploader = file.raw._uploader
    finish = uploader.finish

    def finish_with_a_part() -> None:
        if not (uploader.parts or uploader.buffer):
            uploader._write_to_s3(b"")
        finish()

    uploader.finish = finish_with_a_part
