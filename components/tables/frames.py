"""A pandas or Polars frame, or an Arrow table, as a Parquet file whose bytes follow from the names and cells alone."""

import collections
import re
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import pyarrow as pa

from ..system import events
from ..system.errors import DataError
from ..system.wording import quoted
from .arrow.periods import period_frequencies, period_starts
from .arrow.values import to_plain
from .frame_columns import as_pandas_text, from_pandas, from_polars, with_standard_type
from .names import fold_case

# The most cells in a row group, which is what one worker reads at once.
_GROUP_CELLS = 8 << 20
# The most rows in one, so that a narrow table too is shared among workers.
_GROUP_ROWS = 1 << 16
# By this mark the reader knows that doubles with gaps may have been integers. In full it has pandas' version.
_PANDAS_MARK = {"pandas": '{"index_columns": [], "column_indexes": [], "columns": []}'}
_FRAME_CLASSES = {"pandas": ("DataFrame",), "polars": ("DataFrame",), "pyarrow": ("Table", "RecordBatch")}
# By the name of a class that is easily taken for a frame.
_CONVERSION_ADVICE = {
    "Series": "Give the whole frame, or make one with .to_frame().",
    "LazyFrame": "Give its .collect(), or if it is large, write it with .sink_parquet(path) and give that path.",
    "ndarray": "Name its columns, with pandas.DataFrame(array, columns=[...]).",
    "RecordBatchReader": "Give its .read_all().",
    "DuckDBPyRelation": "Give its .df().",
    "TextFileReader": "Give the file's path, and Rowmill reads it in chunks itself.",
    "DataFrameGroupBy": "Aggregate it first, as with .mean().",
    "list": "Make a frame of it, with pandas.DataFrame(...).",
    "dict": "Make a frame of it, with pandas.DataFrame(...).",
}
# How pandas writes a type as text, where Rowmill's reader writes it otherwise.
_PANDAS_TEXT_PATTERNS = {
    pa.types.is_floating: r"-?\d+\.0",
    pa.types.is_boolean: "True|False",
    pa.types.is_timestamp: r"\d{4}-\d\d-\d\d( [\d:.]+[-+][\d:]+)?",
    pa.types.is_duration: r"-?\d+ days.*",
}
_CONVERSION_ERRORS = (NotImplementedError, OverflowError, TypeError, ValueError)  # Arrow's own derive from these.


def _is_frame_of(value: object, library: str) -> bool:
    """A library that is not loaded has made no frame, so none is imported to ask."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in _FRAME_CLASSES[library]))


def is_frame(value: object) -> bool:
    """Whether it is a pandas or Polars DataFrame, or an Arrow table or record batch."""
    return any(_is_frame_of(value, library) for library in _FRAME_CLASSES)


def describe_type(value: object) -> str:
    """A value's type as a message names it: `a polars LazyFrame`, `an int`, `None`."""
    if value is None:
        return "None"
    name = type(value).__name__
    library = type(value).__module__.partition(".")[0]
    if library not in ("builtins", "__main__"):
        name = f"{library} {name}"
    if name[0].lower() in "aeio":
        return f"an {name}"
    return f"a {name}"


def conversion_advice(value: object) -> str:
    """A sentence on how to make a frame of a value that is none. It is empty if that is not known."""
    return _CONVERSION_ADVICE.get(type(value).__name__, "")


def column_name(label: object) -> str:
    """A pandas column's label as text. The levels of a MultiIndex are joined with points, as other nested names are."""
    if not isinstance(label, tuple):
        return str(label)
    return ".".join(str(level) for level in label if str(level))


