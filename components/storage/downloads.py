"""Reads an object in a bucket by exact ranges, and can keep what has come on the local disk."""

import contextlib
import io
import os
import shutil
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

_BLOCK, _LEAST_FETCH, _MOST_AHEAD = 4 << 20, 64 << 10, 16 << 20


class Remote(NamedTuple):
    identity: Hashable  # It changes with the content.
    size: int
    fetch: Callable[[int, int], bytes]  # From a start up to an end.


class _KeptBlocks:
    """Blocks of objects in one temporary file, which has no name and so outlives no kill."""

    def __init__(self, file: Any, room: int) -> None:
        self._file, self._room, self._end = file, room, 0
        self._places: dict[Hashable, int] = {}
        self._lock, self._locks = threading.Lock(), defaultdict[Hashable, Any](threading.Lock)

    def read(self, remote: Remote, start: int, end: int) -> bytes:
        """It may stop short, at a block's end."""
        first = start - start % _BLOCK
        key, last = (remote.identity, first), min(first + _BLOCK, remote.size)
        with self._lock:
            own_lock = self._locks[key]
        with own_lock:
            if key not in self._places:
                with self._lock:
                    place, self._end = self._end, self._end + last - first
                if place + last - first > self._room:
                    return b""
                block = remote.fetch(first, last)
                try:
                    if os.pwrite(self._file.fileno(), block, place) < len(block):
                        return b""
                except OSError:  # Others have filled the disk.
                    self._room = 0
                    return b""
                self._places[key] = place
        return os.pread(self._file.fileno(), min(end, last) - start, self._places[key] + start - first)


_keeping: list[_KeptBlocks] = []


@contextlib.contextmanager
def caching_downloads() -> Iterator[None]:
    """Within it, what this process downloads is kept, in up to half of the space that is free for temporary files."""
    with tempfile.TemporaryFile() as file:
        _keeping.append(blocks := _KeptBlocks(file, shutil.disk_usage(tempfile.gettempdir()).free // 2))
        try:
            yield
        finally:
            _keeping.remove(blocks)


class Download(io.RawIOBase):
    """A read gets all the bytes that it asks for. Seeking back into the last ranges fetches nothing again."""

    def __init__(self, remote: Remote, reads_ahead: bool = True) -> None:
        self._remote, self._at, self._most_ahead = remote, 0, _MOST_AHEAD if reads_ahead else 0
        self._held = deque[tuple[int, bytes]](maxlen=3)  # The last ranges, each with its start.
        self._first, self._last = 0, 0  # The ends of what was fetched in a row.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._remote.size)[whence]
        return self._at

    def readall(self) -> bytes:
        return self.read(max(self._remote.size - self._at, 0)) or b""

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self._at
        end = min(start + len(target), self._remote.size)
        while self._at < end:
            held = (memoryview(own)[self._at - at :] for at, own in self._held if 0 <= self._at - at < len(own))
            piece = (next(held, None) or self._fetch(end))[: end - self._at]
            target[self._at - start : self._at - start + len(piece)] = piece
            self._at += len(piece)
        return self._at - start

    def _fetch(self, end: int) -> memoryview:
        """Reading ahead grows with what has been read in a row, so that at most an eighth is wasted."""
        self._first = self._first if self._at == self._last else self._at
        ahead = min(max((self._at - self._first) // 8, _LEAST_FETCH), self._most_ahead)
        end = min(max(end, self._at + ahead), self._remote.size)
        kept = _keeping[0].read(self._remote, self._at, end) if _keeping else b""
        self._held.append((self._at, content := kept or self._remote.fetch(self._at, end)))
        self._last = self._at + len(content)
        return memoryview(content)
