"""Which run `train.start_from` stands for."""

from ...components.system import events
from ...components.system.errors import ConfigError
from ..config.sections import Config
from ..config.steps import START_FROM
from ..store import runs
from ..store.record import Run
from ..store.root import Store
from ..store.serving import Push


def starting_run(given: str, config: Config, store: Store) -> Run | None:
    """None if training starts afresh, as this name has no run in that role yet."""
    name, role = runs.split_reference(given)
    if role == "latest":
        return _unless_set_aside(_latest(name or config.history, store), store)
    if role not in runs.ROLES or name not in ("", config.history):
        runs.warn_unless_blessed(named := runs.find_run(given, store))
        return named
    name = config.history
    if role == "blessed":
        run = _unless_set_aside(runs.last_blessed(name, store), store)
    else:
        history = runs.serving_history(name, store, config.export.path or store.path(name, "serving"))
        if history.serving:
            return _serving_run(history.serving, store)
        run = None
    if not run:
        events.note(f"No run of {name} is {role} yet, so {START_FROM} has no weights, and training starts afresh.")
    return run


def _serving_run(push: Push, store: Store) -> Run | None:
    run = runs.run_of(push, store)
    if not run:
        events.warn(f"This root lacks the weights of {push.folder}, so despite {START_FROM} training starts afresh.")
    return run


def _unless_set_aside(run: Run | None, store: Store) -> Run | None:
    """Going on from a rolled-back model or a backfill would bring it into service, so the serving one is taken."""
    if not run:
        return None
    history = runs.serving_history(run.name, store)
    reason = history.why_set_aside(run)
    if not history.serving or not reason:
        return run
    events.warn(f"Run {run.run_id} {reason}, so {START_FROM} takes the serving {history.serving.run_id}.")
    return _serving_run(history.serving, store)


def _latest(name: str, store: Store) -> Run | None:
    """A run that did not end does not count: one that is started again must not go on from its own first attempt."""
    trained = [run for run in runs.stored_summaries(store) if "weights" in run.hashes and not run.reproduction_of]
    ended = [run for run in trained if run.name == name and run.status in ("succeeded", "rejected")]
    if not ended:
        others = [run.name for run in trained if run.status == "succeeded"]
        if others:
            remedy = f"To start from another name's weights, say so, as in {others[-1]}:latest."
        else:
            remedy = "Run once without that key, or set it to serving, which starts afresh until a model is pushed."
        raise ConfigError(f"{START_FROM}: no run of {name} in {store.root} has succeeded with weights. {remedy}")
    succeeded = [run for run in ended if run.status == "succeeded"]
    if not succeeded:
        events.warn(f"Every run of {name} was rejected, so {START_FROM} has no weights, and training starts afresh.")
        return None
    if succeeded[-1] != ended[-1]:
        events.note(f"Run {ended[-1].run_id} was rejected, so {START_FROM} takes {succeeded[-1].run_id}.")
    return runs.load_run(succeeded[-1].run_id, store)
