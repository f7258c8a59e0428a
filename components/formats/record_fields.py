"""The fields that a step gives to the record of every run that has its output."""

from pydantic import JsonValue
from typing_extensions import TypedDict

from ..tables.sql.facts import QueryFacts
from .document import Document
from .evaluation import Metrics
from .training import TunerTrial


class TrainingFacts(TypedDict, total=False):
    """The fields of `TrainingReport` that a run's record shows. `epochs` is their number here."""

    task: str
    model: str
    device: str
    precision: str
    xla: bool
    batch_size: int
    steps: int
    best_epoch: int
    ended_by_user: bool
    rows_per_second: float
    input_rows_per_second: float
    bottleneck: str
    epochs: int
    folds: int
    trees: int
    positive: str
    positive_share: float
    threshold: float


class TuningFacts(TypedDict, total=False):
    """What the Tuner tried."""

    best: dict[str, JsonValue]  # The best trial's values, by config key.
    trials: list[TunerTrial]


class BlessingFacts(TypedDict, total=False):
    """The Evaluator's decision on a model."""

    blessed: bool
    split: str | None  # The split that decided.
    reasons: list[str]  # The failures for which it was not blessed.
    previous: Metrics | None  # The serving model's metrics.
    doubts: list[str]  # Warnings about a model that was blessed all the same.
    waived: list[str]  # The warnings that it would have been refused for under `evaluate.gates: strict`.
    baseline: str  # The baseline's name, unless it is the default one.
    # By split, the model's metrics on the rows that have a baseline, if some have none.
    beside_baseline: dict[str, Metrics]
    weight: str  # The column that the metrics are weighted by.


class RecordFields(Document):
    """What one artifact adds to a run's record. A step sets only its own fields."""

    OMITTED_IF_NONE = ("metrics", "intervals", "baseline", "training", "tuning", "evaluation", "query", "pushed_before")

    metrics: dict[str, Metrics] | None = None  # By split.
    intervals: dict[str, dict[str, list[float]]] | None = None  # Confidence intervals, by split and metric.
    baseline: dict[str, Metrics] | None = None  # The baseline's metrics, by split.
    training: TrainingFacts | None = None
    tuning: TuningFacts | None = None
    evaluation: BlessingFacts | None = None
    query: QueryFacts | None = None
    pushed_before: bool | None = None
    paths: dict[str, str] = {}  # By their key in the record. Relative to the artifact, unless they are absolute.
