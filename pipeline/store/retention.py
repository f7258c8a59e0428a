"""What `gc` keeps of each name, however old: what serves, where a rollback goes, and what a run is compared with."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

from ...components.executors import properties
from ..config.steps import START_FROM
from . import baselines
from .pushes import ServingHistory
from .record import Run
from .root import Store, string_property
from .runs import is_blessing_overruled
from .serving import pushed_models, serving_history

_MODEL_OUTPUTS = ("model", "weights", "blessing")


def artifact_ids(run: Run, *keys: str) -> set[int]:
    """The ids of the run's outputs with these keys, or of all its outputs if no key is given."""
    return {output["artifact_id"] for key, output in run.outputs.items() if key in keys or not keys}


def always_kept(records: Sequence[Run], store: Store) -> set[int]:
    """The ids of the artifacts that `gc` never frees, given every run of the store."""
    kept: set[int] = set()
    for name in {run.name for run in records}:
        runs = [run for run in records if run.name == name and not run.reproduction]
        history = serving_history(name, store)
        kept |= _kept_for_serving(runs, history)
        kept |= _kept_for_comparison(runs, pushed_models(history.destination), store)
    return kept


def pushed_copies(store: Store, except_models: Collection[str]) -> set[int]:
    """The ids of the PushedModel artifacts that hold a copy of a version, unless its model is one of these."""
    ids = set()
    for artifact in store.client.get_artifacts_by_type("PushedModel"):
        is_pushed = "pushed" in artifact.custom_properties and artifact.custom_properties["pushed"].int_value
        if is_pushed and string_property(artifact, properties.SUBJECT) not in except_models:
            ids.add(artifact.id)
    return ids


def _kept_for_serving(runs: Sequence[Run], history: ServingHistory) -> set[int]:
    """The outputs of the serving run, and of the one that a rollback goes to if its pushed version is not enough."""
    pushes = [history.serving]
    # No pushed version has a window's statistics, and not every one has the weights to start from.
    if any(run.spans or START_FROM in run.attached for run in runs):
        pushes.append(history.previous)
    run_ids = {push.run_id for push in pushes if push}
    kept: set[int] = set()
    for run in runs:
        if run.run_id not in run_ids:
            continue
        kept |= artifact_ids(run, *_MODEL_OUTPUTS)
        if run.spans:
            kept |= artifact_ids(run, "statistics", "anomalies")
    return kept


def _kept_for_comparison(runs: Sequence[Run], pushed: Sequence[str], store: Store) -> set[int]:
    """What the next run is compared with, and the weights of the last run that was blessed."""
    earlier = baselines.EarlierArtifacts(
        models=_outputs(runs, "model", store),
        blessings=_outputs(runs, "blessing", store),
        pushed=pushed,
        statistics=_outputs(runs, "statistics", store),
        anomalies=_outputs(runs, "anomalies", store),
        is_overruled=functools.partial(is_blessing_overruled, client=store.client),
    )
    kept = earlier.needed()
    blessed_runs = [run for run in runs if run.evaluation.get("blessed")]
    if blessed_runs:
        kept |= artifact_ids(blessed_runs[-1], *_MODEL_OUTPUTS)
    model = baselines.latest_blessed(earlier.models, earlier.blessings, earlier.is_overruled)
    if model:
        kept.add(model.id)
        kept |= _outputs_beside(model, blessed_runs, _MODEL_OUTPUTS)
    anomalies = baselines.last_passed(earlier.anomalies, store.client)
    if anomalies:
        kept |= _outputs_beside(anomalies, runs, ("anomalies", "statistics", "schema"))
    return kept


def _outputs(runs: Sequence[Run], key: str, store: Store) -> list[Any]:
    return store.artifacts(run.outputs[key]["artifact_id"] for run in runs if key in run.outputs)


def _outputs_beside(artifact: Any, runs: Sequence[Run], keys: Sequence[str]) -> set[int]:
    """The ids of the outputs with these keys, of the last of `runs` that has `artifact`."""
    for run in reversed(runs):
        if artifact.id in artifact_ids(run):
            return artifact_ids(run, *keys)
    return set()
