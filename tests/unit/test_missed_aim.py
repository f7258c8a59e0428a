"""The Trainer tells the gates when no threshold meets `evaluate.decision`."""

import numpy as np

from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.metrics.decisions import DecisionOptions
from rowmill.components.records.features import Feature
from rowmill.components.trainer.thresholds import why_target_missed

FRAUD = FittedLabel(Feature("fraud", "integer"), "binary", [0, 1], shares=[0.9, 0.1])


def test_only_a_precision_out_of_reach_is_missed():
    random, deciding = np.random.default_rng(0), DecisionOptions(decision={"precision": 0.9})
    targets, guesses = (random.random((1000, 1)) < 0.1).astype(np.float32), random.random((1000, 1))
    assert "a precision of 0.9" in why_target_missed([FRAUD], deciding, (targets, guesses))
    assert why_target_missed([FRAUD], deciding, (targets, (targets + guesses) / 2)) == ""
