"""Saves and finds runs. A run's record is kept in ML Metadata, on the run's own context."""

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from ...components.formats.document import fields_of
from ...components.formats.pushed import GRAPH, versions
from ...components.system import events, files
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import listing
from ..config.settings import Settings, value_at
from . import liveness, serving
from .outputs import note_artifact
from .record import VERSION, Run, Summary, moment
from .root import Store, channels, moved, step_of, text_of

CONTEXT, _RECORD = "pipeline_run", "rowmill_run"  # The first is TFX's own name.
# A few fields of each record are repeated on a context of their own, so that listing runs need not load the records.
_SUMMARY = "rowmill_summary"
ROOT_CONTEXT = "rowmill_root"  # A store that has one has a summary for each run.
ROLES = ("serving", "blessed")  # They stand for a run of one name, which may precede them, as in `churn:serving`.
_UNFINISHED = {"failed": "failed", "interrupted": "was interrupted", "running": "is still going"}


def save_run(run: Run, store: Store) -> None:
    record = store.context(CONTEXT, run.run_id)
    record.custom_properties[_RECORD].string_value = json.dumps({"version": VERSION, **dataclasses.asdict(run)})
    if not store.put(record, summary_context(run, store)):
        save_run(run, store)


def summary_context(run: Run, store: Store) -> Any:
    context = store.context(_SUMMARY, run.run_id)
    context.custom_properties[_SUMMARY].string_value = Summary.of(run).text()
    return context


def _fields(text: str, store: Store) -> Any:
    """Those of a record or a summary, with its paths where the root is now."""
    stored = fields_of(text, VERSION, f"A run in {store.root}")
    if "root" not in stored:  # Version 1.
        stored |= {"root": stored["paths"]["log"].rsplit("/", 4)[0], "root_id": store.root_id}
        stored["steps"] = [{"why": "", "notes": [], **step} for step in stored["steps"]]
    if stored["root"] == store.root or stored["root_id"] != store.root_id:
        return stored
    here = json.loads(moved(json.dumps(stored), stored["root"], store.root)) | {"root": store.root}
    for key, file in stored.get("attached", {}).items():
        here["attached"][key] = file | {"reference": here["attached"][key]["reference"]}
    return here


def _record(context: Any, store: Store) -> Run:
    run = Run(**_fields(text_of(context, _RECORD), store))
    if not run.started:
        _complete_version_1(run, context, store)
    return run


def _complete_version_1(run: Run, context: Any, store: Store) -> None:
    """It left these to ML Metadata's own entries."""
    times = context.create_time_since_epoch, context.last_update_time_since_epoch
    run.started, run.finished = (moment(milliseconds / 1000) for milliseconds in times)
    run.device, run.seed = run.training.get("device", ""), value_at(run.config, "train.seed") or 0
    executions = {execution.id: execution for execution in store.client.get_executions_by_context(context.id)}
    for execution_id, is_output, key, artifact in channels(store, list(executions)):
        old_root, _, maker, *_ = artifact.uri.rsplit("/", 4)
        if is_output:
            artifact.uri = run.root + artifact.uri.removeprefix(old_root)
            note_artifact(run, maker, key, artifact, executions[execution_id])
        elif (edge := [maker, step_of(executions[execution_id], store)]) not in run.edges:
            run.edges.append(edge)


def stored_runs(store: Store) -> list[Run]:
    contexts = store.client.get_contexts_by_type(CONTEXT)
    return [_record(context, store) for context in contexts if _RECORD in context.custom_properties]


def stored_run(run_id: str, store: Store) -> Run | None:
    """The record as it was last saved: a killed run's still says `running`."""
    context = store.client.get_context_by_type_and_name(CONTEXT, run_id)
    return _record(context, store) if context and _RECORD in context.custom_properties else None


def was_killed(run: Run | Summary, store: Store) -> bool:
    if run.status != "running" or run.root_id != store.root_id:
        return False
    # The run may have ended between the reading of its record and now.
    return not liveness.is_alive(store.path(run.name, "runs", run.run_id)) and (
        (again := stored_run(run.run_id, store)) is not None and again.status == "running"
    )


def load_run(run_id: str, store: Store) -> Run:
    run = stored_run(run_id, store)
    assert run, f"{run_id} has a summary and no record"
    if was_killed(run, store):
        run.status = "interrupted"
    return run


