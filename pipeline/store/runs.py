"""Saves and finds runs. A run's record is kept in ML Metadata, on the run's own context."""

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from ...components.formats.document import parse_versioned
from ...components.formats.pushed import SAVED_MODEL_FILE, find_serving_version, list_versions
from ...components.storage import files
from ...components.storage.globs import expand_glob
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import format_list
from ..config.dotted_keys import Settings
from . import crashes, liveness, serving
from .record import VERSION, Run, RunSummary
from .root import Store, moved, string_property

RUN_CONTEXT, _RECORD = "pipeline_run", "rowmill_run"  # The first is TFX's own name.
# A few fields of each record are repeated on a context of their own, so that listing runs need not load the records.
_SUMMARY = "rowmill_summary"
ROOT_CONTEXT = "rowmill_root"
ROLES = ("serving", "blessed")  # They stand for a run of one name, which may precede them, as in `churn:serving`.
_UNFINISHED = {"failed": "failed", "interrupted": "was interrupted", "running": "is still going"}


def save_run(run: Run, store: Store) -> None:
    record = store.context(RUN_CONTEXT, run.run_id)
    record.custom_properties[_RECORD].string_value = json.dumps({"version": VERSION, **dataclasses.asdict(run)})
    if not store.put(record, _summary_context(run, store)):
        save_run(run, store)


def _summary_context(run: Run, store: Store) -> Any:
    context = store.context(_SUMMARY, run.run_id)
    context.custom_properties[_SUMMARY].string_value = RunSummary.of(run).text()
    return context


def _fields(text: str, store: Store) -> Any:
    """Those of a record or a summary, with its paths where the root is now."""
    stored = parse_versioned(text, VERSION, f"A run in {store.root}")
    if stored["root"] == store.root or stored["root_id"] != store.root_id:
        return stored
    here = json.loads(moved(json.dumps(stored), stored["root"], store.root)) | {"root": store.root}
    for key, file in stored.get("attached", {}).items():
        here["attached"][key] = file | {"reference": here["attached"][key]["reference"]}
    return here


def stored_run(run_id: str, store: Store) -> Run | None:
    """The record as it was last saved: a killed run's still says `running`."""
    context = store.client.get_context_by_type_and_name(RUN_CONTEXT, run_id)
    if not context or _RECORD not in context.custom_properties:
        return None
    return Run(**_fields(string_property(context, _RECORD), store))


def was_killed(run: Run | RunSummary, store: Store) -> bool:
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
        crashes.note_death(run, crashes.signal_in(run.folder))
    return run


def stored_summaries(store: Store) -> list[RunSummary]:
    if not store.exists:
        return []
    contexts = store.client.get_contexts_by_type(_SUMMARY)
    stored = [RunSummary(**_fields(string_property(context, _SUMMARY), store)) for context in contexts]
    return sorted(stored, key=lambda run: run.started)


def list_runs(store: Store) -> list[RunSummary]:
    """Every run, the oldest first."""
    stored = stored_summaries(store)
    return [RunSummary.of(load_run(run.run_id, store)) if was_killed(run, store) else run for run in stored]


def last_crash_message(store: Store) -> str:
    """What to tell the user if the root's last run died of a signal, and otherwise nothing."""
    here = [run for run in stored_summaries(store) if store.root_id in (None, run.root_id)]
    if not here or not (here[-1].signal or here[-1].status == "running"):
        return ""
    run = load_run(here[-1].run_id, store)
    return run.error if run.signal else ""


