"""The base of every config section, and the section that all Beam steps share."""

import os

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    # YAML reads a column called 2020 as a number.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class BeamOptions(Options):
    workers: int | None = Field(None, ge=1, description="Workers of the local runner. Default: one for each core.")
    args: list[str] = Field([], description="Further Beam pipeline arguments, which override Rowmill's.")

    def arguments(self) -> list[str]:
        return [*([f"--direct_num_workers={self.workers}"] if self.workers else []), *self.args]


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
