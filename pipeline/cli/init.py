"""`rowmill init`."""

import os
from typing import Annotated

from .flags import Data, Flags, Label, Result, TaskFlag, flag, on_data

Schema = Annotated[str | None, flag("--schema", "FILE", "Also writes the data's schema, and pins it in the config.")]


@on_data
def init(
    flags: Flags,
    data: Data,
    label: Label = None,
    output: Annotated[str, flag("--output -o", "FILE", "The config to write.")] = "rowmill.yaml",
    schema: Schema = None,
    task: TaskFlag = None,
) -> Result:
    """Writes a commented config that holds every guess."""
    from ..commands.init.command import write_config

    written = write_config(flags.config_for_data(data, label, task), output, schema)
    document = {"path": os.path.abspath(output), "config": written}
    return Result(document, [f"Wrote {output}. Next: rowmill run {output}"])