def was_stopped(blessing: Any, client: Any) -> bool:
    """Whether the run that the Evaluator gave this ModelBlessing did not succeed, as when a user's step said no.

    Runs may share a cached blessing. Then the last that came to its end decides, but only one that reached the Pusher
    overrules a refusal. A stock runner keeps no records.
    """
    statuses = []
    for context in sorted(client.get_contexts_by_artifact(blessing.id), key=lambda context: context.id):
        record = json.loads(string_property(context, _RECORD) or "{}")
        outputs = record.get("outputs", {})
        if "rejected" in statuses and "pushed_model" not in outputs:
            continue
        if outputs.get("blessing", {}).get("artifact_id") == blessing.id:
            statuses.append(record["status"])
    ended = [status for status in statuses if status in ("succeeded", "rejected")]
    return bool(statuses) and ended[-1:] != ["succeeded"]


def executions_of(run_id: str, store: Store) -> list[Any]:
    context = store.context(RUN_CONTEXT, run_id)
    return store.client.get_executions_by_context(context.id) if context.id else []


def no_runs_error(store: Store) -> ConfigError:
    return ConfigError(f"{store.root} holds no run. Run `rowmill run` first, or give its folder with --root.")


def runs_named(name: str, store: Store, runs: Sequence[RunSummary] | None = None) -> list[RunSummary]:
    """Those of this name among `runs`, by default all, without reproductions and the runs of other roots."""
    runs = stored_summaries(store) if runs is None else runs
    here = (run for run in runs if store.root_id in (None, run.root_id))
    return [run for run in here if run.name == name and not run.reproduction_of]


def serving_history(
    name: str, store: Store, destination: str | None = None, runs: Sequence[RunSummary] | None = None
) -> serving.ServingHistory:
    """What this name has served, and what it serves from `destination`: by default the folder it last pushed to."""
    named = runs_named(name, store, runs)
    trained = [run for run in named if "model" in run.paths]
    configured = store.path(name, "serving")
    if named:
        configured = serving.destination_of(load_run((trained or named)[-1].run_id, store))
    return serving.read_history(name, store, trained, configured, destination and files.absolute(destination))


def serving_history_for_display(
    name: str, store: Store, runs: Sequence[RunSummary] | None = None
) -> serving.ServingHistory:
    """For what only looks at runs, and must work although the serving folder cannot be read from here."""
    try:
        return serving_history(name, store, None, runs)
    except Exception as error:  # Each file system has its own.
        why = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        doubt = f"The serving folder of {name} cannot be read here ({why}), so what is serving is not known."
        return serving.ServingHistory(
            name, "", serving.recorded_pushes(store, runs_named(name, store, runs)), doubt=doubt
        )


def last_blessed(name: str, store: Store) -> Run | None:
    """The last run that the Evaluator blessed, and that no later step refused or failed in."""
    ended = (run for run in runs_named(name, store)[::-1] if run.status == "succeeded" and "model" in run.paths)
    return next((run for run in (load_run(one.run_id, store) for one in ended) if run.evaluation.get("blessed")), None)


def settled_name(name: str | None, store: Store) -> str:
    """The name that was given, which has runs, or else the only one that has made a model."""
    if not (runs := stored_summaries(store)):
        raise no_runs_error(store)
    names = list(dict.fromkeys(run.name for run in runs[::-1] if store.root_id in (None, run.root_id)))
    if name and name not in names:
        raise ConfigError(f"{store.root} holds no run named {name}. It has {format_list(names)}.")
    trained = [one for one in names if any("model" in run.paths for run in runs_named(one, store, runs))] or names[:1]
    if not trained:
        raise no_runs_error(store)
    if not name and len(trained) > 1:
        raise ConfigError(
            f"{store.root} holds the models of {format_list(trained)}. Say which you mean, "
            f"with --name {trained[0]} or a RUN such as {trained[0]}:serving."
        )
    return name or trained[0]


