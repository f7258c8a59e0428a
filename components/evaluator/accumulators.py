"""What scoring gathers from each shard of a split, and how the shards' results merge."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..formats.evaluation import WorstRow
from ..formats.preprocessing import FittedLabel
from ..metrics.intervals import LabelSample
from ..metrics.scores import Scores, baseline_rows

# As many as the report lists.
MAX_WORST_ROWS = 10


class PredictedRows(NamedTuple):
    """Some rows' labels and predictions, as `Scores.add` takes them. Each array has an entry for each row."""

    targets: np.ndarray
    model: np.ndarray
    serving: np.ndarray  # The serving model's outputs. Without one, the model's own.
    is_unseen: np.ndarray  # Whether the serving model is known not to have been trained on the row.
    weights: np.ndarray
    baseline: np.ndarray  # NaN where the baseline has no prediction.
    times: np.ndarray  # 0 without a time column.
    keys: np.ndarray  # In a split by key, a hash of each row's. Otherwise 0.
    exposures: np.ndarray  # Over their training mean. 1 without an offset.

    @property
    def has_baseline(self) -> np.ndarray:
        return np.isfinite(self.baseline).all(axis=1)

    def take(self, chosen: np.ndarray) -> "PredictedRows":
        """The rows that a mask or an array of indexes chooses."""
        return PredictedRows(*(column[chosen] for column in self))

    def as_sample_of(self, whole: Scores) -> LabelSample:
        """These rows as a sample of those that `whole` has scored."""
        return LabelSample(whole.labels, self.targets, whole.rows, self.weights, self.keys)


class ComparedScores:
    """The scores of the model, the constant baseline and the serving model on the same rows."""

    def __init__(self, labels: list[FittedLabel], serving_labels: list[FittedLabel]) -> None:
        self.model = Scores(labels)
        self.constant = Scores([label.with_default_decision for label in labels])
        self.serving = Scores(serving_labels)

    def add(self, rows: PredictedRows, has_serving: bool) -> None:
        self.model.add(rows.targets, rows.model, rows.weights)
        constant = baseline_rows(self.model.labels, len(rows.targets), rows.exposures)
        self.constant.add(rows.targets, constant, rows.weights)
        if has_serving:
            self.serving.add(rows.targets, rows.serving, rows.weights)

    def merge(self, other: "ComparedScores") -> None:
        self.model.merge(other.model)
        self.constant.merge(other.constant)
        self.serving.merge(other.serving)


@dataclass
class SplitAccumulator:
    """All that is gathered from the labelled rows of one split, or of one of its shards."""

    all_rows: ComparedScores
    unseen_rows: ComparedScores  # Those that the serving model was not trained on.
    # A column's or a key's baseline, and the model on the rows for which that has a prediction.
    baseline: Scores
    beside_baseline: Scores
    slices: dict[tuple[str, float, str], Scores] = field(default_factory=dict)  # By column, sort key and name.
    sampled: list[PredictedRows] = field(default_factory=list)  # Batches of a sample, for intervals and plots.
    worst: list[WorstRow] = field(default_factory=list)
    first_time: float = math.inf
    last_time: float = -math.inf
    graph_gap: float = 0.0  # The largest `skew.graph_gap` of any shard.

    @classmethod
    def empty(cls, labels: list[FittedLabel], serving_labels: list[FittedLabel] | None = None) -> "SplitAccumulator":
        """`serving_labels` are the same labels with the serving model's thresholds."""
        serving_labels = serving_labels or labels
        return cls(
            all_rows=ComparedScores(labels, serving_labels),
            unseen_rows=ComparedScores(labels, serving_labels),
            baseline=Scores(labels),
            beside_baseline=Scores(labels),
        )

    def merge(self, other: "SplitAccumulator") -> None:
        self.all_rows.merge(other.all_rows)
        self.unseen_rows.merge(other.unseen_rows)
        self.baseline.merge(other.baseline)
        self.beside_baseline.merge(other.beside_baseline)
        for key, scores in other.slices.items():
            self.slices.setdefault(key, Scores(scores.labels)).merge(scores)
        self.sampled += other.sampled
        self.add_worst(other.worst)
        self.first_time = min(self.first_time, other.first_time)
        self.last_time = max(self.last_time, other.last_time)
        self.graph_gap = max(self.graph_gap, other.graph_gap)

    def add_worst(self, rows: list[WorstRow]) -> None:
        self.worst = sorted(self.worst + rows, key=lambda row: -row["error"])[:MAX_WORST_ROWS]

    @property
    def min_worst_error(self) -> float:
        """The error that a row must exceed to be among the worst."""
        if len(self.worst) < MAX_WORST_ROWS:
            return 0
        return self.worst[-1]["error"]

    @property
    def sample(self) -> PredictedRows:
        """The sample as one batch."""
        return PredictedRows(*(np.concatenate(column) for column in zip(*self.sampled, strict=True)))
