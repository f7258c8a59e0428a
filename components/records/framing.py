"""TFRecord framing: a length, its checksum, the record, its checksum. The checksums are masked CRC-32C."""

import numpy as np

from ..system.private.numba_parts import HAS_CRC_INSTRUCTION, crc_instruction, kernel, load8, store8
from .kernels import readonly_view

HEADER = 12  # Bytes before a record: 8 of length, and 4 of the length's checksum.
FOOTER = 4  # Bytes after a record: its checksum.

# Why `find_frames` stopped.
NO_DAMAGE = 0
BAD_LENGTH = 1
BAD_CONTENT = 2

_CRC32C_POLYNOMIAL = 0x82F63B78
_MASK_DELTA = 0xA282EAD8  # TensorFlow rotates a checksum and adds this.


def _crc_tables() -> np.ndarray:
    """The tables of the slicing-by-8 algorithm. Row k advances a CRC by one byte that k more bytes follow."""
    tables = np.zeros((8, 256), np.uint64)
    remainder = np.arange(256, dtype=np.uint64)
    for row in tables:
        for _ in range(8):
            shifted = remainder >> np.uint64(1)
            remainder = np.where(remainder & np.uint64(1), shifted ^ np.uint64(_CRC32C_POLYNOMIAL), shifted)
        row[:] = remainder
    return tables


_TABLES = _crc_tables()


@kernel
def _checksum(data: np.ndarray, start: int, end: int) -> int:
    """The masked CRC-32C of `data[start:end]`."""
    crc = np.uint64(0xFFFFFFFF)
    while start + 8 <= end:
        word = load8(data, start)
        if HAS_CRC_INSTRUCTION:
            crc = crc_instruction(crc, word)
        else:
            word ^= crc
            crc = np.uint64(0)
            for byte in range(8):
                crc ^= _TABLES[7 - byte, (word >> np.uint64(8 * byte)) & np.uint64(255)]
        start += 8
    for position in range(start, end):
        crc = _TABLES[0, (crc ^ np.uint64(data[position])) & np.uint64(255)] ^ (crc >> np.uint64(8))
    unmasked = np.int64(crc) ^ 0xFFFFFFFF
    rotated = (unmasked >> 15) | (unmasked << 17)
    return (rotated + _MASK_DELTA) & 0xFFFFFFFF


@kernel
def write_frame(out: np.ndarray, start: int, end: int) -> int:
    """Writes the header and the footer around the record at `out[start + HEADER : end]`.

    Returns where the frame ends. The 4 bytes after it are overwritten too, so `out` must have them.
    """
    store8(out, start, np.uint64(end - start - HEADER))
    crc = _checksum(out, start, start + 8)
    for byte in range(4):
        out[start + 8 + byte] = (crc >> (8 * byte)) & 255
    store8(out, end, np.uint64(_checksum(out, start + HEADER, end)))
    return end + FOOTER


@kernel
def _stored_checksum(data: np.ndarray, end: int) -> int:
    """The checksum in the 4 bytes before `end`."""
    return np.int64(load8(data, end - 8) >> np.uint64(32))


@kernel
def _find_bounds(data: np.ndarray, check_content: bool, bounds: np.ndarray) -> tuple[int, int]:
    """Fills `bounds` for `find_frames`. Returns the number of frames, and the damage that follows them."""
    count = 0
    start = 0
    bounds[0] = 0
    while start + HEADER <= len(data):
        length = np.int64(load8(data, start))
        if length < 0 or _checksum(data, start, start + 8) != _stored_checksum(data, start + HEADER):
            return count, BAD_LENGTH
        if length > len(data) - start - HEADER - FOOTER:
            break
        end = start + HEADER + length
        if check_content and _checksum(data, start + HEADER, end) != _stored_checksum(data, end + FOOTER):
            return count, BAD_CONTENT
        start = end + FOOTER
        count += 1
        bounds[count] = start
    return count, NO_DAMAGE


def find_frames(data: np.ndarray, check_content: bool = True) -> tuple[np.ndarray, int]:
    """The bounds of the complete, valid frames that `data` starts with, and what is wrong with the next.

    Frame i is `data[bounds[i] : bounds[i + 1]]`. A last frame that is merely incomplete gives `NO_DAMAGE`.
    """
    bounds = np.empty(len(data) // (HEADER + FOOTER) + 2, np.int64)
    count, damage = _find_bounds(data, check_content, bounds)
    return bounds[: count + 1].copy(), damage


def frame(record: bytes | memoryview) -> np.ndarray:
    """One record with its header and footer, as uint8."""
    content = readonly_view(record)
    out = np.empty(HEADER + len(content) + 8, np.uint8)
    out[HEADER : HEADER + len(content)] = content
    end = write_frame(out, 0, HEADER + len(content))
    return out[:end]
