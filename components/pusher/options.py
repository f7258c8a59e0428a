"""The `export` section of the config."""

from pydantic import Field

from ..system.options import Options


class ExportOptions(Options):
    push: bool = Field(True, description="Whether a blessed model is pushed.")
    path: str | None = Field(None, description="The folder that a server watches. Default: `<root>/<name>/serving`.")
