"""What the page says of the evaluation: where the model errs, by class, by size of error and by slice."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...components.formats.evaluation import Evaluation, ScoredLabel, ServingComparison, SplitScores
from ...components.metrics.headline import is_built_in
from ...components.metrics.registry import is_lower_better
from ...components.system.wording import counted
from . import decisions
from .artifacts import Artifacts
from .charts import Axis, Plot, Scale
from .wording import clipped, metric, plain

FEW_ROWS = 30  # A slice's metrics are mostly noise below this.
_MOST_TABLE_CLASSES, _MOST_NAMED_CLASSES, _SHADES, _MOST_MISTAKES = 12, 25, 8, 10
_MOST_SLICES, _WORST_SLICES = 15, 10
_RESIDUAL_BINS = 6  # Between two ticks.


def _judged(stored: Artifacts) -> tuple[str, SplitScores | None, list[ScoredLabel]]:
    split, found = stored.run.headline_split, stored.document("evaluation", Evaluation)
    return (split, found.splits.get(split), found.labels) if found else (split, None, [])


def comparison(stored: Artifacts) -> ServingComparison | None:
    found = stored.if_kept("evaluation", Evaluation)
    return found.comparison if found else None


def errors(stored: Artifacts) -> dict[str, Any] | None:
    split, scored, known = _judged(stored)
    if not scored:
        return None
    labels, is_alone = [], len(known) == 1
    for label in known:
        details = scored.details.get(label["name"], {})
        pairs = details.get("pairs")
        plots = _residuals(label["name"], pairs, len(pairs) != scored.rows) if pairs else []
        suffix = "" if is_alone else f"/{label['name']}"
        own = {name.removesuffix(suffix): value for name, value in scored.metrics.items() if name.endswith(suffix)}
        plots += decisions.plots(label, details, own) if "roc" in details else []
        confusion = _confusion(label["classes"], details["confusion"]) if "confusion" in details else None
        labels.append(
            {**label, "plots": plots, "confusion": confusion, "thresholds": decisions.thresholds(label, details)}
        )
    found = {"split": split, "rows": scored.rows, "left_out": scored.left_out_rows, "worst": scored.worst}
    return found | {"labels": labels, "over_time": _over_time(scored, split)}


def _over_time(scored: SplitScores, split: str) -> Plot | None:
    if not (found := scored.over_time) or len(points := found["points"]) < 3:
        return None
    times, name = [point[0] for point in points], metric(found["metric"])
    across = Axis.of_column(clipped(found["column"], 30), times, found["type"])
    plot = Plot(f"{name} over time", across, Axis.over(name, (0, *(value for point in points for value in point[1:]))))
    plot.caption = f"Of up to 20,000 {split} rows. The baseline is {scored.baseline_name or 'the overall mean'}."
    plot.line("first", [point[:2] for point in points], "model")
    plot.line("second", [point[::2] for point in points], "baseline")
    return plot


def _residuals(name: str, pairs: Sequence[Sequence[float]], is_sample: bool) -> list[Plot]:
    name, values = clipped(name, 30), [value for pair in pairs for value in pair]
    fit = Plot("Predicted against true", Axis.over(f"True {name}", values), Axis.over("Predicted", values))
    fit.caption = f"{counted(len(pairs), 'value')}{', sampled' * is_sample}."
    fit.dots("first", pairs)
    fit.line("guide", [(fit.x.low, fit.y.low), (fit.x.high, fit.y.high)], "no error")
    points = [(predicted, true - predicted) for true, predicted in pairs]
    residuals = sorted(residual for _, residual in points)
    across = Axis.over(f"Predicted {name}", (predicted for predicted, _ in points))
    spread = Plot("Residuals", across, Axis.over("True − predicted", (0, *residuals)))
    spread.caption = "Above the line, the model answered too low."
    spread.dots("first", points)
    spread.line("guide", [(across.low, 0), (across.high, 0)], "no error")
    sizes, counts = spread.y, [0] * (_RESIDUAL_BINS * (len(spread.y.ticks) - 1))
    width = (sizes.high - sizes.low) / len(counts)
    for residual in residuals:
        counts[min(int((residual - sizes.low) / width), len(counts) - 1)] += 1
    histogram = Plot("Sizes of the residuals", sizes, Axis.over("Values", (0, *counts), whole=True))
    low, high = (plain(residuals[round(share * (len(residuals) - 1))], 3) for share in (0.05, 0.95))
    histogram.caption = f"Nine in ten lie between {low} and {high}."
    histogram.bars((sizes.low + at * width, sizes.low + (at + 1) * width, count) for at, count in enumerate(counts))
    return [fit, spread, histogram]


def _confusion(names: Sequence[str], matrix: Sequence[Sequence[int]]) -> dict[str, Any]:
    """A table for a few classes. For more, `shades`: by rightness and depth, a path of cells one unit wide."""
    true, predicted = [sum(row) for row in matrix], [sum(column) for column in zip(*matrix, strict=True)]
    classes = [
        {
            "name": clipped(name),
            "rows": true[at],
            "counts": matrix[at],
            "recall": matrix[at][at] / true[at] if true[at] else None,
            "precision": matrix[at][at] / predicted[at] if predicted[at] else None,
        }
        for at, name in enumerate(names)
    ]
    if len(names) <= _MOST_TABLE_CLASSES:
        return {"classes": classes, "shades": None}
    cells = [(count, row, column) for row, own in enumerate(matrix) for column, count in enumerate(own) if count]
    shades = defaultdict[tuple[bool, float], str](str)
    for count, row, column in cells:
        shades[row == column, math.ceil(_SHADES * count / true[row]) / _SHADES] += f"M{column} {row}h1v1h-1z"
    wrong = sorted((one for one in cells if one[1] != one[2]), key=lambda one: -one[0])[:_MOST_MISTAKES]
    named = range(0, len(names), math.ceil(len(names) / _MOST_NAMED_CLASSES))
    return {
        "classes": sorted(classes, key=lambda one: 2 if one["recall"] is None else one["recall"]),
        "shades": shades,
        "ticks": [(round(100 * (at + 0.5) / len(names), 2), _tick(names[at])) for at in named],
        "mistakes": [(clipped(names[row]), clipped(names[at]), count, count / true[row]) for count, row, at in wrong],
    }


def _tick(name: str) -> str:
    """Long names of classes often differ only at one end."""
    return name if len(name) <= 10 else f"{name[:5]}…{name[-4:]}"


def slices(stored: Artifacts) -> dict[str, Any] | None:
    split, scored, _ = _judged(stored)
    if not (scored and scored.slices):
        return None
    # A slice's R² is against the slice's own mean, so it cannot be set beside that of the whole.
    name = next((one for one in stored.run.headline_metrics(split) if is_built_in(one)), "loss")
    main = {"r2": "rmse"}.get(name, name)
    columns = []
    for column, own in scored.slices.items():
        # A slice of one class has no AUC.
        name = (
            "accuracy"
            if "accuracy" in scored.metrics and 2 * sum(main in one.metrics for one in own) < len(own)
            else main
        )
        sign, overall = -1 if is_lower_better(name) else 1, scored.metrics.get(name)
        ranked = sorted(
            (one for one in own if name in one.metrics),
            key=lambda one: (one.rows < FEW_ROWS, sign * one.metrics[name]),
        )
        others = (other for other in ("auc", "accuracy", "rmse", "mae", "loss") if other in scored.metrics)
        columns.append(
            {
                "name": column,
                "metric": name,
                "others": [other for other in others if other != name][:2],
                "scale": Scale.over([overall, *(one.metrics.get(name) for one in own)]),
                "slices": own,
                "worst": ranked[:_WORST_SLICES] if len(own) > _MOST_SLICES else None,
            }
        )
    return {"split": split, "rows": scored.rows, "metrics": scored.metrics, "columns": columns, "few": FEW_ROWS}
