"""The `evaluate` section of the config, as far as the ExampleValidator reads it."""

from typing import Any

from pydantic import Field, field_validator

from ..metrics.gates import GateOptions
from ..system.options import Options


class ColumnLimits(Options):
    max_drift: float | None = Field(
        None, ge=0, le=1, description="How far its distribution may shift, in place of the built-in checks of values."
    )
    max_missing: float | None = Field(
        None, ge=0, le=1, description="The share of rows that may lack it, in place of the check that it went empty."
    )
    judged: bool = Field(True, description="Whether it is compared with earlier data at all.")


class ValidationOptions(GateOptions):
    pinned_schema: str | None = Field(None, description="A schema that the data must meet; `init --schema` writes one.")
    max_drift: float | None = Field(
        None,
        ge=0,
        le=1,
        description="How far a column's distribution may shift from earlier data, from 0 to 1. Default: no limit.",
    )
    columns: dict[str, ColumnLimits] = Field(
        {}, description="Limits by column; `age: 0.2` sets `max_drift` alone, and `note: false` exempts a column."
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _expand_short_forms(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        expanded = dict(columns)
        for name, limits in columns.items():
            if isinstance(limits, bool):
                expanded[name] = {"judged": limits}
            elif isinstance(limits, int | float):
                expanded[name] = {"max_drift": limits}
        return expanded

    @property
    def limits(self) -> str:
        """All the settings that affect a comparison with earlier data, as JSON."""
        return self.model_dump_json(exclude={"pinned_schema"})
