"""From probabilities to a class: the rule that a model follows, and how `evaluate.decision` chooses its threshold."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PositiveFloat, field_validator, model_validator

from ..formats.preprocessing import FittedLabel
from ..system.errors import ConfigError
from ..system.options import Options
from ..system.wording import format_list

if TYPE_CHECKING:
    import numpy as np

    from .ranking import RankedScores

Share = Annotated[float, Field(gt=0, le=1)]
DEFAULT_THRESHOLD = 0.5
# A second class with one of these names is the positive one, as a boolean's `true` is.
_POSITIVE_NAMES = ("yes", "y", "true", "t", "positive", "pos", "1")
# With other names, the first class is the positive one below this share of the rows, as `fraud` is beside `ok`.
_FIRST_IS_RARE = 0.2
# From there up to this share, neither class is clearly the rarer, so the user must say which is positive.
_FIRST_IS_COMMON = 0.6


class ErrorCosts(Options):
    false_positive: PositiveFloat = Field(description="What it costs to flag a row wrongly.")
    false_negative: PositiveFloat = Field(description="What it costs to miss a positive row.")


class DecisionTarget(Options):
    recall: Share | None = Field(None, description="The share of the positives to flag.")
    precision: Share | None = Field(None, description="The share of the flagged rows that are to be positive.")
    costs: ErrorCosts | None = Field(None, description="Flag a row where that costs less than leaving it.")

    @model_validator(mode="before")
    @classmethod
    def _allow_bare_costs(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() & ErrorCosts.model_fields.keys():
            return {"costs": given}
        return given

    @model_validator(mode="after")
    def _require_one_target(self) -> "DecisionTarget":
        targets = [target for target in (self.recall, self.precision, self.costs) if target is not None]
        if len(targets) != 1:
            raise ValueError("set one of recall, precision and costs")
        return self


class DecisionOptions(Options):
    """The keys of `evaluate` that the Trainer reads, as what they choose is part of the model."""

    decision: Annotated[float, Field(gt=0, lt=1)] | Literal["f1"] | DecisionTarget | None = Field(
        None, description="The threshold of two classes: a number, `f1`, or an aim. Default: 0.5, or by class weights."
    )
    positive: str | None = Field(
        None, description="The class to flag. Default: the second in order, or the first if it is a rare word."
    )

    @field_validator("positive", mode="before")
    @classmethod
    def _as_class_name(cls, given: Any) -> Any:
        if isinstance(given, bool):
            return str(int(given))
        return given

    def check_labels(self, labels: list[FittedLabel]) -> None:
        """Raises `ConfigError` if these keys do not fit the labels, or leave open which class is positive."""
        binary_labels = [label for label in labels if label.task == "binary"]
        for key in ("decision", "positive"):
            if getattr(self, key) is not None and not binary_labels:
                name = labels[0].feature.name
                raise ConfigError(
                    f"evaluate.{key} is for a label of two classes, and {name!r} is {labels[0].task}. Remove it."
                )

        if self.positive is not None:
            classes = [name for label in binary_labels for name in label.class_names]
            if self.positive not in classes:
                raise ConfigError(
                    f"evaluate.positive: there is no class {self.positive!r}. Choose among {format_list(classes)}."
                )
        elif self.decision is not None:
            for label in binary_labels:
                _require_clear_positive(label)

    def positive_class(self, label: FittedLabel) -> int:
        """Which of a binary label's classes is flagged: 0 or 1. Among `fraud` and `ok`, it is the rare first one."""
        if self.positive in label.class_names:
            return label.class_names.index(self.positive)
        if _has_neutral_names(label) and label.shares and label.shares[0] < _FIRST_IS_RARE:
            return 0
        return 1

    @property
    def needs_rows(self) -> bool:
        """Whether the threshold is chosen from scored rows, and not from the config alone."""
        if isinstance(self.decision, DecisionTarget):
            return not self.decision.costs
        return self.decision == "f1"

    def threshold(self, ranked: "RankedScores") -> tuple[float, str]:
        """The threshold, and a message if it misses the target. Otherwise the message is empty.

        `ranked` are rows that the model did not learn from, with both classes if it `needs_rows`.
        """
        target = self.decision
        if target == "f1":
            half_f1 = ranked.hits / (ranked.flagged + ranked.total_positives)
            return ranked.threshold_at(int(half_f1.argmax())), ""
        if not isinstance(target, DecisionTarget):
            return float(target or DEFAULT_THRESHOLD), ""
        if target.costs:
            return target.costs.false_positive / (target.costs.false_positive + target.costs.false_negative), ""
        if target.recall:
            return _threshold_for_recall(ranked, target.recall), ""
        assert target.precision is not None
        return _threshold_for_precision(ranked, target.precision)


def _threshold_for_recall(ranked: "RankedScores", recall: float) -> float:
    # A new positive scores above the k-th of n known ones k times in n + 1.
    needed_hits = min(recall * (ranked.total_positives + 1), ranked.total_positives)
    return ranked.threshold_at(int(ranked.hits.searchsorted(needed_hits - 1e-9)))


def _threshold_for_precision(ranked: "RankedScores", target: float) -> tuple[float, str]:
    """The threshold with the most recall at this precision. Failing that, the most precise one, and a message."""
    precision = ranked.hits / (ranked.flagged + 1)  # One lucky row at the top must not meet the target.
    precise_enough = (precision >= target).nonzero()[0]
    if len(precise_enough):
        most_hits = ranked.hits[precise_enough[-1]]
        return ranked.threshold_at(int(ranked.hits.searchsorted(most_hits))), ""
    best = int(precision.argmax())
    message = (
        f"No threshold is shown to give a precision of {target:g} (evaluate.decision). The model takes the "
        f"best, which flagged {ranked.flagged[best]:.0f} held-out rows with {ranked.precision[best]:.2f}. "
        "Aim lower."
    )
    return ranked.threshold_at(best), message


def threshold_of(label: FittedLabel) -> float:
    """The probability above which a row of this binary label is flagged."""
    if label.decision:
        return label.decision.threshold
    return DEFAULT_THRESHOLD


def predicted_classes(label: FittedLabel, probabilities: "np.ndarray") -> "np.ndarray":
    """Each row's class index, from `probabilities` of shape (rows, classes).

    trainer/export/saved_model.py has the same rule in TensorFlow.
    """
    decision = label.decision
    if not decision and label.task == "binary":  # Many times quicker than `argmax` along so short an axis.
        return (probabilities[:, 1] > probabilities[:, 0]).astype(int)
    if not decision:
        return probabilities.argmax(axis=1)
    if decision.factors:
        return (probabilities * decision.factors).argmax(axis=1)
    is_flagged = probabilities[:, decision.positive].astype(float) > decision.threshold
    if decision.positive == 0:
        return (~is_flagged).astype(int)
    return is_flagged.astype(int)


def _has_neutral_names(label: FittedLabel) -> bool:
    """Whether the names of a binary label's classes leave open which is positive."""
    return label.feature.type == "text" and label.class_names[1].lower() not in _POSITIVE_NAMES


def _require_clear_positive(label: FittedLabel) -> None:
    if _has_neutral_names(label) and label.shares and _FIRST_IS_RARE <= label.shares[0] < _FIRST_IS_COMMON:
        first, second = label.class_names
        raise ConfigError(
            f"evaluate.decision: it is not clear whether {first!r} or {second!r} is to be flagged. "
            "Name that class with evaluate.positive."
        )
