"""Warnings about a label of two classes: one that is never predicted, or too few rows of one to score by."""

from collections.abc import Sequence

from ..formats.evaluation import SplitScores
from ..formats.preprocessing import FittedLabel
from ..metrics.decisions import threshold_of
from ..metrics.headline import RARE_SHARE
from ..system.wording import counted

# With fewer rows of a rare class than this, the metrics that are about it are rough, however many other rows there are.
_MIN_ROWS_OF_RARE_CLASS = 30
# Any other class is too small only below this, or every small table would get the warning.
_MIN_ROWS_OF_CLASS = 5


def class_warnings(labels: Sequence[FittedLabel], split: str, scores: SplitScores) -> list[str]:
    """The warnings for the binary ones among `labels`, from their confusion matrices on `split`."""
    warnings = []
    for label in labels:
        if label.task != "binary":
            continue
        interval_key = "pr_auc"
        if len(labels) > 1:
            interval_key += f"/{label.feature.name}"
        confusion = scores.details[label.feature.name]["confusion"]
        warnings += _never_predicted(label, split, confusion)
        warnings += _too_few_rows(label, split, confusion, scores.intervals.get(interval_key))
    return warnings


def _never_predicted(label: FittedLabel, split: str, confusion: list[list[int]]) -> list[str]:
    warnings = []
    for index, name in enumerate(label.class_names):
        true_rows = sum(confusion[index])
        predicted_rows = confusion[0][index] + confusion[1][index]
        if true_rows and not predicted_rows:
            warnings.append(
                f"The model predicts {name!r} for no {split} row, though that is the class of {true_rows:,}: "
                f"its threshold is {threshold_of(label):.3g}. "
                "Choose one with evaluate.decision, such as f1 or {recall: 0.8}."
            )
    return warnings


def _too_few_rows(
    label: FittedLabel, split: str, confusion: list[list[int]], pr_auc_interval: list[float] | None
) -> list[str]:
    class_rows = [sum(row) for row in confusion]
    rarer = 1
    if class_rows[0] < class_rows[1]:
        rarer = 0
    needed = _MIN_ROWS_OF_CLASS
    if class_rows[rarer] < RARE_SHARE * sum(class_rows):
        needed = _MIN_ROWS_OF_RARE_CLASS
    if class_rows[rarer] >= needed:
        return []
    rows = counted(class_rows[rarer], f"{split} row")
    finding = f"This verdict rests on {rows} of the class {label.class_names[rarer]!r}"
    if pr_auc_interval:
        low, high = pr_auc_interval
        finding += f", so the pr_auc may be anywhere from {low:.2f} to {high:.2f}"
    return [f"{finding}. Hold out more rows (split) to narrow that."]
