"""The `beam` section of the config."""

from pydantic import Field

from ..system.options import Options


class BeamOptions(Options):
    workers: int | None = Field(None, ge=1, description="Workers of the local runner. Default: one for each core.")
    args: list[str] = Field([], description="Further Beam pipeline arguments, which override Rowmill's.")

    def arguments(self) -> list[str]:
        return [*([f"--direct_num_workers={self.workers}"] if self.workers else []), *self.args]
