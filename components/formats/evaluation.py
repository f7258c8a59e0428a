"""What the Evaluator found."""

from pydantic import BaseModel
from typing_extensions import TypedDict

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
    previous: Metrics | None = None  # The latest blessed model's, on the same rows.
    slices: dict[str, list[Slice]] = {}  # By column.
    details: dict[str, Details] = {}  # By label.


class ScoredLabel(TypedDict):
    name: str
    task: str
    classes: list[str]


class Evaluation(Document):
    FILE = "evaluation.json"

    labels: list[ScoredLabel]
    splits: dict[str, SplitScores]
