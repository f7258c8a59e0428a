"""The Trainer's results, `training.json`, and the Tuner's trials."""

from pydantic import JsonValue
from typing_extensions import NotRequired, TypedDict

from .document import Document
from .evaluation import Metrics


class PartialDependence(TypedDict):
    """The mean prediction for some rows, when each is given one value after another in a column."""

    column: str
    type: str  # `category`, or the column's own type.
    output: str  # The label or the class that `means` are of.
    values: list[float] | list[str]  # The values that the column was given.
    means: list[float]  # For each value, the mean prediction.


class TrainingReport(Document):
    """How training went."""

    FILE = "training.json"

    metrics: dict[str, Metrics] = {}  # By split.
    baseline: dict[str, Metrics] = {}  # The baseline's metrics, by split.
    task: str
    model: str  # The kind of model.
    device: str
    precision: str
    xla: bool  # Whether the training step was compiled with XLA.
    batch_size: int
    ended_by_user: bool = False  # Whether the user stopped training early.
    # The next five are unknown with `train.function`.
    steps: int | None = None  # Of the optimizer.
    best_epoch: int | None = None  # The epoch whose weights were kept.
    rows_per_second: float | None = None  # The speed of training.
    input_rows_per_second: float | None = None  # The speed of reading the rows alone.
    bottleneck: str | None = None  # Which was slower: `input` or `model`.
    epochs: list[Metrics]  # The metrics of each epoch.
    importance: dict[str, float] = {}  # Permutation importance: by column, how much the loss rises when it is shuffled.
    importance_errors: dict[str, float] = {}  # The standard error of each rise.
    profiles: list[PartialDependence] = []  # Partial dependence on the columns that matter most.
    folds: int = 0  # If any, the model learned from the eval rows too, and their metrics are out of fold.
    trees: int = 0  # How many boosted trees the model has.
    # The positive class. This and the next two are set for a single label with two classes.
    positive: str | None = None
    positive_share: float | None = None  # The positive class's share of the rows.
    threshold: float | None = None  # The probability above which it is predicted.


class TunerTrial(TypedDict):
    """One set of hyperparameters that the Tuner tried."""

    values: dict[str, JsonValue]  # By config key.
    eval_loss: float | None  # None if it diverged.
    eval_metric: NotRequired[float | None]  # The value of `train.monitor`, unless that is the loss.


class TunerCheckpoint(Document):
    """The trials so far, from which an interrupted Tuner resumes."""

    FILE = "trials.json"

    trials: list[TunerTrial] = []
