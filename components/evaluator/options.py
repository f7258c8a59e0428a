"""The `evaluate` section of the config, as far as the Evaluator reads it."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from ..metrics.gates import GateOptions
from ..metrics.headline import METRICS_BY_TASK
from ..metrics.registry import Direction, built_in_direction
from ..system.errors import ConfigError
from ..system.options import Options, one_or_many
from ..system.wording import format_list


class Threshold(Options):
    min: float | None = Field(None, description="The least value that is blessed.")
    max: float | None = Field(None, description="The greatest value that is blessed.")
    slices: bool = Field(False, description="Whether every slice must meet it too.")

    @model_validator(mode="after")
    def _bounded(self) -> "Threshold":
        if self.min is None and self.max is None:
            raise ValueError("set min or max")
        return self

    @classmethod
    def at_worst(cls, value: float, direction: Direction) -> "Threshold":
        if direction == "higher":
            return cls.model_validate({"min": value})
        return cls.model_validate({"max": value})


class BlessingOptions(GateOptions):
    slices: list[str] | None = Field(
        None, description="Columns to score by, value by value. Default: up to three with few values."
    )
    thresholds: dict[str, Threshold | float] = Field(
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

    def bounds(self, added: Mapping[str, Direction | None]) -> dict[str, Threshold]:
        """The thresholds, each with a `min` or a `max`. `added` has the directions of the `train.metrics`, by name."""
        bounds = {}
        for metric, threshold in self.thresholds.items():
            if isinstance(threshold, Threshold):
                bounds[metric] = threshold
                continue
            direction = built_in_direction(metric) or added.get(metric.partition("/")[0])
            if direction is None:
                raise ConfigError(
                    f"evaluate.thresholds: it is not known whether a higher or a lower {metric} is better. "
                    f"Write `{metric}: {{min: {threshold:g}}}` or `{metric}: {{max: {threshold:g}}}`."
                )
            bounds[metric] = Threshold.at_worst(threshold, direction)
        return bounds

    def check_metrics(self, tasks: Mapping[str, Collection[str]], added: Mapping[str, Direction | None]) -> None:
        """Refuses the metrics that the model will not have, and those that cannot serve as they are asked to.

        `tasks` has, by label, each task that it may yet be given. `added` is as for `bounds`.
        """
        built_in = [name for label in tasks for task in tasks[label] for name in METRICS_BY_TASK[task]]
        built_in = list(dict.fromkeys(built_in))
        of_labels, added_of_labels = [], []
        if len(tasks) > 1:
            of_labels = [
                f"{name}/{label}" for label in tasks for task in tasks[label] for name in METRICS_BY_TASK[task]
            ]
            added_of_labels = [f"{name}/{label}" for label in tasks for name in added]

        def check(metric: str, key: str, built_in_for: str) -> None:
            if metric in built_in or metric in of_labels:
                return
            if metric not in added and metric not in added_of_labels:
                choices = format_list(dict.fromkeys([*built_in, *added, *of_labels]), 12)
                raise ConfigError(f"{key}: this model has no metric {metric!r}. Choose among {choices}.")
            if built_in_for:
                choices = format_list(built_in)
                raise ConfigError(f"{built_in_for} cannot go by {metric}, from train.metrics. Choose among {choices}.")

        for metric, threshold in self.thresholds.items():
            has_slices = isinstance(threshold, Threshold) and threshold.slices
            check(metric, "evaluate.thresholds", "evaluate.thresholds with slices" if has_slices else "")
        if self.metric:
            check(self.metric, "evaluate.metric", "evaluate.metric")
        self.bounds(added)

    @field_validator("thresholds", mode="before")
    @classmethod
    def _worst_value_alone(cls, thresholds: Any) -> Any:
        """The number of a Keras metric stays a number, until `bounds` is told its class's direction."""
        if not isinstance(thresholds, dict):
            return thresholds
        settled = dict(thresholds)
        for metric, given in thresholds.items():
            direction = built_in_direction(str(metric))
            if direction and isinstance(given, int | float):
                settled[metric] = Threshold.at_worst(given, direction)
        return settled
