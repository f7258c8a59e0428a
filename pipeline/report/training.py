"""What the page says of training: learning curves, permutation importance and partial dependence."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ...components.formats.training import PartialDependence, TrainingReport
from ...components.metrics.headline import headline_metrics
from ...components.system.wording import clipped
from .artifacts import RunArtifacts
from .charts import Axis, BarScale, Plot
from .wording import metric_title

# Up to this many columns' importance is shown whole...
_MAX_UNFOLDED_COLUMNS = 20
# ...and of more, this many. The others are folded away...
_TOP_COLUMNS = 15
# ...up to this many in all, which keeps the page small.
_MAX_LISTED_COLUMNS = 1000
# Half of a 95% interval, in standard errors.
_NORMAL_95 = 1.96


class ImportanceRow(NamedTuple):
    """How much the loss rises when one column is shuffled."""

    column: str
    rise: float
    margin: float  # Of its 95% interval, or 0 if that is unknown.


@dataclass(frozen=True)
class DependenceTable:
    """The partial dependence on a category, which is drawn as bars."""

    column: str
    output: str
    rows: list[tuple[Any, float]]  # Each value with its mean prediction, the highest first.
    scale: BarScale


@dataclass(frozen=True)
class ImportanceSection:
    """What importance.html shows."""

    top: list[ImportanceRow]
    others: list[ImportanceRow]
    scale: BarScale
    has_margins: bool
    dependences: list[Plot | DependenceTable]


def learning_curves(stored: RunArtifacts) -> list[Plot]:
    """The loss by epoch, and the main metric if that is another. Empty if no epoch was recorded."""
    training = stored.document("model_run", TrainingReport)
    if not training or not training.epochs:
        return []
    plots = []
    logged = training.epochs[-1]  # `train.function` may log any metrics.
    if "loss" in logged or "eval_loss" in logged:
        plots.append(_curve_plot(training, "loss", [("loss", "first", "train"), ("eval_loss", "second", "eval")]))
    metrics = ["loss", *(key.removeprefix("eval_") for key in logged)]
    monitor = stored.run.setting("train.monitor")
    main = headline_metrics(metrics, monitor, training.positive_share)[0]
    if main != "loss" and f"eval_{main}" in logged:
        plots.append(_curve_plot(training, main, [(f"eval_{main}", "second", "eval")]))
    return plots


def _curve_plot(training: TrainingReport, metric: str, lines: list[tuple[str, str, str]]) -> Plot:
    """Each of `lines` is a key of the epochs' records, a style and a legend."""
    points_by_key = {}
    for key, _, _ in lines:
        points_by_key[key] = [(number, epoch[key]) for number, epoch in enumerate(training.epochs, 1) if key in epoch]
    values = [value for points in points_by_key.values() for _, value in points]
    title = metric_title(metric)
    x = Axis.over("Epoch", (1, len(training.epochs)), whole=True)
    y = Axis.over(title, values, may_log=metric == "loss")
    plot = Plot(f"{title} by epoch", x, y)
    for key, style, legend in lines:
        plot.line(style, points_by_key[key], legend)
    best = training.best_epoch
    if best:
        plot.line("guide", [(best, y.low), (best, y.high)], f"kept: epoch {best:,}")
    return plot


def importance_section(stored: RunArtifacts) -> ImportanceSection | None:
    """None if the Trainer measured no importance."""
    training = stored.document("model_run", TrainingReport)
    if not training or not training.importance:
        return None
    errors = training.importance_errors
    rows = [ImportanceRow(name, rise, _NORMAL_95 * errors.get(name, 0)) for name, rise in training.importance.items()]
    rows.sort(key=lambda row: row.rise < row.margin)  # Those that may be chance go last.
    shown = len(rows)
    if shown > _MAX_UNFOLDED_COLUMNS:
        shown = _TOP_COLUMNS
    return ImportanceSection(
        top=rows[:shown],
        others=rows[shown:_MAX_LISTED_COLUMNS],
        scale=BarScale.over(end for row in rows for end in (row.rise - row.margin, row.rise + row.margin)),
        has_margins=bool(errors),
        dependences=[_dependence(dependence) for dependence in training.profiles],
    )


def _dependence(dependence: PartialDependence) -> Plot | DependenceTable:
    values: list[Any] = dependence["values"]
    means = dependence["means"]
    points = list(zip(values, means, strict=True))
    if dependence["type"] == "category":
        points.sort(key=lambda point: -point[1])
        return DependenceTable(dependence["column"], dependence["output"], points, BarScale.over(means))
    name = clipped(dependence["column"], 30)
    x = Axis.of_column(name, values, dependence["type"])
    y = Axis.over(clipped(dependence["output"], 30), means)
    plot = Plot(f"By {name}", x, y, caption="The mean prediction if every row had this value.")
    plot.line("first", points)
    return plot
