"""Baselines that know more than the overall mean: the user's present forecast, and the mean of each key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..formats.preprocessing import FittedLabel, NumericInput
from ..metrics.baseline import baseline_outputs
from ..metrics.scores import perfect_outputs
from ..preprocessing.labels import encoded_labels, labelled_rows
from ..preprocessing.log_link import scaled_exposures
from ..records.features import Feature
from ..records.rows import Rows, Slots
from ..records.sampling import sample_few_shards, sample_rows
from ..records.series_keys import find_series_key, key_candidates, key_hashes
from ..storage import files
from ..system.errors import ConfigError, DataError
from ..system.wording import format_list
from ..tables import names
from ..workers.tasks import Workers
from .checks import check_forecast
from .options import BlessingOptions
from .unseen import EvaluationData

# The key of a series is guessed from about this many training rows, which bounds the time that it takes...
_GUESS_ROWS = 100_000
# ...read from at most this many shards.
_GUESS_SHARDS = 8
# The keys' means are of a sample of about this many training rows, for the same reason.
_AVERAGED_ROWS = 5_000_000
# Every worker gets a copy of the means, so they may have at most this many numbers.
_MAX_MEANS = 2_000_000
# A guessed key with fewer rows for each value than this has means that are mostly chance.
_MIN_ROWS_PER_KEY = 3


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
        if not self.label.classes:
            return (rows.numbers(slots, self.feature.name).T - self.label.means) / self.label.scales
        if self.label.task == "binary" and self.feature.type == "float":
            return self._from_probabilities(rows, slots)
        return self._from_classes(rows, slots)

    def _from_probabilities(self, rows: Rows, slots: Slots) -> np.ndarray:
        name = self.feature.name
        probabilities = rows.numbers(slots, name).T
        if ((probabilities < 0) | (probabilities > 1)).any():
            raise DataError(f"evaluate.baseline: {name!r} has values outside 0 to 1. Give probabilities or classes.")
        if self.label.positive == 0:  # The network's output is the second class's probability.
            return 1 - probabilities
        return probabilities

    def _from_classes(self, rows: Rows, slots: Slots) -> np.ndarray:
        name = self.feature.name
        is_float_for_integers = slots.by_name[name].kind == "float" and self.label.feature.kind == "int64"
        if is_float_for_integers and (rows.numbers(slots, name) % 1 > 0).any():
            raise DataError(
                f"evaluate.baseline: {name!r} has fractions, and the label has classes. Round it, or set model.task to "
                "regression."
            )
        classes = encoded_labels(rows, slots, self.label, name)
        return np.where(np.isnan(classes), np.nan, perfect_outputs(self.label, classes))


@dataclass(frozen=True)
class KeyMeanBaseline:
    """The mean label of the training rows with the same key. A new key gets the overall mean."""

    columns: Sequence[str]
    hashes: np.ndarray  # Of the known keys, sorted.
    means: np.ndarray  # A row for each known key, and a last one for any other.
    offset: NumericInput | None = None  # With one, the means are for a unit of the scaled exposure.

    @property
    def name(self) -> str:
        return f"the mean of each {' and '.join(self.columns)}"

    def outputs(self, rows: Rows, slots: Slots) -> np.ndarray:
        hashes = key_hashes(rows, slots, self.columns)
        indexes = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        is_known = self.hashes[indexes] == hashes
        return self.means[np.where(is_known, indexes, -1)] * scaled_exposures(rows, slots, self.offset)[:, None]


# Each has a `name` for messages, the `columns` that it reads, and `outputs` as the network would give them, with NaN in
# a row that it cannot predict.
Baseline = ColumnBaseline | KeyMeanBaseline


def choose_baseline(
    data: EvaluationData,
    labels: list[FittedLabel],
    options: BlessingOptions,
    workers: Workers,
    offset: NumericInput | None = None,
) -> Baseline | None:
    """The column of `evaluate.baseline`, or else the means of a key that is stated or guessed. None without either."""
    features = {feature.name: feature for feature in data.table.features}
    if options.baseline:
        return ColumnBaseline(check_forecast(options.baseline, features, labels), labels[0])
    train = data.table.splits.get("train")
    if not train or not train.rows:
        return None
    paths = data.paths([shard for shard in train.shards if shard.rows])

    key = _stated_key(data, features, options)
    is_guessed = key is None
    if key is None:
        excluded = {data.time, options.weight, *(label.feature.name for label in labels)}
        candidates = key_candidates(feature for name, feature in features.items() if name not in excluded)
        slots = Slots([features[data.time], *candidates])
        sample = sample_few_shards(
            paths, slots, wanted_rows=_GUESS_ROWS, total_rows=train.rows, max_shards=_GUESS_SHARDS
        )
        key = find_series_key(sample, slots, candidates, data.time)
    if not key:
        return None

    columns = [*(label.feature.name for label in labels), *key]
    if offset and offset.feature not in key:
        columns.append(offset.feature)
    slots = Slots([features[name] for name in columns])
    totals = _sum_shards(_SumByKey(key, labels, slots, _AVERAGED_ROWS / train.rows, offset), paths, workers)
    if totals is None:
        if options.key:
            raise ConfigError("evaluate.key has too many values to average by. Name fewer columns, or remove it.")
        return None
    if len(totals.hashes) < 2 or (is_guessed and totals.rows.mean() < _MIN_ROWS_PER_KEY):
        return None
    return KeyMeanBaseline(key, totals.hashes, _key_means(totals, labels), offset)


def _stated_key(data: EvaluationData, features: Mapping[str, Feature], options: BlessingOptions) -> list[str] | None:
    """The columns of `evaluate.key`, or of `split.key` in a split by time. None if they are to be guessed."""
    stated = options.key
    if stated is None:
        if not data.time:
            return []
        stated = (data.split or {}).get("key")
    if stated is None:
        return None
    key = [names.require(name, features, "evaluate.key") for name in stated]
    multi_valued = [repr(name) for name in key if features[name].shape or features[name].is_list]
    if multi_valued:
        raise ConfigError(f"evaluate.key: {format_list(multi_valued)} holds several values in a cell. Leave it out.")
    return key


@dataclass(frozen=True)
class _KeySums:
    hashes: np.ndarray  # Of the distinct keys, sorted.
    sums: np.ndarray  # For each key: its rows or its scaled exposure, then the sums of its labels as perfect outputs.

    @classmethod
    def grouping(cls, hashes: np.ndarray, values: np.ndarray) -> "_KeySums":
        """Adds up the rows of `values` that have the same hash."""
        distinct, indexes = np.unique(hashes, return_inverse=True)
        sums = [np.bincount(indexes, column, len(distinct)) for column in values.T]
        return cls(distinct, np.stack(sums, axis=1))

    @property
    def rows(self) -> np.ndarray:
        """Each key's count of rows, as a column."""
        return self.sums[:, :1]


