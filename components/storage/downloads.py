"""Reads an object in a bucket by byte ranges, and can cache what it downloads on the local disk.

fsspec's caches do not fit. Its disk cache has no size limit, and gives zeros for a block whose download failed. Its
read-ahead has one fixed size, so either a small read fetches too much or a long one makes too many requests.
"""

import contextlib
import io
import os
import shutil
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import IO, Any

_CACHE_BLOCK_BYTES = 4 << 20  # The disk cache downloads and stores an object in aligned blocks of this size.
_MIN_READ_AHEAD_BYTES = 64 << 10  # Keeps a look at a header or a footer cheap.
_MAX_READ_AHEAD_BYTES = 16 << 20  # What Beam's own readers fetch for every read.
_READ_AHEAD_DIVISOR = 8  # Read-ahead is this fraction of what was read in a row, which bounds the share that is wasted.
_RECENT_RANGES = 3  # Kept in memory, so that seeking back a little downloads nothing again.


@dataclass(frozen=True)
class RemoteObject:
    """One version of an object in a bucket."""

    identity: Hashable  # It changes with the content.
    size: int
    fetch: Callable[[int, int], bytes]  # Downloads every byte from a start up to an end, or raises.


class _DiskCache:
    """Blocks of objects in one temporary file. The file has no name, so a killed process leaves nothing behind."""

    def __init__(self, file: IO[bytes], capacity: int) -> None:
        self._descriptor = file.fileno()
        self._capacity = capacity
        self._reserved_bytes = 0
        self._offsets: dict[Hashable, int] = {}  # Of each stored block in the file.
        self._lock = threading.Lock()
        self._block_locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def read(self, remote: RemoteObject, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end` or the end of that block. Empty if there is no room for the block."""
        block_start = start - start % _CACHE_BLOCK_BYTES
        block_end = min(block_start + _CACHE_BLOCK_BYTES, remote.size)
        key = (remote.identity, block_start)
        with self._lock:
            block_lock = self._block_locks[key]
        with block_lock:
            if key not in self._offsets:
                offset = self._store(remote, block_start, block_end)
                if offset is None:
                    return b""
                self._offsets[key] = offset
        return os.pread(self._descriptor, min(end, block_end) - start, self._offsets[key] + start - block_start)

    def _store(self, remote: RemoteObject, start: int, end: int) -> int | None:
        """Downloads a block into the file. Returns its offset there, or None if there is no room."""
        with self._lock:
            offset = self._reserved_bytes
            self._reserved_bytes += end - start
        if offset + end - start > self._capacity:
            return None
        block = remote.fetch(start, end)
        try:
            if os.pwrite(self._descriptor, block, offset) < len(block):
                return None
        except OSError:  # Other programs have filled the disk.
            self._capacity = 0
            return None
        return offset


_disk_caches: list[_DiskCache] = []  # One for each open `caching_downloads`. All reads use the oldest.


@contextlib.contextmanager
def caching_downloads() -> Iterator[None]:
    """Caches this process's downloads, in up to half of the space that is free for temporary files."""
    with tempfile.TemporaryFile() as file:
        cache = _DiskCache(file, shutil.disk_usage(tempfile.gettempdir()).free // 2)
        _disk_caches.append(cache)
        try:
            yield
        finally:
            _disk_caches.remove(cache)


class RangeReader(io.RawIOBase):
    """A `RemoteObject` as a seekable file. A read is short only at the end of the object."""

    def __init__(self, remote: RemoteObject, reads_ahead: bool = True) -> None:
        self._remote = remote
        self._reads_ahead = reads_ahead
        self._position = 0
        self._recent: deque[tuple[int, bytes]] = deque(maxlen=_RECENT_RANGES)  # Each range's start and content.
        # The bounds of the latest series of adjacent downloads.
        self._series_start = 0
        self._series_end = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._remote.size}
        self._position = origins[whence] + offset
        return self._position

    def readall(self) -> bytes:
        return self.read(max(self._remote.size - self._position, 0)) or b""

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        end = min(self._position + len(target), self._remote.size)
        filled = 0
        while self._position < end:
            available = self._from_recent() or self._download(end)
            piece = available[: end - self._position]
            target[filled : filled + len(piece)] = piece
            filled += len(piece)
            self._position += len(piece)
        return filled

    def _from_recent(self) -> memoryview | None:
        """The rest of a recent range that holds the position, if one does."""
        for start, content in self._recent:
            if start <= self._position < start + len(content):
                return memoryview(content)[self._position - start :]
        return None

    def _download(self, end: int) -> memoryview:
        """At least one byte from the position on. It may stop before `end`, or read ahead beyond it."""
        start = self._position
        if start != self._series_end:
            self._series_start = start
        if self._reads_ahead:
            ahead = (start - self._series_start) // _READ_AHEAD_DIVISOR
            ahead = min(max(ahead, _MIN_READ_AHEAD_BYTES), _MAX_READ_AHEAD_BYTES)
            end = min(max(end, start + ahead), self._remote.size)
        content = b""
        if _disk_caches:
            content = _disk_caches[0].read(self._remote, start, end)
        if not content:
            content = self._remote.fetch(start, end)
        self._recent.append((start, content))
        self._series_end = start + len(content)
        return memoryview(content)
