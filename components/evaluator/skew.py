"""Checks for training-serving skew: the exported model must score as it did in the Trainer, on the same rows."""

import math

import numpy as np

from ..formats.trainer_scores import ScoreChecksums
from ..metrics.headline import main_metric
from ..system.wording import counted

# The two compute with other batches and kernels, so their figures may differ by this much, in standard deviations of
# the label or in probability...
_ABSOLUTE_TOLERANCE = 3e-4
# ...plus this share of the model's error.
_RELATIVE_TOLERANCE = 1e-3


def graph_gap(outputs: np.ndarray, through_graph: np.ndarray) -> float:
    """The mean distance between a model's outputs for some rows and those of its signature. Huge ones count less."""
    gaps = np.abs(outputs - through_graph) / (1 + np.abs(outputs))
    return float(np.nan_to_num(gaps[np.isfinite(outputs)], nan=1).sum() / outputs.size)


def why_skewed(split: str, served: ScoreChecksums, trained: ScoreChecksums, gap: float = 0.0) -> str:
    """A message if the exported model's checksums on `split` differ from the Trainer's, or its `graph_gap` is large."""
    if served["rows"] != trained["rows"]:
        difference = f"it scores {counted(served['rows'], f'{split} row')}, and the Trainer {trained['rows']:,}"
    elif gap > _ABSOLUTE_TOLERANCE:
        difference = f"on some {split} rows its signature's outputs are {gap:.3g} off on average"
    else:
        allowed = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.array(trained["errors"])
        gaps = np.abs(np.subtract([served["errors"], served["means"]], [trained["errors"], trained["means"]]))
        if (gaps <= allowed).all():
            return ""
        name = main_metric(trained["metrics"])
        served_score = served["metrics"].get(name, math.nan)
        trained_score = trained["metrics"].get(name, math.nan)
        difference = (
            f"its {split} {name} is {served_score:.6g}, and on the same rows the Trainer's was {trained_score:.6g}"
        )
    return (
        f"The exported model is not the one that was trained: {difference}. A function of your own must give the same "
        "for the same row every time. If you have none, this is a bug in Rowmill."
    )
