"""`rowmill convert`."""

import time
from typing import Annotated

import typer

from ...components.system.wording import duration
from ..display.failures import on_screen
from ..display.library_logs import logged
from ..display.text import rows_line
from .flags import Data, Json, Overrides, Root, Verbose, config_of


def convert(
    data: Data,
    out_dir: Annotated[
        str, typer.Argument(metavar="OUT_DIR", help="The folder for the TFRecords.", show_default=False)
    ],
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Converts to TFRecords alone. No split, packing or compression unless set."""
    with on_screen(as_json) as screen, logged(verbose):
        began, config = time.perf_counter(), config_of(data, overrides)
        from ..commands.convert import convert_table, skip_unused_imports

        skip_unused_imports(config, out_dir)
        done = convert_table(config, out_dir)
        rows = rows_line({name: split["rows"] for name, split in done["splits"].items()}, done["rejected_rows"])
        facts = {"rows": rows, "files": sum(len(split["files"]) for split in done["splits"].values()), **done["paths"]}
        heading = f"Converted to {out_dir} in {duration(time.perf_counter() - began)}"
        screen.result(done, [heading, *(f"  {name:<8}{text}" for name, text in facts.items())])
