"""The one loop over a window's spans. ExampleValidator checks their data with it, and Evaluator their labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..formats.anomalies import SpanCheck, SpanStatus
from ..formats.training_history import TrainedSpan
from ..formats.window import Span
from .gates import GateOptions


@dataclass(frozen=True)
class SpanFindings:
    """What is wrong with one span."""

    sentences: list[str]
    breaks_user_limit: bool = False  # Such a span is refused even under `evaluate.gates: warn`.


def new_spans(spans: Sequence[Span], known: Iterable[Span | TrainedSpan]) -> list[Span]:
    """The `spans` that are not among the `known` ones with the same number and the same bytes."""
    known_contents = {(span.number, span.sha256) for span in known}
    return [span for span in spans if (span.number, span.sha256) not in known_contents]


def check_spans(
    spans: Sequence[Span],
    new: Iterable[Span],
    check: Callable[[Span, Sequence[Span]], SpanFindings],
    options: GateOptions,
) -> list[SpanCheck]:
    """The outcome for each of `spans`, which are in order from the oldest. Only the `new` ones are checked.

    `check` is given a span, and the spans before it that were not refused. So broken data never becomes the standard
    for the next span, and accepted data does.
    """
    new_names = {span.name for span in new}
    outcomes = []
    valid_spans: list[Span] = []
    for span in spans:
        if span.name in new_names:
            findings = check(span, valid_spans)
            status = _status(span, findings, options)
            outcome = SpanCheck(name=span.name, rows=span.rows, status=status, findings=findings.sentences)
        else:
            outcome = SpanCheck(name=span.name, rows=span.rows, status="known")
        outcomes.append(outcome)
        if outcome.status != "refused":
            valid_spans.append(span)
    return outcomes


def _status(span: Span, findings: SpanFindings, options: GateOptions) -> SpanStatus:
    if not findings.sentences:
        return "passed"
    if options.accepts(span):
        return "accepted"
    if options.is_strict or findings.breaks_user_limit:
        return "refused"
    return "warned"
