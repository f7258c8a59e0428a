"""`rowmill rollback` and `rowmill promote`."""

from typing import TYPE_CHECKING, Annotated

from .flags import Flags, Result, RunId, argument, command, flag

if TYPE_CHECKING:
    from ..commands.rollback import Kind

Earlier = Annotated[str | None, argument("RUN", "Default: the run whose model served before.")]
Reason = Annotated[str, flag("--reason", "TEXT", "Why. It is kept in the store, and in the version.")]


@command("name", "config", "overrides", "root")
def rollback(flags: Flags, run: Earlier = None, reason: Reason = "") -> Result:
    """Pushes an earlier model as the next version, so that it serves again."""
    return _decided("rollback", flags, run, reason)


@command("config", "overrides", "root")
def promote(flags: Flags, run: RunId, reason: Reason = "") -> Result:
    """Pushes a run's model as the next version, even if a gate has refused it."""
    return _decided("promotion", flags, run, reason)


def _decided(kind: "Kind", flags: Flags, run: str | None, reason: str) -> Result:
    from ..commands.rollback import decide
    from ..display.text import aligned

    store, config = flags.store(), flags.stated()
    done = decide(kind, run, store, reason, flags.history(), config.export.path if config else None)
    now, before = done["serving"], done["replaced"]
    if not done["changed"]:
        return Result(done, [f"That model is serving already, as {now['path']}. Nothing was pushed."])
    heading = f"{'Rolled back to' if kind == 'rollback' else 'Promoted'} {_run(now['run_id'])} of {now['name']}"
    facts = [("pushed", now["path"])]
    facts += [("replaces", f"version {before['version']}, of {_run(before['run_id'])}")] if before else []
    return Result(done, [heading, *aligned(facts)])


def _run(run_id: str) -> str:
    """A version's mark may not name its run."""
    return f"run {run_id}" if run_id else "an earlier run"
