"""Says, by column, how the rows to predict differ from training's, and refuses those that the model would misread."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..formats.preprocessing import Preprocessing
from ..system.errors import DataError
from ..system.wording import counted, format_list, quoted
from ..validation.counts import ColumnCounts
from ..validation.training import Expectation, ValueRange, Vocabulary, training_profiles
from ..validation.units import UnitChange
from .given_rows import InputColumns
from .request_counts import RequestCounter

_MOST_SAID = 20
_BY_CHANCE = 0.001
_LEAST_EMPTY_CELLS = 100  # Fewer may all be empty by chance, if training's share is not known.
_LEAST_JUMP = 0.1  # In the share of missing cells.
_LEAST_MISSING = 0.01  # Any export has a gap now and then.
_LEAST_MISSPELLED = 0.002  # And a typing error.
_MOST_MISSPELLED = 0.2  # Training's rare values may be such errors, but not more often than this.
_MOST_OUTSIDE = 0.05  # Of the values of a column whose unit came or went. So many may be new extremes.


class ColumnError(DataError):
    """The model would take the column's values for something that they are not."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


def check(compared: Iterable[tuple[Expectation, ColumnCounts]], units: Sequence[UnitChange]) -> list[str]:
    """Returns the warnings, or raises `ColumnError`. A change of unit counts only in a column that is `compared`."""
    changes, warnings = {change.column: change for change in units}, []
    for expected, counts in compared:
        column = _Column(expected, counts)
        names = expected.feature.columns or (expected.feature.name,)
        if counts.present:
            warnings += [text for name in names if name in changes for text in column.check_unit(changes[name])][:1]
        warnings += column.check_values()
    if len(warnings) <= _MOST_SAID:
        return warnings
    return [*warnings[:_MOST_SAID], f"Other columns have {counted(len(warnings) - _MOST_SAID, 'more such warning')}."]


class RowChecker:
    """`check`, for the rows of a request. It is warm once it is made, and can be used from several threads."""

    def __init__(self, fitted: Preprocessing) -> None:
        expected = training_profiles(fitted)
        self._comparer = RequestCounter(expected)
        self._inputs = {name: feature.name for feature in fitted.inputs for name in feature.columns or [feature.name]}
        words = [expectation.feature.name for expectation in expected if expectation.feature.type == "text"]
        self._comparer.odd_columns({name: np.array([b"?"], object) for name in words})

    def check(self, columns: InputColumns, units: Sequence[UnitChange]) -> list[str]:
        changed = {self._inputs.get(change.column, "") for change in units}
        return check(self._comparer.odd_columns(columns, changed), units)


def is_beyond_chance(count: int, total: int, usual: float) -> bool:
    """Whether `count` of `total` is clearly above the `usual` share, and by more than chance explains."""
    share, allowed = count / max(total, 1), usual + min(usual, 1 - usual) / 2
    if share <= allowed or not allowed:
        return share > allowed
    rest = (1 - share) * math.log((1 - share) / (1 - allowed)) if share < 1 else 0
    return total * (share * math.log(share / allowed) + rest) > -math.log(_BY_CHANCE)  # Chernoff's bound.


def check_unit_before_query(change: UnitChange) -> str:
    """For a column that only a query reads, and whose range is therefore not known. Returns a warning."""
    _check_stated_units(change)
    if "%" in (change.before, change.now):
        remedy = f"Write it {'with' if change.before else 'without'} the percent sign, as in training."
        raise ColumnError(f"{_described(change)}, so its scale is unclear. {remedy}", change.column)
    return f"{_described(change)}. The query takes its values as written."


def _check_stated_units(change: UnitChange) -> None:
    """Refuses one unit in place of another, such as pounds for kilograms, whatever the values are."""
    if change.before and change.now:
        raise ColumnError(f"{_described(change)}. Convert the values to {quoted(change.before)}.", change.column)


def _described(change: UnitChange) -> str:
    def named(unit: str) -> str:
        return "a percent sign (%)" if unit == "%" else f"the unit {quoted(unit)}"

    had = named(change.before) if change.before else "no unit"
    has = named(change.now) if change.now else "none"
    return f"{change.column!r} had {had} in training and has {has} here"


def _unit_remedy(change: UnitChange) -> str:
    if change.before == "%":
        return "Give 18% as 18 and not as 0.18, or if the values are right, write them with the percent sign."
    if change.before:
        return f"Convert the values to {quoted(change.before)}, or if they are right, write them with that unit."
    return "Write them on training's scale, without the unit."


