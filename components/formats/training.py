"""What the Trainer and the Tuner found."""

from pydantic import JsonValue
from typing_extensions import NotRequired, TypedDict

from .document import Document
from .evaluation import Metrics


class PartialDependence(TypedDict):
    """The mean prediction for some rows, when each is given one value after another in a column."""

    column: str
    type: str  # `category`, or the column's own.
    output: str  # The label or the class that `means` are of.
    values: list[float] | list[str]
    means: list[float]


class TrainingReport(Document):
    FILE = "training.json"

    metrics: dict[str, Metrics] = {}  # By split.
    baseline: dict[str, Metrics] = {}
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
    bottleneck: str  # `input` or `model`.
    epochs: list[Metrics]
    importance: dict[str, float]  # By column, how much the loss rises when it is shuffled.
    importance_errors: dict[str, float] = {}  # The standard error of each rise.
    profiles: list[PartialDependence] = []  # Of the columns that matter most.
    folds: int = 0  # If any, the model learned from the eval rows too, and their metrics are out of fold.
    trees: int = 0
    positive: str | None = None  # These three are of a lone label with two classes.
    positive_share: float | None = None
    threshold: float | None = None


class TunerTrial(TypedDict):
    values: dict[str, JsonValue]  # By config key.
    eval_loss: float | None  # None if it diverged.
    eval_metric: NotRequired[float | None]  # That of `train.monitor`, unless it is the loss.


class TunerCheckpoint(Document):
    """A checkpoint of the Tuner."""

    FILE = "trials.json"

    trials: list[TunerTrial] = []
