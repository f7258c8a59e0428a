"""Holds the exported model to what the Trainer scored on the same rows."""

import math

import numpy as np

from ..formats.trainer_scores import ScoreChecksums
from ..metrics.headline import main_metric
from ..system.wording import counted

_ABSOLUTE, _RELATIVE = 3e-4, 1e-3  # The first is in standard deviations of the label, or in probability.


def why_skewed(split: str, served: ScoreChecksums, trained: ScoreChecksums) -> str:
    """Empty if the two agree."""
    if served["rows"] != trained["rows"]:
        found = f"it scores {counted(served['rows'], f'{split} row')}, and the Trainer {trained['rows']:,}"
    else:
        allowed = _ABSOLUTE + _RELATIVE * np.array(trained["errors"])
        gaps = np.abs(np.subtract([served["errors"], served["means"]], [trained["errors"], trained["means"]]))
        if (gaps <= allowed).all():
            return ""
        name = main_metric(trained["metrics"])
        ours, theirs = (own["metrics"].get(name, math.nan) for own in (served, trained))
        found = f"its {split} {name} is {ours:.6g}, and on the same rows the Trainer's was {theirs:.6g}"
    return (
        f"The exported model is not the one that was trained: {found}. A function of your own must give the same for "
        "the same row every time. If you have none, this is a fault in Rowmill."
    )
