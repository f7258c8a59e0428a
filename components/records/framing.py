"""TFRecord framing: a length, its checksum, the record, its checksum. The checksums are masked CRC-32C."""

import numpy as np

from ..system.private.numba_parts import HAS_CRC_INSTRUCTION, crc_instruction, kernel, load8, store8
from .kernels import readonly_view

HEADER, FOOTER = 12, 4
WHOLE, BAD_LENGTH, BAD_CONTENT = 0, 1, 2


def _crc_tables() -> np.ndarray:
    """Row k advances a CRC by one byte that k more bytes follow."""
    tables = np.zeros((8, 256), np.uint64)
    remainder = np.arange(256, dtype=np.uint64)
    for row in tables:
        for _ in range(8):
            remainder = (remainder >> np.uint64(1)) ^ ((remainder & np.uint64(1)) * np.uint64(0x82F63B78))
        row[:] = remainder
    return tables


_TABLES = _crc_tables()


@kernel
def checksum(data: np.ndarray, start: int, end: int) -> int:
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
    for at in range(start, end):
        crc = _TABLES[0, (crc ^ np.uint64(data[at])) & np.uint64(255)] ^ (crc >> np.uint64(8))
    plain = np.int64(crc) ^ 0xFFFFFFFF
    return (((plain >> 15) | (plain << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@kernel
def seal(out: np.ndarray, start: int, end: int) -> int:
    """Frames the record at `out[start + HEADER : end]`, and returns where the frame ends. Needs 4 bytes to spare."""
    store8(out, start, np.uint64(end - start - HEADER))
    crc = checksum(out, start, start + 8)
    for byte in range(4):
        out[start + 8 + byte] = (crc >> (8 * byte)) & 255
    store8(out, end, np.uint64(checksum(out, start + HEADER, end)))
    return end + FOOTER


@kernel
def _stored(data: np.ndarray, end: int) -> int:
    """The checksum that ends at `end`."""
    return np.int64(load8(data, end - 8) >> np.uint64(32))


@kernel
def _walk(data: np.ndarray, check_content: bool, starts: np.ndarray) -> tuple[int, int]:
    count, at = 0, 0
    starts[0] = 0
    while at + HEADER <= len(data):
        length = np.int64(load8(data, at))
        if length < 0 or checksum(data, at, at + 8) != _stored(data, at + HEADER):
            return count, BAD_LENGTH
        if length > len(data) - at - HEADER - FOOTER:
            break
        end = at + HEADER + length
        if check_content and checksum(data, at + HEADER, end) != _stored(data, end + FOOTER):
            return count, BAD_CONTENT
        at = end + FOOTER
        count += 1
        starts[count] = at
    return count, WHOLE


def find_frames(data: np.ndarray, check_content: bool = True) -> tuple[np.ndarray, int]:
    """The boundaries of the whole, sound frames that `data` starts with, and any fault of the next."""
    starts = np.empty(len(data) // (HEADER + FOOTER) + 2, np.int64)
    count, fault = _walk(data, check_content, starts)
    return starts[: count + 1].copy(), fault


def frame(record: bytes | memoryview) -> np.ndarray:
    content = readonly_view(record)
    out = np.empty(HEADER + len(content) + 8, np.uint8)
    out[HEADER : HEADER + len(content)] = content
    return out[: seal(out, 0, HEADER + len(content))]
