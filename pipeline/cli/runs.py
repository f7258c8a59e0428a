"""`rowmill runs`."""

from typing import Annotated

import typer

from ..display.failures import on_screen
from .flags import Json, Overrides, Root, StoreConfig, store_of


def runs(
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Only the runs of this name.")] = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=1, help="Only this many, the newest.")] = None,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Lists the runs, with their status and main metric."""
    with on_screen(as_json) as screen:
        from ..display.runs import runs_lines
        from ..store.runs import summaries

        store = store_of(root, config, overrides)
        found = [run for run in summaries(store) if name in (None, run.name)][-(last or 0) :]
        screen.result(
            {"root": store.root, "runs": [run.model_dump() for run in found]}, runs_lines(found, store.root, name)
        )
