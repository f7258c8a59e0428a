"""Finds the run that a reference stands for. Commands call it RUN: an id, its start, `latest`, or a role.

`NAME:` may stand in front, as in `churn:serving`.
"""

import os
from collections.abc import Callable, Sequence

from ...components.formats.pushed import find_serving_version
from ...components.storage import files
from ...components.storage.globs import expand_glob
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.wording import format_list
from .pushes import Push
from .record import Run, RunSummary
from .root import Store
from .runs import load_run, no_runs_error, runs_in_root, runs_named, stored_run, stored_summaries
from .serving import serving_history

ROLES = ("serving", "blessed")  # Each stands for one run of one name.
_MAX_LISTED_RUNS = 4  # In an error, as ids are long.


def qualify_reference(reference: str, name: str | None) -> str:
    """`name:reference`, unless there is no name or the reference has one already."""
    if not name or ":" in reference:
        return reference
    return f"{name}:{reference}"


def split_reference(reference: str) -> tuple[str, str]:
    """The name in front of a reference, or "", and the rest."""
    name, _, rest = reference.rpartition(":")
    return name, rest


def find_run(
    reference: str,
    store: Store,
    fits: Callable[[RunSummary], object] = bool,
    summaries: Sequence[RunSummary] | None = None,
) -> Run:
    """The run that `reference` stands for. Raises `ConfigError` unless there is exactly one.

    `latest` is the last run that `fits`, or the last of all if none does. `summaries` are those of all the store's
    runs, if the caller has them already.
    """
    if summaries is None:
        summaries = stored_summaries(store)
    if not summaries:
        raise no_runs_error(store)
    name, wanted = split_reference(reference)
    if wanted in ROLES:
        return _run_in_role(wanted, _resolve_name(name, store, summaries), store, summaries)
    if name:
        _resolve_name(name, store, summaries)
        summaries = [run for run in summaries if run.name == name]
    if wanted == "latest":
        fitting = [run for run in summaries if fits(run)] or summaries
        return load_run(fitting[-1].run_id, store)
    matches = [run for run in summaries if run.run_id == wanted]
    if not matches:
        matches = [run for run in summaries if run.run_id.startswith(wanted)]
    if len(matches) == 1:
        return load_run(matches[0].run_id, store)
    if matches:
        problem = f"{len(matches)} runs start"
    elif name:
        problem = f"No run of {name} starts"
    else:
        problem = "No run starts"
    choices = format_list([run.run_id for run in reversed(matches or summaries)], _MAX_LISTED_RUNS)
    raise ConfigError(f"{problem} with {wanted!r}. Give `latest` or one of {choices}.")


def last_blessed_run(name: str, store: Store, summaries: Sequence[RunSummary]) -> Run | None:
    """The last run of `name` that the Evaluator blessed, and that no later step refused or failed in."""
    for summary in reversed(runs_named(name, store, summaries)):
        if summary.status == "succeeded" and "model" in summary.paths:
            run = load_run(summary.run_id, store)
            if run.evaluation.get("blessed"):
                return run
    return None


def run_of_push(push: Push, store: Store) -> Run | None:
    """The run whose model a version holds. None if the store lacks it, as when only the serving folder was kept."""
    if store.exists and push.run_id and stored_run(push.run_id, store):
        return load_run(push.run_id, store)
    return None


def serving_name(name: str | None, folder: str | None, store: Store) -> str:
    """The name whose serving history a command means, given its `--name` and its serving `folder`, if any.

    If the store has no run of that name, the serving folders settle it.
    """
    if name and find_serving_version(files.absolute(folder or store.path(name, "serving"))):
        return name
    summaries = stored_summaries(store)
    if summaries:
        return _resolve_name(name, store, summaries)
    if name:
        raise no_runs_error(store)
    if folder:
        folder = files.absolute(folder)
        version = find_serving_version(folder)
        if not version:
            raise no_runs_error(store)
        return version.name or os.path.basename(folder.removesuffix("/serving"))
    folders = [path for path in expand_glob(store.path("*", "serving")) if find_serving_version(path)]
    names = [os.path.basename(os.path.dirname(path)) for path in folders]
    if not names:
        raise no_runs_error(store)
    if len(names) > 1:
        raise ConfigError(f"{store.root} holds the models of {format_list(names)}. Say which, as in --name {names[0]}.")
    return names[0]


def _resolve_name(name: str | None, store: Store, summaries: Sequence[RunSummary]) -> str:
    """`name`, which must have runs. Without one, the only name that has made a model, or the latest if none has."""
    names = list(dict.fromkeys(run.name for run in reversed(runs_in_root(store, summaries))))
    if name and name not in names:
        raise ConfigError(f"{store.root} holds no run named {name}. It has {format_list(names)}.")
    if name:
        return name
    if not names:
        raise no_runs_error(store)
    trained = []
    for candidate in names:
        if any("model" in run.paths for run in runs_named(candidate, store, summaries)):
            trained.append(candidate)
    if len(trained) > 1:
        raise ConfigError(
            f"{store.root} holds the models of {format_list(trained)}. Say which you mean, "
            f"with --name {trained[0]} or a RUN such as {trained[0]}:serving."
        )
    return (trained or names)[0]


def _run_in_role(role: str, name: str, store: Store, summaries: Sequence[RunSummary]) -> Run:
    if role == "blessed":
        run = last_blessed_run(name, store, summaries)
        if not run:
            raise ConfigError(f"No run of {name} was blessed. `rowmill runs` lists them; give one by its id.")
        return run
    history = serving_history(name, store, summaries=summaries)
    push = history.require_serving()
    if history.warning:
        events.warn(history.warning)
    run = run_of_push(push, store)
    if not run:
        raise ConfigError(
            f"{push.folder} is serving, and the run that made it is not in {store.root}. Give the root that has the "
            f"run with --root, or ask the model through `rowmill serve {push.destination}`."
        )
    return run
