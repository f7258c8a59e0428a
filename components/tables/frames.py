"""A pandas or Polars frame, or an Arrow table, as a Parquet file whose bytes follow from the names and cells alone."""

import collections
import datetime
import decimal
import numbers
import re
import sys
import uuid
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..system import events
from ..system.errors import DataError
from ..system.wording import format_list, quoted
from .names import normalize

_GROUP_CELLS, _GROUP_ROWS = 8 << 20, 1 << 16  # Of a row group, which is what one worker reads at once.
# By this mark the reader knows that doubles with gaps may have been integers. In full it has pandas' version.
_PANDAS_MARK = {"pandas": '{"index_columns": [], "column_indexes": [], "columns": []}'}
_FRAMES = {"pandas": ("DataFrame",), "polars": ("DataFrame",), "pyarrow": ("Table", "RecordBatch")}
_REMEDIES = {  # By the name of a class that is easily taken for a frame.
    "Series": "Give the whole frame, or make one with .to_frame().",
    "LazyFrame": "Give its .collect(), or if it is large, write it with .sink_parquet(path) and give that path.",
    "ndarray": "Name its columns, with pandas.DataFrame(array, columns=[...]).",
    "RecordBatchReader": "Give its .read_all().",
    "DuckDBPyRelation": "Give its .df().",
    "TextFileReader": "Give the file's path, and Rowmill reads it in chunks itself.",
    "DataFrameGroupBy": "Aggregate it first, as with .mean().",
    **dict.fromkeys(("list", "dict"), "Make a frame of it, with pandas.DataFrame(...)."),
}
_MEANINGS: dict[str, Any] = {  # Of the cells of a column of objects. The first that fits counts.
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
_PANDAS_SPELLINGS = {  # Where they differ from those of Rowmill's reader.
    pa.types.is_floating: r"-?\d+\.0",
    pa.types.is_boolean: "True|False",
    pa.types.is_timestamp: r"\d{4}-\d\d-\d\d( [\d:.]+[-+][\d:]+)?",
    pa.types.is_duration: r"-?\d+ days.*",
}
_UNCONVERTED = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError, TypeError, ValueError)


def _is(value: object, library: str) -> bool:
    """A library that is not loaded has made no frame, so none is imported to ask."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in _FRAMES[library]))


def is_frame(value: object) -> bool:
    return any(_is(value, library) for library in _FRAMES)


def describe_type(value: object) -> str:
    """`a polars LazyFrame`, `an int`, `None`."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    words = name if library in ("builtins", "__main__") else f"{library} {name}"
    return "None" if value is None else f"{'an' if words[0].lower() in 'aeio' else 'a'} {words}"


def conversion_advice(value: object) -> str:
    """How to make a frame of what is none, if that is known."""
    return _REMEDIES.get(type(value).__name__, "")


def column_name(name: object) -> str:
    """The levels of a MultiIndex are joined with points, as nested names are in other sources."""
    return ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def to_frame_like(given: Any, table: pa.Table) -> Any:
    """`table`, which has a row for each of `given`'s, as the same kind of frame."""
    if _is(given, "pandas"):
        return table.to_pandas().set_axis(given.index)
    return sys.modules["polars"].from_arrow(table) if _is(given, "polars") else table


