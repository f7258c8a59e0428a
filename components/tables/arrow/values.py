"""Takes the values out of Arrow arrays: as the numbers that `Rows` holds, or spelled as a CSV would have them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ...records.kernels import readonly_view
from ...records.rows import binary_array, binary_buffers
from .decimals import decimal_cells, shortest_doubles
from .stored import is_list, stored_as

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def to_plain(array: pa.Array) -> pa.Array:
    """The same values with no dictionary, extension or view, and with text that has 32-bit offsets."""
    kind = array.type
    if types.is_primitive(kind):
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return to_plain(array.storage)
    if types.is_dictionary(kind):
        return to_plain(array.dictionary).take(array.indices)
    if is_list(kind):
        items, bounds = list_items(array)
        return pa.LargeListArray.from_arrays(pa.array(bounds, mask=np.append(~is_valid(array), False)), items)
    if kind == pa.binary(16):
        return _uuids(array)
    wanted = {"string": pa.string(), "bytes": pa.binary()}.get(stored_as(kind).kind, kind)
    return array if wanted == kind else array.cast(wanted)


def _uuids(array: pa.Array) -> pa.BinaryArray:
    """Sixteen bytes are how Parquet and Arrow store a UUID. They become its usual text."""
    data = readonly_view(array.buffers()[1])[16 * array.offset : 16 * (array.offset + len(array))]
    digits = np.insert(readonly_view(data.tobytes().hex().encode()).reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
    cells = binary_array(np.arange(len(array) + 1, dtype=np.int32) * 36, digits.ravel())
    return pc.if_else(array.is_valid(), cells, None)


def is_valid(array: pa.Array) -> np.ndarray:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    bits = np.unpackbits(readonly_view(array.buffers()[0]), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def list_items(array: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The plain items of lists, and their bounds. A value that is no list counts as a list of one."""
    if not is_list(array.type):
        return array.drop_null(), np.concatenate([[0], np.cumsum(is_valid(array))])
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    return to_plain(array.flatten()), np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _raw(array: pa.Array, letter: str) -> np.ndarray:
    """The numbers in an array's buffer. Those of nulls are arbitrary."""
    return readonly_view(array.buffers()[1], f"{letter}{array.type.bit_width // 8}")[
        array.offset : array.offset + len(array)
    ]


def _per_second(kind: pa.DataType) -> int:
    """In pyarrow 10, a type of times that was read from a file has no `unit`."""
    return _PER_SECOND[re.split(r"[][,]", str(kind))[1]]


def integers(array: pa.Array) -> np.ndarray:
    """Integers that fit an int64, booleans, and dates or times as seconds. Those of nulls are arbitrary."""
    kind = array.type
    if types.is_boolean(kind):
        return _raw(array.cast(pa.int8()), "i")
    values = _raw(array, "u" if types.is_unsigned_integer(kind) else "i")
    if types.is_date32(kind):
        return values.astype(np.int64) * 86400
    if types.is_temporal(kind):  # A timestamp is stored in UTC, whatever its zone.
        return values // _per_second(kind)
    return values


def floats(array: pa.Array) -> np.ndarray:
    """Numbers as new float64s, with NaN for null. Each is the number that its decimal text in a CSV would give."""
    kind = array.type
    if types.is_decimal(kind):
        values = _raw(decimal_cells(array).view(pa.string()).cast(pa.float64()), "f").copy()
    elif types.is_float32(kind):
        values = shortest_doubles(_raw(array, "f"))
    elif types.is_duration(kind):
        values = _raw(array, "i") / _per_second(kind)
    else:
        values = (_raw(array, "f") if types.is_floating(kind) else integers(array)).astype(np.float64)
    if array.null_count:
        values[~is_valid(array)] = np.nan
    return values


def as_cells(array: pa.Array) -> pa.BinaryArray:
    """Plain values as cells of text, which are empty for null and NaN. A whole float has no point or exponent."""
    kind = array.type
    if types.is_decimal(kind):
        cells = pc.if_else(array.is_valid(), decimal_cells(array), b"")
    elif types.is_floating(kind) or types.is_duration(kind):
        values = floats(array)
        is_whole = (np.abs(values) < 2.0**63) & (values == np.floor(values))
        whole = pa.array(np.where(is_whole, values, 0).astype(np.int64)).cast(pa.string())
        cells = pc.if_else(pa.array(is_whole), whole, pa.array(values, mask=np.isnan(values)).cast(pa.string()))
    elif types.is_timestamp(kind) or types.is_time(kind):
        has_zone = bool(getattr(kind, "tz", None))
        cells = (array.view(pa.timestamp(kind.unit)) if has_zone else array).cast(pa.string())
        cells = pc.replace_substring_regex(cells, r"(:\d\d)(?:\.0+|(\.\d*[1-9])0*)?$", r"\1\2" + "Z" * has_zone)
    else:
        cells = array if types.is_binary(kind) else array.cast(pa.string())
    cells = cells.view(pa.binary())
    if not cells.null_count:
        return cells
    offsets, data = binary_buffers(cells)
    # A null nearly always has no bytes, and then filling it needs no copy.
    has_filled_null = ((offsets[1:] > offsets[:-1]) > is_valid(cells)).any()
    return cells.fill_null(b"") if has_filled_null else binary_array(offsets, data)