def stored_summaries(store: Store) -> list[Summary]:
    if not store.exists:
        return []
    if store.client.get_contexts_by_type(ROOT_CONTEXT):
        contexts = store.client.get_contexts_by_type(_SUMMARY)
        found = [Summary(**_fields(text_of(context, _SUMMARY), store)) for context in contexts]
    else:
        found = [Summary.of(run) for run in stored_runs(store)]
    return sorted(found, key=lambda run: run.started)


def summaries(store: Store) -> list[Summary]:
    """Every run, the oldest first."""
    found = stored_summaries(store)
    for run in found:
        if was_killed(run, store):
            run.status = "interrupted"
    return found


def executions_of(run_id: str, store: Store) -> list[Any]:
    context = store.context(CONTEXT, run_id)
    return store.client.get_executions_by_context(context.id) if context.id else []


def no_run(store: Store) -> ConfigError:
    return ConfigError(f"{store.root} holds no run. Run `rowmill run` first, or give its folder with --root.")


def runs_of(name: str, store: Store, runs: Sequence[Summary] | None = None) -> list[Summary]:
    """Those of this name among `runs`, by default all, without reproductions and the runs of other roots."""
    runs = stored_summaries(store) if runs is None else runs
    here = (run for run in runs if store.root_id in (None, run.root_id))
    return [run for run in here if run.name == name and not run.reproduction_of]


def history_of(
    name: str, store: Store, destination: str | None = None, runs: Sequence[Summary] | None = None
) -> serving.History:
    """What this name has served, and what it serves from `destination`: by default the folder it last pushed to."""
    if not (trained := [run for run in runs_of(name, store, runs) if "model" in run.paths]):
        return serving.History(name, destination or store.path(name, "serving"))
    configured = serving.destination_of(load_run(trained[-1].run_id, store))
    return serving.read_history(store, trained, configured, destination and files.absolute(destination))


def shown_history(name: str, store: Store, runs: Sequence[Summary] | None = None) -> serving.History:
    """For what only looks at runs, and must work although the serving folder cannot be read from here."""
    try:
        return history_of(name, store, None, runs)
    except Exception as error:  # Each file system has its own.
        why = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        doubt = f"The serving folder of {name} cannot be read here ({why}), so what is serving is not known."
        return serving.History(name, "", serving.recorded(store, runs_of(name, store, runs)), doubt=doubt)


def last_blessed(name: str, store: Store) -> Run | None:
    """The last run that the Evaluator blessed, and that no later step refused or failed in."""
    ended = (run for run in runs_of(name, store)[::-1] if run.status == "succeeded" and "model" in run.paths)
    return next((run for run in (load_run(one.run_id, store) for one in ended) if run.evaluation.get("blessed")), None)


def settled_name(name: str | None, store: Store) -> str:
    """The name that was given, which has runs, or else the only one that has made a model."""
    if not (runs := stored_summaries(store)):
        raise no_run(store)
    names = list(dict.fromkeys(run.name for run in runs[::-1] if store.root_id in (None, run.root_id)))
    if name and name not in names:
        raise ConfigError(f"{store.root} holds no run named {name}. It has {listing(names)}.")
    trained = [one for one in names if any("model" in run.paths for run in runs_of(one, store, runs))] or names[:1]
    if not trained:
        raise no_run(store)
    if not name and len(trained) > 1:
        raise ConfigError(
            f"{store.root} holds the models of {listing(trained)}. Say which you mean, "
            f"with --name {trained[0]} or a RUN such as {trained[0]}:serving."
        )
    return name or trained[0]


def _in_role(role: str, name: str, store: Store) -> Run:
    if role == "blessed":
        if not (run := last_blessed(name, store)):
            raise ConfigError(f"No run of {name} was blessed. `rowmill runs` lists them; give one by its id.")
        return run
    push = serving_push(history := history_of(name, store))
    if history.doubt:
        events.warn(history.doubt)
    return load_run(push.run_id, store)


def serving_push(history: serving.History) -> serving.Push:
    if not history.serving:
        why = history.doubt or f"{history.destination} holds no version."
        raise ConfigError(f"No run of {history.name} is serving: {why} `rowmill promote RUN` pushes a model.")
    return history.serving


def with_name(given: str, name: str | None) -> str:
    """The RUN among the runs of `name`, unless it has a name of its own."""
    return f"{name}:{given}" if name and ":" not in given else given


def parts_of(given: str) -> tuple[str, str]:
    """The name in a RUN, if it has one, and the rest."""
    name, _, rest = given.rpartition(":")
    return name, rest


