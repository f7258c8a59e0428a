"""The `evaluate` section of the config, as far as the Evaluator reads it."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from ..metrics.gates import GateOptions
from ..metrics.registry import (
    METRICS_BY_TASK,
    Direction,
    base_name,
    built_in_direction,
    not_built_in_error,
    unknown_metric_error,
)
from ..system.errors import ConfigError
from ..system.options import Options, one_or_many


class Threshold(Options):
    min: float | None = Field(None, description="The least value that is blessed.")
    max: float | None = Field(None, description="The greatest value that is blessed.")
    slices: bool = Field(False, description="Whether every slice must meet it too.")

    @model_validator(mode="after")
    def _require_a_bound(self) -> "Threshold":
        if self.min is None and self.max is None:
            raise ValueError("set min or max")
        return self

    @classmethod
    def at_worst(cls, value: float, direction: Direction) -> "Threshold":
        """The threshold that passes `value` and anything better."""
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
        description="How much worse `metric` may be than the serving model's. Default: what chance explains.",
    )
    metric: str | None = Field(
        None, description="The metric compared with the serving model's. Default: auc, accuracy or r2."
    )
    split: Literal["eval", "test"] | None = Field(
        None, description="The split that the gates check. Default: test, or else eval."
    )
    baseline: str | None = Field(
        None, description="A column with your present forecast, which the model must outperform. It is no model input."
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
            direction = built_in_direction(metric) or added.get(base_name(metric))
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
        built_in = []
        built_in_by_label = []
        added_by_label = []
        for label, possible_tasks in tasks.items():
            names = [name for task in possible_tasks for name in METRICS_BY_TASK[task]]
            built_in += names
            if len(tasks) > 1:
                built_in_by_label += [f"{name}/{label}" for name in names]
                added_by_label += [f"{name}/{label}" for name in added]

        def require_known(metric: str, key: str) -> None:
            choices = [*built_in, *added, *built_in_by_label]
            if metric not in choices and metric not in added_by_label:
                raise unknown_metric_error(key, metric, choices)

        def require_built_in(metric: str, key: str) -> None:
            if metric not in built_in and metric not in built_in_by_label:
                raise not_built_in_error(key, metric, built_in)

        for metric, threshold in self.thresholds.items():
            require_known(metric, "evaluate.thresholds")
            if isinstance(threshold, Threshold) and threshold.slices:
                require_built_in(metric, "evaluate.thresholds with slices")
        if self.metric:
            require_known(self.metric, "evaluate.metric")
            require_built_in(self.metric, "evaluate.metric")
        self.bounds(added)

    @field_validator("thresholds", mode="before")
    @classmethod
    def _numbers_as_bounds(cls, thresholds: Any) -> Any:
        """A number alone is the worst value that passes. A Keras metric's stays a number, until `bounds` is called."""
        if not isinstance(thresholds, dict):
            return thresholds
        converted = dict(thresholds)
        for metric, given in thresholds.items():
            direction = built_in_direction(str(metric))
            if direction and isinstance(given, int | float):
                converted[metric] = Threshold.at_worst(given, direction)
        return converted
