"""Gives each column one reading across spans that, each on its own, read it differently."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...formats.examples import ExamplesMetadata
from ...records.features import ColumnFormat, Feature
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list
from ...tables import names
from ...tables.options import DATE_ORDERS, ColumnOptions

_NUMBERS = ("boolean", "integer", "float")  # Each holds those before it.


@dataclass(frozen=True)
class Reading:
    """One column as one span has it."""

    span: str
    feature: Feature
    spelling: ColumnFormat | None
    rows: int
    missing: int

    @property
    def is_empty(self) -> bool:
        return self.missing == self.rows

    @property
    def has_open_decimal(self) -> bool:
        return bool(self.spelling and self.spelling.type == "text" and not self.spelling.decimal)


def readings_of(tables: Mapping[str, ExamplesMetadata]) -> dict[str, list[Reading]]:
    """By column, in the newest span's order and spelling. Names may differ in letter case. The oldest span is first."""
    found: dict[str, list[Reading]] = {}
    for span, table in reversed([*tables.items()]):
        spellings, own = {column.name: column for column in table.spellings}, {one.name for one in table.features}
        for feature in table.features:
            name = names.find(feature.name, found) or feature.name
            missing = sum((split.missing or {})[feature.name] for split in table.splits.values())
            reading = Reading(span, feature, spellings.get(feature.name), table.whole.rows, missing)
            found.setdefault(feature.name if name in own else name, []).insert(0, reading)
    return found


def corrections(
    columns: Mapping[str, Sequence[Reading]], stated: Mapping[str, ColumnOptions]
) -> tuple[dict[str, dict[str, ColumnOptions]], list[Note]]:
    """By span, the columns that it must read in another way. Raises `DataError` for a doubt that no span settles."""
    found, notes = dict[str, dict[str, ColumnOptions]](), list[Note]()
    marks = {_mark(one) for readings in columns.values() for one in readings} - {""}
    for name, readings in columns.items():
        filled = [one for one in readings if not one.is_empty]
        kinds = {"number" if one.has_open_decimal else _kind(one.feature) for one in filled}
        if len(kinds) > 1 or kinds == {"text"}:
            changes, said = _as_text(name, readings)
        else:
            changes, said = _date_order(name, filled) if kinds == {"date"} else _decimal(name, filled, marks)
        for span, change in _as_lists(filled).items():
            changes[span] = changes.get(span, {}) | change
        notes += said
        given = stated.get(names.find(name, stated) or "", ColumnOptions())
        for one in (one for one in readings if one.span in changes and one.spelling):
            found.setdefault(one.span, {})[one.feature.name] = given.model_copy(update=changes[one.span])
    return found, notes


_Changes = tuple[dict[str, dict[str, object]], list[Note]]  # By span, fields of `ColumnOptions`.


def _kind(feature: Feature) -> str:
    return "number" if feature.type in _NUMBERS else feature.type


def _mark(one: Reading) -> str:
    return one.spelling.decimal if one.spelling and one.spelling.type in ("integer", "float") else ""


def _spans(readings: Sequence[Reading]) -> str:
    return format_list((one.span for one in readings), 3)


def _as_text(name: str, readings: Sequence[Reading]) -> _Changes:
    """Whether NA is a gap or a code like the others goes by the most rows."""
    texts = [one for one in readings if one.feature.type == "text" and not (one.is_empty or one.has_open_decimal)]
    others = [one for one in readings if not one.is_empty and one not in texts]
    votes = Counter[tuple[str, ...]]()
    for one in texts:
        votes[one.spelling.missing if one.spelling else ()] += one.rows
    gaps = max(votes, key=votes.__getitem__, default=())
    change: dict[str, object] = {"type": "text", **({"default_missing": False, "missing": list(gaps)} if gaps else {})}

    def differs(one: Reading) -> bool:
        if not (gaps and one.spelling) or set(one.spelling.missing) == set(gaps):
            return False
        return "NA" not in gaps and one.missing > 0 if "NA" in one.spelling.missing or one.is_empty else "NA" in gaps

    notes = []
    if others:
        kinds = {
            one.feature.type: [
                alike for alike in readings if alike.feature.type == one.feature.type and not alike.is_empty
            ]
            for one in (*others, *texts)
        }
        said = " and ".join(f"{kind} in {_spans(own)}" for kind, own in kinds.items())
        remedy = "If that is a fault, mend the file. Otherwise set its type to text in data.columns."
        notes.append(Note(f"{name!r} is {said}, so it is text in the whole window. {remedy}", warning=True))
    return {one.span: change for one in readings if one in others or differs(one)}, notes


def _as_lists(filled: Sequence[Reading]) -> dict[str, dict[str, object]]:
    """Lists that are all of one length in a span are a vector there. Lists of integers cannot be widened later."""
    held = [one for one in filled if one.feature.is_list or (one.feature.shape and not one.feature.columns)]
    if len({one.feature.shape for one in held}) == 1 and not held[0].feature.is_list:
        return {}
    widens = any(one.feature.type == "float" for one in held)
    changes: dict[str, dict[str, object]] = {one.span: {"varying": True} for one in held if not one.feature.is_list}
    narrow = (one.span for one in held if widens and one.feature.type in _NUMBERS[:-1])
    return changes | {span: {"varying": True, "type": "float"} for span in narrow}


