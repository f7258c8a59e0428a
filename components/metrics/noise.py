"""How much the difference between two models' scores on the same rows owes to chance."""

import math
from collections.abc import Sequence

import numpy as np

from ..formats.preprocessing import Label
from .scores import Scores

_GROUPS = 40


def paired_errors(
    labels: Sequence[Label], targets: np.ndarray, ours: np.ndarray, theirs: np.ndarray, rows: int
) -> dict[str, float]:
    """For each metric, the standard error of the difference on `rows` rows, of which the arrays are a sample.

    It is a jackknife that leaves out one group of rows at a time, so it serves for the AUC as well as for a mean.
    """
    count = min(_GROUPS, len(targets))
    differences: dict[str, list[float]] = {}
    for group in range(count if count > 1 else 0):
        kept, sides = np.arange(len(targets)) % count != group, (Scores(labels), Scores(labels))
        for scores, outputs in zip(sides, (ours, theirs), strict=True):
            scores.add(targets[kept], outputs[kept])
        one, other = (scores.metrics() for scores in sides)
        for name in one.keys() & other.keys():
            differences.setdefault(name, []).append(one[name] - other[name])
    scale = math.sqrt((count - 1) * len(targets) / rows) if differences else 0
    return {name: float(np.std(found)) * scale for name, found in differences.items()}
