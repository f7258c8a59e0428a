"""Finds the run that a RUN stands for. `config/references.py` says how one is written."""

import os
from collections.abc import Callable, Sequence

from ...components.formats.pushed import find_serving_version
from ...components.storage import files
from ...components.storage.globs import expand_glob
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.wording import did_you_mean, format_list
from ..config.references import KEYWORDS, LATEST, ROLES, matching_ids, split_reference
from .pushes import Push
from .record import Run, RunSummary
from .root import Store
from .runs import load_run, no_runs_error, runs_in_root, runs_named, stored_run, stored_summaries
from .serving import serving_history
from .tags import tagged_ids, tags_by_run

_MAX_LISTED_RUNS = 4  # In an error, as ids are long.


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
    if wanted == LATEST:
        fitting = [run for run in summaries if fits(run)] or summaries
        return load_run(fitting[-1].run_id, store)
    matches = matching_runs(wanted, store, summaries)
    if len(matches) != 1:
        raise _not_one_run_error(name, wanted, matches, store, summaries)
    return load_run(matches[0].run_id, store)


def matching_runs(word: str, store: Store, summaries: Sequence[RunSummary]) -> list[RunSummary]:
    """Those of `summaries` that have the tag `word`, or else those whose id is, starts with or ends with it."""
    run_ids = tagged_ids(word, store)
    if not run_ids:
        run_ids = matching_ids(word, (run.run_id for run in summaries))
    wanted_ids = set(run_ids)
    return [run for run in summaries if run.run_id in wanted_ids]


def refuse_folder_that_is_tag(given: str, open_store: Callable[[], Store]) -> None:
    """Raises `ConfigError` if a folder was given by a bare word that is a tag too. Either may be the older model."""
    if "/" not in given and tagged_ids(given, open_store()):
        raise ConfigError(f"{given} is both a folder and a tag. Write ./{given}, or :{given} for the tag.")


def _not_one_run_error(
    name: str, word: str, matches: Sequence[RunSummary], store: Store, summaries: Sequence[RunSummary]
) -> ConfigError:
    if matches and tagged_ids(word, store):
        names = [run.name for run in matches]
        return ConfigError(f"Runs of {format_list(names)} have the tag {word}. Say which, as in {names[0]}:{word}.")
    choices = format_list([run.run_id for run in reversed(matches or summaries)], _MAX_LISTED_RUNS)
    if matches:
        return ConfigError(f"{len(matches)} runs start with {word!r} or end with it. Give one of {choices}.")
    subject = "No run"
    if name:
        subject = f"No run of {name}"
    tags = tags_by_run(store)
    suggestion = did_you_mean(word, [*KEYWORDS, *(tag for run in summaries for tag in tags.get(run.run_id, ()))])
    return ConfigError(
        f"{subject} starts with {word!r}, ends with it or has that tag.{suggestion} Give `latest` or one of {choices}."
    )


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
    if push.run_id and stored_run(push.run_id, store):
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
            f"run with --root, or give the folder in place of a RUN, as in `rowmill serve {push.destination}`."
        )
    return run
