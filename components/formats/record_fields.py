"""The fields that a step gives to the record of every run that has its output."""

from pydantic import JsonValue
from typing_extensions import TypedDict

from ..tables.query.facts import QueryFacts
from .document import Document
from .evaluation import Metrics
from .training import Trial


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


class TuningFacts(TypedDict, total=False):
    best: dict[str, JsonValue]
    trials: list[Trial]


class BlessingFacts(TypedDict, total=False):
    blessed: bool
    split: str | None
    reasons: list[str]
    previous: Metrics | None


class RecordFields(Document):
    OMITTED_IF_NONE = ("metrics", "baseline", "training", "tuning", "evaluation", "query")

    metrics: dict[str, Metrics] | None = None
    baseline: dict[str, Metrics] | None = None
    training: TrainingFacts | None = None
    tuning: TuningFacts | None = None
    evaluation: BlessingFacts | None = None
    query: QueryFacts | None = None
    paths: dict[str, str] = {}  # Relative to the artifact, unless they are absolute.
