"""The Evaluator's results: `evaluation.json`."""

from pydantic import BaseModel
from typing_extensions import NotRequired, TypedDict

from .anomalies import SpanCheck
from .document import Document

Metrics = dict[str, float]  # By the metric's name.


class SliceScores(BaseModel):
    """The scores of the rows that share a value in one column."""

    value: str  # That value, as text.
    rows: int
    metrics: Metrics


class LabelPlotData(TypedDict, total=False):
    """What the report plots for one label. Which keys it has depends on the task."""

    confusion: list[list[int]]  # Counts of rows, with a row for each true class and a column for each predicted one.
    roc: list[list[float]]  # Points of the ROC curve: a false and a true positive rate.
    thresholds: list[list[float]]  # Each is a threshold, its recall, its precision and the share of rows that it flags.
    # For each bin, the mean predicted probability of the positive class and its true share.
    calibration: list[list[float]]
    pairs: list[list[float]]  # A sample of rows, each as its true and its predicted value.


class WorstRow(TypedDict):
    """One of the rows with the largest errors."""

    error: float  # In standard deviations of the label, or in probability.
    true: str  # The label, as text.
    predicted: str  # The prediction, as text.
    cells: dict[str, str]  # A few of the row's cells, by column.


class ErrorOverTime(TypedDict):
    """The model's error in each period of a time column."""

    column: str  # The time column.
    type: str  # That column's type.
    metric: str  # The name of the error's metric.
    points: list[list[float]]  # For each period: its start, the model's error and the baseline's.


class SplitScores(BaseModel):
    """The scores of one split."""

    rows: int  # How many were scored.
    left_out_rows: int = 0  # How many more had no usable label.
    metrics: Metrics  # The model's.
    intervals: dict[str, list[float]] = {}  # By metric, the two ends of its 95% confidence interval.
    baseline: Metrics = {}  # The baseline's metrics.
    baseline_name: str = ""  # Empty for the default baseline, which gives every row the same prediction.
    baseline_rows: int = 0  # How many rows a named baseline has a prediction for.
    beside_baseline: Metrics = {}  # The model's metrics on those rows.
    previous: Metrics | None = None  # The serving model's metrics on the same rows, if one is serving.
    slices: dict[str, list[SliceScores]] = {}  # By the column that they slice.
    details: dict[str, LabelPlotData] = {}  # By label.
    worst: list[WorstRow] = []  # The rows with the largest errors.
    over_time: ErrorOverTime | None = None


class ScoredLabel(TypedDict):
    """A label, as far as reading its scores needs."""

    name: str
    task: str  # `regression`, `binary` or `multi-class`.
    classes: list[str]  # Their names. Empty for regression.
    positive: NotRequired[int]  # Of two classes, the index of the positive one.
    threshold: NotRequired[float]  # The probability above which the positive class is predicted.


class ServingComparison(BaseModel):
    """The new model and the serving one, on the same rows of the split that decides."""

    metric: str
    rows: int
    ours: float  # The new model's score.
    theirs: float  # The serving model's score.
    allowed: float  # How much worse the new model may be.
    is_unseen: bool  # Whether it is certain that the serving model was not trained on these rows.


class PairedDifference(TypedDict):
    """One model's metrics less another's, on the same rows."""

    metrics: Metrics
    intervals: dict[str, list[float]]  # By metric, the two ends of its 95% confidence interval.


class Evaluation(Document):
    """All that the Evaluator measured."""

    FILE = "evaluation.json"

    labels: list[ScoredLabel]
    splits: dict[str, SplitScores]  # By the split's name.
    comparison: ServingComparison | None = None  # None if the model was not compared with a serving one.
    spans: list[SpanCheck] = []  # How well the labels of each span of the window could be predicted.