def _date_order(name: str, filled: Sequence[Reading]) -> _Changes:
    orders = {one.span: one.spelling.orders for one in filled if one.spelling and one.spelling.orders[0]}
    fitting = [order for order in DATE_ORDERS if all(order in own for own in orders.values())]
    open_ = [one for one in filled if len(orders.get(one.span, ())) > 1]
    if open_ and len(fitting) != 1:
        choices = " or ".join(fitting or orders[open_[0].span])
        raise DataError(
            f"In {_spans(open_)}, the dates of {name!r} could be day-first or month-first, and the other spans do not "
            f"tell which. Set data.date_order to {choices}, or add the column to data.drop."
        )
    if not fitting:
        proved = {order: [one for one in filled if orders.get(one.span) == (order,)] for order in DATE_ORDERS}
        said = " and ".join(f"{DATE_ORDERS[order]} in {_spans(own)}" for order, own in proved.items() if own)
        return {}, [Note(f"The dates of {name!r} are {said}.", warning=True)]
    text = f"In {_spans(open_)}, the dates of {name!r} are read {DATE_ORDERS[fitting[0]]}, as in the other spans."
    wrong = (one.span for one in open_ if orders[one.span][0] != fitting[0])
    return {span: {"date_order": fitting[0]} for span in wrong}, [Note(text)] if open_ else []


def _decimal(name: str, filled: Sequence[Reading], of_all_columns: set[str]) -> _Changes:
    own, open_ = {_mark(one) for one in filled} - {""}, [one for one in filled if one.has_open_decimal]
    if not open_:
        commas = [one for one in filled if _mark(one) == "," and one.feature.type == "float"]
        points = [one for one in filled if _mark(one) == "." and one.feature.type == "float"]
        text = (
            f"{name!r} is read with a decimal comma in {_spans(commas)} and a point in {_spans(points)} (data.decimal)."
        )
        return {}, [Note(text, warning=True)] if commas and points else []
    if len(marks := own or of_all_columns) != 1:
        raise DataError(
            f"In {_spans(open_)}, the numbers of {name!r} could have a decimal mark or a thousands separator, and the "
            "other spans do not tell which. Set data.decimal to '.' or ','."
        )
    (mark,) = marks
    text = f"In {_spans(open_)}, {name!r} is read with {mark!r} as the decimal mark, as in the other spans."
    return {one.span: {"decimal": mark} for one in open_}, [Note(text)]


def settled(
    name: str, readings: Sequence[Reading], spans: Sequence[str]
) -> tuple[Feature, ColumnFormat | None, list[Note]]:
    """The window's feature and spelling, once the `corrections` are made. `spans` are all those that have rows."""
    filled = [one for one in readings if not one.is_empty] or readings[-1:]
    newest, notes = filled[-1], _gaps(name, readings, spans)
    for one in filled:
        if _form(one.feature) != _form(newest.feature):
            raise DataError(
                f"{name!r} holds {_held(one)} in {one.span}, and {_held(newest)} in {newest.span}. "
                "Make the spans alike, or add it to data.drop."
            )
    kind = max((one.feature.type for one in filled), key=lambda kind: _NUMBERS.index(kind) if kind in _NUMBERS else 0)
    if narrower := [one for one in filled if one.feature.type != kind]:
        wide = _spans([one for one in filled if one.feature.type == kind])
        said = f"{narrower[0].feature.type} in {_spans(narrower)} and {kind} in {wide}"
        notes.append(Note(f"{name!r} is {said}, so it is {kind} in the whole window."))
    if len(units := {one.spelling.unit: one.span for one in filled if one.spelling and one.spelling.unit}) > 1:
        said = " and ".join(f"in {unit} in {span}" for unit, span in units.items())
        raise DataError(f"{name!r} is {said}. Write it in one unit, or add it to data.drop.")
    widest = (one.spelling for one in reversed(filled) if one.spelling and one.feature.type == kind)
    spelling = min(widest, key=lambda column: len(column.orders), default=None)
    return replace(newest.feature, name=name, type=kind), spelling and replace(spelling, name=name), notes


def _form(feature: Feature) -> object:
    """What must be the same in all spans."""
    return feature.kind if feature.is_list else None, _kind(feature), feature.size, feature.columns


def _held(one: Reading) -> str:
    feature = one.feature
    packed = f", {feature.columns[0]} to {feature.columns[-1]}" if feature.columns else ""
    return f"{'lists of ' * feature.is_list}{feature.type}{list(feature.shape) or ''}{packed}"


def _gaps(name: str, readings: Sequence[Reading], spans: Sequence[str]) -> list[Note]:
    having, empty = [one.span for one in readings], [one for one in readings if one.is_empty]
    notes = [Note(f"{name!r} is empty in {_spans(empty)}.")] if 0 < len(empty) < len(readings) else []
    if having == spans[-len(having) :] != spans:
        return [*notes, Note(f"{name!r} is new in {having[0]}, and counts as missing in the spans before.")]
    if lacking := [span for span in spans if span not in having]:
        notes.append(Note(f"{name!r} is not in {format_list(lacking, 3)}, and counts as missing there.", warning=True))
    return notes