@dataclass
class ArrowFrame:
    """A frame as Arrow holds it. Categoricals are decoded, as their codes depend on how the frame was made."""

    columns: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    numeric_categoricals: list[str] = field(default_factory=list)  # The categoricals whose categories are numbers.
    notes: list[events.Note] = field(default_factory=list)
    is_from_pandas: bool = False

    @classmethod
    def of(
        cls, given: Any, dropped: Collection[str] = (), is_needed: Callable[[str], bool] = lambda _: True
    ) -> "ArrowFrame":
        """The `dropped` columns come out empty. One that cannot be stored is refused if needed, or else left out."""
        frame = cls(
            is_from_pandas=_is(given, "pandas") or (_is(given, "pyarrow") and bool(given.schema.pandas_metadata))
        )
        named, blank = list(frame._named(given)), set(map(normalize, dropped))
        counts = collections.Counter(name for name, _ in named)
        for name, cells in named:
            try:
                if normalize(name) in blank:
                    cells = pa.nulls(len(cells))
                elif counts[name] > 1:
                    raise DataError(f"The frame has {counts[name]} columns named {quoted(name)}. Rename or drop some.")
                frame.columns[name] = frame._converted(name, cells)
            except (DataError, *_UNCONVERTED) as error:
                if is_needed(name):
                    raise error if isinstance(error, DataError) else _unfit(name, error) from None
        return frame

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def spell(self, name: str, known: Collection[str]) -> None:
        """For a column that a model takes as text. If it learned words as pandas writes them, these become such."""
        cells = self.columns[name]
        for is_kind, pattern in _PANDAS_SPELLINGS.items():
            if is_kind(cells.type) and any(re.fullmatch(pattern, word) for word in known):
                self.columns[name] = pa.chunked_array([_as_text(cells.to_pandas())])

    def write(self, file: BinaryIO) -> None:
        import pyarrow.parquet as pq

        table = pa.table(self.columns, metadata=_PANDAS_MARK if self.is_from_pandas else None)
        rows = min(_GROUP_ROWS, _GROUP_CELLS // len(self.columns) + 1)
        # Version 2.6 keeps nanoseconds. One chunk for each group makes the pages the same however the frame is cut.
        with pq.ParquetWriter(file, table.schema, version="2.6") as writer:
            for start in range(0, len(table), rows):
                events.emit(events.Progress("Storing the frame", start, len(table), "rows"))
                writer.write_table(table.slice(start, rows).combine_chunks(), rows)

    def _named(self, given: Any) -> Iterator[tuple[str, Any]]:
        if _is(given, "pandas"):
            names = [column_name(name) for name in given.columns]
            yield from self._index(given.index, names)
            yield from zip(names, (cells for _, cells in given.items()), strict=True)
        elif _is(given, "polars"):
            yield from ((cells.name, cells) for cells in given.get_columns())
        else:  # A table that was made from pandas holds an unnamed index under such names.
            columns = zip(given.schema.names, given.columns, strict=True)
            yield from ((name, cells) for name, cells in columns if not name.startswith("__index_level_"))

    def _index(self, index: Any, names: Collection[str]) -> Iterator[tuple[str, Any]]:
        """A level that has a name, or holds times, is a column. Any other only tells how the rows were picked."""
        import pandas

        for at, given in enumerate(index.names):
            level = index.get_level_values(at)
            is_time = isinstance(level, pandas.DatetimeIndex | pandas.PeriodIndex)
            name = column_name(given) if given is not None else "index" if index.nlevels == 1 else f"level_{at}"
            if name in names and given is not None:
                continue
            if given is not None or (is_time and name not in names):
                text = f"The index is read as the column {quoted(name)}. To leave it out, use reset_index(drop=True)."
                self.notes.append(events.Note(text))
                yield name, pandas.Series(level.array)
            elif level.dtype.kind not in "iu":
                self.notes.append(events.Note("The index has no name, so it is left out. To use it, give it one."))

    def _converted(self, name: str, cells: Any) -> pa.ChunkedArray:
        if type(cells).__module__.startswith("polars"):
            cells = _from_polars(cells)
        elif not isinstance(cells, pa.Array | pa.ChunkedArray):
            cells = self._from_pandas(name, cells)
        if pa.types.is_dictionary(kind := cells.type) and (
            pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type)
        ):
            self.numeric_categoricals.append(name)
        chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
        return pa.chunked_array([_plain(chunk) for chunk in chunks or [pa.nulls(0, kind)]])

    def _from_pandas(self, name: str, cells: Any) -> Any:
        import pandas

        if isinstance(cells.dtype, pandas.CategoricalDtype):
            codes, values = cells.cat.codes.to_numpy(), self._from_pandas(name, pandas.Series(cells.cat.categories))
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
        if isinstance(cells.dtype, pandas.SparseDtype):
            cells = cells.sparse.to_dense()
        elif isinstance(cells.dtype, pandas.PeriodDtype):
            cells = cells.dt.to_timestamp()
        elif isinstance(cells.dtype, pandas.IntervalDtype):
            return _as_text(cells)
        elif cells.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        return self._from_objects(name, cells) if cells.dtype == object else pa.array(cells, from_pandas=True)

    def _from_objects(self, name: str, cells: Any) -> Any:
        """Arrow alone goes by the first cell, and so would cut a time off after a date, or take 5 for a time."""
        kinds = set(map(type, cells.dropna().to_numpy()))
        held = {next((word for word, bases in _MEANINGS.items() if issubclass(kind, bases)), "other") for kind in kinds}
        if held == {"codes"}:
            return _as_text(cells)
        if held == {"lists"}:
            return _from_lists(cells, kinds)
        if held == {"times"}:
            return _from_times(cells, kinds)
        if len(held) <= 1 and held != {"integers"}:
            return pa.array(cells, from_pandas=True)
        if held <= {"booleans", "integers"}:
            try:
                return pa.array(cells.where(cells.notna(), 0).to_numpy().astype(np.int64), mask=cells.isna().to_numpy())
            except OverflowError:  # Past 64 bits they are codes.
                return _as_text(cells)
        if held <= {"booleans", "integers", "floats", "decimals"}:
            return pa.array(cells.where(cells.notna(), np.nan).astype(float), from_pandas=True)
        found = format_list(sorted(kind.__name__ for kind in kinds))
        if "text" not in held or held & {"lists", "other"}:
            raise TypeError(f"it mixes {found}")
        text = f"The frame's column {quoted(name)} mixes {found}, so each cell is stored as text. Give it one type."
        self.notes.append(events.Note(text, warning=True))
        return _as_text(cells)


