"""Gives each column one name, type and format across spans that were each converted on their own.

Names are matched and numbers widened by `tables.unification`. Any other difference needs a span to be converted again,
which `corrections` arranges first.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...records.features import ColumnFormat, Feature
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list
from ...tables import names, unification
from .span import ConvertedSpan


@dataclass(frozen=True)
class SpanColumn:
    """One column as one span has it."""

    span: str
    feature: Feature
    format: ColumnFormat | None  # None for TFRecords, and for a vector that was packed from several columns.
    rows: int
    missing: int

    @property
    def is_empty(self) -> bool:
        return self.missing == self.rows

    @property
    def has_ambiguous_decimal(self) -> bool:
        """Whether it was left as text because the span alone does not show the decimal mark of numbers like 1.234."""
        return self.format is not None and self.format.type == "text" and not self.format.decimal

    @property
    def decimal_mark(self) -> str:
        """The mark that its numbers were read with. Empty if it has no numbers, or they show none."""
        if self.format and self.format.type in ("integer", "float"):
            return self.format.decimal
        return ""

    @property
    def family(self) -> str:
        """Its type, or "number" for any of the types that widen into each other."""
        if self.feature.type in unification.NUMERIC_TYPES:
            return "number"
        return self.feature.type


WindowColumns = Mapping[str, Sequence[SpanColumn]]  # By the window's name, the column in each span that has it.


@dataclass
class WindowSchema:
    """The window's columns, and what to tell the user about how the spans differed."""

    features: list[Feature] = field(default_factory=list)
    formats: list[ColumnFormat] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def columns_across_spans(spans: Sequence[ConvertedSpan], stated_names: Iterable[str]) -> WindowColumns:
    """For each column, how every span with rows has it, the oldest first.

    The order is the newest span's, and so is a name's spelling unless it is among the `stated_names`.
    """
    newest_first = [span for span in reversed(spans) if span.sample.rows]
    span_names = ([feature.name for feature in span.table.features] for span in newest_first)
    _, *window_names = unification.unify_names([list(stated_names), *span_names])
    columns: dict[str, list[SpanColumn]] = {}
    for span, window_name in zip(newest_first, window_names, strict=True):
        formats = {column.name: column for column in span.table.spellings}
        for feature in span.table.features:
            missing = span.sample.missing[feature.name]
            column = SpanColumn(span.name, feature, formats.get(feature.name), span.sample.rows, missing)
            columns.setdefault(window_name[feature.name], []).insert(0, column)
    return columns


def by_span(columns: WindowColumns) -> dict[str, dict[str, SpanColumn]]:
    """For any span's name, the columns that it has, under the window's names."""
    of_spans: dict[str, dict[str, SpanColumn]] = defaultdict(dict)
    for name, in_spans in columns.items():
        for column in in_spans:
            of_spans[column.span][name] = column
    return of_spans


def span_list(columns: Sequence[SpanColumn]) -> str:
    """The names of these columns' spans, for a message."""
    return format_list((column.span for column in columns), 3)


def unify_columns(columns: WindowColumns, spans: Sequence[ConvertedSpan]) -> WindowSchema:
    """The schema of these columns, once the `corrections` are made. Raises `DataError` if one cannot be unified."""
    schema = WindowSchema()
    spans_with_rows = [span.name for span in spans if span.sample.rows]
    for name, in_spans in columns.items():
        schema.notes += _absence_notes(name, in_spans, spans_with_rows)
        _add_column(schema, name, [column for column in in_spans if not column.is_empty] or in_spans[-1:])
    newest_formats = {column.name: column for span in spans for column in span.table.spellings}
    schema.formats += [column for name, column in newest_formats.items() if not names.find(name, columns)]  # Packed.
    return schema


def _add_column(schema: WindowSchema, name: str, columns: Sequence[SpanColumn]) -> None:
    """Adds the feature and the format that hold all of `columns`, which are those of one name that have values."""
    _refuse_mismatch(name, columns)
    widest_type = unification.common_type(column.feature.type for column in columns)
    widest = [column for column in columns if column.feature.type == widest_type]
    narrower = [column for column in columns if column.feature.type != widest_type]
    if narrower:
        types = f"{narrower[0].feature.type} in {span_list(narrower)} and {widest_type} in {span_list(widest)}"
        schema.notes.append(Note(f"{name!r} is {types}, so it is {widest_type} in the whole window."))
    schema.features.append(replace(columns[-1].feature, name=name, type=widest[0].feature.type))
    formats = [column.format for column in reversed(widest) if column.format]
    if formats:  # The newest of those whose date order is least ambiguous.
        schema.formats.append(replace(min(formats, key=lambda column_format: len(column_format.orders)), name=name))


def _refuse_mismatch(name: str, columns: Sequence[SpanColumn]) -> None:
    """Raises `DataError` if the spans differ in a way that widening does not cover, or in the column's unit."""
    newest = columns[-1]
    for column in columns:
        if _structure(column) != _structure(newest):
            raise DataError(
                f"{name!r} holds {_describe(column.feature)} in {column.span}, and {_describe(newest.feature)} in "
                f"{newest.span}. Make the spans alike, or add it to data.drop."
            )
    span_by_unit = {column.format.unit: column.span for column in columns if column.format and column.format.unit}
    bare = [column.span for column in columns if not (column.format and column.format.unit)]
    if bare and "%" in span_by_unit:  # 18% is read as 18, and a bare number beside it may be 18 or 0.18.
        span_by_unit["bare numbers"] = bare[-1]
    if len(span_by_unit) > 1:
        units = " and ".join(f"in {unit} in {span}" for unit, span in span_by_unit.items())
        raise DataError(f"{name!r} is {units}. Write it in one unit, or add it to data.drop.")


def _structure(column: SpanColumn) -> object:
    """What must be the same in all spans. The items of a list cannot be widened once they are written."""
    feature = column.feature
    item_kind = None
    if feature.is_list:
        item_kind = feature.kind
    return column.family, item_kind, feature.size, feature.columns


def _describe(feature: Feature) -> str:
    """Such as `lists of text`, or `float[3], a1 to a3`."""
    description: str = feature.type
    if feature.is_list:
        description = f"lists of {description}"
    if feature.shape:
        description += str(list(feature.shape))
    if feature.columns:
        description += f", {feature.columns[0]} to {feature.columns[-1]}"
    return description


def _absence_notes(name: str, columns: Sequence[SpanColumn], spans: list[str]) -> list[Note]:
    """Notes on the `spans` in which a column is empty or absent. Unless the column is new, absence is a warning."""
    notes = []
    empty = [column for column in columns if column.is_empty]
    if 0 < len(empty) < len(columns):
        notes.append(Note(f"{name!r} is empty in {span_list(empty)}."))
    having = [column.span for column in columns]
    lacking = [span for span in spans if span not in having]
    is_in_newest_spans = having == spans[-len(having) :]
    if lacking and is_in_newest_spans:
        notes.append(Note(f"{name!r} is new in {having[0]}, and counts as missing in the spans before."))
    elif lacking:
        notes.append(Note(f"{name!r} is not in {format_list(lacking, 3)}, and counts as missing there.", warning=True))
    return notes
