"""The `evaluate` section of the config, as far as the ExampleValidator reads it."""

from pydantic import Field

from ..system.options import Options


class ValidationOptions(Options):
    pinned_schema: str | None = Field(None, description="A schema that the data must meet; `init --schema` writes one.")
    max_drift: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The share of a column that may have moved since the last run. Default: any, with a warning.",
    )
