"""The `beam` section of the config."""

import re

from pydantic import Field, field_validator

from ..system.options import Options

# The flags that Rowmill reads itself, each with a pattern for its value and an example.
_READ_FLAGS = {"--direct_num_workers": (r"[0-9]+", 4), "--runner": (r"[^-].*", "PortableRunner")}


class BeamOptions(Options):
    workers: int | None = Field(None, ge=1, description="Workers of the local runner. Default: one for each core.")
    args: list[str] = Field([], description="Further Beam pipeline arguments, which override Rowmill's.")

    @field_validator("args")
    @classmethod
    def _flags_have_values(cls, given: list[str]) -> list[str]:
        """Refuses a flag with no valid value. Beam's parser would end the process, with its message diverted."""
        for flag, following in zip(given, [*given[1:], ""], strict=False):
            name, equals_sign, value = flag.partition("=")
            if name not in _READ_FLAGS:
                continue
            if not equals_sign:
                value = following
            pattern, example = _READ_FLAGS[name]
            if not re.fullmatch(pattern, value):
                raise ValueError(f"{name} needs a value, such as {name}={example}")
        return given

    def arguments(self) -> list[str]:
        """The whole section as Beam pipeline arguments. `args` come last, so they win."""
        if not self.workers:
            return list(self.args)
        return [f"--direct_num_workers={self.workers}", *self.args]
