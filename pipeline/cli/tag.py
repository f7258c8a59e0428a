"""`rowmill tag`."""

from typing import Annotated

from typer import Option

from .flags import Flags, Result, RunId, argument, on_store

Tag = Annotated[str | None, argument("NAME", "The tag. With --remove it may be left out, if RUN is the tag.")]
Remove = Annotated[bool, Option("--remove", help="Takes the tag away.")]


@on_store
def tag(flags: Flags, run: RunId, word: Tag = None, remove: Remove = False) -> Result:
    """Gives a run a tag, which then works as a RUN. `gc` keeps a tagged run."""
    from ..commands.tag import tag_run, untag_run

    if remove:
        change = untag_run(run, word, flags.store())
        return Result(change, [f"Removed the tag {change['tag']} from run {change['run_id']}."])
    change = tag_run(run, word, flags.store())
    line = f"Run {change['run_id']} of {change['name']} has the tag {change['tag']}."
    if change["moved_from"]:
        line += f" It was on run {change['moved_from']}."
    return Result(change, [line])