class _Column:
    def __init__(self, expected: Expectation, counts: ColumnCounts) -> None:
        self.expected, self.name, self.counts = expected, expected.feature.name, counts

    def check_unit(self, change: UnitChange) -> list[str]:
        _check_stated_units(change)
        evidence = self._other_scale(change)
        if evidence:
            raise ColumnError(f"{_described(change)}, and {evidence}. {_unit_remedy(change)}", change.column)
        if change.is_typed and not change.now:
            return []
        return [f"{_described(change)}. The values fit training's range, so they are taken as written."]

    def _other_scale(self, change: UnitChange) -> str:
        """What shows that the values are not on training's scale, if anything does."""
        limits, counts = self.expected.range, self.counts
        if not limits:
            are_unknown = counts.unknown > _MOST_OUTSIDE * counts.present
            return f"{self._share(counts.unknown)} unknown to the model" if are_unknown else ""
        low, high = (self._spelled(end) for end in (limits.bulk.min(), limits.bulk.max()))
        usual = f"nearly all were from {low} to {high}"
        if counts.outside > _MOST_OUTSIDE * counts.present or is_beyond_chance(
            counts.far, counts.present, limits.strays
        ):
            return f"{self._share(max(counts.outside, counts.far))} outside training's range, where {usual}"
        # Shares of a whole lie within any range that starts at 0, be they fractions or percentages.
        is_tiny = counts.largest <= limits.largest_fraction
        if change.before == "%" and counts.largest > 0 and is_tiny:
            return f"its largest value is {self._spelled(counts.largest)}, where {usual}"
        if change.now == "%" and np.abs(limits.bulk).max() <= 1:
            return f"training's values look like fractions, as {usual}"
        return ""

    def check_values(self) -> Iterator[str]:
        expected = self.expected
        far = self._out_of_range(expected.range) if expected.range else ""
        unknown = self._unknown_values(expected.vocabulary) if expected.vocabulary else ""
        yield from filter(None, [far or unknown, self._misfits(), self._gaps(expected.missing)])

    def _misfits(self) -> str:
        form = self.expected.form
        if not (form and self.counts.misfits):
            return ""
        kind = "integers" if self.expected.feature.kind == "int64" else "numbers"
        wanted = f"{form.length:,} {kind}" if form.length else kind
        fault = f"{self.name!r} is no list of {wanted} in {counted(self.counts.misfits, 'cell')}"
        if not self.expected.has_misfits or is_beyond_chance(
            self.counts.misfits, self.counts.present, _MOST_MISSPELLED
        ):
            raise ColumnError(f"{fault}. Write them as in training, or leave them empty.", self.name)
        effect = "count as missing" if form.length else "lose their other items"
        return f"{fault}. Such cells {effect}, as they did in training."

    def _gaps(self, usual: float | None) -> str:
        cells, absent = self.counts.cells, self.counts.cells - self.counts.present
        if usual is None:  # Training had some, and a column may well be mostly gaps.
            is_jump, before = absent == cells >= _LEAST_EMPTY_CELLS, ""
        else:
            is_large = absent >= (usual + _LEAST_JUMP) * cells
            is_jump = is_large and is_beyond_chance(absent, cells, max(usual, _LEAST_MISSING))
            before = f", against {usual:.0%} in training"
        if not is_jump:
            return ""
        count = f"{absent:,} of {counted(cells, 'cell')} ({absent / cells:.0%})"
        return f"{self.name!r} is missing in {count}{before}. Check the export, and data.missing."

    def _share(self, count: int) -> str:
        total = counted(self.counts.items, "item") if self.counts.items else counted(self.counts.present, "value")
        return f"{count:,} of {total} of {self.name!r} {'is' if count == 1 else 'are'}"

    def _out_of_range(self, limits: ValueRange) -> str:
        are_all = limits.is_strict and 0 < self.counts.far == self.counts.present
        is_shifted = are_all or is_beyond_chance(self.counts.far, self.counts.present, limits.strays)
        if not (is_shifted or self.counts.wild):
            return ""
        _, value, element = self.counts.farthest
        if self.expected.feature.type != "date":
            value = float(f"{value:.6g}")  # A request's numbers are float32 by now, and a file's are not.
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
        total = self.counts.items or self.counts.present
        hint = self._check_spelling({word: counts[word] for word in commonest if isinstance(word, str)}, vocabulary)
        if not is_beyond_chance(self.counts.unknown, total, vocabulary.unknown):
            return ""
        shown = format_list(
            quoted(value) if isinstance(value, str) else self._spelled(value) for value in commonest[:3]
        )
        examples = f", such as {shown}" if shown else ""
        remedy = hint or "Check their spelling, or train on data that has them."
        return f"{self._share(self.counts.unknown)} unknown to the model{examples}. {remedy}"

    def _check_spelling(self, counts: dict[str, int], vocabulary: Vocabulary) -> str:
        """Refuses unknown words that misspell known ones more often than typing errors do. Returns a hint for a few."""
        intended = {word: value for word in counts if (value := vocabulary.intended_by(word)) is not None}
        if not intended:
            return ""
        here, there = next(iter(intended.items()))
        look_alike = unicodedata.normalize("NFC", here) == unicodedata.normalize("NFC", there)
        example = f"{here[:40]!a} was {there[:40]!a}" if look_alike else f"{quoted(here)} was {quoted(there)}"
        misspelled, total = sum(counts[word] for word in intended), self.counts.items or self.counts.present
        usual = min(max(vocabulary.unknown, _LEAST_MISSPELLED), _MOST_MISSPELLED)
        if misspelled == total or is_beyond_chance(misspelled, total, usual):
            fault = f"{self._share(misspelled)} spelled otherwise than the model knows them"
            raise ColumnError(f"{fault}: {example}. Write them as in training.", self.name)
        return f"Write them as in training, where {example}."
