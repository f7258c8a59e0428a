"""Says, by column, how the rows to predict differ from training's by more than chance."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ....components.models.differences import Differences
from ....components.models.expectations import Expectation, Range, Vocabulary
from ....components.records.features import Column
from ....components.system.wording import counted, listing, quoted
from ....components.tables.names import folded

_MOST_SAID, _LEAST_EMPTY_CELLS = 20, 100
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


def warnings_of(
    expected: Sequence[Expectation], found: Sequence[Differences], trained: Sequence[Column], read: Sequence[Column]
) -> list[str]:
    """`trained` and `read` say how training's file and this one spelled their columns."""
    before, units = ({column.name: column.unit for column in own} for own in (trained, read))
    said = []
    for one, counts in zip(expected, found, strict=True):
        parts = (one.feature.columns or (one.feature.name,)) if counts.present else ()
        changed = [name for name in parts if name in units and before.get(name, units[name]) != units[name]]
        said += [_unit_changed(name, before[name], units[name]) for name in changed[:1]]
        said += _Finding(one, counts).warnings()
    more = len(said) - _MOST_SAID
    return said[:_MOST_SAID] + ([f"Other columns have {counted(more, 'more such warning')}."] if more > 0 else [])


def _unit_changed(name: str, before: str, now: str) -> str:
    had, has = ({"": "none", "%": "a percent sign"}.get(unit, f"the unit {quoted(unit)}") for unit in (before, now))
    scale = ", so 18% is 18 and not 0.18" if "%" in (before, now) else ""
    return (
        f"{name!r} had {had if before else 'no unit'} in training and has {has} here. "
        f"Numbers are taken as written{scale}. Check that the scale is the same."
    )


class _Finding:
    def __init__(self, expected: Expectation, counts: Differences) -> None:
        self.expected, self.name, self.counts = expected, expected.feature.name, counts

    def warnings(self) -> Iterator[str]:
        expected = self.expected
        if far := expected.range and self._out_of_range(expected.range):
            yield far
        elif unknown := expected.vocabulary and self._unknown_values(expected.vocabulary):
            yield unknown
        if self.counts.misfits and expected.form:
            kind = "integers" if expected.feature.kind == "int64" else "numbers"
            wanted = f"{expected.form.length:,} {kind}" if expected.form.length else kind
            effect = "count as missing" if expected.form.length else "lose their other items"
            found = f"{self.name!r} is no list of {wanted} in {counted(self.counts.misfits, 'cell')}"
            yield f"{found}. Such cells {effect}. Write them as in training."
        if gaps := self._gaps(expected.missing):
            yield gaps

    def _gaps(self, usual: float | None) -> str:
        absent = self.counts.cells - self.counts.present
        if usual is None:  # Training had some, and a column may well be mostly gaps.
            is_jump, before = absent == self.counts.cells >= _LEAST_EMPTY_CELLS, ""
        else:
            is_large = absent >= (usual + _LEAST_JUMP) * self.counts.cells
            is_jump = is_large and is_surprising(absent, self.counts.cells, max(usual, _LEAST_MISSING))
            before = f", against {usual:.0%} in training"
        if not is_jump:
            return ""
        count = f"{absent:,} of {counted(self.counts.cells, 'cell')} ({absent / self.counts.cells:.0%})"
        return f"{self.name!r} is missing in {count}{before}. Check the export, and data.missing."

    def _share(self, count: int) -> str:
        total = counted(self.counts.items, "item") if self.counts.items else counted(self.counts.present, "value")
        return f"{count:,} of {total} of {self.name!r} {'is' if count == 1 else 'are'}"

    def _out_of_range(self, limits: Range) -> str:
        are_all = limits.is_strict and 0 < self.counts.far == self.counts.present
        is_shifted = are_all or is_surprising(self.counts.far, self.counts.present, limits.strays)
        if not (is_shifted or self.counts.wild):
            return ""
        _, value, element = self.counts.farthest
        example, low, high = map(self._spelled, (value, *limits.bulk[:, element]))
        share = self._share(self.counts.far if is_shifted else self.counts.wild)
        return (
            f"{share} far outside training's range, such as {example} "
            f"where nearly all were from {low} to {high}. Check the unit and the decimal mark."
        )

    def _spelled(self, value: float) -> str:
        if self.expected.feature.type == "date":
            return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
        if isinstance(value, int):
            return str(value)
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{round(value, 12) + 0.0:.5g}"

    def _unknown_values(self, vocabulary: Vocabulary) -> str:
        if not self.counts.unknown:
            return ""
        counts = self.counts.strangers.counts()
        commonest = sorted(counts, key=lambda value: -counts[value])
        words = {value: counts[value] for value in commonest if isinstance(value, str)}
        slip, twins, usual = _likeliest_slip(words, vocabulary) if words else ("", {}, 0.0)
        alike = sum(words[value] for value in twins)
        is_slip = is_surprising(alike, self.counts.items or self.counts.present, max(usual, _LEAST_ALIKE))
        if not (
            is_slip or is_surprising(self.counts.unknown, self.counts.items or self.counts.present, vocabulary.unknown)
        ):
            return ""
        shown = listing(quoted(one) if isinstance(one, str) else self._spelled(one) for one in commonest[:3])
        said = f"{self._share(self.counts.unknown)} unknown to the model" + (f", such as {shown}." if shown else ".")
        if not twins:
            return f"{said} Check their spelling, or train on data that has them."
        here, there = (ascii(one[:40]) if slip == _STORAGE else quoted(one) for one in next(iter(twins.items())))
        which = (
            "They match"
            if alike == self.counts.unknown > 1
            else f"{alike:,} of them {'match' if alike > 1 else 'matches'}"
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
