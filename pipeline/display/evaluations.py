"""What `rowmill evaluate` prints."""

from collections.abc import Sequence

from ...components.metrics.headline import headline_metrics
from ...components.metrics.registry import improvement
from ...components.system.wording import counted, format_number
from ..store.evaluations import RunEvaluation
from .text import aligned

# Of one column. The JSON has them all.
_MAX_SHOWN_SLICES = 20


def evaluation_lines(evaluations: Sequence[RunEvaluation]) -> list[str]:
    """For each run: its rows, a table of its metrics, and one of its slices."""
    lines = []
    for evaluation in evaluations:
        lines += ["", f"Run {evaluation.run_id}: {evaluation.summary}", *aligned(_facts(evaluation))]
        lines += ["", *aligned(_metric_rows(evaluation))]
        if evaluation.slices:
            lines += ["", *aligned(_slice_rows(evaluation))]
    return lines[1:]


def _facts(evaluation: RunEvaluation) -> list[tuple[str, str]]:
    trained_on = "not known, as the run's records are not at hand"
    if evaluation.trained_rows is not None:
        trained_on = f"{evaluation.trained_rows:,} of these rows"
    facts = [
        ("trained on", trained_on),
        ("weighted by", evaluation.weight),
        ("baseline", evaluation.baseline_name or "the same prediction for every row"),
        ("compared", _comparison(evaluation)),
    ]
    return [(heading, text) for heading, text in facts if text]


def _comparison(evaluation: RunEvaluation) -> str:
    """How its main metric stands against the first run's, by the interval of their difference."""
    if not evaluation.difference or evaluation.metric not in evaluation.difference["intervals"]:
        return ""
    gains = [improvement(evaluation.metric, end, 0) for end in evaluation.difference["intervals"][evaluation.metric]]
    outcome = "within chance of"
    if min(gains) > 0:
        outcome = "better than"
    elif max(gains) < 0:
        outcome = "worse than"
    return f"its {evaluation.metric} is {outcome} that of run {evaluation.compared_with}"


def _metric_rows(evaluation: RunEvaluation) -> list[list[str]]:
    columns = {"SCORE": _numbers(evaluation.metrics), "95% WITHIN": _ranges(evaluation.intervals)}
    if evaluation.beside_baseline:
        columns["ON THE BASELINE'S ROWS"] = _numbers(evaluation.beside_baseline)
    columns["BASELINE"] = _numbers(evaluation.baseline)
    if evaluation.difference:
        columns["LESS THE FIRST RUN'S"] = _numbers(evaluation.difference["metrics"])
        columns["THAT WITHIN"] = _ranges(evaluation.difference["intervals"])
    rows = [[name, *(column.get(name, "") for column in columns.values())] for name in evaluation.metrics]
    return [["METRIC", *columns], *rows]


def _slice_rows(evaluation: RunEvaluation) -> list[list[str]]:
    names = headline_metrics(evaluation.metrics, evaluation.metric)
    rows = [["COLUMN", "VALUE", "ROWS", *names]]
    for column, slices in evaluation.slices.items():
        for part in slices[:_MAX_SHOWN_SLICES]:
            numbers = _numbers(part.metrics)
            rows.append([column, part.value, f"{part.rows:,}", *(numbers.get(name, "") for name in names)])
        if len(slices) > _MAX_SHOWN_SLICES:
            rows.append([column, f"{counted(len(slices) - _MAX_SHOWN_SLICES, 'more value')} in --json"])
    return rows


def _numbers(metrics: dict[str, float]) -> dict[str, str]:
    return {name: format_number(value) for name, value in metrics.items()}


def _ranges(intervals: dict[str, list[float]]) -> dict[str, str]:
    return {name: " to ".join(map(format_number, ends)) for name, ends in intervals.items()}
