# mypy: disable-error-code="assignment, return-value"
"""Protobuf's varints and length-prefixed fields, for kernels."""

from collections.abc import Sequence

import numpy as np

from ..system.private.numba_parts import inlined, kernel, store8

BYTES, FLOAT, INT64 = 1, 2, 3  # The fields of a `tf.train.Feature`.
FIELDS = {"bytes": BYTES, "float": FLOAT, "int64": INT64}
SHORT = 119  # Up to this many bytes of name and value, every length in a scalar feature takes one byte.


def scalar_templates(names: Sequence[bytes], kinds: Sequence[int] | np.ndarray) -> np.ndarray:
    """For each feature, what precedes an empty value, and what each byte of value adds: (features, 2, bytes)."""
    templates = np.zeros((len(names), 2, 136), np.uint8)
    for template, name, kind in zip(templates, names, kinds, strict=True):
        if len(name) <= SHORT:
            template[0, : len(name) + 10] = [10, len(name) + 8, 10, len(name), *name, 18, 4, kind << 3 | 2, 2, 10, 0]
            template[1, [1, len(name) + 5, len(name) + 7, len(name) + 9]] = 1
    return templates


@inlined
def varint_size(value: int) -> int:
    if 0 <= value < 1 << 28:
        return 1 + (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21)
    size = 10
    while value > 0 and value >> (7 * size - 7) == 0:
        size -= 1
    return size


@inlined
def put_varint(out: np.ndarray, at: int, value: int) -> int:
    size = varint_size(value)
    if size <= 4:
        spread = (value & 0x7F) | (value << 1 & 0x7F00) | (value << 2 & 0x7F0000) | (value << 3 & 0x7F000000)
        store8(out, at, np.uint64(spread | 0x808080 >> (32 - 8 * size)))
    else:
        for byte in range(size):
            more = np.uint64(128 * (byte < size - 1))
            out[at + byte] = (np.uint64(value) >> np.uint64(7 * byte)) & np.uint64(127) | more
    return at + size


@kernel
def open_field(out: np.ndarray, at: int, number: int, length: int) -> int:
    out[at] = number << 3 | 2
    return put_varint(out, at + 1, length)


@inlined
def wrapped(length: int) -> int:
    return 1 + varint_size(length) + length


@inlined
def next_varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A value and where it ends, which is beyond `end` if it is cut short."""
    value, shift = 0, 0
    while at < end and shift < 64:
        byte = np.int64(data[at])
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
        shift += 7
    return 0, end + 1


@inlined
def next_field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """The next field's tag and the bounds of its content. The tag is -1 if the field is malformed."""
    if at + 2 <= end and data[at] & 0x87 == 2 and data[at + 1] < 128:
        tag, start, length = np.int64(data[at]), at + 2, np.int64(data[at + 1])
    else:
        tag, start = next_varint(data, at, end)
        if tag & 7 == 2:
            length, start = next_varint(data, start, end)
        elif tag & 7 == 0:
            length = next_varint(data, start, end)[1] - start
        elif tag & 7 == 5:
            length = np.int64(4)
        elif tag & 7 == 1:
            length = np.int64(8)
        else:
            length = np.int64(-1)
    if length < 0 or length > end - start or tag < 8:
        return -1, end, end
    return tag, start, start + length
