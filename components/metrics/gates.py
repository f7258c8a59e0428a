"""What the checks of the data and of the model share: their settings, what counts as a habit, and the remedy."""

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

NEARBY_SPANS = 35  # How many spans on either side bear on the verdict on one.
_WEEK, _MOST_SAID = 7, 12
RUN_ONCE_WITH_WARNINGS = "run once with `--set evaluate.gates=warn`"
WORSE_THAN_SERVING = (
    "This model is worse than the serving one"  # How that finding begins, in the records of every release too.
)


class GateOptions(Options):
    gates: Literal["strict", "warn"] = Field("strict", description="Whether the built-in checks stop a run, or warn.")
    accept_spans: list[str] = Field(
        [], description="Spans that pass whatever their checks find, by name, date or number."
    )

    @field_validator("accept_spans", mode="before")
    @classmethod
    def _as_names(cls, given: Any) -> Any:
        spans = given if isinstance(given, list | tuple) else [given]
        return [one.isoformat() if isinstance(one, datetime.date) else one for one in spans]

    @property
    def gate_settings(self) -> str:
        return self.model_dump_json(include=set(GateOptions.model_fields))

    @property
    def is_strict(self) -> bool:
        return self.gates == "strict"

    def accepts(self, span: Span) -> bool:
        return any(map(span.is_named, self.accept_spans))

    def checked(self, span: Span, findings: list[str], stops: bool) -> SpanCheck:
        """The outcome for a new span. `stops` says whether its findings are more than warnings."""
        status: SpanStatus = "refused" if stops else "warned"
        status = "passed" if not findings else "accepted" if self.accepts(span) else status
        return SpanCheck(name=span.name, rows=span.rows, status=status, findings=findings)


class SpanPosition(NamedTuple):
    """Where a span stands in time."""

    day: int  # Since 1970, or else its number.
    number: int
    name: str
    hour: str = ""  # The two digits that follow its date, if any do.

    @classmethod
    def of(cls, span: Span | TrainedSpan) -> "SpanPosition":
        day = (datetime.date.fromisoformat(span.day) - datetime.date(1970, 1, 1)).days if span.day else span.number
        return cls(day, span.number, span.name, str(span.number).removeprefix(str(day))[:2])


def same_season(place: SpanPosition, spans: Collection[SpanPosition]) -> list[SpanPosition]:
    """The other spans of its weekday, or of its hour if there are several spans a day."""
    is_hourly = 2 * len({one.day for one in spans}) <= len(spans)
    others = (one for one in spans if one != place)
    return [one for one in others if (one.hour == place.hour if is_hourly else (one.day - place.day) % _WEEK == 0)]


def is_recurring(place: SpanPosition, earlier: Mapping[SpanPosition, bool], later: Mapping[SpanPosition, bool]) -> bool:
    """Whether a span's oddity is nothing new. The mappings say which of the other spans have it.

    It is so if it comes every week, if it began with the latest sound span and goes on, or if it comes now and then.
    A weekend's habit does not excuse a Monday. `later` spans are not judged yet, and count only in the first week,
    and not if the oddity lasts all through it.
    """

    def same_weekday(day: SpanPosition, spans: Mapping[SpanPosition, bool]) -> list[bool]:
        return [spans[other] for other in same_season(day, spans)]

    def is_weekly(day: SpanPosition) -> bool:
        again = min(same_season(day, later), default=day)
        goes_on = all(has_it for other, has_it in {**earlier, **later}.items() if day < other <= again)
        weeks = same_weekday(day, earlier) or ([] if goes_on else same_weekday(day, later))
        return 2 * sum(weeks) > len(weeks)

    irregular = [day for day, has_it in earlier.items() if has_it and not is_weekly(day)]
    proven = [day for day in irregular if same_weekday(day, earlier)]
    return is_weekly(place) or max(earlier, default=None) in irregular or len(proven) >= 2


def show_span_checks(checks: Sequence[SpanCheck], what: str = "checks") -> None:
    """Shows the outcomes that do not stop the run."""
    for status, show, ending in (
        ("accepted", events.note, " Accepted (evaluate.accept_spans)."),
        ("warned", events.warn, ""),
    ):
        for text in [text for check in checks if check.status == status for text in check.findings][:_MOST_SAID]:
            show(text + ending)
    if passed := [check.name for check in checks if check.status == "passed"]:
        events.note(f"{f'Span {passed[0]}' if len(passed) == 1 else f'{len(passed):,} new spans'} passed the {what}.")


def advice_for_refused_spans(spans: list[str]) -> str:
    """What to do about refused spans."""
    spelled = (
        name if re.fullmatch(r"\d{4}-\d\d-\d\d|[A-Za-z][\w.=-]*", name) else json.dumps(name, ensure_ascii=False)
        for name in spans
    )
    listed, them = f"[{', '.join(spelled)}]", "them" if spans[1:] else "it"
    return (
        f"Mend the data and run again, leave {them} out with `data.skip_spans: {listed}`, or if the change is real "
        f"accept {them} with `evaluate.accept_spans: {listed}`, beside any that are listed there."
    )
