"""What a worker does: it scores one shard of raw rows, or a sample of one span."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..formats.preprocessing import FittedLabel
from ..formats.training_history import LabelFit
from ..inference.served import ServedModel
from ..metrics.fit import measure_fits
from ..metrics.scores import Scores, baseline_rows
from ..preprocessing.labels import labelled_rows
from ..preprocessing.log_link import check_labelled_rows, find_bad_exposure, scaled_exposures
from ..records.reading import read_rows
from ..records.rows import Rows, Slots
from ..records.sampling import RowSampler, sample_rows
from ..records.series_keys import key_hashes
from ..system.errors import DataError
from .accumulators import PredictedRows, SplitAccumulator
from .baselines import Baseline
from .mistakes import worst_rows
from .skew import graph_gap
from .slices import Slicer
from .unseen import NONE_UNSEEN

# Where a model can skip its transform graph, that graph is checked on at most this many rows of each shard.
_CHECKED_ROWS = 2000


class ScoringTask(NamedTuple):
    """One shard to score."""

    path: str
    seed: int  # The shard's index among its split's shards.
    sample_share: float  # The share of its labelled rows that are kept with their predictions.
    unseen_from: float  # The time from which its rows are new to the serving model.


@dataclass(frozen=True)
class ScoreShard:
    """Scores the model, the serving model and the baseline on every labelled row of a shard."""

    model: ServedModel
    slots: Slots
    slicers: list[Slicer]
    time_column: str  # That of a split by time, or else any input of dates, or else empty.
    weight_column: str  # Empty if all rows count the same.
    baseline: Baseline | None  # None for the constant one.
    key_columns: Sequence[str]  # Those of a split by key.
    shown_columns: Sequence[str] | None = None  # Those that describe a worst row. With None, no such rows are gathered.
    serving: ServedModel | None = None
    serving_names: Mapping[str, str] = field(default_factory=dict)  # The serving model's, for renamed columns.

    def __call__(self, task: ScoringTask) -> SplitAccumulator:
        """Scores a shard of records, and checks the exported graph on its first rows."""
        labels = self.model.fitted.labels
        batches = (labelled_rows(rows, self.slots, labels) for rows in read_rows(task.path, self.slots))
        totals = self.score(batches, RowSampler(task.sample_share, task.seed), task.unseen_from)
        if self.model.skips_graph and totals.all_rows.model.rows:
            totals.graph_gap = self._graph_gap(task.path)
        return totals

    def _graph_gap(self, path: str) -> float:
        labels = self.model.fitted.labels
        first_rows = next(read_rows(path, self.slots, lambda count: np.arange(min(count, _CHECKED_ROWS))))
        rows, _ = labelled_rows(first_rows, self.slots, labels)
        if not len(rows):
            return 0.0
        outputs = _network_outputs(self.model, rows, self.slots, labels)
        through_graph = self.model.predict_batches(self.model.input_batches(rows, self.slots))
        return graph_gap(outputs, _as_network_outputs(through_graph, labels))

    def empty_totals(self) -> SplitAccumulator:
        """Those of no rows. The serving model is scored with its own thresholds."""
        labels = self.model.fitted.labels
        if not self.serving:
            return SplitAccumulator.empty(labels)
        return SplitAccumulator.empty(
            labels, list(map(FittedLabel.with_decision_of, labels, self.serving.fitted.labels))
        )

    def score(
        self, batches: Iterable[tuple[Rows, np.ndarray]], sampler: RowSampler, unseen_from: float = NONE_UNSEEN
    ) -> SplitAccumulator:
        """Scores batches of labelled rows, each with its encoded labels, and keeps those that `sampler` chooses."""
        totals = self.empty_totals()
        for rows, targets in batches:
            if not len(rows):
                continue
            check_labelled_rows(rows, self.slots, self.model.fitted, "scored")
            predicted = self._predict(rows, targets, unseen_from)
            self._add_scores(totals, rows, predicted)
            totals.sampled.append(predicted.take(sampler.choose(len(rows))))
            totals.first_time = float(np.nanmin(predicted.times, initial=totals.first_time))
            totals.last_time = float(np.nanmax(predicted.times, initial=totals.last_time))
        return totals

    def _predict(self, rows: Rows, targets: np.ndarray, unseen_from: float) -> PredictedRows:
        labels = self.model.fitted.labels
        outputs = _network_outputs(self.model, rows, self.slots, labels)
        serving_outputs = outputs
        if self.serving:
            serving_outputs = _network_outputs(self.serving, rows, self.slots.renamed(self.serving_names), labels)
        exposures = scaled_exposures(rows, self.slots, self.model.fitted.offset)
        if self.baseline:
            baseline = self.baseline.outputs(rows, self.slots)
        else:
            baseline = baseline_rows(labels, len(rows), exposures)
        if self.time_column:
            times = rows.numbers(self.slots, self.time_column)[0]
        else:
            times = np.zeros(len(rows))
        return PredictedRows(
            targets=targets,
            model=outputs,
            serving=serving_outputs,
            is_unseen=np.nan_to_num(times) >= unseen_from,
            weights=self._weights(rows),
            baseline=baseline,
            times=times,
            keys=key_hashes(rows, self.slots, self.key_columns),
            exposures=exposures,
        )

    def _weights(self, rows: Rows) -> np.ndarray:
        if not self.weight_column:
            return np.ones(len(rows))
        weights = rows.numbers(self.slots, self.weight_column)[0]
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError(
                f"evaluate.weight: {self.weight_column!r} is empty or negative in some rows. Give each 0 or more."
            )
        return weights

    def _add_scores(self, totals: SplitAccumulator, rows: Rows, predicted: PredictedRows) -> None:
        labels = totals.all_rows.model.labels
        totals.all_rows.add(predicted, has_serving=bool(self.serving))
        if self.serving and predicted.is_unseen.any():
            totals.unseen_rows.add(predicted.take(predicted.is_unseen), has_serving=True)
        if self.baseline and predicted.has_baseline.any():
            covered = predicted.take(predicted.has_baseline)
            totals.beside_baseline.add(covered.targets, covered.model, covered.weights)
            totals.baseline.add(covered.targets, covered.baseline, covered.weights)
        for slicer in self.slicers:
            for key, chosen in slicer.cut(rows, self.slots):
                scores = totals.slices.setdefault((slicer.feature.name, *key), Scores(labels))
                scores.add(predicted.targets[chosen], predicted.model[chosen], predicted.weights[chosen])
        if self.shown_columns is not None:
            worst = worst_rows(rows, self.slots, self.shown_columns, labels, predicted, totals.min_worst_error)
            totals.add_worst(worst)


class SpanFitTask(NamedTuple):
    """One model, and the shards of one span."""

    model: ServedModel
    paths: list[str]
    share: float  # Of their rows, to sample.
    model_names: Mapping[str, str]  # The model's, for columns that were renamed since it was trained.


@dataclass(frozen=True)
class FitSpan:
    """Measures how well a model predicts each label in a sample of a span. With no labelled rows, there are no fits."""

    labels: list[FittedLabel]
    slots: Slots

    def __call__(self, task: SpanFitTask) -> list[LabelFit]:
        rows, targets = labelled_rows(sample_rows(task.paths, self.slots, task.share), self.slots, self.labels)
        if not len(rows):
            return []
        outputs = _network_outputs(task.model, rows, self.slots.renamed(task.model_names), self.labels)
        return measure_fits(self.labels, targets, outputs)


def _network_outputs(model: ServedModel, rows: Rows, slots: Slots, labels: list[FittedLabel]) -> np.ndarray:
    """A model's predictions as the network of a model with these `labels` would give them, for `Scores.add`."""
    if find_bad_exposure(scaled_exposures(rows, slots, model.fitted.offset)):
        raise DataError(
            f"{model.folder} cannot be scored, as its offset {model.fitted.offset_column!r} is missing or negative in "
            "some rows. Fix those rows, or if this model is not to replace that one, give it another `name`."
        )
    return _as_network_outputs(model.predict_rows(rows, slots), labels)


def _as_network_outputs(by_label: list[np.ndarray], labels: list[FittedLabel]) -> np.ndarray:
    columns = []
    for predictions, label in zip(by_label, labels, strict=True):
        if label.classes:
            columns.append(predictions[:, -label.outputs :])
        else:
            columns.append((predictions.astype(np.float64) - label.means) / label.scales)
    return np.concatenate(columns, axis=1)
