"""Finds the spans that read a column otherwise than the window must, and the options to convert them again with."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...system.errors import DataError
from ...system.events import Note
from ...tables import names
from ...tables.options import DATE_ORDERS, ColumnOptions
from .schema import SpanColumn, span_list


@dataclass
class _Correction:
    """For one column."""

    changes: dict[str, dict[str, object]] = field(default_factory=dict)  # By span, fields of `ColumnOptions`.
    notes: list[Note] = field(default_factory=list)


def find_corrections(
    columns: Mapping[str, Sequence[SpanColumn]], stated: Mapping[str, ColumnOptions]
) -> tuple[dict[str, dict[str, ColumnOptions]], list[Note]]:
    """By span, the options of each column that it must read in another way, and notes that say why.

    `stated` is `data.columns`. Raises `DataError` for a date order or a decimal mark that no span shows.
    """
    options_by_span: dict[str, dict[str, ColumnOptions]] = {}
    notes = []
    all_marks = {_decimal_mark(column) for in_spans in columns.values() for column in in_spans} - {""}
    for name, in_spans in columns.items():
        correction = _correct_column(name, in_spans, all_marks)
        notes += correction.notes
        options = stated.get(names.find(name, stated) or "", ColumnOptions())
        for column in in_spans:
            if column.format and column.span in correction.changes:
                corrected = options.model_copy(update=correction.changes[column.span])
                options_by_span.setdefault(column.span, {})[column.feature.name] = corrected
    return options_by_span, notes


def _correct_column(name: str, columns: Sequence[SpanColumn], all_marks: Collection[str]) -> _Correction:
    """`columns` is the column in each span, and `all_marks` the decimal marks that any column shows in any span."""
    with_values = [column for column in columns if not column.is_empty]
    families = set()
    for column in with_values:
        if column.has_ambiguous_decimal:
            families.add("number")
        else:
            families.add(column.family)
    if len(families) > 1 or families == {"text"}:
        correction = _unify_as_text(name, columns)
    elif families == {"date"}:
        correction = _unify_date_order(name, with_values)
    else:
        correction = _unify_decimal_mark(name, with_values, all_marks)
    for span, change in _unify_lists(with_values).items():
        correction.changes.setdefault(span, {}).update(change)
    return correction


def _unify_as_text(name: str, columns: Sequence[SpanColumn]) -> _Correction:
    """Makes the column text in every span. Whether NA is missing or a code like the others goes by the most rows."""
    with_values = [column for column in columns if not column.is_empty]
    texts = [column for column in with_values if column.feature.type == "text" and not column.has_ambiguous_decimal]
    others = [column for column in with_values if column not in texts]
    rows_by_markers = Counter[tuple[str, ...]]()
    for column in texts:
        rows_by_markers[column.format.missing if column.format else ()] += column.rows
    markers = max(rows_by_markers, key=rows_by_markers.__getitem__, default=())
    change: dict[str, object] = {"type": "text"}
    if markers:
        change |= {"default_missing": False, "missing": list(markers)}

    correction = _Correction()
    for column in columns:
        if column in others or _reads_na_otherwise(column, markers):
            correction.changes[column.span] = dict(change)
    if others:
        descriptions = []
        for column_type in dict.fromkeys(column.feature.type for column in (*others, *texts)):
            of_type = [column for column in with_values if column.feature.type == column_type]
            descriptions.append(f"{column_type} in {span_list(of_type)}")
        text = (
            f"{name!r} is {' and '.join(descriptions)}, so it is text in the whole window. "
            "If that is a mistake, fix the file. Otherwise set its type to text in data.columns."
        )
        correction.notes.append(Note(text, warning=True))
    return correction


def _reads_na_otherwise(column: SpanColumn, markers: Collection[str]) -> bool:
    """Whether a span's values could change if `markers`, the window's, were the cells that mean missing."""
    if not markers or not column.format or set(column.format.missing) == set(markers):
        return False
    took_na_as_missing = "NA" in column.format.missing or column.is_empty
    if took_na_as_missing:
        return "NA" not in markers and column.missing > 0
    return "NA" in markers


def _unify_lists(columns: Sequence[SpanColumn]) -> dict[str, dict[str, object]]:
    """By span, the changes that make lists of a column, unless it is a vector of one shape in every span.

    A span reads lists that all have one length as a vector. Lists of integers cannot be widened once they are written.
    """
    lists = []
    for column in columns:
        is_stored_vector = column.feature.shape and not column.feature.columns
        if column.feature.is_list or is_stored_vector:
            lists.append(column)
    if len({column.feature.shape for column in lists}) == 1 and not lists[0].feature.is_list:
        return {}
    has_floats = any(column.feature.type == "float" for column in lists)
    changes: dict[str, dict[str, object]] = {}
    for column in lists:
        if has_floats and column.feature.type in ("boolean", "integer"):
            changes[column.span] = {"varying": True, "type": "float"}
        elif not column.feature.is_list:
            changes[column.span] = {"varying": True}
    return changes


def _unify_date_order(name: str, columns: Sequence[SpanColumn]) -> _Correction:
    """Gives the spans whose dates could be day-first or month-first the one order that fits all spans."""
    orders = {column.span: column.format.orders for column in columns if column.format and column.format.orders[0]}
    fitting = [order for order in DATE_ORDERS if all(order in possible for possible in orders.values())]
    ambiguous = [column for column in columns if len(orders.get(column.span, ())) > 1]
    if ambiguous and len(fitting) != 1:
        choices = " or ".join(fitting or orders[ambiguous[0].span])
        raise DataError(
            f"In {span_list(ambiguous)}, the dates of {name!r} could be day-first or month-first, and the other spans "
            f"do not tell which. Set data.date_order to {choices}, or add the column to data.drop."
        )
    if not fitting:  # Each span shows its own order, and they differ.
        descriptions = []
        for order, words in DATE_ORDERS.items():
            in_order = [column for column in columns if orders.get(column.span) == (order,)]
            if in_order:
                descriptions.append(f"{words} in {span_list(in_order)}")
        return _Correction(notes=[Note(f"The dates of {name!r} are {' and '.join(descriptions)}.", warning=True)])
    if not ambiguous:
        return _Correction()
    (order,) = fitting
    misread = [column.span for column in ambiguous if orders[column.span][0] != order]
    text = f"In {span_list(ambiguous)}, the dates of {name!r} are read {DATE_ORDERS[order]}, as in the other spans."
    return _Correction({span: {"date_order": order} for span in misread}, [Note(text)])


def _unify_decimal_mark(name: str, columns: Sequence[SpanColumn], all_marks: Collection[str]) -> _Correction:
    """Gives the spans whose decimal mark is ambiguous that of the column's other spans, or else of all columns."""
    ambiguous = [column for column in columns if column.has_ambiguous_decimal]
    if not ambiguous:
        return _Correction(notes=_mixed_mark_notes(name, columns))
    marks = {_decimal_mark(column) for column in columns} - {""} or all_marks
    if len(marks) != 1:
        raise DataError(
            f"In {span_list(ambiguous)}, the numbers of {name!r} could have a decimal mark or a thousands separator, "
            "and the other spans do not tell which. Set data.decimal to '.' or ','."
        )
    (mark,) = marks
    text = f"In {span_list(ambiguous)}, {name!r} is read with {mark!r} as the decimal mark, as in the other spans."
    return _Correction({column.span: {"decimal": mark} for column in ambiguous}, [Note(text)])


def _mixed_mark_notes(name: str, columns: Sequence[SpanColumn]) -> list[Note]:
    """A warning, if some spans have a decimal comma and others a point."""
    floats = [column for column in columns if column.feature.type == "float"]
    commas = [column for column in floats if _decimal_mark(column) == ","]
    points = [column for column in floats if _decimal_mark(column) == "."]
    if not commas or not points:
        return []
    marks = f"a decimal comma in {span_list(commas)} and a point in {span_list(points)}"
    return [Note(f"{name!r} is read with {marks} (data.decimal).", warning=True)]


def _decimal_mark(column: SpanColumn) -> str:
    """The mark that a span's numbers were read with. Empty if it has no numbers, or they show none."""
    if column.format and column.format.type in ("integer", "float"):
        return column.format.decimal
    return ""
