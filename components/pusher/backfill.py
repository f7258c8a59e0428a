"""Recognises a backfill: a model whose data ends before the serving model's does."""

from ..formats.training_history import TrainingHistory
from ..metrics.gates import SpanPosition


def why_backfill(candidate: TrainingHistory | None, serving: TrainingHistory | None) -> str:
    """A sentence if the candidate's data ends first. Empty if it does not, or if the two have no order in common."""
    if not candidate or not serving:
        return ""
    last = candidate.spans[-1]
    serving_last = serving.spans[-1]
    both_have_windows = last.name and serving_last.name
    # Spans that are named by date have no order among those that are numbered.
    if both_have_windows and bool(last.day) == bool(serving_last.day):
        if SpanPosition.of(last).is_before(SpanPosition.of(serving_last)):
            return f"Its window ends at {last.name}, and the serving model's at {serving_last.name}."
        return ""
    for column, end in candidate.ends.items():
        if end < serving.ends.get(column, end):
            return f"Its data ends at an earlier {column!r} than the serving model's."
    return ""
