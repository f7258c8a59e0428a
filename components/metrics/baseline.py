"""The model that ignores its inputs, and whether another beats it."""

from collections.abc import Mapping, Sequence

from ..formats.preprocessing import Label
from .directions import is_lower_better


def trivial_outputs(labels: Sequence[Label]) -> list[float]:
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


def shortfalls(
    labels: Sequence[Label], split: str, ours: Mapping[str, float], trivial: Mapping[str, float]
) -> list[str]:
    """A sentence for each label on which the model is no better than the baseline."""
    said = []
    for label in labels:
        suffix = f"/{label.feature.name}" if labels[1:] else ""
        name, guess = ("accuracy", "commonest class") if label.classes else ("rmse", "mean")
        # Where a class is rare, or a threshold is chosen, a good model may well be less accurate.
        names = [one + suffix for one in ([name, "loss"] if label.task == "binary" else [name]) if one + suffix in ours]
        if names and all(standing(one, ours[one], trivial[one]) != "better" for one in names):
            auc = f", with an AUC of {found:.4g}" if (found := ours.get("auc" + suffix)) else ""
            said.append(
                f"The model does not beat always answering the {guess}: its {split} {names[0]} is {ours[names[0]]:.4g} "
                f"against {trivial[names[0]]:.4g}{auc}. Check the label and the columns, or train for longer."
            )
    return said
