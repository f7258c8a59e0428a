# mypy: disable-error-code="assignment, return-value"
"""Protobuf's wire format, for kernels: varints and length-prefixed fields.

A `tf.train.Example` nests five length-prefixed messages, shown here with their field numbers. Numbers are packed.
Example{1: Features{1: entry{1: name, 2: Feature{1|2|3: List{1: values}}}}}
"""

from collections.abc import Sequence

import numpy as np

from ..system.private.numba_parts import inlined, kernel, store8

# A feature's kind is the number of the field that holds its list in a `tf.train.Feature`.
BYTES = 1
FLOAT = 2
INT64 = 3
FIELDS = {"bytes": BYTES, "float": FLOAT, "int64": INT64}

# A tag is a field's number, shifted left by 3 bits, and one of these wire types.
_VARINT = 0
_FIXED64 = 1
LENGTH_PREFIXED = 2
_FIXED32 = 5
FIELD_1_TAG = 1 << 3 | LENGTH_PREFIXED
FIELD_2_TAG = 2 << 3 | LENGTH_PREFIXED

# An entry with one value is "short" if its name and value take at most this many bytes. Each of its lengths is then
# below 128 and takes one byte, so its five tags and five lengths take `SHORT_OVERHEAD` bytes.
MAX_SHORT_BYTES = 119
SHORT_OVERHEAD = 10
_TEMPLATE_BYTES = 136  # Room for the longest prefix, in whole 8-byte words.


def scalar_templates(names: Sequence[bytes], kinds: Sequence[int] | np.ndarray) -> np.ndarray:
    """Templates for the prefix of short entries, which is all that precedes the value. The shape is (names, 2, bytes).

    The prefix of a value of `size` bytes is `template[0] + size * template[1]`. A name too long for it gets zeros.
    """
    templates = np.zeros((len(names), 2, _TEMPLATE_BYTES), np.uint8)
    for template, name, kind in zip(templates, names, kinds, strict=True):
        length = len(name)
        if length > MAX_SHORT_BYTES:
            continue
        template[0, : length + SHORT_OVERHEAD] = [
            *(FIELD_1_TAG, length + 8),  # The entry.
            *(FIELD_1_TAG, length, *name),
            *(FIELD_2_TAG, 4),  # The Feature.
            *(kind << 3 | LENGTH_PREFIXED, 2),  # Its list.
            *(FIELD_1_TAG, 0),  # The value.
        ]
        lengths_around_value = [1, length + 5, length + 7, length + 9]
        template[1, lengths_around_value] = 1
    return templates


@inlined
def varint_size(value: int) -> int:
    """How many bytes `value` takes as a varint. A negative number takes 10."""
    if 0 <= value < 1 << 28:  # Adding the comparisons avoids branches that the processor would mispredict.
        return 1 + (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21)
    size = 10
    while value > 0 and value >> (7 * size - 7) == 0:
        size -= 1
    return size


@inlined
def put_varint(out: np.ndarray, position: int, value: int) -> int:
    """Writes a varint, and returns where it ends. Up to 7 bytes after that are overwritten too."""
    size = varint_size(value)
    if size <= 4:
        seven_bit_groups = value & 0x7F | value << 1 & 0x7F00 | value << 2 & 0x7F0000 | value << 3 & 0x7F000000
        continuation_bits = 0x808080 >> (32 - 8 * size)
        store8(out, position, np.uint64(seven_bit_groups | continuation_bits))
    else:
        for byte in range(size):
            continuation_bit = np.uint64(128 * (byte < size - 1))  # Branch-free, for speed.
            out[position + byte] = (np.uint64(value) >> np.uint64(7 * byte)) & np.uint64(127) | continuation_bit
    return position + size


@kernel
def open_field(out: np.ndarray, position: int, number: int, length: int) -> int:
    """Writes the tag and the length of field `number`, and returns where its `length` bytes of content go."""
    out[position] = number << 3 | LENGTH_PREFIXED
    return put_varint(out, position + 1, length)


@inlined
def field_size(length: int) -> int:
    """The bytes of a field with `length` bytes of content, counting its tag and its length."""
    return 1 + varint_size(length) + length


@inlined
def next_varint(data: np.ndarray, position: int, end: int) -> tuple[int, int]:
    """The varint at `position`, and where it ends. That is beyond `end` if it is cut short or too long."""
    value = 0
    shift = 0
    while position < end and shift < 64:
        byte = np.int64(data[position])
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, position
        shift += 7
    return 0, end + 1


@inlined
def next_field(data: np.ndarray, position: int, end: int) -> tuple[int, int, int]:
    """The tag of the field at `position`, and the start and end of its content. The tag is -1 if it is malformed."""
    # The common case: a length-prefixed field whose tag and length take one byte each.
    if position + 2 <= end and data[position] & 0x87 == LENGTH_PREFIXED and data[position + 1] < 128:
        tag = np.int64(data[position])
        length = np.int64(data[position + 1])
        start = position + 2
    else:
        tag, start = next_varint(data, position, end)
        wire_type = tag & 7
        if wire_type == LENGTH_PREFIXED:
            length, start = next_varint(data, start, end)
        elif wire_type == _VARINT:
            length = next_varint(data, start, end)[1] - start
        elif wire_type == _FIXED32:
            length = np.int64(4)
        elif wire_type == _FIXED64:
            length = np.int64(8)
        else:
            length = np.int64(-1)
    if length < 0 or length > end - start or tag < 8:  # No field has the number 0.
        return -1, end, end
    return tag, start, start + length
