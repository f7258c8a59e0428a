"""`rowmill runs`."""

from typing import Annotated

from typer import Option

from ...components.system import events
from .flags import Flags, Result, flag, on_store

Name = Annotated[str | None, flag("--name", "NAME", "Only the runs of this name.")]
Last = Annotated[int | None, Option("--last", "-n", min=1, help="Only this many, the newest.")]


@on_store
def runs(flags: Flags, name: Name = None, last: Last = None) -> Result:
    """Lists the runs, with their status and main metric, and the pushes, rollbacks and promotions."""
    from ..display.runs import runs_lines
    from ..store.runs import list_runs
    from ..store.serving import serving_history_for_display

    store = flags.store()
    all_runs = list_runs(store)
    listed = [run for run in all_runs if name in (None, run.name)]
    if last:
        listed = listed[-last:]
    pushes = []
    for run_name in dict.fromkeys(run.name for run in listed):
        history = serving_history_for_display(run_name, store, all_runs)
        if history.warning:
            events.warn(history.warning)
        pushes += [push for push in history.fields() if push["serving"] or push["time"] >= listed[0].started]
    pushes.sort(key=lambda push: push["time"])
    document = {"root": store.root, "runs": [run.model_dump() for run in listed], "pushes": pushes}
    return Result(document, runs_lines(listed, pushes, store.root, name))
