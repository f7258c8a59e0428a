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
    from ..store.runs import shown_history, summaries

    store = flags.store()
    known = summaries(store)
    found = [run for run in known if name in (None, run.name)][-(last or 0) :]
    histories = [shown_history(one, store, known) for one in dict.fromkeys(run.name for run in found)]
    for doubt in filter(None, (history.doubt for history in histories)):
        events.warn(doubt)
    every = sorted((push for history in histories for push in history.fields()), key=lambda push: push["time"])
    pushes = [push for push in every if push["serving"] or push["time"] >= found[0].started]
    document = {"root": store.root, "runs": [run.model_dump() for run in found], "pushes": pushes}
    return Result(document, runs_lines(found, pushes, store.root, name))
