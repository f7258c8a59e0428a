"""The `evaluate` section of the config, as far as the Evaluator reads it."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from ..metrics.names import is_lower_better
from ..system.options import Options, one_or_many


class Threshold(Options):
    min: float | None = Field(None, description="The least value that is blessed.")
    max: float | None = Field(None, description="The greatest value that is blessed.")
    slices: bool = Field(False, description="Whether every slice must meet it too.")

    @model_validator(mode="after")
    def _bounded(self) -> "Threshold":
        if self.min is None and self.max is None:
            raise ValueError("set min or max")
        return self


class BlessingOptions(Options):
    slices: list[str] | None = Field(
        None, description="Columns to score by, value by value. Default: up to three with few values."
    )
    thresholds: dict[str, Threshold] = Field(
        {}, description="Bounds by metric; `auc: 0.9` or `rmse: 5` sets the worst value that is blessed."
    )
    max_drop: NonNegativeFloat | None = Field(
        None,
        description="How much worse `metric` may be than the latest blessed model's. Default: any, with a warning.",
    )
    metric: str | None = Field(None, description="What that comparison goes by. Default: auc, accuracy or r2.")
    split: Literal["eval", "test"] | None = Field(None, description="Whose rows decide. Default: test, or else eval.")
    tfma: bool = Field(False, description="Also run TensorFlow Model Analysis, which is slow.")

    _lists = one_or_many("slices")

    @field_validator("thresholds", mode="before")
    @classmethod
    def _worst_value_alone(cls, thresholds: Any) -> Any:
        if not isinstance(thresholds, dict):
            return thresholds
        return {
            name: {"max" if is_lower_better(str(name)) else "min": given} if isinstance(given, int | float) else given
            for name, given in thresholds.items()
        }
