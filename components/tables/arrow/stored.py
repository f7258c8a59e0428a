"""What a file stores in each column: nested fields under dotted names, and Arrow's many types as a few kinds."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

NUMBERS = frozenset({"integer", "long", "float", "double"})
_LISTS = ("list", "large_list", "fixed_size_list", "list_view", "large_list_view")  # pyarrow 10 lacks some.


class StoredType(NamedTuple):
    """`kind` is empty, boolean, date, time, string, bytes, or one of these:

    - integer; long, for whole numbers that may be beyond int64
    - float; double, for floats that may be integers which had gaps
    - cells, for text that stands for values of any type, as in a CSV
    - unusable, with `what` it is
    """

    kind: str
    is_list: bool = False
    what: str = ""


def is_list(kind: pa.DataType) -> bool:
    return kind.num_fields == 1 and str(kind).partition("<")[0] in _LISTS


def leaves(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[tuple[str, pa.DataType]]:
    for field in fields:
        if types.is_struct(field.type):
            yield from leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.type


def leaf_arrays(names: Iterable[str], arrays: Iterable[pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    """The arrays of `leaves`. Where a struct is null, so are its fields."""
    for name, array in zip(names, arrays, strict=True):
        if types.is_struct(array.type):
            yield from leaf_arrays([f"{name}.{field.name}" for field in array.type], array.flatten())
        else:
            yield name, array


def stored_as(kind: pa.DataType, hides_integers: bool = False) -> StoredType:
    """`hides_integers` is for a writer, such as pandas, that turns a column of integers with gaps into doubles."""
    if isinstance(kind, pa.BaseExtensionType):
        return stored_as(kind.storage_type)
    if types.is_dictionary(kind):
        return stored_as(kind.value_type)
    if is_list(kind):
        item = stored_as(kind.value_type)
        if item.is_list or item.kind == "unusable":
            return StoredType(
                "unusable", what="lists of lists" if is_list(kind.value_type) else f"lists of {item.what}"
            )
        return StoredType(item.kind, is_list=True)
    return StoredType("double") if hides_integers and types.is_float64(kind) else _single(kind)


@functools.lru_cache(maxsize=256)
def _single(kind: pa.DataType) -> StoredType:
    tests = {
        "long": types.is_uint64(kind) or (types.is_decimal(kind) and kind.scale == 0),
        "empty": types.is_null(kind),
        "integer": types.is_integer(kind),
        "float": types.is_floating(kind) or types.is_decimal(kind) or types.is_duration(kind),
        "boolean": types.is_boolean(kind),
        "date": types.is_timestamp(kind) or types.is_date(kind),
        "time": types.is_time(kind),
        "string": str(kind) in ("string", "large_string", "string_view"),
        "bytes": str(kind) in ("binary", "large_binary", "binary_view") or types.is_fixed_size_binary(kind),
    }
    what = "maps" if types.is_map(kind) else "objects" if types.is_struct(kind) else f"values of type {kind}"
    return next((StoredType(name) for name, fits in tests.items() if fits), StoredType("unusable", what=what))
