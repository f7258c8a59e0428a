"""What a metric's name says about it. With several labels, a name like `rmse/price` is that of one label."""

import re
from collections.abc import Collection

_LOWER_IS_BETTER = re.compile("loss|rmse|mae|error|crossentropy|hinge|divergence|poisson|logcosh|false_")


def is_lower_better(metric: str) -> bool:
    return bool(_LOWER_IS_BETTER.search(metric.partition("/")[0]))


def main_metric(metrics: Collection[str]) -> str:
    """The one that says best how good a model is. Only the loss covers classes and measurements together."""
    usual: tuple[str, ...] = () if "accuracy" in metrics and "rmse" in metrics else ("auc", "accuracy", "r2", "rmse")
    if sum(name.startswith("auc/") for name in metrics) < sum(name.startswith("accuracy/") for name in metrics):
        usual = usual[1:]  # Some of the labels have no AUC.
    return next((name for name in usual if name in metrics), "loss")
