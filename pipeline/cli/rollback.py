"""`rowmill rollback` and `rowmill promote`."""

from typing import TYPE_CHECKING, Annotated

from .flags import Flags, Result, RunId, argument, command, flag

if TYPE_CHECKING:
    from ..commands.rollback import ManualPushKind

Earlier = Annotated[str | None, argument("RUN", "Default: the run whose model served before.")]
Reason = Annotated[str, flag("--reason", "TEXT", "Why. It is kept in the store, and in the version.")]


@command("name", "config", "overrides", "root")
def rollback(flags: Flags, run: Earlier = None, reason: Reason = "") -> Result:
    """Pushes an earlier model as the next version, so that it serves again."""
    return _push("rollback", flags, run, reason)


@command("config", "overrides", "root")
def promote(flags: Flags, run: RunId, reason: Reason = "") -> Result:
    """Pushes a run's model as the next version, even if a gate has refused it."""
    return _push("promotion", flags, run, reason)


def _push(kind: "ManualPushKind", flags: Flags, run: str | None, reason: str) -> Result:
    """Makes a rollback or a promotion, and says what serves now."""
    from ..commands.rollback import push_manually
    from ..display.text import aligned

    outcome = push_manually(kind, run, flags.store(), reason, flags.run_name(), flags.export_path())
    serving = outcome["serving"]
    if not outcome["changed"]:
        return Result(outcome, [f"That model is serving already, as {serving['path']}. Nothing was pushed."])
    facts = [("pushed", serving["path"])]
    replaced = outcome["replaced"]
    if replaced:
        facts.append(("replaces", f"version {replaced['version']}, of {_run_text(replaced['run_id'])}"))
    verb = {"rollback": "Rolled back to", "promotion": "Promoted"}[kind]
    return Result(outcome, [f"{verb} {_run_text(serving['run_id'])} of {serving['name']}", *aligned(facts)])


def _run_text(run_id: str) -> str:
    """Names a run. The id is empty for a version that does not say which run it came from."""
    if not run_id:
        return "an earlier run"
    return f"run {run_id}"
