"""What the page says of each slice of the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...components.formats.evaluation import Metrics, SliceScores, SplitScores
from ...components.metrics.registry import improvement, is_built_in
from .artifacts import RunArtifacts
from .charts import BarScale

# With fewer rows than this, a slice's metrics are mostly chance.
_FEW_ROWS = 30
# A column with more slices than this has them folded away...
_MAX_UNFOLDED_SLICES = 15
# ...and shows this many of the worst.
_WORST_SLICES = 10


@dataclass
class SlicedColumn:
    """The table of one column's slices."""

    name: str
    metric: str  # The one that has bars.
    others: Sequence[str]  # Further metrics to show.
    scale: BarScale
    slices: list[SliceScores]
    worst: list[SliceScores] | None = None  # None if all are shown.


@dataclass(frozen=True)
class SlicesSection:
    """What slices.html shows."""

    scores: SplitScores  # Of all the rows.
    columns: list[SlicedColumn]
    few_rows: int = _FEW_ROWS


def slices_section(stored: RunArtifacts) -> SlicesSection | None:
    """For the split that decides. None if it has no slices."""
    split = stored.run.headline_split
    evaluation = stored.evaluation()
    if not evaluation or not evaluation.splits[split].slices:
        return None
    scores = evaluation.splits[split]
    metric = next((name for name in stored.run.headline_metrics(split) if is_built_in(name)), "loss")
    if metric == "r2":  # A slice's R² is against the slice's own mean, so it cannot be set beside that of the whole.
        metric = "rmse"
    columns = [_sliced_column(name, slices, metric, scores.metrics) for name, slices in scores.slices.items()]
    return SlicesSection(scores, columns)


def _sliced_column(name: str, slices: list[SliceScores], metric: str, overall: Metrics) -> SlicedColumn:
    defined_count = sum(metric in part.metrics for part in slices)
    if "accuracy" in overall and defined_count < len(slices) / 2:  # A slice of one class has no AUC.
        metric = "accuracy"
    others = [other for other in ("auc", "accuracy", "rmse", "mae", "loss") if other in overall and other != metric]
    scale = BarScale.over([overall.get(metric), *(part.metrics.get(metric) for part in slices)])
    column = SlicedColumn(name, metric, others[:2], scale, slices)
    if len(slices) > _MAX_UNFOLDED_SLICES:
        scored = [part for part in slices if metric in part.metrics]
        scored.sort(key=lambda part: (part.rows < _FEW_ROWS, improvement(metric, part.metrics[metric], 0)))
        column.worst = scored[:_WORST_SLICES]
    return column
