"""What the page says of two classes: what each threshold would flag, and whether the probabilities are honest."""

from collections.abc import Sequence
from typing import Any

from ...components.formats.evaluation import LabelPlotData, ScoredLabel
from .charts import Axis, Plot
from .wording import clipped, figure

_RECALLS = (0.25, 0.5, 0.7, 0.8, 0.9, 0.95)


def plots(label: ScoredLabel, details: LabelPlotData, metrics: dict[str, float]) -> list[Plot]:
    """`metrics` are this label's own. Details with no thresholds give the ROC curve alone."""
    positive = clipped(label["classes"][label.get("positive", 1)])
    found = [_roc(details["roc"], metrics.get("auc"), positive)]
    if "thresholds" not in details:
        return found
    curve = _precision_recall(details["thresholds"], metrics, label["threshold"], positive)
    return [curve, _calibration(details["calibration"], metrics.get("calibration_error")), *found]


def thresholds(label: ScoredLabel, details: LabelPlotData) -> list[dict[str, Any]]:
    """A few, from the highest down, with the model's own among them."""
    if "thresholds" not in details:
        return []
    chosen = dict.fromkeys(next(tuple(one) for one in details["thresholds"] if one[1] >= aim) for aim in _RECALLS)
    matrix, at = details["confusion"], label["positive"]
    hits, flagged, positives = matrix[at][at], matrix[0][at] + matrix[1][at], sum(matrix[at])
    own = label["threshold"], hits / positives, hits / flagged if flagged else None, flagged / sum(map(sum, matrix))
    keys = "threshold", "recall", "precision", "flagged"
    rows = [dict(zip(keys, one, strict=True), is_own=one is own) for one in (*chosen, own)]
    return sorted(rows, key=lambda row: -row["threshold"])


def _roc(points: Sequence[Sequence[float]], auc: float | None, positive: str) -> Plot:
    axes = Axis.over("False positive rate", (0, 1)), Axis.over("True positive rate", (0, 1))
    plot = Plot("ROC curve", *axes, caption=f"The positive class is {positive}.")
    plot.line("first", points, f"model, AUC {figure(auc)}")
    plot.line("guide", [(0, 0), (1, 1)], "chance")
    return plot


def _precision_recall(
    points: Sequence[Sequence[float]], metrics: dict[str, float], threshold: float, positive: str
) -> Plot:
    plot = Plot("Precision and recall", Axis.over("Recall", (0, 1)), Axis.over("Precision", (0, 1)))
    plot.caption = f"A row is flagged as {positive} where its probability is above the threshold."
    plot.line("first", [(0, points[0][2]), *(one[1:3] for one in points)], f"PR-AUC {figure(metrics.get('pr_auc'), 3)}")
    plot.line("guide", [(0, points[-1][2]), (1, points[-1][2])], "chance")
    if "precision" in metrics:
        plot.dots("large second", [(metrics["recall"], metrics["precision"])], f"threshold {figure(threshold, 3)}")
    else:
        plot.caption += f" At {figure(threshold, 3)}, none is."
    return plot


def _calibration(points: Sequence[Sequence[float]], error: float | None) -> Plot:
    values = [value for point in points for value in point]
    ends = values if min(values) > 0 and max(values) > 100 * min(values) else [0, *values]
    across, up = (Axis.over(title, ends, may_log=True) for title in ("Mean probability", "True share"))
    plot = Plot("Calibration", across, up)
    plot.caption = f"Rows in {len(points)} groups by their probability. The calibration error is {figure(error, 2)}."
    plot.line("first", points)
    plot.dots("large first", points, "model")
    plot.line("guide", [(plot.x.low, plot.y.low), (plot.x.high, plot.y.high)], "honest")
    return plot
