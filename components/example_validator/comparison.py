"""Compares one span with the spans around it, by the built-in checks and by the limits in the config."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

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

_NO_LIMITS = ColumnLimits()
# A column may be absent from this many spans at the start, as over a weekend, and yet not be new.
_WEEKEND_SPANS = 2


@dataclass(frozen=True)
class DataFinding:
    """Something that is wrong with a span."""

    feature: str  # Empty if it concerns the whole span.
    kind: str  # A name in TFDV's `AnomalyInfo.Type`.
    text: str  # A clause, to follow `In span 9, `.
    key: str = ""  # The config key whose limit it breaks, and that limit. Empty for a built-in check.


@dataclass(frozen=True)
class SpanContext:
    """The span to check, and the spans on each side of it, in order."""

    position: SpanPosition
    profile: TableProfile
    earlier: _Spans  # Only those that were not refused.
    later: _Spans  # They have not been checked yet.


class DataChecker:
    """Checks the `columns` of spans, apart from those that are `unchecked` or that the config exempts."""

    def __init__(
        self,
        options: ValidationOptions,
        columns: Collection[str],
        unchecked: Collection[str],
        last_accepted: TableProfile | None,
    ) -> None:
        """`last_accepted` is the newest data that passed, as it was read then. It tells which columns were numbers."""
        self._numeric: set[str] = set()
        if last_accepted:
            self._numeric = {name for name, column in last_accepted.columns.items() if not column.histogram.is_empty}
        self._max_drift = options.max_drift
        self._limits = {names.find(name, columns): ColumnLimits(judged=False) for name in unchecked}
        for name, limits in options.columns.items():
            self._limits[names.require(name, columns, "evaluate.columns")] = limits
        self._columns = [name for name in columns if self._limits_of(name).judged]

    def _limits_of(self, name: str) -> ColumnLimits:
        return self._limits.get(name, _NO_LIMITS)

    def drift_limit(self, name: str) -> tuple[float | None, str]:
        """How far a column may drift, if that is limited, and the config key that says so."""
        limit = self._limits_of(name).max_drift
        if limit is None:
            return self._max_drift, "evaluate.max_drift"
        return limit, f"evaluate.columns.{name}"

    def drifts(self, span: SpanContext) -> list[Drift]:
        """Each column's drift from the earlier span that is most like it, from the largest down."""
        drifts = []
        for column, history in self._comparable_columns(span.profile, span.earlier):
            candidates = [measure_drift(earlier, column) for earlier in reversed(history)]
            drifts.append(min(candidates, key=lambda drift: drift.distance))
        return sorted(drifts, key=lambda drift: -drift.distance)

    def limit_findings(self, span: TableProfile, drifts: list[Drift], since: str = "") -> Iterator[DataFinding]:
        """Where a span breaks a `max_drift` or a `max_missing`. `since` names what the `drifts` were measured from."""
        for drift in drifts:
            limit, key = self.drift_limit(drift.feature)
            if limit is not None and drift.distance > limit:
                yield DataFinding(drift.feature, drift.kind, describe_drift(drift, since), f"{key} allows {limit:g}")
        if not span.rows:
            return
        for name in self._columns:
            limit = self._limits_of(name).max_missing
            missing = 1 - present_share(span, name)
            if limit is not None and round(missing, 9) > limit:
                text = f"{name!r} is missing in {missing:.1%} of the rows"
                key = f"evaluate.columns.{name} allows {limit:.1%}"
                yield DataFinding(name, "FEATURE_TYPE_LOW_FRACTION_PRESENT", text, key)

    def builtin_findings(self, span: SpanContext) -> Iterator[DataFinding]:
        """What the built-in checks find. With no earlier span, only types and values are checked."""
        if span.earlier:
            text = _check_unless_recurring(span, check_row_count, span.earlier)
            if text:
                yield DataFinding("", "COMPARATOR_LOW_NUM_EXAMPLES", text)
            yield from self._empty_columns(span)
        yield from self._changed_types(span.profile)
        yield from self._changed_values(span)

    def _empty_columns(self, span: SpanContext) -> Iterator[DataFinding]:
        for name in self._columns:
            if self._limits_of(name).max_missing is not None:
                continue
            context = _since_added(name, span)
            text = _check_unless_recurring(context, functools.partial(check_went_empty, name), context.earlier)
            if not text:
                continue
            if name in span.profile.columns:
                yield DataFinding(name, "FEATURE_TYPE_NOT_PRESENT", text)
            else:
                yield DataFinding(name, "SCHEMA_MISSING_COLUMN", text)

    def _changed_types(self, span: TableProfile) -> Iterator[DataFinding]:
        for name, column in span.columns.items():
            if name in self._numeric and self._limits_of(name).judged:
                text = check_became_text(column)
                if text:
                    yield DataFinding(name, "UNEXPECTED_DATA_TYPE", text)

    def _changed_values(self, span: SpanContext) -> Iterator[DataFinding]:
        """The first span of all is compared with those that follow it, if there are two or more."""
        baseline = span.earlier or span.later
        for column, history in self._comparable_columns(span.profile, baseline):
            if self._limits_of(column.name).max_drift is not None:
                continue
            if not span.earlier and len(history) < 2:
                continue
            spans_since_added = len(_since_added(column.name, span).earlier)
            if spans_since_added < min(MIN_SPANS, len(span.earlier)):  # Its typical change is not known yet.
                continue
            nearby = _column_in(column.name, {**span.earlier, **span.later}.values())
            text = _check_unless_recurring(span, functools.partial(_check_values, column.name, nearby), baseline)
            if text:
                yield DataFinding(column.name, measure_drift(history[-1], column).kind, text)

    def _comparable_columns(
        self, span: TableProfile, others: _Spans
    ) -> Iterator[tuple[ColumnProfile, list[ColumnProfile]]]:
        """Each column whose values are to be checked, with the same column in the `others`."""
        for name in self._columns:
            history = _column_in(name, others.values())
            if name not in span.columns or not history:
                continue
            has_own_limit = self._limits_of(name).max_drift is not None
            if has_own_limit or not moves_by_nature([*history, span.columns[name]], span.rows):
                yield span.columns[name], history


