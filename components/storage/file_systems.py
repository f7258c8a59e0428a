"""Finds Beam's file system for a URL, and lists what it holds. Beam is imported on first use.

fsspec and pyarrow.fs cannot stand in for Beam here. `beam.args` configures these file systems, as with
`--s3_endpoint_url` or `--hdfs_host`, a user may register more, and a cluster's workers have no others.
"""

import contextlib
import errno
import functools
import glob
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..system.errors import ConfigError
from .downloads import RemoteObject
from .private import gcs_parts
from .private.beam_parts import has_file_system_options

_beam_args: list[str] = []
_has_set_options = False  # Whether Beam's options came from here, and so may be replaced.


def configure(beam_args: Sequence[str]) -> None:
    """Sets the arguments, such as `--s3_endpoint_url`, that all later access to URLs in this process uses."""
    _beam_args[:] = beam_args


def file_system_for(url: str) -> Any:
    """A Beam `FileSystem`. Raises `ConfigError` if none is installed for the URL's scheme."""
    from apache_beam.io.filesystems import FileSystems

    scheme = url.partition("://")[0]
    if scheme == "s3" and not importlib.util.find_spec("boto3"):
        raise ConfigError(f"{url}: reading S3 needs boto3. Install Rowmill with its aws extra: EXTRAS=aws.")
    _set_beam_options()
    try:
        system = FileSystems.get_filesystem(url)
    except ValueError:
        raise ConfigError(
            f"{url}: Beam has no file system for {scheme}:// here. Give a local path, or install "
            "the extra of apache-beam that reads it: gcp, aws or azure."
        ) from None
    if scheme == "gs":
        return gcs_parts.with_shared_client(system)
    if scheme == "s3":
        from .private import s3_parts

        return s3_parts.with_shared_client(system)
    return system


@contextlib.contextmanager
def expecting_file(url: str) -> Iterator[Any]:
    """Gives the file system for work on a file that should exist, and raises `FileNotFoundError` if it does not.

    Each of Beam's file systems has an error of its own for a missing file.
    """
    system = file_system_for(url)
    try:
        yield system
    except Exception:
        if system.exists(url):
            raise
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None


def find_remote_object(system: Any, url: str) -> RemoteObject | None:
    """The object, to be read by ranges. None unless it is in GCS or S3."""
    if url.startswith("gs://"):
        return gcs_parts.find_object(system, url)
    if url.startswith("s3://"):
        return system.find_object(url)
    return None


def urls_below(folder: str, limit: int | None = None) -> list[str]:
    """The objects in a folder, at any depth. TensorFlow's folder markers, named like `folder/`, are among them."""
    return urls_matching(os.path.join(glob.escape(folder), "**"), limit)


def folder_names(folder: str) -> list[str]:
    """The names of the folders directly in `folder`. Outside GCS and S3, that takes listing every object below it."""
    prefix = os.path.join(folder, "")
    if folder.startswith("gs://"):
        paths = gcs_parts.common_prefixes(file_system_for(folder), prefix)
    elif folder.startswith("s3://"):
        paths = file_system_for(folder).common_prefixes(prefix)
    else:
        paths = [url.removeprefix(prefix) for url in urls_below(folder)]
    return sorted({path.partition("/")[0] for path in paths if "/" in path})


def urls_matching(pattern: str, limit: int | None = None) -> list[str]:
    """The objects that match a glob, by Beam's rules."""
    (result,) = file_system_for(pattern).match([pattern], [limit])
    return [metadata.path for metadata in result.metadata_list]


def _set_beam_options() -> None:
    """S3's file system fails without options, even empty ones. A worker has those of its job, which must stay."""
    global _has_set_options
    from apache_beam.io.filesystems import FileSystems

    if _beam_args or _has_set_options or not has_file_system_options():
        _has_set_options = True
        FileSystems.set_options(_parse_options(tuple(_beam_args)))


@functools.lru_cache(maxsize=1)
def _parse_options(beam_args: tuple[str, ...]) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    return PipelineOptions(list(beam_args))