def find_run(given: str, store: Store, fits: Callable[[Summary], object] = bool) -> Run:
    """The run with this id, prefix or role. `latest` is the last one that `fits`, if any does.

    With `NAME:` in front, only the runs of that name count.
    """
    name, given = parts_of(given)
    if given in ROLES:
        return _in_role(given, settled_name(name, store), store)
    if not (runs := stored_summaries(store)):
        raise no_run(store)
    if name:
        name = settled_name(name, store)
        runs = [run for run in runs if run.name == name]
    if given == "latest":
        return load_run(next(filter(fits, reversed(runs)), runs[-1]).run_id, store)
    found = [run for run in runs if run.run_id == given] or [run for run in runs if run.run_id.startswith(given)]
    if len(found) != 1:
        problem = f"{len(found)} runs start" if found else f"No run of {name} starts" if name else "No run starts"
        known = listing((run.run_id for run in reversed(found or runs)), 4)
        raise ConfigError(f"{problem} with {given!r}. Give `latest` or one of {known}.")
    return load_run(found[0].run_id, store)


def find_model_run(
    given: "str | Run", root: str | os.PathLike[str] | None = None, metadata: Settings | None = None
) -> Run:
    """The run that `given` stands for, which must have made a model. Warns unless that model can be trusted.

    If `gc` has freed the model, the run's `model` path is that of a pushed copy.
    """
    if not isinstance(run := given, Run):
        store, (name, rest) = Store(root, metadata), parts_of(run)
        run = _latest_with_model(name, store) if rest == "latest" else find_run(run, store)
    if "model" not in run.paths:
        raise ConfigError(f"Run {run.run_id} made no model: its status is {run.status}. Run the whole graph first.")
    if not (isinstance(given, str) and parts_of(given)[1] == "serving"):  # Whoever promoted it has been told.
        warn_unless_blessed(run)
    if run.freed and not files.exists(os.path.join(run.paths["model"], GRAPH)):
        return dataclasses.replace(run, paths=run.paths | {"model": _pushed_copy(run) or run.paths["model"]})
    return run


def warn_unless_blessed(run: Run) -> None:
    if run.status in _UNFINISHED:
        events.warn(f"Run {run.run_id} {_UNFINISHED[run.status]}, so its model may not have been checked.")
    if run.status == "rejected":
        events.warn(f"The model of run {run.run_id} was not blessed. {' '.join(run.reasons)}")


def _pushed_copy(run: Run) -> str | None:
    """Versions may have been deleted, and their numbers used again."""
    model = run.outputs["model"]["content_hash"]
    destination = os.path.dirname(run.paths["pushed"]) if "pushed" in run.paths else serving.destination_of(run)
    found = (version.folder for version in versions(destination) if version.model == model and version.is_whole())
    return next(found, run.paths.get("pushed_model") if "pushed" in run.paths else None)


def _latest_with_model(name: str, store: Store) -> Run:
    """The last run that made a model and came to its end, or else the last that made one. No reproduction counts."""
    own = [run for run in summaries(store) if not run.reproduction_of and name in ("", run.name)]
    trained = [run for run in own if "model" in run.hashes]
    if not (ended := [run for run in trained if run.status not in _UNFINISHED]):
        return find_run(trained[-1].run_id if trained else f"{name}:latest", store)
    chosen = ended[-1]
    for later in [run for run in own[own.index(chosen) :] if run.status in _UNFINISHED][-1:]:
        events.warn(f"The later run {later.run_id} {_UNFINISHED[later.status]}, so `latest` is run {chosen.run_id}.")
    return load_run(chosen.run_id, store)


def weights_of(run: Run) -> str:
    """The path of the run's weights.csv, which exists."""
    if "weights" not in run.paths:
        raise ConfigError(f"Run {run.run_id} stopped before WeightsExporter. Run it again without --until.")
    if not files.exists(run.paths["weights"]):
        raise DataError(f"{run.paths['weights']} is gone. `rowmill reproduce {run.run_id}` makes it again.")
    return run.paths["weights"]


def kept_weights(run: Run, store: Store) -> str:
    """As `weights_of`, but if they were freed, the same bytes from another run, such as a reproduction."""
    same = (one.paths for one in stored_summaries(store) if one.hashes.get("weights") == run.hashes.get("weights", ""))
    paths = (own["weights"] for own in (run.paths, *same) if "weights" in own)
    return next(filter(files.exists, paths), None) or weights_of(run)
