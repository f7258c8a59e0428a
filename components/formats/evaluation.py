"""What the Evaluator found."""

from pydantic import BaseModel
from typing_extensions import TypedDict

from .anomalies import SpanCheck
from .document import Document

Metrics = dict[str, float]


class Slice(BaseModel):
    value: str
    rows: int
    metrics: Metrics


class Details(TypedDict, total=False):
    confusion: list[list[int]]  # A row for each true class.
    roc: list[list[float]]  # Pairs of false and true positive rates.
    pairs: list[list[float]]  # A sample of true and predicted values.


class SplitScores(BaseModel):
    rows: int
    left_out_rows: int = 0  # For want of a usable label.
    metrics: Metrics
    baseline: Metrics = {}
    previous: Metrics | None = None  # The serving model's, on the same rows.
    slices: dict[str, list[Slice]] = {}  # By column.
    details: dict[str, Details] = {}  # By label.


class ScoredLabel(TypedDict):
    name: str
    task: str
    classes: list[str]


class Comparison(BaseModel):
    """The new model and the serving one, on the same rows of the split that decides."""

    metric: str
    rows: int
    ours: float
    theirs: float
    allowed: float  # How much worse the new model may be.
    is_unseen: bool  # Whether it is certain that the serving model was not trained on these rows.


class Evaluation(Document):
    FILE = "evaluation.json"

    labels: list[ScoredLabel]
    splits: dict[str, SplitScores]
    comparison: Comparison | None = None
    spans: list[SpanCheck] = []  # How well the labels of each span of the window could be predicted.
