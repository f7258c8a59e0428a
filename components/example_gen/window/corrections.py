"""Finds the spans that read a column otherwise than the window must, and the options to convert them again with."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...system.errors import DataError
from ...system.events import Note
from ...tables import names
from ...tables.options import DATE_ORDERS, ColumnOptions
from .schema import SpanColumn, WindowColumns, span_list


class SpanCorrections:
    """The options with which spans must read some of the `columns` again. `stated` is `data.columns`.

    Raises `DataError` for a date order or a decimal mark that no span shows.
    """

    def __init__(self, columns: WindowColumns, stated: Mapping[str, ColumnOptions]) -> None:
        self.options: dict[str, dict[str, ColumnOptions]] = {}  # By span, and by its own name for the column.
        self.notes: list[Note] = []
        self._stated = stated
        self._all_marks = {column.decimal_mark for in_spans in columns.values() for column in in_spans} - {""}
        for name, in_spans in columns.items():
            with_values = [column for column in in_spans if not column.is_empty]
            families = {"number" if column.has_ambiguous_decimal else column.family for column in with_values}
            if len(families) > 1 or families == {"text"}:
                self._unify_as_text(name, in_spans, with_values)
            elif families == {"date"}:
                self._unify_date_order(name, with_values)
            else:
                self._unify_decimal_mark(name, with_values)
            self._unify_lists(name, with_values)

    def _change(self, name: str, columns: Iterable[SpanColumn], **changes: object) -> None:
        stated = self._stated.get(names.find(name, self._stated) or "", ColumnOptions())
        for column in columns:
            if column.format:
                options = self.options.setdefault(column.span, {})
                options[column.feature.name] = options.get(column.feature.name, stated).model_copy(update=changes)

    def _unify_as_text(self, name: str, columns: Sequence[SpanColumn], with_values: Sequence[SpanColumn]) -> None:
        """Whether NA is missing or a code like the others goes by the most rows."""
        texts = [column for column in with_values if column.family == "text" and not column.has_ambiguous_decimal]
        others = [column for column in with_values if column not in texts]
        rows_by_markers = Counter[tuple[str, ...]]()
        for column in texts:
            rows_by_markers[column.format.missing if column.format else ()] += column.rows
        markers = max(rows_by_markers, key=rows_by_markers.__getitem__, default=())
        misread = [column for column in columns if column in others or _reads_na_otherwise(column, markers)]
        self._change(name, misread, type="text")
        if markers:
            self._change(name, misread, default_missing=False, missing=list(markers))
        if others:
            descriptions = []
            for column_type in dict.fromkeys(column.feature.type for column in (*others, *texts)):
                of_type = [column for column in with_values if column.feature.type == column_type]
                descriptions.append(f"{column_type} in {span_list(of_type)}")
            advice = "If that is a mistake, fix the file. Otherwise set its type to text in data.columns."
            text = f"{name!r} is {' and '.join(descriptions)}, so it is text in the whole window. {advice}"
            self.notes.append(Note(text, warning=True))

    def _unify_lists(self, name: str, columns: Sequence[SpanColumn]) -> None:
        """Makes lists of a column, unless it is a vector of one shape in every span.

        A span reads lists of one length as a vector. Lists of integers cannot be widened once they are written.
        """
        vectors = [column for column in columns if column.feature.shape and not column.feature.columns]
        lists = [column for column in columns if column.feature.is_list]
        if not lists and len({column.feature.shape for column in vectors}) == 1:
            return
        self._change(name, vectors, varying=True)
        if any(column.feature.type == "float" for column in lists + vectors):
            integers = [column for column in lists + vectors if column.feature.type in ("boolean", "integer")]
            self._change(name, integers, varying=True, type="float")

    def _unify_date_order(self, name: str, columns: Sequence[SpanColumn]) -> None:
        """Gives the spans whose dates could be day-first or month-first the one order that fits all spans."""
        orders = {column.span: column.format.orders for column in columns if column.format and column.format.orders[0]}
        fitting = [order for order in DATE_ORDERS if all(order in possible for possible in orders.values())]
        ambiguous = [column for column in columns if len(orders.get(column.span, ())) > 1]
        if ambiguous:
            subject = f"In {span_list(ambiguous)}, the dates of {name!r}"
            if len(fitting) != 1:
                raise DataError(
                    f"{subject} could be day-first or month-first, and the other spans do not tell which. Set "
                    f"data.date_order to {' or '.join(fitting or orders[ambiguous[0].span])}, or add the column to "
                    "data.drop."
                )
            (order,) = fitting
            self._change(name, [column for column in ambiguous if orders[column.span][0] != order], date_order=order)
            self.notes.append(Note(f"{subject} are read {DATE_ORDERS[order]}, as in the other spans."))
        elif not fitting:  # Each span shows its own order, and they differ.
            descriptions = []
            for order, words in DATE_ORDERS.items():
                in_order = [column for column in columns if orders.get(column.span) == (order,)]
                if in_order:
                    descriptions.append(f"{words} in {span_list(in_order)}")
            self.notes.append(Note(f"The dates of {name!r} are {' and '.join(descriptions)}.", warning=True))

    def _unify_decimal_mark(self, name: str, columns: Sequence[SpanColumn]) -> None:
        """Gives the spans whose decimal mark is ambiguous that of the column's other spans, or else of all columns."""
        ambiguous = [column for column in columns if column.has_ambiguous_decimal]
        commas = [column for column in columns if column.feature.type == "float" and column.decimal_mark == ","]
        points = [column for column in columns if column.feature.type == "float" and column.decimal_mark == "."]
        if ambiguous:
            where = f"In {span_list(ambiguous)}"
            marks = {column.decimal_mark for column in columns} - {""} or self._all_marks
            if len(marks) != 1:
                raise DataError(
                    f"{where}, the numbers of {name!r} could have a decimal mark or a thousands separator, "
                    "and the other spans do not tell which. Set data.decimal to '.' or ','."
                )
            (mark,) = marks
            self._change(name, ambiguous, decimal=mark)
            text = f"{where}, {name!r} is read with {mark!r} as the decimal mark, as in the other spans."
            self.notes.append(Note(text))
        elif commas and points:
            both = f"a decimal comma in {span_list(commas)} and a point in {span_list(points)}"
            self.notes.append(Note(f"{name!r} is read with {both} (data.decimal).", warning=True))


def _reads_na_otherwise(column: SpanColumn, markers: Collection[str]) -> bool:
    """Whether a span's values could change if `markers`, the window's, were the cells that mean missing."""
    if not markers or not column.format or set(column.format.missing) == set(markers):
        return False
    took_na_as_missing = "NA" in column.format.missing or column.is_empty
    if took_na_as_missing:
        return "NA" not in markers and column.missing > 0
    return "NA" in markers
