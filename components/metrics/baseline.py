"""The model that ignores its inputs, and whether another beats it."""

from collections.abc import Sequence

from ..formats.preprocessing import FittedLabel
from .registry import is_lower_better


def baseline_outputs(labels: Sequence[FittedLabel]) -> list[float]:
    """The training rows' mean, or their classes' shares."""
    own = (one.shares[-one.outputs :] if one.shares else one.centres or [0.0] * one.outputs for one in labels)
    return [value for values in own for value in values]


def standing(name: str, ours: float | None, theirs: float | None) -> str:
    """`better`, `worse` or `same`, and empty if either is unknown."""
    if ours is None or theirs is None:
        return ""
    if abs(ours - theirs) <= 1e-9 * abs(theirs):
        return "same"
    return "better" if (ours < theirs) == is_lower_better(name) else "worse"
