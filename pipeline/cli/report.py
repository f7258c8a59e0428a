"""`rowmill report`."""

from typing import Annotated

import typer

from ..display.failures import on_screen
from .flags import Json, Overrides, Root, RunId, StoreConfig, store_of


def report(
    run: RunId,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="The page to write. Default: in the run's folder."),
    ] = None,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Writes a run as one HTML file, which works offline."""
    with on_screen(as_json) as screen:
        from ..report.writing import write_report
        from ..store.runs import find_run

        found = find_run(run, store_of(root, config, overrides))
        path = write_report(found, output)
        screen.result({"run_id": found.run_id, "path": path}, [f"Wrote the page of run {found.run_id} to {path}"])
