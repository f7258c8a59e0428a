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
from .framing import BAD_LENGTH, FOOTER, HEADER, NO_DAMAGE, find_frames
from .kernels import readonly_view

SUFFIXES = {"none": "", "gzip": ".gz", "zlib": ".zlib"}  # Stock TFX knows GZIP by this suffix.
MAX_RECORD_BYTES = 256 << 20  # A record is held whole, so this bounds the memory.
_WINDOW_BITS = {"gzip": 31, "zlib": 15}  # How zlib's interface names the two containers.
_PIECE_BYTES = 1 << 18  # Fed to the compressor at a time. ISA-L's output depends on the sizes that it is fed.
_BATCH_BYTES = 1 << 22  # Read or decompressed at a time.
_COPY_AGAIN = "Copy or write the file again."


def shard_name(prefix: str, index: int, count: int, compression: str = "none") -> str:
    """A file name such as `prefix-00002-of-00010.gz`."""
    return f"{prefix}-{index:05d}-of-{count:05d}{SUFFIXES[compression]}"


class ShardWriter:
    """Compresses and hashes a stream of frames. The bytes written do not depend on how the stream is cut."""

    def __init__(self, file: BinaryIO, compression: str = "none", level: int = 1, hashed: bool = True) -> None:
        self._file = file
        self._pending = bytearray()  # Less than a piece, waiting to be compressed.
        self._digest = hashlib.sha256() if hashed else None
        self._compressor: Any = None
        if compression != "none":
            library: Any = zlib
            if 1 <= level <= 3:  # ISA-L is several times faster than zlib, and has levels up to 3.
                library = isal_zlib
            self._compressor = library.compressobj(level, zlib.DEFLATED, _WINDOW_BITS[compression])

    def write(self, frames: np.ndarray) -> None:
        """Appends framed records, given as uint8. The caller may reuse the array afterwards."""
        rest = frames.data
        if self._compressor is None:
            self._put(rest)
            return
        while len(self._pending) + len(rest) >= _PIECE_BYTES:
            needed = _PIECE_BYTES - len(self._pending)
            piece: Any = rest[:needed]
            if self._pending:
                piece = self._pending + piece
            self._put(self._compressor.compress(piece))
            self._pending = bytearray()
            rest = rest[needed:]
        self._pending += rest

    def finish(self) -> str:
        """Writes what is left, and returns the file's SHA-256, or "" if it was not hashed. The file stays open."""
        if self._compressor is not None:
            self._put(self._compressor.compress(self._pending) + self._compressor.flush())
        if self._digest is None:
            return ""
        return self._digest.hexdigest()

    def _put(self, content: Any) -> None:
        self._file.write(content)
        if self._digest:
            self._digest.update(content)


def starts_with_frame(head: bytes) -> bool:
    """Whether `head` starts with a record's length and that length's checksum."""
    if len(head) < HEADER:
        return False
    _, damage = find_frames(readonly_view(head[:HEADER]))
    return damage == NO_DAMAGE


def compression_of(head: bytes) -> str:
    """How a file that starts with `head` is compressed, whatever its name: "none", "gzip" or "zlib"."""
    if starts_with_frame(head):
        return "none"
    if head[:3] == b"\x1f\x8b\x08":
        return "gzip"
    has_zlib_header = len(head) >= 8 and head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0
    if not has_zlib_header:
        return "none"
    decompressor = zlib.decompressobj()
    try:  # Text can start with the same two bytes.
        content = decompressor.decompress(head, 64)
    except zlib.error:
        return "none"
    if len(content) >= HEADER or decompressor.eof:
        return "zlib"
    return "none"


