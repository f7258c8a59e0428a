"""Reads, writes, lists and removes files. Every function takes a local path or a URL.

A bucket has no folders, only names that share a prefix, and its rename is a copy and a delete.
"""

import contextlib
import hashlib
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

from .file_systems import Upload, accessing, expecting_file, folder_names, open_url, refuse_credentials, urls_below
from .file_systems import configure as configure

Item = TypeVar("Item")
Result = TypeVar("Result")
_PARALLEL_REQUESTS = 16  # A request to a URL mostly waits, so this may exceed the number of cores.
_CHUNK_BYTES = 1 << 19  # Bounds the memory that hashing and copying take.
_URL_CHUNK_BYTES = 8 << 20  # The same where each read is a request.


def is_local(path: str) -> bool:
    """Whether `path` is not a URL."""
    return "://" not in path


def absolute(path: str) -> str:
    """The absolute path, or the URL, without a trailing slash."""
    if is_local(path):
        return os.path.abspath(path)
    refuse_credentials(path)
    return path.rstrip("/")


def resolve_links(path: str) -> str:
    """Like `absolute`, but follows symbolic links."""
    if is_local(path):
        return os.path.realpath(path)
    return path.rstrip("/")


def reader(path: str, reads_ahead: bool = True) -> BinaryIO:
    """Opens a file for seekable reading. With `reads_ahead`, a bucket sends more than each read asks for."""
    if is_local(path):
        return open(path, "rb")
    return open_url(path, reads_ahead)


def writer(path: str) -> BinaryIO:
    """Creates or empties a file, and makes the folders above it. In a bucket it appears when it is closed."""
    if not is_local(path):
        return Upload(path)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return open(path, "wb")


def read(path: str, start: int = 0, count: int = -1) -> bytes:
    """Up to `count` bytes from the offset `start`. By default, the whole file."""
    with reader(path) as file:
        file.seek(start)
        return file.read(count)


def write(path: str, content: bytes) -> None:
    """Writes a whole file in place. A crash can leave it half written, which `write_atomically` avoids."""
    with writer(path) as file:
        file.write(content)


def copy(source: str, target: str) -> None:
    """Copies a file between any two file systems. Within one bucket it is not downloaded."""
    if not is_local(source) and source.split("/")[:3] == target.split("/")[:3]:
        link_or_copy(source, target)
        return
    with reader(source) as source_file, writer(target) as target_file:
        shutil.copyfileobj(source_file, target_file, _chunk_bytes(source))


def _chunk_bytes(path: str) -> int:
    if is_local(path):
        return _CHUNK_BYTES
    return _URL_CHUNK_BYTES


def link_or_copy(source: str, target: str) -> None:
    """Copies a file within one file system, as a hard link if possible. Neither name may be written to afterwards."""
    if not is_local(target):
        with expecting_file(source) as system:
            for _, _, error in system.copy([source], [target]) or ():  # For Azure, Beam returns its errors.
                if error:
                    raise error
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def rename(source: str, target: str) -> None:
    """Moves a file within one file system, and replaces `target`."""
    if is_local(target):
        os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
        os.replace(source, target)
    else:
        with accessing(target) as system:
            system.rename([source], [target])


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it exists. A link is removed, and not what it points to."""
    if not is_local(path):
        _remove_from_bucket(path)
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        with contextlib.suppress(FileNotFoundError):  # Another process may be removing it too.
            os.remove(path)


def _remove_from_bucket(path: str) -> None:
    def delete(url: str) -> None:
        with accessing(url) as system:
            system.delete([url])

    urls = [path]
    if not is_file(path):
        urls = urls_below(path)
    list(parallel_map(delete, [url for url in urls if not url.endswith("/")], path))
    for marker in sorted((url for url in urls if url.endswith("/")), reverse=True):
        delete(marker)


def exists(path: str) -> bool:
    """Whether there is a file or a folder."""
    if is_local(path):
        return os.path.exists(path)
    return is_file(path) or is_folder(path)


def is_file(path: str) -> bool:
    """Whether there is a regular file, a link to one, or an object."""
    if is_local(path):
        return os.path.isfile(path)
    with accessing(path) as system:
        return not path.endswith("/") and system.exists(path)


def is_folder(path: str) -> bool:
    """Whether there is a folder. In a bucket, one exists while it holds an object."""
    if is_local(path):
        return os.path.isdir(path)
    return bool(urls_below(path, limit=1))


def size(path: str) -> int:
    """A file's size in bytes."""
    if is_local(path):
        return os.path.getsize(path)
    with expecting_file(path) as system:
        return system.size(path)


def modified(path: str) -> float:
    """When a file was last written, in seconds since 1970."""
    if is_local(path):
        return os.path.getmtime(path)
    with expecting_file(path) as system:
        return system.last_updated(path)


def change_stamp(path: str) -> str:
    """A text that changes with every write: nobody can reset a local file's change time, or an object's checksum."""
    if is_local(path):
        status = os.stat(path)
        return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    with expecting_file(path) as system, contextlib.suppress(NotImplementedError):
        return f"{system.size(path)} {system.last_updated(path)} {system.checksum(path)}"
    return uuid.uuid4().hex  # With no checksum, any file may have changed.


def sha256(path: str, start: int = 0, count: float = math.inf) -> str:
    """The hash, in hexadecimal, of up to `count` bytes from the offset `start`. By default, of the whole file."""
    digest = hashlib.sha256()
    with reader(path) as file:
        file.seek(start)
        while count:
            chunk = file.read(int(min(count, _chunk_bytes(path))))
            if not chunk:
                break
            digest.update(chunk)
            count -= len(chunk)
    return digest.hexdigest()


def walk(folder: str) -> list[str]:
    """The path of every file below `folder`, sorted. Links to folders are followed."""
    if not is_local(folder):
        return sorted(url for url in urls_below(folder) if not url.endswith("/"))
    paths = []
    for parent, _, names in os.walk(folder, followlinks=True):
        paths += [os.path.join(parent, name) for name in names]
    return sorted(paths)


def subfolders(folder: str) -> list[str]:
    """The names of the folders directly in `folder`, some of which may be empty. Their files are not listed."""
    if not is_local(folder):
        return folder_names(folder)
    _, names, _ = next(os.walk(folder), ("", [], []))
    return names


def by_name(folder: str) -> dict[str, str]:
    """The paths of `walk`, keyed by their part after `folder`. If `folder` is itself a file, its key is empty."""
    paths = {path[len(folder) :].lstrip("/"): path for path in walk(folder)}
    if not paths and is_file(folder):
        return {"": folder}
    return paths


def parallel_map(access: Callable[[Item], Result], items: Sequence[Item], place: str) -> Iterator[Result]:
    """A lazy `map`, in order, for calls that access files in `place`. If that is a URL, several calls run at once."""
    if is_local(place):
        yield from map(access, items)
        return
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        for start in range(0, len(items), _PARALLEL_REQUESTS):
            yield from pool.map(access, items[start : start + _PARALLEL_REQUESTS])
