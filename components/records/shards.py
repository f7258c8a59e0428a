"""Writes and reads TFRecord files: uncompressed, GZIP or ZLIB."""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

from ..storage import files
from ..system.errors import DataError
from .framing import BAD_LENGTH, HEADER, WHOLE, find_frames
from .kernels import readonly_view

SUFFIXES = {"none": "", "gzip": ".gz", "zlib": ".zlib"}  # Stock TFX knows GZIP by this suffix.
MAX_RECORD_BYTES = 256 << 20
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_PIECE = 1 << 18
_BATCH_BYTES = 1 << 22


def shard_name(prefix: str, index: int, count: int, compression: str = "none") -> str:
    return f"{prefix}-{index:05d}-of-{count:05d}{SUFFIXES[compression]}"


class ShardWriter:
    """Compresses and hashes a stream of frames. The bytes written do not depend on how the stream is cut."""

    def __init__(self, file: BinaryIO, compression: str = "none", level: int = 1, hashed: bool = True) -> None:
        self._file, self._pending = file, bytearray()
        self._digest = hashlib.sha256() if hashed else None
        self._deflate: Any = None
        if compression != "none":
            # ISA-L is several times faster than zlib, and has levels up to 3.
            library: Any = isal_zlib if 1 <= level <= 3 else zlib
            self._deflate = library.compressobj(level, zlib.DEFLATED, _WINDOW_BITS[compression])

    def write(self, frames: np.ndarray) -> None:
        rest = frames.data
        if self._deflate is None:
            self._put(rest)
            return
        while len(self._pending) + len(rest) >= _PIECE:  # ISA-L's output depends on the sizes that it is fed.
            needed = _PIECE - len(self._pending)
            self._put(self._deflate.compress(self._pending + rest[:needed] if self._pending else rest[:needed]))
            self._pending, rest = bytearray(), rest[needed:]
        self._pending += rest

    def finish(self) -> str:
        """Writes what is left, and returns the file's SHA-256 if it was hashed."""
        if self._deflate is not None:
            self._put(self._deflate.compress(self._pending) + self._deflate.flush())
        return self._digest.hexdigest() if self._digest else ""

    def _put(self, content: Any) -> None:
        self._file.write(content)
        if self._digest:
            self._digest.update(content)


def starts_with_frame(head: bytes) -> bool:
    return len(head) >= HEADER and find_frames(readonly_view(head[:HEADER]))[1] == WHOLE


def compression_of(head: bytes) -> str:
    """How a file that starts with `head` is compressed, whatever its name."""
    if starts_with_frame(head):
        return "none"
    if head[:3] == b"\x1f\x8b\x08":
        return "gzip"
    if len(head) >= 8 and head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0:
        try:  # Text can start with the same two bytes.
            inflate = zlib.decompressobj()
            return "zlib" if len(inflate.decompress(head, 64)) >= HEADER or inflate.eof else "none"
        except zlib.error:
            pass
    return "none"


def decompressed_pieces(file: BinaryIO, compression: str, name: str) -> Iterator[bytes]:
    """The content of a GZIP or ZLIB file, in bounded pieces. Concatenated streams are read one after another."""
    inflate, data = None, b""
    try:
        while data or (data := file.read(_PIECE)):
            if inflate is None:
                if not (data := data.lstrip(b"\0")):
                    continue
                inflate = isal_zlib.decompressobj(_WINDOW_BITS[compression])
            while len(piece := inflate.decompress(data, _BATCH_BYTES)) == _BATCH_BYTES and not inflate.eof:
                yield piece
                data = inflate.unconsumed_tail
            yield piece
            data, inflate = (inflate.unused_data, None) if inflate.eof else (inflate.unconsumed_tail, inflate)
    except isal_zlib.error:
        fault = f"is corrupt before offset {file.tell():,}"
    else:
        if inflate is None:
            return
        fault = f"is truncated at offset {file.tell():,}"
    raise DataError(f"{name}: the {compression.upper()} stream {fault}. Copy or write the file again.")


@dataclass(frozen=True)
class Frames:
    """Whole frames: frame i is `data[bounds[i] : bounds[i + 1]]`, and `data` starts at `offset` in its stream."""

    data: np.ndarray
    bounds: np.ndarray
    offset: int

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def record(self, index: int) -> bytes:
        return self.data[self.bounds[index] + HEADER : self.bounds[index + 1] - 4].tobytes()


def read_frames(
    path: str, start: int = 0, end: int | None = None, name: str = "", check_content: bool = True, piece: int = 0
) -> Iterator[Frames]:
    """The frames of a file in batches of a few megabytes, each valid until the next is read.

    `start` and `end` are frame boundaries in an uncompressed file. Errors call the file `name`. With `piece`, an
    uncompressed file is read that many bytes at a time.
    """
    name, batch = name or path, piece or _BATCH_BYTES
    with files.reader(path, reads_ahead=not piece) as file:
        compression = compression_of(file.read(4096)) if start == 0 else "none"
        file.seek(start)
        pieces = None if compression == "none" else decompressed_pieces(file, compression, name)
        buffer, filled, offset = np.empty(3 * batch, np.uint8), 0, start
        while True:
            if filled + batch > len(buffer):
                buffer = np.concatenate([buffer, buffer])
            if pieces is None:
                wanted = batch if end is None else min(batch, end - offset - filled)
                added = file.readinto(buffer[filled : filled + wanted].data)  # type: ignore[attr-defined]
            else:
                content = next(filter(None, pieces), b"")
                buffer[filled : filled + (added := len(content))] = readonly_view(content)
            filled += added
            if pieces is not None and added and filled < _BATCH_BYTES:
                continue
            data = readonly_view(buffer[:filled])
            bounds, fault = find_frames(data, check_content)
            used = int(bounds[-1])
            if used:
                yield Frames(data, bounds, offset)
            if fault or (not added and used < filled) or filled - used > MAX_RECORD_BYTES:
                raise _damaged(name, offset + used, fault, truncated=not added)
            if not added:
                return
            buffer[: filled - used] = buffer[used:filled].copy()
            filled, offset = filled - used, offset + used


def _damaged(name: str, offset: int, fault: int, truncated: bool) -> DataError:
    where = f"{name}: the record at offset {offset:,}"
    if fault:
        part = "length" if fault == BAD_LENGTH else "content"
        return DataError(f"{where} is corrupt: its {part} fails its checksum. Copy or write the file again.")
    if truncated:
        return DataError(f"{where} is truncated. Copy or write the file again.")
    return DataError(f"{where} is over the limit of {MAX_RECORD_BYTES >> 20} MiB. Write smaller records.")