@dataclass(frozen=True)
class _SumByKey:
    """Sums the labels of a sample of one shard by key. It takes the shard's index and its path."""

    key: Sequence[str]
    labels: list[FittedLabel]
    slots: Slots
    share: float
    offset: NumericInput | None

    def __call__(self, task: tuple[int, str]) -> _KeySums:
        index, path = task
        sample = sample_rows([path], self.slots, self.share, seeds=[index])
        rows, targets = labelled_rows(sample, self.slots, self.labels)
        label_targets = np.split(targets, np.cumsum([label.feature.size for label in self.labels]), axis=1)
        exposures = scaled_exposures(rows, self.slots, self.offset)[:, None]
        values = np.concatenate([exposures, *map(perfect_outputs, self.labels, label_targets)], axis=1)
        return _KeySums.grouping(key_hashes(rows, self.slots, self.key), values)


def _sum_shards(work: _SumByKey, paths: list[str], workers: Workers) -> _KeySums | None:
    """The sums over all `paths`. None as soon as there are too many keys."""
    width = 1 + sum(label.outputs for label in work.labels)
    totals = _KeySums(np.empty(0, np.uint64), np.empty((0, width)))
    sizes = [files.size(path) for path in paths]
    for shard in workers.map("Averaging", work, list(enumerate(paths)), sizes):
        totals = _KeySums.grouping(np.r_[totals.hashes, shard.hashes], np.r_[totals.sums, shard.sums])
        if totals.sums.size > _MAX_MEANS:
            return None
    return totals


def _key_means(totals: _KeySums, labels: list[FittedLabel]) -> np.ndarray:
    """A row of outputs for each key, and the overall mean as a last one."""
    overall = np.array(baseline_outputs(labels))
    # One more row of the overall shares keeps a class or a count that a key never had from seeming impossible.
    needs_prior = [bool(label.classes or label.power) for label in labels for _ in range(label.outputs)]
    prior_rows = np.where(needs_prior, 1.0, 0.0)
    means = (totals.sums[:, 1:] + prior_rows * overall) / (totals.rows + prior_rows)
    return np.r_[means, [overall]]
