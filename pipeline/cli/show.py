"""`rowmill show`."""

import dataclasses

from .flags import Flags, Result, RunId, on_store


@on_store
def show(flags: Flags, run: RunId) -> Result:
    """Shows a run's config, steps, rows, metrics and paths, and why each step ran."""
    from ..display.runs import show_lines
    from ..store.lookup import find_run
    from ..store.serving import serving_history_for_display
    from ..store.tags import tags_by_run

    store = flags.store()
    record = find_run(run, store)
    if flags.as_json:
        return Result(dataclasses.asdict(record), [])
    pushes = serving_history_for_display(record.name, store).versions_of_run(record)
    return Result(None, show_lines(record, pushes, tags_by_run(store).get(record.run_id, ())))
