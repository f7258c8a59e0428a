"""`rowmill show`."""

import dataclasses

from .flags import Flags, Result, RunId, on_store


@on_store
def show(flags: Flags, run: RunId) -> Result:
    """Shows a run's config, steps, rows, metrics and paths, and why each step ran."""
    from ..display.runs import show_lines
    from ..store.runs import find_run

    found = find_run(run, flags.store())
    return Result(dataclasses.asdict(found), [] if flags.as_json else show_lines(found))
