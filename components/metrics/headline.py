"""Which metrics each task has, and which come first. Among several labels, `rmse/price` is that of one."""

from collections.abc import Collection

from .registry import built_in_direction

_OF_DECISIONS = ("precision", "recall", "f1", "calibration_error")
METRICS_BY_TASK = {
    "regression": ("loss", "rmse", "mae", "r2"),
    "binary": ("loss", "accuracy", "auc", "pr_auc", *_OF_DECISIONS),
    "multi-class": ("loss", "accuracy", *_OF_DECISIONS),
}
RARE_SHARE = 0.1  # Below this share of the rows, a class counts as rare.


def is_built_in(metric: str) -> bool:
    return built_in_direction(metric) is not None


def main_metric(metrics: Collection[str]) -> str:
    """The one that says best how good a model is. Only the loss covers classes and measurements together."""
    usual: tuple[str, ...] = () if "accuracy" in metrics and "rmse" in metrics else ("auc", "accuracy", "r2", "rmse")
    if sum(name.startswith("auc/") for name in metrics) < sum(name.startswith("accuracy/") for name in metrics):
        usual = usual[1:]  # Some of the labels have no AUC.
    return next((name for name in usual if name in metrics), "loss")


def headline_metrics(
    metrics: Collection[str], asked: str | None = None, positive_share: float | None = None, has_threshold: bool = False
) -> list[str]:
    """Those to show first. With rare positives, the AUC and the accuracy are high even if most flags are false."""
    is_rare = (positive_share or 1) < RARE_SHARE
    first = [asked, "pr_auc" if is_rare else None, main_metric(metrics)]
    others = ["recall", "precision"] if is_rare or has_threshold else ["accuracy", "rmse", "loss"]
    leading = [name for name in first if name and name in metrics][:1]
    further = [name for name in dict.fromkeys([*others, "r2"]) if name in metrics and name not in leading]
    return [*leading, *further][: 3 if is_rare or has_threshold else 2]
