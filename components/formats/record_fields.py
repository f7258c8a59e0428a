"""The fields that a step gives to the record of every run that has its output."""

from pydantic import JsonValue
from typing_extensions import TypedDict

from ..tables.sql.facts import QueryFacts
from .document import Document
from .evaluation import Metrics
from .training import TunerTrial


class TrainingFacts(TypedDict, total=False):
    """Those of training.json, with the epochs counted."""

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
    best: dict[str, JsonValue]
    trials: list[TunerTrial]


class BlessingFacts(TypedDict, total=False):
    blessed: bool
    split: str | None
    reasons: list[str]
    previous: Metrics | None
    doubts: list[str]  # What is wrong with a model that was blessed all the same.
    waived: list[str]  # The warnings that it would have been refused for under `evaluate.gates: strict`.
    baseline: str  # What the baseline is, unless it is the trivial answer.
    beside_baseline: dict[str, Metrics]  # By split, the model's on the rows that have a baseline, if some have none.
    weight: str  # The column that the metrics are weighted by.


class RecordFields(Document):
    OMITTED_IF_NONE = ("metrics", "intervals", "baseline", "training", "tuning", "evaluation", "query")

    metrics: dict[str, Metrics] | None = None
    intervals: dict[str, dict[str, list[float]]] | None = None
    baseline: dict[str, Metrics] | None = None
    training: TrainingFacts | None = None
    tuning: TuningFacts | None = None
    evaluation: BlessingFacts | None = None
    query: QueryFacts | None = None
    paths: dict[str, str] = {}  # Relative to the artifact, unless they are absolute.