def profile_as(
    dataset: Any, columns: Collection[str], types: Mapping[str, str], rename: Mapping[str, str]
) -> TableProfile:
    """`profile_table`, with the names that the `dataset`'s features have among today's `columns`."""
    stored_names = dict.fromkeys(feature.path.step[0] for feature in dataset.features)
    return profile_table(dataset, types, current_names(stored_names, columns, rename))


def renamed_columns(span: SpanContext, findings: Sequence[DataFinding]) -> dict[str, str]:
    """For each column that first appears in the span and seems to be one that the `findings` miss, that one's name."""
    gone = [finding.feature for finding in findings if finding.kind == "SCHEMA_MISSING_COLUMN"]
    earlier = {name: column for table in span.earlier.values() for name, column in table.columns.items()}
    new = [name for name in span.profile.columns if name not in earlier]

    def value_likeness(old: str, name: str) -> float:
        before = earlier[old]
        now = span.profile.columns[name]
        if not (before.distinct and now.distinct):  # It is empty, or its cells are hidden.
            return 0
        if before.kind != now.kind:
            return -1
        return 1 - compare_values(before, now).distance

    return pair_renamed(gone, new, value_likeness)


def describe_drift(drift: Drift, since: str) -> str:
    """A clause. `since` is empty, or names the earlier data and starts with a space."""
    return f"{drift.feature!r} has drifted by {drift.distance:.2f}{since}: {drift.description}"


def _column_in(name: str, spans: Collection[TableProfile]) -> list[ColumnProfile]:
    return [span.columns[name] for span in spans if name in span.columns]


def _since_added(name: str, span: SpanContext) -> SpanContext:
    """`span`, without the earlier spans from before the column `name` had its first value."""
    earlier = list(span.earlier.items())
    first_filled = next((index for index, (_, table) in enumerate(earlier) if present_share(table, name) > 0), 0)
    if first_filled <= _WEEKEND_SPANS:
        return span
    return replace(span, earlier=dict(earlier[first_filled:]))


def _check_values(name: str, nearby: list[ColumnProfile], span: TableProfile, baseline: Sequence[TableProfile]) -> str:
    if name not in span.columns:
        return ""
    return check_span_values(span.columns[name], _column_in(name, baseline), nearby)


def _check_unless_recurring(span: SpanContext, check: _Check, baseline: _Spans) -> str:
    """Runs a check, and excuses a failure that recurs in the other spans, as on weekends.

    The span must then still pass against one of the spans that excuse it: a quiet Saturday must be like other ones.
    """
    tables = list(baseline.values())
    problem = check(span.profile, tables)
    if not problem:
        return ""
    earlier_fails = {position: bool(check(table, tables)) for position, table in span.earlier.items()}
    later_fails = {position: bool(check(table, tables)) for position, table in span.later.items()}
    if not is_recurring(span.position, earlier_fails, later_fails):
        return problem

    excusing = [position for position in same_season(span.position, earlier_fails) if earlier_fails[position]]
    if not excusing:
        excusing = [position for position in same_season(span.position, later_fails) if later_fails[position]]
        excusing += [position for position, fails in earlier_fails.items() if fails]
    others = {**span.earlier, **span.later}
    problems = [check(span.profile, [others[position]]) for position in excusing]
    if problems and all(problems):
        return problems[-1]
    return ""
