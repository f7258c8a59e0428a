"""`rowmill runs`."""

from typing import Annotated

from typer import Option

from .flags import Flags, Result, flag, on_store

Name = Annotated[str | None, flag("--name", "NAME", "Only the runs of this name.")]
Last = Annotated[int | None, Option("--last", "-n", min=1, help="Only this many, the newest.")]
Sort = Annotated[str | None, flag("--sort", "METRIC", "Ranks the runs that were scored on the same rows, best first.")]


@on_store
def runs(flags: Flags, name: Name = None, last: Last = None, sort: Sort = None) -> Result:
    """Lists the runs with their status, main metric, tags and differing settings, and the rollbacks and promotions."""
    from ..commands.runs.command import list_experiments
    from .runs_lines import runs_lines

    listing = list_experiments(flags.store(), name, last, sort)
    return Result(listing.document(), runs_lines(listing, name))
