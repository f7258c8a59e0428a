"""`rowmill convert`."""

import time
from typing import Annotated

from ...components.system.wording import duration
from ..display.text import rows_line
from .flags import Data, Flags, Result, argument, on_data

Folder = Annotated[str, argument("OUT_DIR", "The folder for the TFRecords.")]


@on_data
def convert(flags: Flags, data: Data, out_dir: Folder) -> Result:
    """Converts to TFRecords alone. No split, packing or compression unless set."""
    began, config = time.perf_counter(), flags.config_of(data)
    from ..commands.convert import convert_table, skip_unused_imports

    skip_unused_imports(config, out_dir)
    done = convert_table(config, out_dir)
    rows = rows_line({name: split["rows"] for name, split in done["splits"].items()}, done["rejected_rows"])
    facts = {"rows": rows, "files": sum(len(split["files"]) for split in done["splits"].values()), **done["paths"]}
    heading = f"Converted to {out_dir} in {duration(time.perf_counter() - began)}"
    return Result(done, [heading, *(f"  {name:<8}{text}" for name, text in facts.items())])