def serving_name(given: str | None, folder: str | None, store: Store) -> str:
    """The name whose history is meant. If the store has no run of it, the serving folders settle that."""
    if given and find_serving_version(files.absolute(folder or store.path(given, "serving"))):
        return given
    if given or stored_summaries(store):
        return settled_name(given, store)
    if folder and (version := find_serving_version(folder := files.absolute(folder))):
        return version.name or os.path.basename(folder.removesuffix("/serving"))
    folders = [] if folder else expand_glob(store.path("*", "serving"))
    names = [os.path.basename(os.path.dirname(path)) for path in folders if find_serving_version(path)]
    if not names:
        raise no_runs_error(store)
    if len(names) > 1:
        raise ConfigError(f"{store.root} holds the models of {format_list(names)}. Say which, as in --name {names[0]}.")
    return names[0]


def _in_role(role: str, name: str, store: Store) -> Run:
    if role == "blessed":
        if not (run := last_blessed(name, store)):
            raise ConfigError(f"No run of {name} was blessed. `rowmill runs` lists them; give one by its id.")
        return run
    push = serving_push(history := serving_history(name, store))
    if history.doubt:
        events.warn(history.doubt)
    if not (run := run_of(push, store)):
        raise ConfigError(
            f"{push.folder} is serving, and the run that made it is not in {store.root}. Give the root that has the "
            f"run with --root, or ask the model through `rowmill serve {push.destination}`."
        )
    return run


def run_of(push: serving.Push, store: Store) -> Run | None:
    """The run whose model a version holds. None if the store lacks it, as when only the serving folder was kept."""
    if store.exists and push.run_id and stored_run(push.run_id, store):
        return load_run(push.run_id, store)
    return None


def serving_push(history: serving.ServingHistory) -> serving.Push:
    if not history.serving:
        why = history.doubt or f"{history.destination} holds no version."
        raise ConfigError(f"No run of {history.name} is serving: {why} `rowmill promote RUN` pushes a model.")
    return history.serving


def qualify_reference(given: str, name: str | None) -> str:
    """The RUN among the runs of `name`, unless it has a name of its own."""
    return f"{name}:{given}" if name and ":" not in given else given


def split_reference(given: str) -> tuple[str, str]:
    """The name in a RUN, if it has one, and the rest."""
    name, _, rest = given.rpartition(":")
    return name, rest


def find_run(given: str, store: Store, fits: Callable[[RunSummary], object] = bool) -> Run:
    """The run with this id, prefix or role. `latest` is the last one that `fits`, if any does.

    With `NAME:` in front, only the runs of that name count.
    """
    name, given = split_reference(given)
    if given in ROLES:
        return _in_role(given, settled_name(name, store), store)
    if not (runs := stored_summaries(store)):
        raise no_runs_error(store)
    if name:
        name = settled_name(name, store)
        runs = [run for run in runs if run.name == name]
    if given == "latest":
        return load_run(next(filter(fits, reversed(runs)), runs[-1]).run_id, store)
    found = [run for run in runs if run.run_id == given] or [run for run in runs if run.run_id.startswith(given)]
    if len(found) != 1:
        problem = f"{len(found)} runs start" if found else f"No run of {name} starts" if name else "No run starts"
        known = format_list((run.run_id for run in reversed(found or runs)), 4)
        raise ConfigError(f"{problem} with {given!r}. Give `latest` or one of {known}.")
    return load_run(found[0].run_id, store)


def find_model_run(
    given: "str | Run", root: str | os.PathLike[str] | None = None, metadata: Settings | None = None
) -> Run:
    """The run that `given` stands for, which must have made a model.

    `latest` is refused unless the last run succeeded. A run that is given by its id is not, but gets a warning.
    If `gc` has freed the model, the run's `model` path is that of a pushed copy.
    """
    if not isinstance(run := given, Run):
        store, (name, rest) = Store(root, metadata), split_reference(run)
        run = _latest_with_model(name, store) if rest == "latest" else find_run(run, store)
    if "model" not in run.paths:
        raise ConfigError(f"Run {run.run_id} made no model: its status is {run.status}. Run the whole graph first.")
    if not (isinstance(given, str) and split_reference(given)[1] == "serving"):  # Whoever promoted it has been told.
        warn_unless_blessed(run)
    if run.freed and not files.exists(os.path.join(run.paths["model"], SAVED_MODEL_FILE)):
        return dataclasses.replace(run, paths=run.paths | {"model": _pushed_copy(run) or run.paths["model"]})
    return run


