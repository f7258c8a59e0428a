"""Converts one column of a pandas or Polars frame to Arrow. One that cannot be converted raises, mostly `TypeError`."""

import datetime
import decimal
import numbers
import uuid
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..system import events
from ..system.wording import format_list, quoted
from .arrow.periods import period_starts

# The kinds of cell in a column of objects, with their classes. The first that fits counts.
_CELL_KINDS: dict[str, Any] = {
    "text": str,
    "booleans": (bool, np.bool_),
    "durations": (datetime.timedelta, np.timedelta64),
    "integers": numbers.Integral,
    "floats": (float, np.floating),
    "decimals": decimal.Decimal,
    "times": (datetime.date, np.datetime64),
    "codes": uuid.UUID,
    "lists": (list, tuple, set, frozenset, np.ndarray),
}


def from_pandas(cells: Any, name: str, notes: list[events.Note]) -> Any:
    """A Series as an Arrow array, which may be chunked. `notes` gets a warning if the column `name` mixes types."""
    import pandas

    if isinstance(cells.dtype, pandas.CategoricalDtype):
        categories = from_pandas(pandas.Series(cells.cat.categories), name, notes)
        if isinstance(categories, pa.ChunkedArray):
            categories = categories.combine_chunks()
        codes = cells.cat.codes.to_numpy()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)
    if isinstance(cells.dtype, pandas.SparseDtype):
        cells = cells.sparse.to_dense()
    elif isinstance(cells.dtype, pandas.PeriodDtype):
        return period_starts(pa.array(cells.array.asi8), cells.array.freqstr)
    elif isinstance(cells.dtype, pandas.IntervalDtype):
        return as_pandas_text(cells)
    elif cells.dtype.kind == "c":
        raise TypeError("it holds complex numbers")
    if cells.dtype == object:
        return _from_objects(cells, name, notes)
    return pa.array(cells, from_pandas=True)


def _from_objects(cells: Any, name: str, notes: list[events.Note]) -> Any:
    """Arrow alone goes by the first cell, and so would cut a time off after a date, or take 5 for a time."""
    import pandas

    classes = set(map(type, cells.dropna().to_numpy()))
    if classes == {pandas.Period}:  # Their frequencies may differ.
        return pa.array(cells.map(lambda period: period.start_time, na_action="ignore"), from_pandas=True)
    kinds = set(map(_kind_of_cell, classes))
    if kinds == {"codes"}:
        return as_pandas_text(cells)
    if kinds == {"lists"}:
        return _from_lists(cells, classes)
    if kinds == {"times"}:
        return _from_times(cells, classes)
    if len(kinds) <= 1 and kinds != {"integers"}:
        return pa.array(cells, from_pandas=True)
    if kinds <= {"booleans", "integers"}:
        try:
            return pa.array(cells.where(cells.notna(), 0).to_numpy().astype(np.int64), mask=cells.isna().to_numpy())
        except OverflowError:  # Past 64 bits they are codes.
            return as_pandas_text(cells)
    if kinds <= {"booleans", "integers", "floats", "decimals"}:
        return pa.array(cells.where(cells.notna(), np.nan).astype(float), from_pandas=True)
    mixed = format_list(sorted(cell_class.__name__ for cell_class in classes))
    if "text" not in kinds or kinds & {"lists", "other"}:
        raise TypeError(f"it mixes {mixed}")
    text = f"The frame's column {quoted(name)} mixes {mixed}, so each cell is stored as text. Give it one type."
    notes.append(events.Note(text, warning=True))
    return as_pandas_text(cells)


def _kind_of_cell(cell_class: type) -> str:
    return next((kind for kind, bases in _CELL_KINDS.items() if issubclass(cell_class, bases)), "other")


def _from_lists(cells: Any, classes: set[type]) -> Any:
    if classes & {set, frozenset}:  # Their order differs from process to process.
        cells = cells.map(lambda cell: sorted(cell) if isinstance(cell, set | frozenset) else cell)
    if np.ndim(cells.dropna().iloc[0]) > 1:  # Such as an image.
        cells = cells.map(np.ravel, na_action="ignore")
    return pa.array(cells, from_pandas=True)


def _from_times(cells: Any, classes: set[type]) -> Any:
    import pandas

    if classes == {datetime.date}:
        return pa.array(cells, from_pandas=True)
    have_zones = [getattr(cell, "tzinfo", None) is not None for cell in cells.dropna()]
    if any(have_zones) and not all(have_zones):
        raise TypeError("some of its times have a zone and some have none")
    if classes != {datetime.datetime}:  # Plain ones go straight to Arrow, as 9999-12-31 is beyond pandas.
        cells = pandas.to_datetime(cells, utc=any(have_zones))
    return pa.array(cells, from_pandas=True)


def as_pandas_text(cells: Any) -> pa.Array:
    """A Series as the text that pandas writes for each cell, with nulls for the missing ones."""
    return pa.array(cells.astype(str).to_numpy(object), pa.large_string(), mask=cells.isna().to_numpy())


def from_polars(cells: Any) -> Any:
    """A Polars Series as an Arrow array."""
    import polars

    if cells.dtype == polars.Object:
        raise TypeError("it holds Python objects")
    if cells.dtype.is_integer() and "128" in str(cells.dtype):  # Arrow has no such type.
        narrow = cells.cast(polars.Int64, strict=False)
        all_fit = narrow.null_count() == cells.null_count()
        cells = narrow if all_fit else cells.cast(polars.String)
    return cells.to_arrow(compat_level=polars.CompatLevel.oldest())  # Without the views, which pyarrow 10 lacks.


def with_standard_type(cells: pa.Array) -> pa.Array:
    """The same cells in the one Arrow type that is used for their meaning, and that Parquet can hold."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return with_standard_type(cells.storage)
    if pa.types.is_dictionary(kind):
        return with_standard_type(cells.dictionary).take(cells.indices)
    if pa.types.is_string(kind) or str(kind) == "string_view":
        return cells.cast(pa.large_string())
    if pa.types.is_binary(kind) or str(kind) == "binary_view":
        return cells.cast(pa.large_binary())
    if pa.types.is_float16(kind):
        return pa.array(cells.to_numpy(zero_copy_only=False).astype(np.float32), from_pandas=True)
    if pa.types.is_struct(kind) and kind.num_fields:
        children = [with_standard_type(child) for child in cells.flatten()]
        return pa.StructArray.from_arrays(children, [child.name for child in kind])
    if pa.types.is_map(kind):
        return cells
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        ends = np.cumsum(pc.list_value_length(cells).fill_null(0).to_numpy(), dtype=np.int64)
        is_null = np.append(cells.is_null().to_numpy(zero_copy_only=False), False)
        offsets = pa.array(np.append(0, ends), mask=is_null)
        return pa.LargeListArray.from_arrays(offsets, with_standard_type(cells.flatten()))
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        raise TypeError(f"its type is {kind}")
    return cells
