"""What the Trainer scored, in a form that the Evaluator can hold the exported model to."""

from typing import Literal

from typing_extensions import TypedDict

from .document import Document
from .evaluation import Metrics


class ScoreChecksums(TypedDict):
    """Unlike a logarithmic loss or an accuracy, `errors` and `means` barely move with the last bit of an output."""

    rows: int
    metrics: Metrics  # To quote in a message.
    errors: list[float]  # For each label, the root of the mean squared error of its z-score or its probabilities.
    means: list[float]  # For each label, the mean of its last output.


class TrainerScores(Document):
    """It lies in the Model artifact. A model with no held-out rows has those of the training split."""

    FILE = "scores.json"

    splits: dict[str, ScoreChecksums] = {}
    learned_from_eval: bool = False
    own_metrics: list[str] = []  # Those of `train.metrics` that take the name of a built-in one, and its place.
    directions: dict[str, Literal["higher", "lower"] | None] = {}  # Which way each of `train.metrics` is better.
    leakage: str = ""  # How copies of training rows flatter the held-out scores, if they do.
    missed_aim: str = ""  # How the threshold falls short of `evaluate.decision`, if it does.
