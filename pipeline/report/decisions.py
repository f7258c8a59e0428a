"""What the page says of two classes: what each threshold would flag, and whether the probabilities are calibrated."""

from collections.abc import Sequence
from typing import NamedTuple

from ...components.formats.evaluation import LabelPlotData, ScoredLabel
from ...components.system.wording import clipped
from .charts import LOG_SCALE_RATIO, Axis, Plot
from .wording import figure

# The table of thresholds has the highest that reaches each of these.
_LISTED_RECALLS = (0.25, 0.5, 0.7, 0.8, 0.9, 0.95)


class ThresholdRow(NamedTuple):
    """What one threshold would flag."""

    threshold: float
    recall: float
    precision: float | None  # None if it flags nothing.
    flagged: float  # The share of all rows.
    is_in_use: bool = False


def binary_plots(label: ScoredLabel, details: LabelPlotData, metrics: dict[str, float]) -> list[Plot]:
    """`metrics` are this label's, under their plain names. Without `thresholds` there is only the ROC curve."""
    positive = clipped(label["classes"][label.get("positive", 1)])
    roc = _roc(details["roc"], metrics.get("auc"), positive)
    if "thresholds" not in details:
        return [roc]
    precision_recall = _precision_recall(details["thresholds"], metrics, label["threshold"], positive)
    calibration = _calibration(details["calibration"], metrics.get("calibration_error"))
    return [precision_recall, calibration, roc]


def threshold_rows(label: ScoredLabel, details: LabelPlotData) -> list[ThresholdRow]:
    """A few thresholds from the highest down, with the model's own among them. Empty unless there are two classes."""
    if "thresholds" not in details:
        return []
    points = details["thresholds"]
    curve = [ThresholdRow(threshold, recall, precision, share) for threshold, recall, precision, share in points]
    rows = []
    for recall in _LISTED_RECALLS:
        row = next(row for row in curve if row.recall >= recall)
        if row not in rows:
            rows.append(row)

    confusion = details["confusion"]
    positive = label["positive"]
    hits = confusion[positive][positive]
    flagged = confusion[0][positive] + confusion[1][positive]
    in_use = ThresholdRow(
        threshold=label["threshold"],
        recall=hits / sum(confusion[positive]),
        precision=hits / flagged if flagged else None,
        flagged=flagged / sum(map(sum, confusion)),
        is_in_use=True,
    )
    return sorted([*rows, in_use], key=lambda row: -row.threshold)


def _roc(points: Sequence[Sequence[float]], auc: float | None, positive: str) -> Plot:
    plot = Plot("ROC curve", Axis.over("False positive rate", (0, 1)), Axis.over("True positive rate", (0, 1)))
    plot.caption = f"The positive class is {positive}."
    plot.line("first", points, f"model, AUC {figure(auc)}")
    plot.line("guide", [(0, 0), (1, 1)], "chance")
    return plot


def _precision_recall(
    thresholds: Sequence[Sequence[float]], metrics: dict[str, float], threshold: float, positive: str
) -> Plot:
    points = [(recall, precision) for _, recall, precision, _ in thresholds]
    _, first_precision = points[0]
    _, positive_share = points[-1]  # The lowest threshold flags every row.
    plot = Plot("Precision and recall", Axis.over("Recall", (0, 1)), Axis.over("Precision", (0, 1)))
    plot.caption = f"A row is flagged as {positive} where its probability is above the threshold."
    plot.line("first", [(0, first_precision), *points], f"PR-AUC {figure(metrics.get('pr_auc'), 3)}")
    plot.line("guide", [(0, positive_share), (1, positive_share)], "chance")
    if "precision" in metrics:
        plot.dots("large second", [(metrics["recall"], metrics["precision"])], f"threshold {figure(threshold, 3)}")
    else:
        plot.caption += f" At {figure(threshold, 3)}, none is."
    return plot


def _calibration(points: Sequence[Sequence[float]], error: float | None) -> Plot:
    values = [value for point in points for value in point]
    is_log = min(values) > 0 and max(values) > LOG_SCALE_RATIO * min(values)
    if not is_log:
        values.append(0)
    x = Axis.over("Mean probability", values, may_log=True)
    y = Axis.over("True share", values, may_log=True)
    plot = Plot("Calibration", x, y)
    plot.caption = f"Rows in {len(points)} groups by their probability. The calibration error is {figure(error, 2)}."
    plot.line("first", points)
    plot.dots("large first", points, "model")
    plot.line("guide", [(x.low, y.low), (x.high, y.high)], "calibrated")
    return plot
