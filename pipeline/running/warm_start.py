"""Which run's weights `train.start_from` stands for."""

import os
from collections.abc import Sequence

from ...components.formats.pushed import PushedVersion
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import ConfigError
from ..config.checking import with_overrides
from ..config.references import LATEST, ROLES, split_reference
from ..config.sections import Config
from ..config.steps import START_FROM
from ..store import lookup, model_runs
from ..store.pushes import Push
from ..store.record import Run, RunSummary
from ..store.root import Store
from ..store.runs import load_run
from ..store.serving import serving_history


def with_start_resolved(config: Config, store: Store, summaries: Sequence[RunSummary]) -> Config:
    """Replaces a RUN in `train.start_from` with the path of that run's weights, or with None if there is no run yet.

    `summaries` are those of all the store's runs, the oldest first.
    """
    reference = config.train.start_from
    if not reference or os.path.isabs(reference) or not files.is_local(reference):
        return config
    start = _find_start(reference, config, store, summaries)
    weights = None
    if isinstance(start, Push):
        weights = _weights_of_push(start, store, summaries)
    elif start:
        weights = model_runs.weights_path(start, summaries)
    return with_overrides(config, {START_FROM: weights})


def _find_start(reference: str, config: Config, store: Store, summaries: Sequence[RunSummary]) -> Run | Push | None:
    """The run or the version to start from. None if training starts afresh, as this name has none in that role yet."""
    name = config.resolved_name
    given_name, word = split_reference(reference)
    if word == LATEST:
        return _unless_set_aside(_latest_succeeded(given_name or name, store, summaries), store, summaries)
    if word not in ROLES or given_name not in ("", name):
        if any(run.name == name for run in lookup.matching_runs(word, store, summaries)):
            reference = f"{given_name or name}:{word}"  # Other names may have the same tag.
        run = lookup.find_run(reference, store, summaries=summaries)
        model_runs.warn_unless_blessed(run)
        return run
    start: Run | Push | None
    if word == "blessed":
        start = _unless_set_aside(lookup.last_blessed_run(name, store, summaries), store, summaries)
    else:
        start = serving_history(name, store, config.export.path or store.path(name, "serving"), summaries).serving
    if not start:
        events.alert(f"No run of {name} is {word} yet, so {START_FROM} has no weights, and training starts afresh.")
    return start


def _weights_of_push(push: Push, store: Store, summaries: Sequence[RunSummary]) -> str | None:
    """The weights of the version's run, or the version's own if the store lacks that run."""
    run = lookup.run_of_push(push, store)
    if run:
        return model_runs.weights_path(run, summaries)
    weights = PushedVersion.at(push.folder).weights_file
    if not weights:
        events.alert(f"This root lacks the weights of {push.folder}, so despite {START_FROM} training starts afresh.")
    return weights


def _unless_set_aside(run: Run | None, store: Store, summaries: Sequence[RunSummary]) -> Run | Push | None:
    """`run`, or what serves if `run` was rolled back or is a backfill. Training on would bring it into service."""
    if not run:
        return None
    history = serving_history(run.name, store, summaries=summaries)
    reason = history.why_set_aside(run)
    if not history.serving or not reason:
        return run
    events.warn(f"Run {run.run_id} {reason}, so {START_FROM} takes the serving {history.serving.run_id}.")
    return history.serving


def _latest_succeeded(name: str, store: Store, summaries: Sequence[RunSummary]) -> Run | None:
    """The last run of `name` that succeeded with weights, or None if all were rejected.

    A run that did not end does not count: one that is started again must not go on from its own first attempt.
    """
    trained = [run for run in summaries if "weights" in run.hashes and not run.reproduction_of]
    ended = [run for run in trained if run.name == name and run.status in ("succeeded", "rejected")]
    if not ended:
        other_names = [run.name for run in trained if run.status == "succeeded"]
        if other_names:
            remedy = f"To start from another name's weights, say so, as in {other_names[-1]}:latest."
        else:
            remedy = "Run once without that key, or set it to serving, which starts afresh until a model is pushed."
        raise ConfigError(f"{START_FROM}: no run of {name} in {store.root} has succeeded with weights. {remedy}")
    succeeded = [run for run in ended if run.status == "succeeded"]
    if not succeeded:
        events.alert(f"Every run of {name} was rejected, so {START_FROM} has no weights, and training starts afresh.")
        return None
    if succeeded[-1] != ended[-1]:
        events.note(f"Run {ended[-1].run_id} was rejected, so {START_FROM} takes {succeeded[-1].run_id}.")
    return load_run(succeeded[-1].run_id, store)
