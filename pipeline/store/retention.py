"""What `gc` keeps of each name, however old: what serves, where a rollback goes, and what a run is compared with."""

import functools
from collections.abc import Sequence

from ..config.steps import START_FROM
from . import baselines, runs, serving
from .record import Run
from .root import Store

_OF_A_MODEL = ("model", "weights", "blessing")


def artifact_ids(run: Run, *keys: str) -> set[int]:
    """Of these outputs, or of all."""
    return {output["artifact_id"] for key, output in run.outputs.items() if key in keys or not keys}


def always_kept(records: Sequence[Run], store: Store) -> set[int]:
    """The artifacts' ids, given every run of the store."""
    needed: set[int] = set()
    for name in {run.name for run in records}:
        own = [run for run in records if run.name == name and not run.reproduction]
        history = runs.serving_history(name, store)
        # A pushed version has the SavedModel, but neither the weights to start from nor a window's statistics.
        needs_more = any(run.spans or START_FROM in run.attached for run in own)
        served = {push.run_id for push in (history.serving, history.previous if needs_more else None) if push}
        for run in (run for run in own if run.run_id in served):
            needed |= artifact_ids(run, *_OF_A_MODEL, *(("statistics", "anomalies") if run.spans else ()))
        needed |= _baselines(own, serving.pushed_models(history.destination), store)
    return needed


def _baselines(own: Sequence[Run], pushed: Sequence[str], store: Store) -> set[int]:
    """What the next run is compared with, and the weights of the last run that was blessed."""
    models, blessings, statistics, anomalies = (
        store.artifacts(one for run in own for one in artifact_ids(run, key))
        for key in ("model", "blessing", "statistics", "anomalies")
    )
    was_stopped = functools.partial(runs.was_stopped, client=store.client)
    model = baselines.latest_blessed(models, blessings, was_stopped)
    passed = baselines.last_passed(anomalies, store.client)
    needed, blessed = {model.id} if model else set(), [run for run in own if run.evaluation.get("blessed")]
    for run in [*[run for run in blessed if model and model.id in artifact_ids(run)][-1:], *blessed[-1:]]:
        needed |= artifact_ids(run, *_OF_A_MODEL)
    for run in [run for run in own if passed and passed.id in artifact_ids(run)][-1:]:
        needed |= artifact_ids(run, "anomalies", "statistics", "schema")
    return needed | baselines.EarlierArtifacts(models, blessings, pushed, statistics, anomalies, was_stopped).needed()
