"""Which run `train.start_from` stands for."""

from ...components.system import events
from ...components.system.errors import ConfigError
from ..config.sections import Config
from ..config.steps import START_FROM
from ..store import runs
from ..store.record import Run
from ..store.root import Store


def starting_run(given: str, config: Config, store: Store) -> Run | None:
    """None if training starts afresh, as this name has no run in that role yet."""
    name, role = runs.parts_of(given)
    if role == "latest":
        return _unless_rolled_back(_latest(name or config.history, store, any_name=not name), store)
    if role not in runs.ROLES or name not in ("", config.history):
        runs.warn_unless_blessed(named := runs.find_run(given, store))
        return named
    name = config.history
    if role == "blessed":
        run = _unless_rolled_back(runs.last_blessed(name, store), store)
    else:
        history = runs.history_of(name, store, config.export.path or store.path(name, "serving"))
        run = runs.load_run(history.serving.run_id, store) if history.serving else None
    if not run:
        events.note(f"No run of {name} is {role} yet, so {START_FROM} has no weights, and training starts afresh.")
    return run


def _unless_rolled_back(run: Run | None, store: Store) -> Run | None:
    """Going on from a model that was rolled back would undo the rollback, so the serving one takes its place."""
    if not run or "model" not in run.outputs:
        return run
    history, model = runs.history_of(run.name, store), run.outputs["model"]["content_hash"]
    was_withdrawn = any(push.kind == "rollback" and model in push.withdrawn for push in history.pushes)
    if not (was_withdrawn and history.serving) or any(push.model == model for push in history.standing()):
        return run
    events.warn(f"Run {run.run_id} was rolled back, so {START_FROM} takes the serving {history.serving.run_id}.")
    return runs.load_run(history.serving.run_id, store)


def _latest(name: str, store: Store, any_name: bool) -> Run | None:
    """A run that did not end does not count: one that is started again must not go on from its own first attempt."""
    trained = [run for run in runs.stored_summaries(store) if "weights" in run.hashes and not run.reproduction_of]
    own = [run for run in trained if run.name == name and run.status in ("succeeded", "rejected")]
    if not (good := [run for run in own or trained * any_name if run.status == "succeeded"]):
        if not own:
            raise ConfigError(
                f"{START_FROM}: no run of {name} in {store.root} has succeeded with weights. Run once without that "
                "key, or set it to serving, which starts afresh until a model is pushed."
            )
        events.warn(f"Every run of {name} was rejected, so {START_FROM} has no weights, and training starts afresh.")
        return None
    if not own:
        events.warn(f"No run of {name} has weights, so {START_FROM} takes {good[-1].run_id}, of {good[-1].name}.")
    elif good[-1] != own[-1]:
        events.note(f"Run {own[-1].run_id} was rejected, so {START_FROM} takes {good[-1].run_id}.")
    return runs.load_run(good[-1].run_id, store)
