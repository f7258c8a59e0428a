"""What the checks of the data and of the model share: their settings, seasonality, and their messages."""

import datetime
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from ..formats.anomalies import SpanCheck, SpanStatus
from ..formats.training_history import TrainedSpan
from ..formats.window import Span
from ..system import events
from ..system.options import Options

# How many spans on either side a span is compared with. Of daily spans, that is five of each weekday.
NEARBY_SPANS = 35
# The most findings of one kind that are printed. The report has them all.
MAX_SHOWN_FINDINGS = 12
RUN_ONCE_WITH_WARNINGS = "run once with `--set evaluate.gates=warn`"
# The report knows this finding by how it begins, in the records of earlier releases too. So it must not change.
WORSE_THAN_SERVING = "This model is worse than the serving one"
_DAYS_IN_WEEK = 7
# A span's name that needs no quotes in YAML: a date, or a word.
_BARE_NAME = re.compile(r"\d{4}-\d\d-\d\d|[A-Za-z][\w.=-]*")


class GateOptions(Options):
    gates: Literal["strict", "warn"] = Field("strict", description="Whether the built-in checks stop a run, or warn.")
    accept_spans: list[str] = Field(
        [], description="Spans that pass whatever their checks find, by name, date or number."
    )

    @field_validator("accept_spans", mode="before")
    @classmethod
    def _as_names(cls, given: Any) -> Any:
        """Takes one span as well as a list, and the dates that YAML makes of some names."""
        if not isinstance(given, list | tuple):
            given = [given]
        return [span.isoformat() if isinstance(span, datetime.date) else span for span in given]

    @property
    def gate_settings(self) -> str:
        """These two keys as JSON, by which a later run tells whether an earlier verdict still holds."""
        return self.model_dump_json(include=set(GateOptions.model_fields))

    @property
    def is_strict(self) -> bool:
        """Whether a failed built-in check stops the run."""
        return self.gates == "strict"

    def accepts(self, span: Span) -> bool:
        """Whether `accept_spans` names this span."""
        return any(span.is_named(name) for name in self.accept_spans)


class SpanPosition(NamedTuple):
    """Where a span stands in time. Positions sort from the oldest span to the newest."""

    day: int  # Since 1970. For a span with no date, its number.
    number: int
    name: str
    hour: str = ""  # The two digits that follow the day in its number, if any do.

    @classmethod
    def of(cls, span: Span | TrainedSpan) -> "SpanPosition":
        day = span.number
        if span.day:
            day = (datetime.date.fromisoformat(span.day) - datetime.date(1970, 1, 1)).days
        hour = str(span.number).removeprefix(str(day))[:2]
        return cls(day, span.number, span.name, hour)

    def is_before(self, other: "SpanPosition") -> bool:
        """By time alone: the names do not break a tie."""
        return (self.day, self.number) < (other.day, other.number)


def same_season(position: SpanPosition, spans: Collection[SpanPosition]) -> list[SpanPosition]:
    """The other `spans` of the same weekday, or of the same hour if there are several spans a day."""
    days = {span.day for span in spans}
    is_hourly = len(spans) >= 2 * len(days)
    others = [span for span in spans if span != position]
    if is_hourly:
        return [span for span in others if span.hour == position.hour]
    return [span for span in others if (span.day - position.day) % _DAYS_IN_WEEK == 0]


def is_recurring(
    position: SpanPosition, earlier: Mapping[SpanPosition, bool], later: Mapping[SpanPosition, bool]
) -> bool:
    """Whether an anomaly of the span at `position` is a known pattern. The mappings say which other spans have it.

    It is known if it is seasonal, if it began with the latest valid span, or if it has come twice out of season.
    A pattern of weekends does not excuse a Monday.
    """
    if _is_seasonal(position, earlier, later):
        return True
    irregular = [
        span for span, has_anomaly in earlier.items() if has_anomaly and not _is_seasonal(span, earlier, later)
    ]
    if max(earlier, default=None) in irregular:
        return True
    # Without another span of its season, nothing shows that an anomaly is not seasonal.
    out_of_season = [span for span in irregular if same_season(span, earlier)]
    return len(out_of_season) >= 2


def _is_seasonal(
    position: SpanPosition, earlier: Mapping[SpanPosition, bool], later: Mapping[SpanPosition, bool]
) -> bool:
    """Whether most spans of the same season have the anomaly.

    The `later` spans are not checked yet. They count only if no earlier span is of that season, and not if the anomaly
    lasts until the season comes again: that is a lasting change, and no pattern.
    """
    has_anomaly = [earlier[span] for span in same_season(position, earlier)]
    if not has_anomaly:
        later_in_season = same_season(position, later)
        next_in_season = min(later_in_season, default=position)
        nearby = {**earlier, **later}
        is_lasting = all(nearby[span] for span in nearby if position < span <= next_in_season)
        if is_lasting:
            return False
        has_anomaly = [later[span] for span in later_in_season]
    return sum(has_anomaly) > len(has_anomaly) / 2


def findings_with_status(checks: Sequence[SpanCheck], status: SpanStatus) -> list[str]:
    """The first few findings of the spans with this status, in the spans' order."""
    findings = [text for check in checks if check.status == status for text in check.findings]
    return findings[:MAX_SHOWN_FINDINGS]


def show_span_checks(checks: Sequence[SpanCheck], what: str = "checks") -> None:
    """Prints the outcomes that do not stop the run. `what` ends the sentence `Span 9 passed the`."""
    for text in findings_with_status(checks, "accepted"):
        events.note(f"{text} Accepted (evaluate.accept_spans).")
    for text in findings_with_status(checks, "warned"):
        events.alert(text)
    passed = [check.name for check in checks if check.status == "passed"]
    if len(passed) == 1:
        events.note(f"Span {passed[0]} passed the {what}.")
    elif passed:
        events.note(f"{len(passed):,} new spans passed the {what}.")


def advice_for_refused_spans(names: list[str]) -> str:
    """What to do about the refused spans with these names. Its settings can be pasted into a config."""
    yaml_list = "[" + ", ".join(_as_yaml(name) for name in names) + "]"
    them = "them" if len(names) > 1 else "it"
    return (
        f"Fix the data and run again, leave {them} out with `data.skip_spans: {yaml_list}`, or if the change is real "
        f"accept {them} with `evaluate.accept_spans: {yaml_list}`, beside any that are listed there."
    )


def _as_yaml(name: str) -> str:
    if _BARE_NAME.fullmatch(name):
        return name
    return json.dumps(name, ensure_ascii=False)
