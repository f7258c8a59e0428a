"""What the page says of where the model errs: by class, by size of error and over time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...components.formats.evaluation import ScoredLabel, SplitScores
from ...components.system.wording import clipped, counted
from .artifacts import RunArtifacts
from .charts import Axis, Plot
from .decisions import ThresholdRow, binary_plots, threshold_rows
from .wording import format_trimmed, metric_title

# The confusion matrix of up to this many classes fits the page as a table. A larger one is a heat map...
_MAX_TABLE_CLASSES = 12
# ...with room for this many names along each side...
_MAX_NAMED_CLASSES = 25
# ...and this many depths of colour, each of which is one SVG path.
_SHADES = 8
# How many of its most common mistakes are listed beside it.
_MAX_MISTAKES = 10
# The histogram of the residuals has this many bins between two ticks.
_BINS_PER_TICK = 6


@dataclass(frozen=True)
class ConfusionRow:
    """One true class."""

    name: str
    rows: int
    counts: Sequence[int]  # By predicted class.
    recall: float | None
    precision: float | None


@dataclass
class ConfusionView:
    """A confusion matrix. The fields after `classes` are those of a heat map, and a table has no `shades`."""

    classes: list[ConfusionRow]  # In their order for a table, and the lowest recall first for a heat map.
    # By whether the cells are correct and by their depth of colour: a path of cells that are one unit wide.
    shades: dict[tuple[bool, float], str] | None = None
    ticks: list[tuple[float, str]] = field(default_factory=list)  # Names, each at a percentage of the side.
    # Each a true class, the predicted one, the rows, and their share of the true class.
    mistakes: list[tuple[str, str, int, float]] = field(default_factory=list)


@dataclass
class LabelErrors:
    """What errors.html shows of one label."""

    name: str
    classes: list[str]
    thresholds: list[ThresholdRow]
    plots: list[Plot] = field(default_factory=list)
    confusion: ConfusionView | None = None


@dataclass(frozen=True)
class ErrorsSection:
    """What errors.html shows."""

    scores: SplitScores
    labels: list[LabelErrors]
    over_time: Plot | None


def errors_section(stored: RunArtifacts) -> ErrorsSection | None:
    """For the split that decides. None if the Evaluator did not score it."""
    split = stored.run.headline_split
    evaluation = stored.evaluation()
    if not evaluation:
        return None
    scores = evaluation.splits[split]
    labels = [_label_errors(label, scores, len(evaluation.labels)) for label in evaluation.labels]
    return ErrorsSection(scores, labels, _over_time(scores, split))


def _label_errors(label: ScoredLabel, scores: SplitScores, label_count: int) -> LabelErrors:
    details = scores.details.get(label["name"], {})
    errors = LabelErrors(label["name"], label["classes"], threshold_rows(label, details))
    pairs = details.get("pairs")
    if pairs:
        errors.plots = _regression_plots(clipped(label["name"], 30), pairs, is_sample=len(pairs) != scores.rows)
    if "roc" in details:
        metrics = scores.metrics
        if label_count > 1:
            suffix = f"/{label['name']}"
            metrics = {name.removesuffix(suffix): value for name, value in metrics.items() if name.endswith(suffix)}
        errors.plots = binary_plots(label, details, metrics)
    if "confusion" in details:
        errors.confusion = _confusion(label["classes"], details["confusion"])
    return errors


def _over_time(scores: SplitScores, split: str) -> Plot | None:
    over_time = scores.over_time
    if not over_time or len(over_time["points"]) < 3:
        return None
    times, model_errors, baseline_errors = zip(*over_time["points"], strict=True)
    title = metric_title(over_time["metric"])
    x = Axis.of_column(clipped(over_time["column"], 30), times, over_time["type"])
    plot = Plot(f"{title} over time", x, Axis.over(title, (0, *model_errors, *baseline_errors)))
    plot.caption = f"Of up to 20,000 {split} rows. The baseline is {scores.baseline_name or 'the overall mean'}."
    plot.line("first", list(zip(times, model_errors, strict=True)), "model")
    plot.line("second", list(zip(times, baseline_errors, strict=True)), "baseline")
    return plot


def _regression_plots(name: str, pairs: Sequence[Sequence[float]], is_sample: bool) -> list[Plot]:
    """`pairs` are true and predicted values of the label with this name."""
    values = [value for pair in pairs for value in pair]
    fit = Plot("Predicted against true", Axis.over(f"True {name}", values), Axis.over("Predicted", values))
    fit.caption = f"{counted(len(pairs), 'value')}."
    if is_sample:
        fit.caption = f"{counted(len(pairs), 'value')}, sampled."
    fit.dots("first", pairs)
    fit.line("guide", [(fit.x.low, fit.y.low), (fit.x.high, fit.y.high)], "no error")

    points = [(predicted, true - predicted) for true, predicted in pairs]
    residuals = sorted(residual for _, residual in points)
    x = Axis.over(f"Predicted {name}", (predicted for predicted, _ in points))
    spread = Plot("Residuals", x, Axis.over("True − predicted", (0, *residuals)))
    spread.caption = "Above the line, the model predicted too low."
    spread.dots("first", points)
    spread.line("guide", [(x.low, 0), (x.high, 0)], "no error")
    return [fit, spread, _residual_histogram(residuals, spread.y)]


def _residual_histogram(sorted_residuals: list[float], axis: Axis) -> Plot:
    counts = [0] * (_BINS_PER_TICK * (len(axis.ticks) - 1))
    width = (axis.high - axis.low) / len(counts)
    for residual in sorted_residuals:
        index = min(int((residual - axis.low) / width), len(counts) - 1)
        counts[index] += 1
    last = len(sorted_residuals) - 1
    low = format_trimmed(sorted_residuals[round(0.05 * last)], 3)
    high = format_trimmed(sorted_residuals[round(0.95 * last)], 3)
    plot = Plot("Sizes of the residuals", axis, Axis.over("Values", (0, *counts), whole=True))
    plot.caption = f"Nine in ten lie between {low} and {high}."
    plot.bars((axis.low + index * width, axis.low + (index + 1) * width, count) for index, count in enumerate(counts))
    return plot


def _confusion(names: Sequence[str], matrix: Sequence[Sequence[int]]) -> ConfusionView:
    """`matrix` has a row for each true class."""
    classes = []
    for index, (name, counts) in enumerate(zip(names, matrix, strict=True)):
        recall = _share(counts[index], sum(counts))
        precision = _share(counts[index], sum(row[index] for row in matrix))
        classes.append(ConfusionRow(clipped(name), sum(counts), counts, recall, precision))
    if len(names) <= _MAX_TABLE_CLASSES:
        return ConfusionView(classes)

    shades = defaultdict[tuple[bool, float], str](str)
    mistakes = []
    for true, row in enumerate(classes):
        for predicted, count in enumerate(row.counts):
            if not count:
                continue
            depth = math.ceil(_SHADES * count / row.rows) / _SHADES
            shades[true == predicted, depth] += f"M{predicted} {true}h1v1h-1z"
            if true != predicted:
                mistakes.append((row.name, classes[predicted].name, count, count / row.rows))
    named = range(0, len(names), math.ceil(len(names) / _MAX_NAMED_CLASSES))
    return ConfusionView(
        classes=sorted(classes, key=lambda row: (row.recall is None, row.recall or 0)),
        shades=shades,
        ticks=[(round(100 * (index + 0.5) / len(names), 2), _tick_label(names[index])) for index in named],
        mistakes=sorted(mistakes, key=lambda mistake: -mistake[2])[:_MAX_MISTAKES],
    )


def _share(part: int, whole: int) -> float | None:
    if not whole:
        return None
    return part / whole


def _tick_label(name: str) -> str:
    """Long names of classes often differ only at one end, so it is the middle that is cut."""
    if len(name) <= 10:
        return name
    return f"{name[:5]}…{name[-4:]}"