def warn_unless_blessed(run: Run) -> None:
    if run.status in _UNFINISHED:
        events.warn(f"Run {run.run_id} {_UNFINISHED[run.status]}, so its model may not have been checked.")
    if run.status == "rejected":
        events.warn(f"The model of run {run.run_id} was not blessed. {' '.join(run.reasons)}")
    if run.status == "succeeded" and not run.evaluation:
        events.note(f"Run {run.run_id} stopped before the Evaluator, so no gate has checked its model.")


def _pushed_copy(run: Run) -> str | None:
    """Versions may have been deleted, and their numbers used again."""
    model = run.outputs["model"]["content_hash"]
    destination = os.path.dirname(run.paths["pushed"]) if "pushed" in run.paths else serving.destination_of(run)
    found = (version.folder for version in list_versions(destination) if version.model == model and version.is_whole())
    return next(found, run.paths.get("pushed_model") if "pushed" in run.paths else None)


def _latest_with_model(name: str, store: Store) -> Run:
    """The last run, which must have succeeded or be serving.

    Reproductions do not count, nor do runs that are still going or that were asked to stop before they had a model.
    """
    named = [run for run in list_runs(store) if not run.reproduction_of and name in ("", run.name)]
    counted = [run for run in named if "model" in run.hashes or run.status != "succeeded"]
    ended = [run for run in counted if run.status != "running"]
    if not counted:
        return find_run(f"{name}:latest", store)
    run = load_run((ended or counted)[-1].run_id, store)
    history = serving_history_for_display(run.name, store)
    is_serving = any(push["serving"] for push in history.versions_of_run(run))
    if not is_serving and (run.status != "succeeded" or history.why_set_aside(run)):
        raise _not_latest(run, history, is_only_name=all(other.name == run.name for other in stored_summaries(store)))
    if run.run_id != counted[-1].run_id:
        events.warn(f"The later run {counted[-1].run_id} is still going, so `latest` is run {run.run_id}.")
    return run


def _not_latest(run: Run, history: serving.ServingHistory, is_only_name: bool) -> ConfigError:
    outcomes = _UNFINISHED | {"rejected": "was refused", "succeeded": history.why_set_aside(run)}
    outcome = outcomes[run.status]
    if run.signal not in ("", crashes.UNKNOWN):
        outcome = f"died of {run.signal}"
    role = "serving" if is_only_name else f"{run.name}:serving"
    choices = f"`{role}` for the model that is serving" if history.serving else f"`{role}` once a model is pushed"
    if "model" in run.paths:
        choices += f", or {run.run_id} to use this run's model all the same"
    else:
        outcome += ", and has no model"
        choices += ", or the id of an earlier run from `rowmill runs`"
    return ConfigError(f"The latest run, {run.run_id}, {outcome}. In place of `latest`, give {choices}.")


def weights_path(run: Run) -> str:
    """The path of the run's weights.csv, which exists."""
    if "weights" not in run.paths:
        raise ConfigError(f"Run {run.run_id} stopped before WeightsExporter. Run it again without --until.")
    if not files.exists(run.paths["weights"]):
        raise DataError(f"{run.paths['weights']} is gone. `rowmill reproduce {run.run_id}` makes it again.")
    return run.paths["weights"]


def kept_weights(run: Run, store: Store) -> str:
    """As `weights_path`, but if they were freed, the same bytes from another run, such as a reproduction."""
    same = (one.paths for one in stored_summaries(store) if one.hashes.get("weights") == run.hashes.get("weights", ""))
    paths = (own["weights"] for own in (run.paths, *same) if "weights" in own)
    return next(filter(files.exists, paths), None) or weights_path(run)
