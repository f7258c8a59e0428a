"""The `beam` section of the config."""

import re

from pydantic import Field, field_validator

from ..system.options import Options

_VALUES = {"--direct_num_workers": (r"[0-9]+", 4), "--runner": (r"[^-].*", "PortableRunner")}


class BeamOptions(Options):
    workers: int | None = Field(None, ge=1, description="Workers of the local runner. Default: one for each core.")
    args: list[str] = Field([], description="Further Beam pipeline arguments, which override Rowmill's.")

    @field_validator("args")
    @classmethod
    def _whole(cls, given: list[str]) -> list[str]:
        """Beam's parser would end the process, with its message diverted."""
        for flag, following in zip(given, [*given[1:], ""], strict=False):
            name, equals, value = flag.partition("=")
            if (wanted := _VALUES.get(name)) and not re.fullmatch(wanted[0], value if equals else following):
                raise ValueError(f"{name} needs a value, such as {name}={wanted[1]}")
        return given

    def arguments(self) -> list[str]:
        return [*([f"--direct_num_workers={self.workers}"] if self.workers else []), *self.args]
