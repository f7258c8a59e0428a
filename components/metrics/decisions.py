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
# As the second class, these say that it is the one looked for, as a boolean's `true` does.
_AFFIRMING = ("yes", "y", "true", "t", "positive", "pos", "1")
# Among other words, the first class is the one looked for below this share of the rows, as `fraud` is beside `ok`.
_FIRST_IS_RARE = 0.2
# Up to this share the second class is not clearly the rarer, and nothing says which of the two an aim is for.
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
    def _costs_alone(cls, given: Any) -> Any:
        return {"costs": given} if isinstance(given, dict) and given.keys() & ErrorCosts.model_fields.keys() else given

    @model_validator(mode="after")
    def _one_aim(self) -> "DecisionTarget":
        if [self.recall, self.precision, self.costs].count(None) != 2:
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
        return str(int(given)) if isinstance(given, bool) else given

    def check_labels(self, labels: list[FittedLabel]) -> None:
        binary = [label for label in labels if label.task == "binary"]
        for key in ("decision", "positive"):
            if getattr(self, key) is not None and not binary:
                name, task = labels[0].feature.name, labels[0].task
                raise ConfigError(f"evaluate.{key} is for a label of two classes, and {name!r} is {task}. Remove it.")
        known = [name for label in binary for name in label.class_names]
        if self.positive is not None and self.positive not in known:
            raise ConfigError(
                f"evaluate.positive: there is no class {self.positive!r}. Choose among {format_list(known)}."
            )
        if self.decision is None or self.positive is not None:
            return
        for label in filter(_are_plain_words, binary):
            if label.shares and _FIRST_IS_RARE <= label.shares[0] < _FIRST_IS_COMMON:
                first, second = label.class_names
                raise ConfigError(
                    f"evaluate.decision: it is not clear whether {first!r} or {second!r} is to be flagged. "
                    "Name that class with evaluate.positive."
                )

    def positive_class(self, label: FittedLabel) -> int:
        """Among `fraud` and `ok`, the fraud is what is looked for, though it comes first."""
        if self.positive in label.class_names:
            return label.class_names.index(self.positive)
        return 0 if _are_plain_words(label) and label.shares and label.shares[0] < _FIRST_IS_RARE else 1

    @property
    def needs_rows(self) -> bool:
        return self.decision == "f1" or (isinstance(self.decision, DecisionTarget) and not self.decision.costs)

    def threshold(self, ranked: "RankedScores") -> tuple[float, str]:
        """The threshold, and how it misses the aim if it does.

        `ranked` are rows that the model did not learn from, with both classes if it `needs_rows`.
        """
        aim = self.decision
        if aim == "f1":
            return ranked.threshold_at(int((ranked.hits / (ranked.flagged + ranked.hits[-1])).argmax())), ""
        if not isinstance(aim, DecisionTarget):
            return float(aim or 0.5), ""
        if aim.costs:
            return aim.costs.false_positive / (aim.costs.false_positive + aim.costs.false_negative), ""
        if aim.recall:  # A new positive lies above the k-th of n known ones k times in n + 1.
            wanted = min(aim.recall * (ranked.hits[-1] + 1), ranked.hits[-1])
            return ranked.threshold_at(int(ranked.hits.searchsorted(wanted - 1e-9))), ""
        precision = ranked.hits / (ranked.flagged + 1)  # One lucky row at the top must not meet the aim.
        if len(enough := (precision >= aim.precision).nonzero()[0]):
            return ranked.threshold_at(int(ranked.hits.searchsorted(ranked.hits[enough[-1]]))), ""
        best = int(precision.argmax())
        return ranked.threshold_at(best), (
            f"No threshold is shown to give a precision of {aim.precision:g} (evaluate.decision). The model takes the "
            f"best, which flagged {ranked.flagged[best]:.0f} held-out rows with {ranked.precision[best]:.2f}. "
            "Aim lower."
        )


def predicted_classes(label: FittedLabel, probabilities: "np.ndarray") -> "np.ndarray":
    """Each row's class, from a column for each. trainer/export/saved_model.py has the same rule in TensorFlow."""
    if not (decision := label.decision):
        return probabilities.argmax(axis=1)
    if decision.factors:
        return (probabilities * decision.factors).argmax(axis=1)
    is_flagged = probabilities[:, decision.positive].astype(float) > decision.threshold
    return (is_flagged == decision.positive).astype(int)


def _are_plain_words(label: FittedLabel) -> bool:
    """Whether the names of its two classes leave open which is looked for."""
    return label.feature.type == "text" and label.class_names[1].lower() not in _AFFIRMING
