"""Compares one span with the spans around it, by the built-in checks and by the limits in the config."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..formats.anomalies import Anomaly
from ..formats.statistics import read_statistics
from ..metrics.gates import SpanPosition, is_recurring, same_season
from ..tables import names
from ..tables.renaming import current_names, pair_renamed
from ..validation.checks import check_became_text, check_row_count, check_span_values
from ..validation.drift import Drift, compare_values, measure_drift
from ..validation.missing import check_went_empty, present_share
from ..validation.profiles import MIN_SPANS, ColumnProfile, TableProfile, profile_table
from .exemptions import moves_by_nature
from .options import ColumnLimits, ValidationOptions

_Spans = Mapping[SpanPosition, TableProfile]
# Takes a span and its baseline spans, and says what is wrong. An empty string means that it passes.
_Check = Callable[[TableProfile, Sequence[TableProfile]], str]

# A column may be absent from this many spans at the start, as over a weekend, and yet not be new.
_WEEKEND_SPANS = 2


class DataFinding(NamedTuple):
    """Something that is wrong with a span."""

    feature: str  # Empty if it concerns the whole span.
    kind: str  # A name in TFDV's `AnomalyInfo.Type`.
    text: str  # A clause, to follow `In span 9, `.
    key: str = ""  # The config key whose limit it breaks, and that limit. Empty for a built-in check.

    def as_anomaly(self, opening: str = "") -> Anomaly:
        return Anomaly("train", self.feature, self.kind, f"{opening}{self.text}.")


def checked_columns(
    options: ValidationOptions, columns: Collection[str], unchecked: Collection[str]
) -> dict[str, ColumnLimits]:
    """The limits of each of the `columns`, without those that are `unchecked` or that the config exempts."""
    exempt = {names.find(name, columns) for name in unchecked}
    limits = {name: ColumnLimits(judged=name not in exempt) for name in columns}
    for name, stated in options.columns.items():
        limits[names.require(name, columns, "evaluate.columns")] = stated
    return {name: column for name, column in limits.items() if column.judged}


@dataclass(frozen=True)
class SpanComparison:
    """A span, the spans on each side of it in order, and the limits that it is held to."""

    position: SpanPosition
    profile: TableProfile
    earlier: _Spans  # Only those that were not refused.
    later: _Spans  # They have not been checked yet.
    last_accepted: TableProfile | None  # As it was read then, which tells the columns that were numbers.
    columns: Mapping[str, ColumnLimits]  # Those to check.
    max_drift: float | None  # For a column with no limit of its own.

    def drifts(self) -> list[Drift]:
        """Each column's drift from the earlier span that is most like it, from the largest down."""
        drifts = []
        for column, history in self._comparable_columns(self.earlier):
            candidates = [measure_drift(earlier, column) for earlier in reversed(history)]
            drifts.append(min(candidates, key=lambda drift: drift.distance))
        return sorted(drifts, key=lambda drift: -drift.distance)

    def drift_limit(self, name: str) -> tuple[float | None, str]:
        """How far a column may drift, if that is limited, and the config key that says so."""
        if self.columns[name].max_drift is None:
            return self.max_drift, "evaluate.max_drift"
        return self.columns[name].max_drift, f"evaluate.columns.{name}"

    def limit_findings(self, drifts: list[Drift], since: str = "") -> Iterator[DataFinding]:
        """Where it breaks a `max_drift` or a `max_missing`. `since` names what the `drifts` were measured from."""
        for drift in drifts:
            limit, key = self.drift_limit(drift.feature)
            if limit is not None and drift.distance > limit:
                yield DataFinding(drift.feature, drift.kind, drift.describe(since), f"{key} allows {limit:g}")
        for name, limits in self.columns.items():
            missing = 1 - present_share(self.profile, name)
            if self.profile.rows and limits.max_missing is not None and round(missing, 9) > limits.max_missing:
                text = f"{name!r} is missing in {missing:.1%} of the rows"
                key = f"evaluate.columns.{name} allows {limits.max_missing:.1%}"
                yield DataFinding(name, "FEATURE_TYPE_LOW_FRACTION_PRESENT", text, key)

    def builtin_findings(self) -> list[DataFinding]:
        """What the built-in checks find. With no earlier span, only types and values are checked."""
        findings = []
        if self.earlier:
            too_few = self._unless_recurring(check_row_count, self.earlier)
            findings += [DataFinding("", "COMPARATOR_LOW_NUM_EXAMPLES", too_few), *self._empty_columns()]
        findings += [*self._changed_types(), *self._changed_values()]
        return [finding for finding in findings if finding.text]

    def renamed_columns(self, findings: Sequence[DataFinding]) -> dict[str, str]:
        """For each new column that seems to be one that the `findings` miss, that one's name."""
        gone = [finding.feature for finding in findings if finding.kind == "SCHEMA_MISSING_COLUMN"]
        earlier = {name: column for table in self.earlier.values() for name, column in table.columns.items()}
        new = [name for name in self.profile.columns if name not in earlier]

        def similarity(old: str, name: str) -> float:
            before = earlier[old]
            now = self.profile.columns[name]
            if not (before.distinct and now.distinct):  # It is empty, or its cells are hidden.
                return 0
            if before.kind != now.kind:
                return -1
            return 1 - compare_values(before, now).distance

        return pair_renamed(gone, new, similarity)

    def _empty_columns(self) -> Iterator[DataFinding]:
        for name, limits in self.columns.items():
            if limits.max_missing is None:
                text = self._unless_recurring(functools.partial(check_went_empty, name), self._since_added(name))
                kind = "FEATURE_TYPE_NOT_PRESENT" if name in self.profile.columns else "SCHEMA_MISSING_COLUMN"
                yield DataFinding(name, kind, text)

    def _changed_types(self) -> Iterator[DataFinding]:
        if not self.last_accepted:
            return
        for name, column in self.profile.columns.items():
            before = self.last_accepted.columns.get(name)
            if name in self.columns and before and not before.histogram.is_empty:
                yield DataFinding(name, "UNEXPECTED_DATA_TYPE", check_became_text(column))

    def _changed_values(self) -> Iterator[DataFinding]:
        """The first span of all is compared with those that follow it, if there are two or more."""
        for column, history in self._comparable_columns(self.earlier or self.later):
            if self.columns[column.name].max_drift is not None or (not self.earlier and len(history) < 2):
                continue
            if len(self._since_added(column.name)) < min(MIN_SPANS, len(self.earlier)):  # It is too new to tell.
                continue
            nearby = _column_in(column.name, {**self.earlier, **self.later}.values())
            text = self._unless_recurring(functools.partial(_check_values, column.name, nearby), self.earlier)
            if text:
                yield DataFinding(column.name, measure_drift(history[-1], column).kind, text)

    def _comparable_columns(self, others: _Spans) -> Iterator[tuple[ColumnProfile, list[ColumnProfile]]]:
        """Each column whose values are to be checked, with the same column in the `others`."""
        for name, limits in self.columns.items():
            column = self.profile.columns.get(name)
            history = _column_in(name, others.values())
            if not column or not history:
                continue
            if limits.max_drift is not None or not moves_by_nature([*history, column], self.profile.rows):
                yield column, history

    def _since_added(self, name: str) -> _Spans:
        """The earlier spans, without those from before the column `name` had its first value."""
        filled = (index for index, table in enumerate(self.earlier.values()) if present_share(table, name) > 0)
        first_filled = next(filled, 0)
        if first_filled <= _WEEKEND_SPANS:
            return self.earlier
        return dict(list(self.earlier.items())[first_filled:])

    def _unless_recurring(self, check: _Check, earlier: _Spans) -> str:
        """Checks against the `earlier` spans, or with none the later ones. Excuses a failure that recurs in others.

        The span must then still pass against one of the spans that excuse it: a quiet Saturday must be like others.
        """
        tables = list((earlier or self.later).values())
        problem = check(self.profile, tables)
        if not problem:
            return ""
        earlier_fails = {position: bool(check(table, tables)) for position, table in earlier.items()}
        later_fails = {position: bool(check(table, tables)) for position, table in self.later.items()}
        if not is_recurring(self.position, earlier_fails, later_fails):
            return problem

        excusing = [position for position in same_season(self.position, earlier_fails) if earlier_fails[position]]
        if not excusing:
            excusing = [position for position in same_season(self.position, later_fails) if later_fails[position]]
            excusing += [position for position, fails in earlier_fails.items() if fails]
        others = {**earlier, **self.later}
        problems = [check(self.profile, [others[position]]) for position in excusing]
        if problems and all(problems):
            return problems[-1]
        return ""


def read_profile(
    folder: str, split: str, columns: Collection[str], types: Mapping[str, str], rename: Mapping[str, str]
) -> TableProfile:
    """A split's stored statistics, under the names that its features have among today's `columns`. It may be empty."""
    stored = read_statistics(folder, split)
    if not stored:
        return TableProfile(0, {})
    stored_names = dict.fromkeys(feature.path.step[0] for feature in stored.datasets[0].features)
    return profile_table(stored.datasets[0], types, current_names(stored_names, columns, rename))


def _column_in(name: str, spans: Collection[TableProfile]) -> list[ColumnProfile]:
    return [span.columns[name] for span in spans if name in span.columns]


def _check_values(name: str, nearby: list[ColumnProfile], span: TableProfile, baseline: Sequence[TableProfile]) -> str:
    if name not in span.columns:
        return ""
    return check_span_values(span.columns[name], _column_in(name, baseline), nearby)
