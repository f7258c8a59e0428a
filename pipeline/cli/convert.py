"""`rowmill convert`."""

import time
from typing import Annotated

from ...components.system.wording import format_duration
from ..display.text import rows_line
from .flags import Data, Flags, Result, argument, on_data

Folder = Annotated[str, argument("OUT_DIR", "The folder for the TFRecords.")]


@on_data
def convert(flags: Flags, data: Data, out_dir: Folder) -> Result:
    """Converts to TFRecords alone. No split, packing or compression unless set."""
    started = time.perf_counter()
    config = flags.config_for_data(data)
    from ..commands.convert import convert_table, skip_unused_imports

    skip_unused_imports(config, out_dir)
    conversion = convert_table(config, out_dir)
    splits = conversion["splits"]
    row_counts = {name: split["rows"] for name, split in splits.items()}
    facts = {
        "rows": rows_line(row_counts, conversion["rejected_rows"]),
        "files": sum(len(split["files"]) for split in splits.values()),
        **conversion["paths"],
    }
    lines = [f"Converted to {out_dir} in {format_duration(time.perf_counter() - started)}"]
    lines += [f"  {name:<8}{text}" for name, text in facts.items()]
    return Result(conversion, lines)
