"""`rowmill show`."""

import dataclasses

from ..display.failures import on_screen
from .flags import Json, Overrides, Root, RunId, StoreConfig, store_of


def show(
    run: RunId, config: StoreConfig = None, overrides: Overrides = None, root: Root = None, as_json: Json = False
) -> None:
    """Shows a run's config, steps, rows, metrics and paths, and why each step ran."""
    with on_screen(as_json) as screen:
        from ..display.runs import show_lines
        from ..store.runs import find_run

        found = find_run(run, store_of(root, config, overrides))
        screen.result(dataclasses.asdict(found), [] if as_json else show_lines(found))
