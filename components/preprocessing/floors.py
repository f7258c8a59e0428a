"""Keeps a network's outputs from standing for a negative value of a label that is never negative."""

from collections.abc import Sequence

import numpy as np

from ..formats.preprocessing import FittedLabel


def clip_negative_outputs(outputs: np.ndarray, labels: Sequence[FittedLabel]) -> np.ndarray:
    """`outputs` has the z-scores or probabilities of all the `labels`, side by side. The SavedModel does the same."""
    if not any(label.never_negative for label in labels):
        return outputs
    floors = np.concatenate([_floors(label) for label in labels])
    return np.maximum(outputs, floors.astype(outputs.dtype))


def _floors(label: FittedLabel) -> np.ndarray:
    if not label.never_negative:
        return np.full(label.outputs, -np.inf)
    return -np.array(label.means) / np.array(label.scales)
