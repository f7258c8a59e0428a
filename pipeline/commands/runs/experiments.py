"""Sets runs side by side: the settings in which they differ, and their order by a metric."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....components.executors.manifests import fingerprint, hashes_below
from ....components.formats.trainer_scores import TrainerScores
from ....components.metrics.registry import base_name, built_in_direction, unknown_metric_error
from ....components.system.errors import ConfigError
from ....components.tables.names import normalize
from ...config.dotted_keys import flatten_keys
from ...store.record import Run
from ...store.root import Store, manifest_of

_NO_SETTINGS = ("name", "beam", "metadata", "kubeflow")  # They say where a run went, and change no result.
_HASH_DIGITS = 6  # Enough to tell the versions of a user's file apart.
# For the metrics that the config defines, the keys that do.
_DEFINING_KEYS = {
    "loss": ("train.loss", "train.class_weights", "train.sample_weight", "model.quantiles"),
    "deviance": ("train.loss",),
}


@dataclass(frozen=True)
class Ranking:
    """Runs that were scored alike on the same rows."""

    split: str
    rows: int
    scores: dict[str, float]  # By run id, the best first.


def differing_settings(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """By run id, the run's values of the dotted keys that some of these runs have set, and in which they differ.

    A key that the run left at its default is absent. If a file of code was edited, its path ends in `@HASH`.
    """
    stated = {run.run_id: _stated_settings(run) for run in runs}
    for key in {key for run in runs for key in run.attached}:
        attached = {run.run_id: run.attached[key] for run in runs if key in run.attached}
        versions = {(file["reference"], file["sha256"]) for file in attached.values()}
        if len(versions) > len({reference for reference, _ in versions}):
            for run_id, file in attached.items():
                stated[run_id][key] = f"{file['reference']}@{file['sha256'][:_HASH_DIGITS]}"
    shared = next(iter(stated.values()), {})
    for settings in stated.values():
        shared = {key: value for key, value in shared.items() if (key, value) in settings.items()}
    return {
        run_id: {key: value for key, value in settings.items() if key not in shared}
        for run_id, settings in stated.items()
    }


def rank_runs(runs: Sequence[Run], metric: str, store: Store) -> list[Ranking]:
    """One ranking for each set of held-out rows, that of the newest run last. Runs without the metric are in none."""
    scored = [run for run in runs if _score(run, metric) is not None]
    if not scored:
        choices = [name for run in runs for name in run.metrics.get(run.headline_split, {})]
        if not choices:
            raise ConfigError("--sort: none of these runs has scores. Leave it out.")
        raise unknown_metric_error("--sort", metric, choices)
    is_higher_better = _direction(metric, scored) == "higher"
    groups: dict[str, list[Run]] = {}
    for run in scored:
        key = fingerprint([_held_out_rows(run, store), _way_of_scoring(run, metric)])
        groups[key] = [*groups.pop(key, []), run]
    rankings = []
    for group in groups.values():
        split = group[0].headline_split
        scores = [(run.run_id, run.metrics[split][metric]) for run in group]
        scores.sort(key=lambda entry: entry[1], reverse=is_higher_better)
        rankings.append(Ranking(split, group[0].rows.get(split, 0), dict(scores)))
    return rankings


def _stated_settings(run: Run) -> dict[str, Any]:
    return flatten_keys({section: keys for section, keys in run.config.items() if section not in _NO_SETTINGS})


def _score(run: Run, metric: str) -> float | None:
    score = run.metrics.get(run.headline_split, {}).get(metric)
    if score is None or math.isnan(score):
        return None
    return score


def _direction(metric: str, runs: Sequence[Run]) -> str:
    """Which way the metric is better. For one of `train.metrics`, the Trainer has recorded that with the model."""
    if base_name(metric) == "coverage":
        raise ConfigError("--sort: a higher coverage is no better model. Choose another metric.")
    direction = built_in_direction(metric)
    for run in runs:
        if not direction:
            with contextlib.suppress(OSError):  # `gc` may have freed it.
                direction = TrainerScores.load(run.outputs["model"]["uri"]).directions.get(base_name(metric))
    if not direction:
        raise ConfigError(f"--sort: it is not known which way {metric} is better. Choose a built-in metric.")
    return direction


def _held_out_rows(run: Run, store: Store) -> object:
    """The hashes of the scored TFRecords, which the store keeps after `gc`. If it has none, the run stands alone."""
    splits = [run.headline_split]
    if run.headline_split == "eval" and run.training.get("folds"):  # Its scores are out of fold.
        splits.append("train")
    (examples,) = store.artifacts([run.outputs["examples"]["artifact_id"]])
    hashes = manifest_of(examples).hashes
    shard_hashes = [digest for split in splits for digest in hashes_below(f"Split-{split}", hashes).values()]
    return sorted(shard_hashes) or run.run_id


def _way_of_scoring(run: Run, metric: str) -> object:
    """All that changes what the metric measures on given rows."""
    keys = _DEFINING_KEYS.get(base_name(metric), ())
    labels = run.setting("data.label")
    if isinstance(labels, str):
        labels = [labels]
    return {
        "label": [normalize(label) for label in labels],
        "task": run.training.get("task"),
        "positive": run.training.get("positive"),
        "weight": run.evaluation.get("weight") or "",
        "definition": [(run.setting(key), run.attached.get(key, {}).get("sha256")) for key in keys],
    }
