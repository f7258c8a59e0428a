"""What the page says of training: learning curves, and how much each column matters."""

from typing import Any

from ...components.formats.training import PartialDependence, TrainingReport
from ...components.metrics.headline import headline_metrics
from .artifacts import Artifacts
from .charts import Axis, Plot, Scale
from .wording import clipped, metric

_MOST_SHOWN, _MOST_LISTED = 15, 1000


def curves(stored: Artifacts) -> list[Plot]:
    if not (training := stored.document("model_run", TrainingReport)) or not training.epochs:
        return []
    epochs, best = training.epochs, training.best_epoch

    def plot(name: str, keys: dict[str, tuple[str, str]]) -> Plot:
        series = {key: [(at, epoch[key]) for at, epoch in enumerate(epochs, 1) if key in epoch] for key in keys}
        values = [value for points in series.values() for _, value in points]
        across, up = Axis.over("Epoch", (1, len(epochs)), whole=True), Axis.over(name, values, may_log=name == "Loss")
        drawn = Plot(f"{name} by epoch", across, up)
        for key, (style, legend) in keys.items():
            drawn.line(style, series[key], legend)
        drawn.line("guide", [(best, up.low), (best, up.high)], f"kept: epoch {best:,}")
        return drawn

    plots = [plot("Loss", {"loss": ("first", "train"), "eval_loss": ("second", "eval")})]
    names = [key.removeprefix("eval_") for key in epochs[-1]]
    (main, *_) = headline_metrics(names, stored.run.config.get("train", {}).get("monitor"), training.positive_share)
    return plots + ([plot(metric(main), {f"eval_{main}": ("second", "eval")})] if main != "loss" else [])


def importance(stored: Artifacts) -> dict[str, Any] | None:
    if not (training := stored.document("model_run", TrainingReport)) or not training.importance:
        return None
    errors = training.importance_errors
    rises = [(name, rise, 1.96 * errors.get(name, 0)) for name, rise in training.importance.items()]
    rises.sort(key=lambda one: one[1] < one[2])
    shown = len(rises) if len(rises) <= _MOST_SHOWN + 5 else _MOST_SHOWN
    return {
        "top": rises[:shown],
        "others": rises[shown:_MOST_LISTED],
        "scale": Scale.over(rise + sign * margin for _, rise, margin in rises for sign in (-1, 1)),
        "has_margins": bool(errors),
        "profiles": list(map(_profile, training.profiles)),
    }


def _profile(profile: PartialDependence) -> dict[str, Any]:
    """A plot for a number, and rows with bars for a category."""
    values: list[Any] = profile["values"]
    rows, name = list(zip(values, profile["means"], strict=True)), clipped(profile["column"], 30)
    if profile["type"] == "category":
        return {
            **profile,
            "plot": None,
            "rows": sorted(rows, key=lambda row: -row[1]),
            "scale": Scale.over(profile["means"]),
        }
    axes = Axis.of_column(name, values, profile["type"]), Axis.over(clipped(profile["output"], 30), profile["means"])
    plot = Plot(f"By {name}", *axes, caption="The mean prediction if every row had this value.")
    plot.line("first", rows)
    return {"plot": plot}
