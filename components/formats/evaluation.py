"""What the Evaluator found."""

from pydantic import BaseModel
from typing_extensions import NotRequired, TypedDict

from .anomalies import SpanCheck
from .document import Document

Metrics = dict[str, float]


class SliceScores(BaseModel):
    value: str
    rows: int
    metrics: Metrics


class LabelPlotData(TypedDict, total=False):
    confusion: list[list[int]]  # A row for each true class.
    roc: list[list[float]]  # Pairs of false and true positive rates.
    thresholds: list[list[float]]  # Each with its recall, its precision and the share of rows that it flags.
    calibration: list[list[float]]  # Groups' mean probability of the positive class, and its true share.
    pairs: list[list[float]]  # A sample of true and predicted values.


class WorstRow(TypedDict):
    error: float  # In standard deviations or in probability.
    true: str
    predicted: str
    cells: dict[str, str]  # A few of them, by column.


class ErrorOverTime(TypedDict):
    column: str
    type: str
    metric: str
    points: list[list[float]]  # Each period's start, the model's error and the baseline's.


class SplitScores(BaseModel):
    rows: int
    left_out_rows: int = 0  # For want of a usable label.
    metrics: Metrics
    intervals: dict[str, list[float]] = {}  # Of 95%, by metric.
    baseline: Metrics = {}
    baseline_name: str = ""  # Empty for the trivial answer.
    baseline_rows: int = 0  # Those that such a baseline has an answer for.
    beside_baseline: Metrics = {}  # The model's on those.
    previous: Metrics | None = None  # The serving model's, on the same rows.
    slices: dict[str, list[SliceScores]] = {}  # By column.
    details: dict[str, LabelPlotData] = {}  # By label.
    worst: list[WorstRow] = []
    over_time: ErrorOverTime | None = None


class ScoredLabel(TypedDict):
    name: str
    task: str
    classes: list[str]
    positive: NotRequired[int]
    threshold: NotRequired[float]


class ServingComparison(BaseModel):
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
    comparison: ServingComparison | None = None
    spans: list[SpanCheck] = []  # How well the labels of each span of the window could be predicted.
