"""`rowmill runs`."""

from typing import Annotated

from typer import Option

from .flags import Flags, Result, flag, on_store

Name = Annotated[str | None, flag("--name", "NAME", "Only the runs of this name.")]
Last = Annotated[int | None, Option("--last", "-n", min=1, help="Only this many, the newest.")]


@on_store
def runs(flags: Flags, name: Name = None, last: Last = None) -> Result:
    """Lists the runs, with their status and main metric."""
    from ..display.runs import runs_lines
    from ..store.runs import summaries

    store = flags.store()
    found = [run for run in summaries(store) if name in (None, run.name)][-(last or 0) :]
    document = {"root": store.root, "runs": [run.model_dump() for run in found]}
    return Result(document, runs_lines(found, store.root, name))
