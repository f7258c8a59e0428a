"""The `evaluate` section of the config, as far as the Evaluator reads it."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from ..metrics.gates import GateOptions
from ..metrics.names import METRICS_BY_TASK, is_lower_better
from ..system.errors import ConfigError
from ..system.options import Options, one_or_many
from ..system.wording import listing


class Threshold(Options):
    min: float | None = Field(None, description="The least value that is blessed.")
    max: float | None = Field(None, description="The greatest value that is blessed.")
    slices: bool = Field(False, description="Whether every slice must meet it too.")

    @model_validator(mode="after")
    def _bounded(self) -> "Threshold":
        if self.min is None and self.max is None:
            raise ValueError("set min or max")
        return self


class BlessingOptions(GateOptions):
    slices: list[str] | None = Field(
        None, description="Columns to score by, value by value. Default: up to three with few values."
    )
    thresholds: dict[str, Threshold] = Field(
        {}, description="Bounds by metric; `auc: 0.9` or `rmse: 5` sets the worst value that is blessed."
    )
    max_drop: NonNegativeFloat | None = Field(
        None,
        description="How much worse `metric` may be than the serving model's. Default: the comparison's noise.",
    )
    metric: str | None = Field(
        None, description="The metric compared with the serving model's. Default: auc, accuracy or r2."
    )
    split: Literal["eval", "test"] | None = Field(
        None, description="The split that the gates judge. Default: test, or else eval."
    )
    baseline: str | None = Field(
        None, description="A column with your present forecast, which the model must beat. It is no model input."
    )
    key: list[str] | None = Field(
        None,
        description="The baseline is the mean label for each value of these. "
        "Default: with `split.time`, those that name a series.",
    )
    weight: str | None = Field(None, description="A column that says how much each row counts in the metrics.")
    tfma: bool = Field(False, description="Also run TensorFlow Model Analysis, which is slow.")

    _lists = one_or_many("slices", "key")

    def check_metrics(self, tasks: Mapping[str, Collection[str]], added: Collection[str]) -> None:
        """Refuses the metrics that the model will not have.

        `tasks` has, by label, each task that it may yet be given. `added` are the names of the `train.metrics`.
        """
        own = {label: [name for task in tasks[label] for name in METRICS_BY_TASK[task]] for label in tasks}
        usual = list(dict.fromkeys(name for metrics in own.values() for name in metrics))
        of_labels = [f"{name}/{label}" for label in own for name in dict.fromkeys(own[label]) if len(own) > 1]
        asked = [(name, "evaluate.thresholds", bound.slices) for name, bound in self.thresholds.items()]
        for metric, key, needs_own in [*asked, *([(self.metric, "evaluate.metric", True)] if self.metric else [])]:
            name, slash, label = metric.partition("/")
            found = label if label in own and len(own) > 1 else None
            if name in (own.get(found or "", ()) if slash else usual):
                continue
            if name not in added or (slash and not found):
                choices = listing([*usual, *added, *of_labels], 12)
                raise ConfigError(f"{key}: this model has no metric {metric!r}. Choose among {choices}.")
            if needs_own:
                key += " with slices" * (key == "evaluate.thresholds")
                raise ConfigError(f"{key} cannot go by {metric}, from train.metrics. Choose among {listing(usual)}.")

    @field_validator("thresholds", mode="before")
    @classmethod
    def _worst_value_alone(cls, thresholds: Any) -> Any:
        if not isinstance(thresholds, dict):
            return thresholds
        return {
            name: {"max" if is_lower_better(str(name)) else "min": given} if isinstance(given, int | float) else given
            for name, given in thresholds.items()
        }
