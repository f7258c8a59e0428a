"""File access for local paths, and through Beam's file systems for URLs. Beam is imported only for a URL.

fsspec and pyarrow.fs cannot stand in for Beam here. `beam.args` configures these file systems, as with
`--s3_endpoint_url` or `--hdfs_host`, a user may register more, and a cluster's workers have no others.

A bucket has no folders, only names that share a start, and its rename is a copy and a delete.
"""

import contextlib
import errno
import functools
import glob
import hashlib
import importlib.util
import io
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

from ..system.errors import ConfigError
from .downloads import Download
from .private.beam_parts import allow_empty_upload, has_file_system_options
from .private.bucket_parts import remote, sharing_a_client

Item = TypeVar("Item")
Result = TypeVar("Result")
_AT_ONCE = 16
_settings: list[str] = []
_has_set_options = False


def is_local(path: str) -> bool:
    return "://" not in path


def configure(beam_args: Sequence[str]) -> None:
    """Beam's file systems take settings, such as `--s3_endpoint_url`, from these arguments."""
    _settings[:] = beam_args


@functools.lru_cache(maxsize=1)
def _options(beam_args: tuple[str, ...]) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    return PipelineOptions(list(beam_args))


def _system(url: str) -> Any:
    global _has_set_options
    from apache_beam.io.filesystems import FileSystems

    if url.startswith("s3://") and not importlib.util.find_spec("boto3"):
        raise ConfigError(f"{url}: reading S3 needs boto3. Install Rowmill with its aws extra: EXTRAS=aws.")
    # S3's file system fails without options, even empty ones. A worker has those of its job, which must stay.
    if _settings or _has_set_options or not has_file_system_options():
        _has_set_options = True
        FileSystems.set_options(_options(tuple(_settings)))
    try:
        return sharing_a_client(FileSystems.get_filesystem(url))
    except ValueError:
        raise ConfigError(
            f"{url}: Beam has no file system for {url.partition('://')[0]}:// here. Give a local path, or install "
            "the extra of apache-beam that reads it: gcp, aws or azure."
        ) from None


@contextlib.contextmanager
def _present(url: str) -> Iterator[Any]:
    """The file system, for work on a file that should exist. Each has its own error for one that does not."""
    system = _system(url)
    try:
        yield system
    except Exception:
        if system.exists(url):
            raise
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None


def reader(path: str, reads_ahead: bool = True) -> BinaryIO:
    if is_local(path):
        return open(path, "rb")
    with _present(path) as system:
        if path.startswith(("gs://", "s3://")):
            return io.BufferedReader(Download(remote(system, path), reads_ahead))
        return system.open(path, compression_type="uncompressed")


def writer(path: str) -> BinaryIO:
    if not is_local(path):
        file = _system(path).create(path, compression_type="uncompressed")
        if path.startswith("s3://"):
            allow_empty_upload(file)
        return file
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return open(path, "wb")


def read(path: str, start: int = 0, count: int = -1) -> bytes:
    with reader(path) as file:
        file.seek(start)
        return file.read(count)


def write(path: str, content: bytes) -> None:
    with writer(path) as file:
        file.write(content)


def copy(source: str, target: str) -> None:
    with reader(source) as old, writer(target) as new:
        shutil.copyfileobj(old, new)


def link_or_copy(source: str, target: str) -> None:
    """A copy of a file that is never written to again. It takes no space on a disk that has hard links."""
    if not is_local(target):
        for *_, error in _system(target).copy([source], [target]) or ():  # For S3, Beam returns its errors.
            if error:
                raise error
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def parallel_map(access: Callable[[Item], Result], items: Sequence[Item], place: str) -> Iterator[Result]:
    """`map` for accesses to files in `place`. A request to a URL mostly waits, so a few are made at once."""
    if is_local(place):
        yield from map(access, items)
        return
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for start in range(0, len(items), _AT_ONCE):
            yield from pool.map(access, items[start : start + _AT_ONCE])


def exists(path: str) -> bool:
    """Whether there is a file or a folder."""
    return os.path.exists(path) if is_local(path) else is_file(path) or bool(_below(path, 1))


def is_file(path: str) -> bool:
    return os.path.isfile(path) if is_local(path) else not path.endswith("/") and _system(path).exists(path)


def absolute(path: str) -> str:
    return os.path.abspath(path) if is_local(path) else path.rstrip("/")


def size(path: str) -> int:
    if is_local(path):
        return os.path.getsize(path)
    with _present(path) as system:
        return system.size(path)


def modified(path: str) -> float:
    if is_local(path):
        return os.path.getmtime(path)
    with _present(path) as system:
        return system.last_updated(path)


def change_stamp(path: str) -> str:
    """Changes with every write. Nobody can put a local file's change time back, nor an object's checksum."""
    if is_local(path):
        found = os.stat(path)
        return f"{found.st_size} {found.st_ino} {found.st_mtime_ns} {found.st_ctime_ns}"
    with _present(path) as system, contextlib.suppress(NotImplementedError):
        return f"{system.size(path)} {system.last_updated(path)} {system.checksum(path)}"
    return uuid.uuid4().hex  # With no checksum, any file may have changed.


def rename(source: str, target: str) -> None:
    if is_local(target):
        os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
        os.replace(source, target)
    else:
        _system(target).rename([source], [target])


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it is there. Of a link, only the link goes."""
    if not is_local(path):
        found = [path] if is_file(path) else _below(path)
        spelled = glob.escape if path.startswith("gs://") else str  # Beam deletes there by pattern.
        plain = [spelled(one) for one in found if not one.endswith("/")]
        list(parallel_map(lambda one: _system(one).delete([one]), plain, path))
        for marker in sorted((one for one in found if one.endswith("/")), reverse=True):
            _system(marker).delete([marker])
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        with contextlib.suppress(FileNotFoundError):  # Another process may be clearing it too.
            os.remove(path)


def walk(folder: str) -> list[str]:
    """Every file below `folder`, sorted."""
    if not is_local(folder):
        return sorted(path for path in _below(folder) if not path.endswith("/"))
    return sorted(os.path.join(at, name) for at, _, names in os.walk(folder, followlinks=True) for name in names)


def by_name(folder: str) -> dict[str, str]:
    """Every file below `folder`, by its name within it. A file in place of the folder has the empty name."""
    found = {path[len(folder) :].lstrip("/"): path for path in walk(folder)}
    return found or ({"": folder} if is_file(folder) else {})


def _below(folder: str, most: int | None = None) -> list[str]:
    """Includes the empty objects, named like `folder/`, with which TensorFlow marks the folders that it makes."""
    return _matching(os.path.join(glob.escape(folder), "**"), most)


def _matching(pattern: str, most: int | None = None) -> list[str]:
    return [found.path for found in _system(pattern).match([pattern], [most])[0].metadata_list]


def sha256(path: str, start: int = 0, count: float = math.inf) -> str:
    """The hash of a file, or of a range of it."""
    digest = hashlib.sha256()
    with reader(path) as file:
        file.seek(start)
        while count and (piece := file.read(int(min(count, 1 << 19)))):
            digest.update(piece)
            count -= len(piece)
    return digest.hexdigest()
