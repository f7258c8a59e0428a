"""Holds one set of rows to earlier ones, by the built-in checks and by the limits in the config."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from ..metrics.gates import SpanPosition, is_recurring, same_season
from ..tables import names
from ..validation.drift import Drift, measure_drift
from ..validation.profiles import ColumnProfile, TableProfile
from .exemptions import moves_by_nature
from .faults import LEAST_SPANS, became_text, changed_values, too_few_rows, went_empty
from .options import ColumnLimits, ValidationOptions

_NO_LIMITS = ColumnLimits()
_WEEKEND = 2


@dataclass(frozen=True)
class DataFinding:
    feature: str
    kind: str  # A name in TFDV's `AnomalyInfo.Type`.
    text: str  # A clause, to follow `In span 9, `.
    key: str = ""  # The config key whose limit it breaks. Empty for a built-in check.


@dataclass(frozen=True)
class SpanContext:
    """A span, with the sound spans before it and the spans after it, each in order."""

    place: SpanPosition
    profile: TableProfile
    sound: Mapping[SpanPosition, TableProfile]
    later: Mapping[SpanPosition, TableProfile]


class DataChecker:
    def __init__(
        self,
        options: ValidationOptions,
        columns: Collection[str],
        unjudged: Collection[str],
        before: TableProfile | None,
    ) -> None:
        """`before` is the newest data that passed, as it was read then."""
        self._numeric = {name for name, one in before.columns.items() if one.buckets.size} if before else set()
        self._max_drift = options.max_drift
        self._limits = {names.find(name, columns): ColumnLimits(judged=False) for name in unjudged}
        self._limits |= {names.require(name, columns, "evaluate.columns"): own for name, own in options.columns.items()}
        self._columns = [name for name in columns if self._of(name).judged]

    def _of(self, name: str) -> ColumnLimits:
        return self._limits.get(name, _NO_LIMITS)

    def limit(self, name: str) -> tuple[float | None, str]:
        """A column's greatest drift, and the key that sets it."""
        own = self._of(name).max_drift
        return (self._max_drift, "evaluate.max_drift") if own is None else (own, f"evaluate.columns.{name}")

    def _moving(
        self, subject: SpanContext, others: Mapping[SpanPosition, TableProfile]
    ) -> Iterator[tuple[ColumnProfile, list[ColumnProfile]]]:
        """The columns whose values are judged, each with its like in `others`."""
        for name in (name for name in self._columns if name in subject.profile.columns):
            now, before = subject.profile.columns[name], _columns(name, others)
            is_asked = self._of(name).max_drift is not None
            if before and (is_asked or not moves_by_nature([*before, now], subject.profile.rows)):
                yield now, before

    def drifts(self, subject: SpanContext) -> list[Drift]:
        """Each column's drift from the sound span that is most like it, from the largest down."""
        found = [
            min((measure_drift(one, now) for one in before[::-1]), key=lambda drift: drift.distance)
            for now, before in self._moving(subject, subject.sound)
        ]
        return sorted(found, key=lambda drift: -drift.distance)

    def limit_findings(self, span: TableProfile, drifts: list[Drift], since: str = "") -> Iterator[DataFinding]:
        for drift in drifts:
            limit, key = self.limit(drift.feature)
            if limit is not None and drift.distance > limit:
                text = f"{drift.feature!r} has drifted by {drift.distance:.2f}{since}: {drift.how}"
                yield DataFinding(drift.feature, drift.kind, text, f"{key} allows {limit:g}")
        for name in self._columns if span.rows else ():
            missing = 1 - span.columns[name].present if name in span.columns else 1
            if (most := self._of(name).max_missing) is not None and round(missing, 9) > most:
                text, key = f"{name!r} is missing in {missing:.1%} of the rows", f"evaluate.columns.{name}"
                yield DataFinding(name, "FEATURE_TYPE_LOW_FRACTION_PRESENT", text, f"{key} allows {most:.1%}")

    def faults(self, subject: SpanContext) -> Iterator[DataFinding]:
        """With no sound span before it, only its values are judged, against two or more that follow it."""
        sound = list(subject.sound.values())
        if sound and (text := _unless_habit(subject, too_few_rows, sound)):
            yield DataFinding("", "COMPARATOR_LOW_NUM_EXAMPLES", text)
        for name in (name for name in self._columns if sound and self._of(name).max_missing is None):
            own = _since_added(name, subject)
            if text := _unless_habit(own, functools.partial(went_empty, name), list(own.sound.values())):
                kind = "FEATURE_TYPE_NOT_PRESENT" if name in subject.profile.columns else "SCHEMA_MISSING_COLUMN"
                yield DataFinding(name, kind, text)
        for now in (
            one for name, one in subject.profile.columns.items() if name in self._numeric and self._of(name).judged
        ):
            if text := became_text(now):
                yield DataFinding(now.name, "UNEXPECTED_DATA_TYPE", text)
        for now, before in self._moving(subject, subject.sound or subject.later):
            if self._of(now.name).max_drift is not None or not (sound or before[1:]):
                continue
            if len(_since_added(now.name, subject).sound) < min(LEAST_SPANS, len(sound)):  # Its swings are unknown.
                continue
            near = _columns(now.name, {**subject.sound, **subject.later})
            if text := _unless_habit(
                subject, functools.partial(_values_of, now.name, near), sound or list(subject.later.values())
            ):
                yield DataFinding(now.name, measure_drift(before[-1], now).kind, text)


def _columns(name: str, spans: Mapping[SpanPosition, TableProfile]) -> list[ColumnProfile]:
    return [one.columns[name] for one in spans.values() if name in one.columns]


def _since_added(name: str, subject: SpanContext) -> SpanContext:
    """Without the spans from before the column's time. A weekend without it is no such time."""
    filled = [name in one.columns and one.columns[name].present > 0 for one in subject.sound.values()]
    first = filled.index(True) if any(filled) else 0
    return replace(subject, sound=dict(list(subject.sound.items())[first:])) if first > _WEEKEND else subject


def _values_of(name: str, near: list[ColumnProfile], span: TableProfile, sound: list[TableProfile]) -> str:
    before = [one.columns[name] for one in sound if name in one.columns]
    return changed_values(span.columns[name], before, near) if name in span.columns else ""


def _unless_habit(
    subject: SpanContext, check: Callable[[TableProfile, list[TableProfile]], str], sound: list[TableProfile]
) -> str:
    """A habit has a size: a Saturday is still held to the Saturdays that excuse it."""
    if not (text := check(subject.profile, sound)):
        return ""
    earlier, later = (
        {place: bool(check(one, sound)) for place, one in side.items()} for side in (subject.sound, subject.later)
    )
    if not is_recurring(subject.place, earlier, later):
        return text
    spans = {**subject.sound, **subject.later}
    in_turn = ([one for one in same_season(subject.place, side) if side[one]] for side in (earlier, later))
    alike = next(in_turn) or [*next(in_turn), *(one for one in earlier if earlier[one])]
    texts = [check(subject.profile, [spans[one]]) for one in alike]
    return texts[-1] if texts and all(texts) else ""