def _unfit(name: str, error: Exception) -> DataError:
    why = " ".join(str(error).split())[:120].rstrip(".")
    return DataError(
        f"The frame's column {quoted(name)} cannot be stored: {why}. "
        "Drop it, or convert it to numbers, text, dates or lists of one type."
    )


def _from_lists(cells: Any, kinds: set[type]) -> Any:
    if kinds & {set, frozenset}:  # Their order differs from process to process.
        cells = cells.map(lambda cell: sorted(cell) if isinstance(cell, set | frozenset) else cell)
    if np.ndim(cells.dropna().iloc[0]) > 1:  # Such as an image.
        cells = cells.map(np.ravel, na_action="ignore")
    return pa.array(cells, from_pandas=True)


def _from_times(cells: Any, kinds: set[type]) -> Any:
    import pandas

    if kinds == {datetime.date}:
        return pa.array(cells, from_pandas=True)
    zoned = {getattr(cell, "tzinfo", None) is not None for cell in cells.dropna()}
    if len(zoned) > 1:
        raise TypeError("some of its times have a zone and some have none")
    is_plain = kinds == {datetime.datetime}  # Such as 9999-12-31 is beyond pandas.
    return pa.array(cells if is_plain else pandas.to_datetime(cells, utc=True in zoned), from_pandas=True)


def _as_text(cells: Any) -> Any:
    return pa.array(cells.astype(str).to_numpy(object), pa.large_string(), mask=cells.isna().to_numpy())


def _from_polars(cells: Any) -> Any:
    import polars

    if cells.dtype == polars.Object:
        raise TypeError("it holds Python objects")
    if cells.dtype.is_integer() and "128" in str(cells.dtype):  # Arrow has no such type.
        narrow = cells.cast(polars.Int64, strict=False)
        cells = narrow if narrow.null_count() == cells.null_count() else cells.cast(polars.String)
    return cells.to_arrow(compat_level=polars.CompatLevel.oldest())  # Without the views, which pyarrow 10 lacks.


def _plain(cells: pa.Array) -> pa.Array:
    """With one type for each meaning, which Parquet can hold."""
    kind, types = cells.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(cells.storage)
    if types.is_dictionary(kind):
        return _plain(cells.dictionary).take(cells.indices)
    if types.is_string(kind) or str(kind) == "string_view":
        return cells.cast(pa.large_string())
    if types.is_binary(kind) or str(kind) == "binary_view":
        return cells.cast(pa.large_binary())
    if types.is_float16(kind):
        return pa.array(cells.to_numpy(zero_copy_only=False).astype(np.float32), from_pandas=True)
    if types.is_struct(kind) and kind.num_fields:
        return pa.StructArray.from_arrays(list(map(_plain, cells.flatten())), [one.name for one in kind])
    if types.is_map(kind):
        return cells
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        ends = np.cumsum(pc.list_value_length(cells).fill_null(0).to_numpy(), dtype=np.int64)
        is_null = np.append(cells.is_null().to_numpy(zero_copy_only=False), False)
        return pa.LargeListArray.from_arrays(pa.array(np.append(0, ends), mask=is_null), _plain(cells.flatten()))
    if types.is_nested(kind) or types.is_interval(kind):
        raise TypeError(f"its type is {kind}")
    return cells
