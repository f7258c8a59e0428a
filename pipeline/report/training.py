"""What the page says of training: learning curves, and how much each column matters."""

from typing import Any

from ...components.formats.training import Training
from ...components.metrics.names import main_metric
from .artifacts import Artifacts
from .charts import Axis, Plot, Scale
from .wording import metric

_MOST_SHOWN, _MOST_LISTED = 15, 1000


def curves(stored: Artifacts) -> list[Plot]:
    if not (training := stored.document("model_run", Training)) or not training.epochs:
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
    main = main_metric([key.removeprefix("eval_") for key in epochs[-1]])
    return plots + ([plot(metric(main), {f"eval_{main}": ("second", "eval")})] if main != "loss" else [])


def importance(stored: Artifacts) -> dict[str, Any] | None:
    training = stored.document("model_run", Training)
    if not (rises := list(training.importance.items()) if training else []):
        return None
    shown = len(rises) if len(rises) <= _MOST_SHOWN + 5 else _MOST_SHOWN
    return {"top": rises[:shown], "others": rises[shown:_MOST_LISTED], "scale": Scale.over(rise for _, rise in rises)}
