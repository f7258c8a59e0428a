"""The fitted transform as plain data: what Transform found, and what the Trainer and the exporter need of it.

A model takes two matrices. `numbers` has a float for each `Number`. `categories` has, for each `Category`, a row of
one embedding table that all categories share.
"""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from ..records.features import Column, Feature
from .document import Document
from .precision import Precision

OPERATIONS_FILE = "operations.sha256"  # Of the graph, in a TransformGraph and in its Model.
_MOST_INTEGER_CLASSES = 20
UNKNOWN, MISSING, FIRST_VALUE = 0, 1, 2  # A category's rows, counted from its `first_row`.


@dataclass(frozen=True)
class Number:
    """`(x - mean) / scale`, where x is `fill` if it is missing or infinite. `log` first takes sign(x)·ln(1 + |x|).

    The result is then kept between `low` and `high`.
    """

    feature: str
    element: int  # Within a vector; 0 for a scalar.
    method: Literal["z_score", "min_max", "log", "none", "is_missing", "custom"]
    fill: float = 0.0
    mean: float = 0.0
    scale: float = 1.0
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Category:
    feature: str
    method: Literal["vocabulary", "hash", "buckets", "custom"]
    size: int  # Not counting the rows for unknown and missing.
    values: list[Any] = field(default_factory=list)  # The vocabulary, or the bounds between buckets.
    element: int = 0
    first_row: int = 0
    part: str = ""  # For a date or a time, the part of the calendar that is looked up.


@dataclass(frozen=True)
class Label:
    feature: Feature
    task: Literal["regression", "binary", "multi-class"]
    classes: list[Any] = field(default_factory=list)
    means: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # Of each class among the training rows.
    # The training rows' mean z-score, which is 0 unless the scaling is that of an earlier model.
    centres: list[float] = field(default_factory=list)

    @property
    def outputs(self) -> int:
        return {"regression": len(self.means), "binary": 1, "multi-class": len(self.classes)}[self.task]

    @property
    def class_names(self) -> list[str]:
        import numpy as np  # Here, as the report reads this file and needs no NumPy.

        return [str(np.float32(value) if isinstance(value, float) else value) for value in self.classes]


@dataclass(frozen=True)
class Weight:
    """How much a row counts in training: the feature's value over `mean`."""

    feature: Feature
    mean: float


class Preprocessing(Document):
    FILE = "preprocessing.json"

    inputs: list[Feature]  # What the model is served.
    label: Label
    numbers: list[Number]
    categories: list[Category]
    spellings: list[Column] = []
    user_code_sha256: str = ""
    further_labels: list[Label] = []
    weight: Weight | None = None
    # With a user's function, the training means of numeric inputs, for one that is missing only in serving.
    fills: dict[str, list[float]] = {}
    precision: Precision = Field(default_factory=Precision, exclude=True)

    def save(self, folder: str) -> None:
        super().save(folder)
        if self.precision.exact:
            self.precision.save(folder)

    @classmethod
    def load(cls, folder: str) -> "Preprocessing":
        precision = Precision.load(folder) if Precision.is_in(folder) else Precision()
        return super().load(folder).model_copy(update={"precision": precision})

    @property
    def labels(self) -> list[Label]:
        return [self.label, *self.further_labels]

    @property
    def features(self) -> list[Feature]:
        """All that training reads."""
        weights = [self.weight.feature] if self.weight else []
        return [*self.inputs, *(label.feature for label in self.labels), *weights]

    @property
    def used(self) -> list[str]:
        """The features that a number or a category comes from."""
        return list(dict.fromkeys(part.feature for parts in (self.numbers, self.categories) for part in parts))

    @property
    def is_custom(self) -> bool:
        """With a user's `preprocessing_fn`, numbers and categories name its outputs, and not features."""
        return bool(self.user_code_sha256)

    @property
    def embedding_rows(self) -> int:
        return sum(category.size + FIRST_VALUE for category in self.categories)

    @property
    def widths(self) -> tuple[int, ...]:
        """The columns of `numbers`, of `categories`, of each label, and of the weight if there is one."""
        return len(self.numbers), len(self.categories), *(feature.size for feature in self.features[len(self.inputs) :])


def stacked(categories: list[Category]) -> list[Category]:
    """Gives each category its own rows of the embedding table."""
    placed, row = [], 0
    for category in categories:
        placed.append(dataclasses.replace(category, first_row=row))
        row += category.size + FIRST_VALUE
    return placed


def suits_classification(label: Feature, distinct: list[Any]) -> bool:
    if label.shape or label.type in ("date", "time"):
        return False
    is_few = len(distinct) <= _MOST_INTEGER_CLASSES
    return label.type == "text" or (is_few and all(float(value).is_integer() for value in distinct))
