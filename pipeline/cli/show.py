"""`rowmill show`."""

import dataclasses

from .flags import Flags, Result, RunId, on_store


@on_store
def show(flags: Flags, run: RunId) -> Result:
    """Shows a run's config, steps, rows, metrics and paths, and why each step ran."""
    from ..display.runs import show_lines
    from ..store.runs import find_run, shown_history

    found = find_run(run, store := flags.store())
    if flags.as_json:
        return Result(dataclasses.asdict(found), [])
    return Result(None, show_lines(found, shown_history(found.name, store).holding(found)))
