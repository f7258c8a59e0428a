"""What a worker does: it scores one shard of raw rows, or a sample of one span."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..formats.preprocessing import FittedLabel
from ..formats.training_history import LabelFit
from ..inference.served import ServedModel, load_model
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
from .slices import Slicer
from .unseen import NONE_UNSEEN


class ShardSampling(NamedTuple):
    """Which of a shard's labelled rows are kept with their predictions."""

    seed: int  # The shard's index among its split's shards.
    plot_share: float  # The share of its rows for the report to draw.
    sample_share: float  # The share of its rows for the confidence intervals.


class ScoringTask(NamedTuple):
    """One shard to score."""

    path: str
    sampling: ShardSampling
    unseen_from: float  # The time from which its rows are new to the serving model.


@dataclass(frozen=True)
class ScoreShard:
    """Scores the model, the serving model and the baseline on every labelled row of a shard."""

    model: ServedModel
    serving_folder: str  # Empty if there is no model to compare with.
    slots: Slots
    slicers: list[Slicer]
    time_column: str  # That of a split by time, or else any input of dates, or else empty.
    weight_column: str  # Empty if all rows count the same.
    baseline: Baseline | None  # None for the constant one.
    shown_columns: Sequence[str] | None  # Those that describe a worst row. With None, no such rows are gathered.
    key_columns: Sequence[str]  # Those of a split by key.
    serving_names: Mapping[str, str] = field(default_factory=dict)  # The serving model's, for renamed columns.

    def __call__(self, task: ScoringTask) -> SplitAccumulator:
        batches = read_rows(task.path, self.slots)
        labelled = (labelled_rows(batch, self.slots, self.model.fitted.labels) for batch in batches)
        return self.score(labelled, task.sampling, task.unseen_from)

    def score(
        self, batches: Iterable[tuple[Rows, np.ndarray]], sampling: ShardSampling, unseen_from: float = NONE_UNSEEN
    ) -> SplitAccumulator:
        """Scores batches of labelled rows, each with its encoded labels."""
        labels = self.model.fitted.labels
        serving = None
        serving_labels = labels
        if self.serving_folder:
            serving = load_model(self.serving_folder)
            label_pairs = zip(labels, serving.fitted.labels, strict=True)
            serving_labels = [label.with_decision_of(other) for label, other in label_pairs]

        totals = SplitAccumulator.empty(labels, serving_labels)
        plot_sampler = RowSampler(sampling.plot_share, sampling.seed)
        interval_sampler = RowSampler(sampling.sample_share, sampling.seed)
        for rows, targets in batches:
            if not len(rows):
                continue
            check_labelled_rows(rows, self.slots, self.model.fitted, "scored")
            predicted = self._predict(rows, targets, serving, unseen_from)
            self._add_scores(totals, rows, predicted)
            totals.plotted.append(predicted.take(plot_sampler.choose(len(rows))))
            totals.sampled.append(predicted.take(interval_sampler.choose(len(rows))))
            totals.first_time = float(np.nanmin(predicted.times, initial=totals.first_time))
            totals.last_time = float(np.nanmax(predicted.times, initial=totals.last_time))
        return totals

    def _predict(
        self, rows: Rows, targets: np.ndarray, serving: ServedModel | None, unseen_from: float
    ) -> PredictedRows:
        labels = self.model.fitted.labels
        outputs = _network_outputs(self.model, rows, self.slots, labels)
        serving_outputs = outputs
        if serving:
            serving_outputs = _network_outputs(serving, rows, self.slots.renamed(self.serving_names), labels)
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
        totals.all_rows.add(predicted, has_serving=bool(self.serving_folder))
        if self.serving_folder and predicted.is_unseen.any():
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

    model_folder: str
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
        outputs = _network_outputs(
            load_model(task.model_folder), rows, self.slots.renamed(task.model_names), self.labels
        )
        return measure_fits(self.labels, targets, outputs)


def _network_outputs(model: ServedModel, rows: Rows, slots: Slots, labels: list[FittedLabel]) -> np.ndarray:
    """A model's predictions as the network of a model with these `labels` would give them, for `Scores.add`."""
    if find_bad_exposure(scaled_exposures(rows, slots, model.fitted.offset)):
        raise DataError(
            f"{model.folder} cannot be scored, as its offset {model.fitted.offset_column!r} is missing or negative in "
            "some rows. Fix those rows, or if this model is not to replace that one, give it another `name`."
        )
    columns = []
    for predictions, label in zip(model.predict_rows(rows, slots), labels, strict=True):
        if label.classes:
            columns.append(predictions[:, -label.outputs :])
        else:
            columns.append((predictions.astype(np.float64) - label.means) / label.scales)
    return np.concatenate(columns, axis=1)
