"""Counts, batch by batch, how the rows to predict differ from training's, and says so by column."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....components.formats.preprocessing import ListForm
from ....components.models import lists
from ....components.records.features import Column
from ....components.records.rows import Rows, Slots
from ....components.records.summaries import Tally
from ....components.system.wording import counted, listing, quoted
from ....components.tables.names import folded
from .expectations import Expectation, Range, Vocabulary

_MOST_SAID, _MOST_TALLIED, _LEAST_EMPTY_CELLS = 20, 1000, 100
_BY_CHANCE = 0.001
_LEAST_JUMP, _LEAST_MISSING, _LEAST_ALIKE = 0.1, 0.01, 0.002
_STORAGE = "how Unicode stores the letters"
# How a spreadsheet or a DataFrame changes a code, with a spelling that is the same before and after.
_SLIPS: dict[str, Callable[[str], str]] = {
    "a leading zero": lambda value: value.lstrip("0"),
    "letter case": str.casefold,
    _STORAGE: folded,
    "a final point": lambda value: value.removesuffix("."),
    "a final .0": lambda value: re.sub(r"(?<=\d)\.0$", "", value),
    "a leading zero and a final .0": lambda value: re.sub(r"^0+|(?<=\d)\.0$", "", value),
}


def is_surprising(count: int, total: int, usual: float) -> bool:
    """Whether `count` of `total` is clearly above the `usual` share, and by more than chance explains."""
    share, allowed = count / max(total, 1), usual + min(usual, 1 - usual) / 2
    if share <= allowed or not allowed:
        return share > allowed
    rest = (1 - share) * math.log((1 - share) / (1 - allowed)) if share < 1 else 0
    return total * (share * math.log(share / allowed) + rest) > -math.log(_BY_CHANCE)  # Chernoff's bound.


class Checks:
    def __init__(self, expected: Sequence[Expectation], trained: Sequence[Column]) -> None:
        self._columns = [_Counts(one) for one in expected]
        self._units = {column.name: column.unit for column in trained}

    def add(self, rows: Rows, slots: Slots) -> None:
        for column in self._columns:
            if column.name in slots.by_name:
                column.add(rows, slots)

    def warnings(self, read: Sequence[Column]) -> list[str]:
        """`read` says how the file spelled its columns."""
        units, said = {column.name: column.unit for column in read}, []
        for column in self._columns:
            parts = (column.expected.feature.columns or (column.name,)) if column.present else ()
            changed = [name for name in parts if name in units and self._units.get(name, units[name]) != units[name]]
            said += [_unit_changed(name, self._units[name], units[name]) for name in changed[:1]]
            said += column.warnings()
        more = len(said) - _MOST_SAID
        return said[:_MOST_SAID] + ([f"Other columns have {counted(more, 'more such warning')}."] if more > 0 else [])


def _unit_changed(name: str, before: str, now: str) -> str:
    had, has = ({"": "none", "%": "a percent sign"}.get(unit, f"the unit {quoted(unit)}") for unit in (before, now))
    scale = ", so 18% is 18 and not 0.18" if "%" in (before, now) else ""
    return (
        f"{name!r} had {had if before else 'no unit'} in training and has {has} here. "
        f"Numbers are taken as written{scale}. Check that the scale is the same."
    )


class _Counts:
    """Of one feature's values, in bounded memory."""

    def __init__(self, expected: Expectation) -> None:
        self.expected, self.name = expected, expected.feature.name
        self.cells = self.present = self._unknown = self._far = self._wild = self._items = self._misfits = 0
        self._farthest = (0.0, 0.0, 0)  # By how much it passes its limit, the value, and its element.
        self._strangers = Tally(_MOST_TALLIED)
        if expected.vocabulary and (expected.form or expected.feature.type == "text"):
            self._known = pa.array(["", *expected.vocabulary.values], pa.string())

    def add(self, rows: Rows, slots: Slots) -> None:
        expected, present = self.expected, rows.present(slots, self.name)
        self.cells += present.size
        self.present += int(np.count_nonzero(present))
        if expected.form:
            self._add_lists(rows, slots, expected.form)
            return
        if expected.feature.type == "text":
            if expected.vocabulary:
                cells = rows.text(slots[self.name].start)
                self._add_words(
                    *(cells if present.all() else cells.filter(pa.array(present[0]))).value_counts().flatten()
                )
            return
        values = rows.numbers(slots, self.name)
        if expected.range:
            self._add_numbers(values, expected.range)
        if expected.vocabulary:
            is_whole = slots.by_name[self.name].kind == expected.feature.kind == "int64"
            codes = rows.ints[slots[self.name]][present] if is_whole else values[np.isfinite(values)]
            kind = "int64" if is_whole else "float32" if expected.feature.kind == "float" else "float64"
            strange = codes[~np.isin(codes.astype(kind), np.array(expected.vocabulary.values, kind))]
            self._unknown += len(strange)
            self._strangers.add(pa.array(strange))

    def _add_lists(self, rows: Rows, slots: Slots, form: ListForm) -> None:
        items = lists.items_of(rows, slots, self.name, form)
        if form.has_numbers:
            self._misfits += lists.count_misfits(items, form, self.expected.feature.kind == "int64")
        if self.expected.vocabulary:
            distinct, counts = lists.counted_items(items)
            self._items += int(counts.sum())
            self._add_words(distinct, pa.array(counts))

    def _add_words(self, distinct: pa.BinaryArray, counted: pa.Array) -> None:
        is_strange = pc.invert(pc.is_in(pc.ascii_trim_whitespace(distinct.view(pa.string())), self._known))
        counts = counted.filter(is_strange).to_numpy()
        self._unknown += int(counts.sum())
        self._strangers.add(distinct.filter(is_strange), counts)

    def _add_numbers(self, values: np.ndarray, limits: Range) -> None:
        low, high = limits.far[:, :, None]
        elements, rows = np.nonzero((values < low) | (values > high))
        if len(outside := values[elements, rows]):
            self._far += len(outside)
            self._wild += int(np.count_nonzero((outside < limits.wild[0]) | (outside > limits.wild[1])))
            beyond = np.abs(outside - limits.bulk.mean(axis=0)[elements])
            at = beyond.argmax()
            self._farthest = max(self._farthest, (beyond[at], outside[at], int(elements[at])))

    def warnings(self) -> Iterator[str]:
        expected = self.expected
        if far := expected.range and self._out_of_range(expected.range):
            yield far
        elif unknown := expected.vocabulary and self._unknown_values(expected.vocabulary):
            yield unknown
        if self._misfits and expected.form:
            kind = "integers" if expected.feature.kind == "int64" else "numbers"
            wanted = f"{expected.form.length:,} {kind}" if expected.form.length else kind
            effect = "count as missing" if expected.form.length else "lose their other items"
            found = f"{self.name!r} is no list of {wanted} in {counted(self._misfits, 'cell')}"
            yield f"{found}. Such cells {effect}. Write them as in training."
        if gaps := self._gaps(expected.missing):
            yield gaps

    def _gaps(self, usual: float | None) -> str:
        absent = self.cells - self.present
        if usual is None:  # Training had some, and a column may well be mostly gaps.
            is_jump, before = absent == self.cells >= _LEAST_EMPTY_CELLS, ""
        else:
            is_large = absent >= (usual + _LEAST_JUMP) * self.cells
            is_jump = is_large and is_surprising(absent, self.cells, max(usual, _LEAST_MISSING))
            before = f", against {usual:.0%} in training"
        if not is_jump:
            return ""
        count = f"{absent:,} of {counted(self.cells, 'cell')} ({absent / self.cells:.0%})"
        return f"{self.name!r} is missing in {count}{before}. Check the export, and data.missing."

    def _share(self, count: int) -> str:
        total = counted(self._items, "item") if self._items else counted(self.present, "value")
        return f"{count:,} of {total} of {self.name!r} {'is' if count == 1 else 'are'}"

    def _out_of_range(self, limits: Range) -> str:
        are_all = limits.is_strict and 0 < self._far == self.present
        is_shifted = are_all or is_surprising(self._far, self.present, limits.strays)
        if not (is_shifted or self._wild):
            return ""
        _, value, element = self._farthest
        example, low, high = map(self._spelled, (value, *limits.bulk[:, element]))
        return (
            f"{self._share(self._far if is_shifted else self._wild)} far outside training's range, such as {example} "
            f"where nearly all were from {low} to {high}. Check the unit and the decimal mark."
        )

    def _spelled(self, value: float) -> str:
        if self.expected.feature.type == "date":
            return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
        if isinstance(value, int):
            return str(value)
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{round(value, 12) + 0.0:.5g}"

    def _unknown_values(self, vocabulary: Vocabulary) -> str:
        if not self._unknown:
            return ""
        counts = self._strangers.counts()
        commonest = sorted(counts, key=lambda value: -counts[value])
        words = {value: counts[value] for value in commonest if isinstance(value, str)}
        slip, twins, usual = _likeliest_slip(words, vocabulary) if words else ("", {}, 0.0)
        alike = sum(words[value] for value in twins)
        is_slip = is_surprising(alike, self._items or self.present, max(usual, _LEAST_ALIKE))
        if not (is_slip or is_surprising(self._unknown, self._items or self.present, vocabulary.unknown)):
            return ""
        shown = listing(quoted(one) if isinstance(one, str) else self._spelled(one) for one in commonest[:3])
        said = f"{self._share(self._unknown)} unknown to the model" + (f", such as {shown}." if shown else ".")
        if not twins:
            return f"{said} Check their spelling, or train on data that has them."
        here, there = (ascii(one[:40]) if slip == _STORAGE else quoted(one) for one in next(iter(twins.items())))
        which = (
            "They match" if alike == self._unknown > 1 else f"{alike:,} of them {'match' if alike > 1 else 'matches'}"
        )
        return f"{said} {which} training's but for {slip}: {here} was {there}. Write them as in training."


def _likeliest_slip(counts: dict[str, int], vocabulary: Vocabulary) -> tuple[str, dict[str, str], float]:
    """The slip that explains the most cells, the known twin of each value, and the share that training had of such."""
    found = []
    for slip, plain in _SLIPS.items():
        known = {plain(value): value for value in reversed(vocabulary.values)}
        twins = {value: known[plain(value)] for value in counts if plain(value) in known}
        alike = sum(share for value, share in vocabulary.dropped.items() if plain(value) in known)
        found.append((slip, twins, alike and vocabulary.unknown * alike / sum(vocabulary.dropped.values())))
    return max(found, key=lambda one: sum(counts[value] for value in one[1]))