def to_frame_like(given: Any, table: pa.Table) -> Any:
    """`table`, which has a row for each of `given`'s, as the same kind of frame. For pandas it gets the same index."""
    if _is_frame_of(given, "pandas"):
        return table.to_pandas().set_axis(given.index)
    if _is_frame_of(given, "polars"):
        return sys.modules["polars"].from_arrow(table)
    return table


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
        """Converts a frame. The `dropped` columns come out empty.

        A column that cannot be stored raises `DataError` if it `is_needed`, and is otherwise left out.
        """
        frame = cls(is_from_pandas=_is_frame_of(given, "pandas"))
        if _is_frame_of(given, "pyarrow"):
            frame.is_from_pandas = bool(given.schema.pandas_metadata)
        named_columns = list(frame._named_columns(given))
        emptied = set(map(fold_case, dropped))
        uses = collections.Counter(name for name, _ in named_columns)
        for name, cells in named_columns:
            if fold_case(name) in emptied:
                cells = pa.nulls(len(cells))
            elif uses[name] > 1:
                if is_needed(name):
                    raise DataError(f"The frame has {uses[name]} columns named {quoted(name)}. Rename or drop some.")
                continue
            try:
                frame._add_column(name, cells)
            except _CONVERSION_ERRORS as error:
                if is_needed(name):
                    reason = " ".join(str(error).split())[:120].rstrip(".")
                    raise DataError(
                        f"The frame's column {quoted(name)} cannot be stored: {reason}. "
                        "Drop it, or convert it to numbers, text, dates or lists of one type."
                    ) from None
        return frame

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def format_as_trained(self, name: str, known: Collection[str]) -> None:
        """Turns a typed column into text as pandas writes it, if a model's `known` categories were written so."""
        cells = self.columns[name]
        for has_type, pattern in _PANDAS_TEXT_PATTERNS.items():
            if has_type(cells.type) and any(re.fullmatch(pattern, word) for word in known):
                self.columns[name] = pa.chunked_array([as_pandas_text(cells.to_pandas())])

    def write(self, file: BinaryIO) -> None:
        """Writes it as Parquet. It must have a column."""
        import pyarrow.parquet as pq

        table = pa.table(self.columns, metadata=_PANDAS_MARK if self.is_from_pandas else None)
        rows = min(_GROUP_ROWS, _GROUP_CELLS // len(self.columns) + 1)
        # Version 2.6 keeps nanoseconds. One chunk for each group makes the pages the same however the frame is cut.
        with pq.ParquetWriter(file, table.schema, version="2.6") as writer:
            for start in range(0, len(table), rows):
                events.emit(events.Progress("Storing the frame", start, len(table), "rows"))
                writer.write_table(table.slice(start, rows).combine_chunks(), rows)

    def _named_columns(self, given: Any) -> Iterator[tuple[str, Any]]:
        if _is_frame_of(given, "pandas"):
            names = [column_name(label) for label in given.columns]
            yield from self._index_columns(given.index, names)
            for label, cells in given.items():
                yield column_name(label), cells
        elif _is_frame_of(given, "polars"):
            for cells in given.get_columns():
                yield cells.name, cells
        else:
            periods = period_frequencies(given.schema)
            for name, cells in zip(given.schema.names, given.columns, strict=True):
                if name in periods:
                    cells = pa.chunked_array([period_starts(to_plain(part), periods[name]) for part in _chunks(cells)])
                if not name.startswith("__index_level_"):  # That is pandas's index, where it had no name.
                    yield name, cells

    def _index_columns(self, index: Any, taken: Collection[str]) -> Iterator[tuple[str, Any]]:
        """A level that has a name, or holds times, is a column. Any other only tells how the rows were picked."""
        import pandas

        for position, label in enumerate(index.names):
            level = index.get_level_values(position)
            if label is not None:
                name = column_name(label)
            elif index.nlevels == 1:
                name = "index"
            else:
                name = f"level_{position}"
            is_column = label is not None or isinstance(level, pandas.DatetimeIndex | pandas.PeriodIndex)
            if is_column and name not in taken:
                text = f"The index is read as the column {quoted(name)}. To leave it out, use reset_index(drop=True)."
                self.notes.append(events.Note(text))
                yield name, pandas.Series(level.array)
            elif label is None and level.dtype.kind not in "iu":
                self.notes.append(events.Note("The index has no name, so it is left out. To use it, give it one."))

    def _add_column(self, name: str, cells: Any) -> None:
        if type(cells).__module__.startswith("polars"):
            cells = from_polars(cells)
        elif not isinstance(cells, pa.Array | pa.ChunkedArray):
            cells = from_pandas(cells, name, self.notes)
        if pa.types.is_dictionary(cells.type):
            category_type = cells.type.value_type
            if pa.types.is_integer(category_type) or pa.types.is_floating(category_type):
                self.numeric_categoricals.append(name)
        self.columns[name] = pa.chunked_array([with_standard_type(chunk) for chunk in _chunks(cells)])


def _chunks(cells: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return getattr(cells, "chunks", [cells]) or [pa.nulls(0, cells.type)]
