"""What the Trainer and the Tuner found."""

from pydantic import JsonValue
from typing_extensions import TypedDict

from .document import Document
from .evaluation import Metrics


class Training(Document):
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


class Trial(TypedDict):
    values: dict[str, JsonValue]  # By config key.
    eval_loss: float | None  # None if it diverged.


class Trials(Document):
    """A checkpoint of the Tuner."""

    FILE = "trials.json"

    trials: list[Trial] = []