def decompressed_pieces(file: BinaryIO, compression: str, name: str, max_bytes: int = _BATCH_BYTES) -> Iterator[bytes]:
    """The content of a GZIP or ZLIB file, in pieces of up to `max_bytes` that may be empty.

    Concatenated streams are read one after another. Raises `DataError`, which calls the file `name`.
    """
    decompressor = None  # None between streams.
    data = b""
    stream = f"{name}: the {compression.upper()} stream"
    try:
        while True:
            data = data or file.read(_PIECE_BYTES)
            if not data:
                break
            if decompressor is None:
                data = data.lstrip(b"\0")  # Padding may follow a stream.
                if not data:
                    continue
                decompressor = isal_zlib.decompressobj(_WINDOW_BITS[compression])
            has_more_output = True
            while has_more_output:
                piece = decompressor.decompress(data, max_bytes)
                yield piece
                data = decompressor.unconsumed_tail
                has_more_output = len(piece) == max_bytes and not decompressor.eof
            if decompressor.eof:
                data = decompressor.unused_data
                decompressor = None
    except isal_zlib.error:
        raise DataError(f"{stream} is corrupt before offset {file.tell():,}. {_COPY_AGAIN}") from None
    if decompressor is not None:
        raise DataError(f"{stream} is truncated at offset {file.tell():,}. {_COPY_AGAIN}")


@dataclass(frozen=True)
class Frames:
    """Whole frames: frame i is `data[bounds[i] : bounds[i + 1]]`, and `data` starts at `offset` in its stream."""

    data: np.ndarray
    bounds: np.ndarray
    offset: int

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def record(self, index: int) -> bytes:
        """A copy of one record, without its frame."""
        return self.data[self.bounds[index] + HEADER : self.bounds[index + 1] - FOOTER].tobytes()


def read_frames(
    path: str, start: int = 0, end: int | None = None, name: str = "", check_content: bool = True, piece: int = 0
) -> Iterator[Frames]:
    """The frames of a file in batches of a few megabytes, each valid until the next is read.

    `start` and `end` are frame boundaries in an uncompressed file. With `piece`, a batch has about that many bytes.
    A damaged file raises `DataError`, which calls it `name`, after the frames before the damage.
    """
    name = name or path
    batch_bytes = piece or _BATCH_BYTES
    with files.reader(path, reads_ahead=not piece) as file:
        compression = "none"
        if start == 0:
            compression = compression_of(file.read(4096))
        file.seek(start)
        pieces = None
        if compression != "none":
            pieces = (content for content in decompressed_pieces(file, compression, name, batch_bytes) if content)
        buffer = np.empty(3 * batch_bytes, np.uint8)
        filled = 0
        offset = start  # Of the buffer in the stream.
        while True:
            if filled + batch_bytes > len(buffer):
                buffer = np.concatenate([buffer, buffer])
            if pieces is None:
                wanted = batch_bytes
                if end is not None:
                    wanted = min(batch_bytes, end - offset - filled)
                added = file.readinto(buffer[filled : filled + wanted].data)  # type: ignore[attr-defined]
            else:
                content = next(pieces, b"")
                added = len(content)
                buffer[filled : filled + added] = readonly_view(content)
            filled += added
            if pieces is not None and added and filled < batch_bytes:
                continue
            data = readonly_view(buffer[:filled])
            bounds, damage = find_frames(data, check_content)
            used = int(bounds[-1])
            if used:
                yield Frames(data, bounds, offset)
            left_over = filled - used
            is_at_end = not added
            if damage or (is_at_end and left_over) or left_over > MAX_RECORD_BYTES:
                raise _damage_error(name, offset + used, damage, is_at_end)
            if is_at_end:
                return
            buffer[:left_over] = buffer[used:filled].copy()
            filled = left_over
            offset += used


def _damage_error(name: str, offset: int, damage: int, is_at_end: bool) -> DataError:
    """The error for a record that fails a checksum, is cut short by the file's end, or else is too large."""
    record = f"{name}: the record at offset {offset:,}"
    if damage:
        part = "length" if damage == BAD_LENGTH else "content"
        return DataError(f"{record} is corrupt: its {part} fails its checksum. {_COPY_AGAIN}")
    if is_at_end:
        return DataError(f"{record} is truncated. {_COPY_AGAIN}")
    return DataError(f"{record} is over the limit of {MAX_RECORD_BYTES >> 20} MiB. Write smaller records.")
