"""Reaches URLs through Beam's file systems. Beam is imported on first use.

fsspec and pyarrow.fs cannot stand in for Beam here. `beam.args` configures these file systems, as with
`--s3_endpoint_url` or `--hdfs_host`, a user may register more, and a cluster's workers have no others.
"""

import contextlib
import dataclasses
import errno
import functools
import glob
import importlib.util
import io
import os
import re
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, BinaryIO

from ..system.errors import ConfigError, RowmillError
from .downloads import RangeReader

CLOUDS = ("gs://", "s3://")  # Their file systems are in private/, and can also read ranges and list folders.
# A user and a password, an access key before a bucket's name, or a signed query. `host:8020/` is no password.
_CREDENTIALS = re.compile(
    r"\w+://[^/]*:(?!\d+/)[^@]*@|(gs|s3)://[^/]*@|.*://.*[?&][\w-]*(sig|signature|secret|token|key|keyid|password)=",
    re.IGNORECASE,
)
_beam_args: list[str] = []
_has_set_options = False  # Whether Beam's options came from here, and so may be replaced.
_cloud_systems: dict[Hashable, Any] = {}
_lock = threading.Lock()


def configure(beam_args: Sequence[str]) -> None:
    """Sets the arguments, such as `--s3_endpoint_url`, that all later access to URLs in this process uses."""
    _beam_args[:] = beam_args


def refuse_credentials(url: str) -> None:
    """Raises `ConfigError` for a URL with a secret in it, as paths are recorded and shown. It does not repeat it."""
    if _CREDENTIALS.match(url):
        raise ConfigError(
            f"A {url.partition('://')[0]}:// URL holds credentials, which would be recorded. Take them out, and give "
            "them in the environment, such as in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY."
        )


def file_system_for(url: str) -> Any:
    """A Beam `FileSystem`. Raises `ConfigError` if none is installed for the URL's scheme."""
    refuse_credentials(url)
    scheme, _, rest = url.partition("://")
    if scheme == "s3" and not importlib.util.find_spec("boto3"):
        raise ConfigError(f"{url}: reading S3 needs boto3. Install Rowmill with its aws extra: EXTRAS=aws.")
    from apache_beam.io.filesystems import FileSystems

    with _lock:
        options = _beam_options()
        if url.startswith(CLOUDS):
            options_key = options
            if isinstance(options, dict):
                options_key = repr(options)
            key = (scheme, rest.partition("/")[0], options_key, os.getpid())
            if key not in _cloud_systems:
                _cloud_systems[key] = _cloud_system(url, options)
            return _cloud_systems[key]
    try:
        return FileSystems.get_filesystem(url)
    except ValueError:
        raise ConfigError(
            f"{url}: Beam has no file system for {scheme}:// here. Give a local path, or install "
            "the extra of apache-beam that reads it: gcp, aws or azure."
        ) from None


def _beam_options() -> Any:
    """Some file systems fail without options, even empty ones. A worker has those of its job, which must stay."""
    global _has_set_options
    from apache_beam.io.filesystems import FileSystems

    from .private.beam_parts import file_system_options

    if _beam_args or _has_set_options or not file_system_options():
        _has_set_options = True
        FileSystems.set_options(_parse_options(tuple(_beam_args)))
    return file_system_options()


@functools.lru_cache(maxsize=1)
def _parse_options(beam_args: tuple[str, ...]) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    return PipelineOptions(list(beam_args))


def _cloud_system(url: str, options: Any) -> Any:
    if url.startswith("gs://"):
        from .private.gcs_parts import SharedClientGcs

        return SharedClientGcs(options, url)
    from .private.s3_parts import SharedClientS3

    return SharedClientS3(options)


@contextlib.contextmanager
def accessing(url: str) -> Iterator[Any]:
    """Gives the URL's file system. Whatever a cloud's library raises becomes Beam's `OSError`, which names the URL."""
    from apache_beam.io.filesystem import BeamIOError

    try:
        yield file_system_for(url)
    except (RowmillError, FileNotFoundError, BeamIOError):
        raise
    except Exception as error:
        raise BeamIOError("A request failed", {url: str(error) or type(error).__name__}) from error


@contextlib.contextmanager
def expecting_file(url: str) -> Iterator[Any]:
    """Like `accessing`, but raises `FileNotFoundError` if the work failed as the file does not exist."""
    with accessing(url) as system:
        try:
            yield system
        except Exception as error:
            if isinstance(error, FileNotFoundError) or system.exists(url):
                raise
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None


def open_url(url: str, reads_ahead: bool) -> BinaryIO:
    """Opens an object for seekable reading."""
    with expecting_file(url) as system:
        if not url.startswith(CLOUDS):
            return system.open(url, compression_type="uncompressed")
        remote = system.find_object(url)

    def fetch(start: int, end: int) -> bytes:
        with accessing(url):
            return remote.fetch(start, end)

    return io.BufferedReader(RangeReader(dataclasses.replace(remote, fetch=fetch), reads_ahead))


class _RawUpload(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self._url = url
        self._position = 0
        self._file: Any = None
        with accessing(url) as system:
            self._file = system.create(url, compression_type="uncompressed")

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        with self._discarding_on_error():
            self._file.write(content)
        self._position += len(content)
        return len(content)

    def close(self) -> None:
        if self._file and not self.closed:
            with self._discarding_on_error():
                self._file.close()
        super().close()

    def discard(self) -> None:
        """Ends the upload. One that is left open would publish its part when it is garbage collected."""
        if self.closed:
            return
        super().close()
        with contextlib.suppress(Exception):  # The error that led here is the one to show.
            if self._url.startswith(CLOUDS):
                file_system_for(self._url).cancel_upload(self._file)
            else:
                self._file.close()

    @contextlib.contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        try:
            with accessing(self._url):
                yield
        except BaseException:
            self.discard()
            raise


class Upload(io.BufferedWriter):
    """An object that appears when it is closed. In GCS and S3 it does not if a write or its `with` block fails."""

    def __init__(self, url: str) -> None:
        self._upload = _RawUpload(url)
        super().__init__(self._upload)

    def __exit__(self, error_type: Any, *_: Any) -> None:
        if error_type:
            self._upload.discard()
        self.close()


def urls_matching(pattern: str, limit: int | None = None) -> list[str]:
    """The objects that match a glob, by Beam's rules."""
    with accessing(pattern) as system:
        (result,) = system.match([pattern], [limit])
    return [metadata.path for metadata in result.metadata_list]


def urls_below(folder: str, limit: int | None = None) -> list[str]:
    """The objects in a folder, at any depth. TensorFlow's folder markers, named like `folder/`, are among them."""
    return urls_matching(os.path.join(glob.escape(folder), "**"), limit)


def folder_names(folder: str) -> list[str]:
    """The names of the folders directly in `folder`. Outside GCS and S3, that takes listing every object below it."""
    prefix = os.path.join(folder, "")
    if folder.startswith(CLOUDS):
        with accessing(folder) as system:
            paths = system.common_prefixes(prefix)
    else:
        paths = [url.removeprefix(prefix) for url in urls_below(folder)]
    return sorted({path.partition("/")[0] for path in paths if "/" in path})
