"""Baselines that know more than the overall mean: the user's present forecast, and the mean of each key."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..formats.preprocessing import FittedLabel
from ..metrics.baseline import baseline_outputs
from ..metrics.scores import perfect_outputs
from ..preprocessing.labels import encoded_labels, labelled_rows
from ..records.features import Feature
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate_rows
from ..records.series_keys import find_series_key, key_candidates, key_hashes
from ..storage import files
from ..system.errors import ConfigError, DataError
from ..system.wording import format_list
from ..tables import names
from ..workers.tasks import Workers
from .checks import check_forecast
from .options import BlessingOptions
from .unseen import EvaluationData

_SAMPLED_ROWS, _SAMPLED_SHARDS = 100_000, 8
_AVERAGED_ROWS, _MOST_MEANS, _ROWS_FOR_EACH_KEY = 5_000_000, 2_000_000, 3


class Baseline(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def columns(self) -> Sequence[str]: ...
    def outputs(self, rows: Rows, slots: Slots) -> np.ndarray:
        """As the network would give them, with NaN in a row that it has no answer for."""


@dataclass(frozen=True)
class ColumnBaseline:
    """A column in the label's units. For a classifier it holds a class, or the positive class's probability."""

    feature: Feature
    label: FittedLabel

    @property
    def name(self) -> str:
        return f"the column {self.feature.name!r}"

    @property
    def columns(self) -> list[str]:
        return [self.feature.name]

    def outputs(self, rows: Rows, slots: Slots) -> np.ndarray:
        label, name = self.label, self.feature.name
        if not label.classes:
            return (rows.numbers(slots, name).T - label.means) / label.scales
        if label.task == "binary" and self.feature.type == "float":
            found = rows.numbers(slots, name).T
            if ((found < 0) | (found > 1)).any():
                raise DataError(
                    f"evaluate.baseline: {name!r} has values outside 0 to 1. Give probabilities or classes."
                )
            return found if label.positive else 1 - found
        if (self.feature.type, label.feature.kind) == ("float", "int64") and (rows.numbers(slots, name) % 1 > 0).any():
            raise DataError(
                f"evaluate.baseline: {name!r} has fractions, and the label has classes. Round it, or set model.task to "
                "regression."
            )
        classes = encoded_labels(rows, slots, label, name)
        return np.where(np.isnan(classes), np.nan, perfect_outputs(label, classes))


@dataclass(frozen=True)
class KeyMeanBaseline:
    """What the training rows with the same key had on average. A new key gets the overall mean."""

    columns: Sequence[str]
    hashes: np.ndarray  # Sorted.
    means: np.ndarray  # A row for each, and a last one for any other key.

    @property
    def name(self) -> str:
        return f"the mean of each {' and '.join(self.columns)}"

    def outputs(self, rows: Rows, slots: Slots) -> np.ndarray:
        hashes = key_hashes(rows, slots, self.columns)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return self.means[np.where(self.hashes[places] == hashes, places, -1)]


def choose_baseline(
    data: EvaluationData, labels: list[FittedLabel], options: BlessingOptions, workers: Workers
) -> Baseline | None:
    features = {feature.name: feature for feature in data.table.features}
    if options.baseline:
        return ColumnBaseline(check_forecast(options.baseline, features, labels), labels[0])
    if not (train := data.table.splits.get("train")) or not train.rows:
        return None
    paths = [os.path.join(data.folder, shard.path) for shard in train.shards if shard.rows]
    asked = options.key if options.key is not None else (data.split or {}).get("key") if data.time else []
    key = [names.require(name, features, "evaluate.key") for name in asked or ()]
    if unfit := [name for name in key if features[name].shape or features[name].is_list]:
        raise ConfigError(
            f"evaluate.key: {format_list(map(repr, unfit))} holds several values in a cell. Leave it out."
        )
    if asked is None:
        others = {options.weight, *(label.feature.name for label in labels)}
        key = _guessed_key({name: one for name, one in features.items() if name not in others}, data, paths)
    if not key:
        return None
    slots = Slots([*(label.feature for label in labels), *(features[name] for name in key)])
    work = _SumByKey(key, labels, slots, _AVERAGED_ROWS / train.rows)
    hashes, sums = np.empty(0, np.uint64), np.empty((0, 1 + sum(label.outputs for label in labels)))
    for more in workers.map("Averaging", work, list(enumerate(paths)), [files.size(path) for path in paths]):
        hashes, sums = _summed(np.r_[hashes, more[0]], np.r_[sums, more[1]])
        if sums.size > _MOST_MEANS:
            if options.key:
                raise ConfigError("evaluate.key has too many values to average by. Name fewer columns, or remove it.")
            return None
    if len(hashes) < 2 or (asked is None and sums[:, 0].mean() < _ROWS_FOR_EACH_KEY):
        return None
    # One more row of the overall shares keeps a class that a key never had from seeming impossible.
    overall = np.array(baseline_outputs(labels))
    prior = np.concatenate([np.full(label.outputs, float(bool(label.classes))) for label in labels])
    return KeyMeanBaseline(key, hashes, np.r_[(sums[:, 1:] + prior * overall) / (sums[:, :1] + prior), [overall]])


def _guessed_key(features: Mapping[str, Feature], data: EvaluationData, paths: Sequence[str]) -> list[str]:
    candidates = key_candidates(one for one in features.values() if one.name != data.time)
    slots, chosen = Slots([features[data.time], *candidates]), paths[:: -(-len(paths) // _SAMPLED_SHARDS)]
    share = _SAMPLED_ROWS * len(paths) / (len(chosen) * data.table.splits["train"].rows)
    batches = [rows for at, path in enumerate(chosen) for rows in read_rows(path, slots, sampled(at, share))]
    return find_series_key(concatenate_rows(batches, slots), slots, candidates, data.time)


def _summed(hashes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, places = np.unique(hashes, return_inverse=True)
    return distinct, np.stack([np.bincount(places, column, len(distinct)) for column in values.T], axis=1)


@dataclass(frozen=True)
class _SumByKey:
    """Gives a shard's keys, and for each its count of rows and the sums of their labels."""

    key: Sequence[str]
    labels: list[FittedLabel]
    slots: Slots
    share: float

    def __call__(self, task: tuple[int, str]) -> tuple[np.ndarray, np.ndarray]:
        batches = list(read_rows(task[1], self.slots, sampled(task[0], self.share)))
        rows, targets = labelled_rows(concatenate_rows(batches, self.slots), self.slots, self.labels)
        own = np.split(targets, np.cumsum([label.feature.size for label in self.labels]), axis=1)
        values = np.concatenate([np.ones((len(rows), 1)), *map(perfect_outputs, self.labels, own)], axis=1)
        return _summed(key_hashes(rows, self.slots, self.key), values)
