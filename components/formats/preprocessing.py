"""The fitted transform as plain data: what Transform found, and what the Trainer and the exporter need of it.

A model takes two matrices. `numbers` has a float for each `NumericInput`. `categories` has, for each `CategoricalInput`, a row of
one embedding table that all categories share. Each `TokenBag` adds a matrix of rows in a table of its own.
"""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from ..records.features import ColumnFormat, Feature
from .document import Document
from .profile import StoredProfile
from .upgrade import stored_dtypes

OPERATIONS_FILE = "operations.sha256"  # Of the graph, in a TransformGraph and in its Model.
UNKNOWN_ROW, MISSING_ROW, FIRST_VALUE_ROW = 0, 1, 2  # A category's rows, counted from its `first_row`.
PADDING_ROW, UNKNOWN_ITEM_ROW = 0, 1  # A bag's rows before `FIRST_VALUE_ROW`.
MAX_TEXT_BYTES = 10_000  # Of a cell that is read as words.
NUMBER_PATTERN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?[0-2]?\d?\d)?"  # As an item of a list.
LIST_SUMMARIES = ("count", "sum", "mean", "sd", "min", "max", "first", "last")


@dataclass(frozen=True)
class NumericInput:
    """`(x - mean) / scale`, where x is `fill` if it is missing or infinite. `log` first takes sign(x)·ln(1 + |x|).

    The result is then kept between `low` and `high`.
    """

    feature: str
    element: int  # Within a vector, or among a list's `LIST_SUMMARIES`; 0 for a scalar.
    method: Literal["z_score", "min_max", "log", "none", "is_missing", "custom"]
    fill: float = 0.0
    mean: float = 0.0
    scale: float = 1.0
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class CategoricalInput:
    feature: str
    method: Literal["vocabulary", "hash", "buckets", "custom"]
    size: int  # Not counting the rows for unknown and missing.
    values: list[Any] = field(default_factory=list)  # The vocabulary, or the bounds between buckets.
    element: int = 0
    first_row: int = 0
    part: str = ""  # For a date or a time, the part of the calendar that is looked up.
    # A hashed column keeps no text. These stand for its commonest values' loose keys, as formats/matching.py says.
    fingerprints: list[int] = field(default_factory=list)
    buckets: list[int] = field(default_factory=list)  # For each fingerprint, that of the value.
    alphabet: str = ""  # The characters in those keys.

    @property
    def title(self) -> str:
        return f"{self.feature} ({self.part})" if self.part else self.feature


@dataclass(frozen=True)
class ListFormat:
    """How a text cell spells a list, and which numbers it gives. A stored list is served as text too, in JSON."""

    separator: str  # A space stands for any run of white space.
    brackets: bool  # Then items may be in quotes.
    has_numbers: bool = False
    length: int = 0  # Of a vector. Any other list of numbers gives the `LIST_SUMMARIES`.

    @property
    def size(self) -> int:
        return self.has_numbers * (self.length or len(LIST_SUMMARIES))


JSON_LIST = ListFormat(",", True)


@dataclass(frozen=True)
class TokenBag:
    """A cell's tokens, whose embeddings are weighted and added up.

    With the pooling `text` each known token counts once, and a row's weights are scaled to the length 1. With `sum`
    every item counts, and all that are unknown share a row.
    """

    feature: str
    pooling: Literal["text", "sum"]
    values: list[Any]  # The tokens, from the row `FIRST_VALUE_ROW` on.
    weights: list[float]  # One for each token, or with `sum` one for all.
    width: int = 0  # The most tokens of a cell that count.
    characters: dict[str, str] = field(default_factory=dict)  # What stands for each in a word. Others part words.
    unknown: float = 0.0  # With `sum`, the share of the items that data like training's has outside `values`.

    @property
    def row_weights(self) -> list[float]:
        """For each row of the embedding."""
        return [0.0, 0.0, *self.weights] if self.pooling == "text" else [0.0, *self.weights * (len(self.values) + 1)]


def numbered_name(name: str, at: int) -> str:
    """`tokens` for the first, then `tokens_2`."""
    return f"{name}_{at + 1}" if at else name


@dataclass(frozen=True)
class DecisionRule:
    """How a trained model answers a class, where that is not simply the likeliest."""

    positive: int = 1  # Of two classes, the one that is answered where its probability is above `threshold`.
    threshold: float = 0.5
    factors: list[float] = field(default_factory=list)  # Of more, the class's probability is multiplied by its own.


@dataclass(frozen=True)
class FittedLabel:
    feature: Feature
    task: Literal["regression", "binary", "multi-class"]
    classes: list[Any] = field(default_factory=list)
    means: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # Of each class among the training rows.
    # The training rows' mean z-score, which is 0 unless the scaling is that of an earlier model.
    centres: list[float] = field(default_factory=list)
    decision: DecisionRule | None = None  # The Trainer adds it to the model's own copy.
    # No training row is below 0, so no prediction is. None where that was not looked at, as for classes.
    never_negative: bool | None = None

    @property
    def positive(self) -> int:
        """Of two classes, the one that precision and recall are about."""
        return self.decision.positive if self.decision else 1

    @property
    def with_default_decision(self) -> "FittedLabel":
        """As it is for one that answers the likeliest class."""
        return dataclasses.replace(self, decision=None if self.positive else DecisionRule(0))

    def with_decision_of(self, other: "FittedLabel") -> "FittedLabel":
        """With the decisions of another model of these classes, and this one's positive class."""
        decision = other.decision or DecisionRule()
        if decision.positive != self.positive:
            decision = DecisionRule(self.positive, 1 - decision.threshold)
        return dataclasses.replace(self, decision=decision if self.task == "binary" else other.decision)

    @property
    def outputs(self) -> int:
        return {"regression": len(self.means), "binary": 1, "multi-class": len(self.classes)}[self.task]

    @property
    def class_names(self) -> list[str]:
        import numpy as np  # Here, as the report reads this file and needs no NumPy.

        return [str(np.float32(value) if isinstance(value, float) else value) for value in self.classes]


@dataclass(frozen=True)
class SampleWeight:
    """How much a row counts in training: the feature's value over `mean`."""

    feature: Feature
    mean: float


class Preprocessing(Document):
    FILE = "preprocessing.json"
    VERSION = 4

    inputs: list[Feature]  # What the model is served: the columns that it uses.
    label: FittedLabel
    numbers: list[NumericInput]
    categories: list[CategoricalInput]
    spellings: list[ColumnFormat] = []
    user_code_sha256: str = ""
    further_labels: list[FittedLabel] = []
    weight: SampleWeight | None = None
    # With a user's function, the training means of numeric inputs, for one that is missing only in serving.
    fills: dict[str, list[float]] = {}
    bags: list[TokenBag] = []
    lists: dict[str, ListFormat] = {}
    # The inputs and labels that a float32 cannot hold. A float64 holds integers up to 2^53, and text any.
    dtypes: dict[str, Literal["float64", "string"]] = {}
    # Whether a text category that is spelled nearly like one known value is that value, as records/matching.py says.
    matches_loosely: bool = False
    profiles: dict[str, StoredProfile] = {}  # By input, for the checks of new rows.

    @classmethod
    def load(cls, folder: str) -> "Preprocessing":
        fitted = super().load(folder)
        fitted.dtypes = fitted.dtypes or stored_dtypes(folder)
        return fitted

    def with_only_inputs(self, names: Collection[str]) -> "Preprocessing":
        """Without the inputs that are not named, and without what describes them."""
        dropped = {feature.name for feature in self.inputs}.difference(names)
        kept: dict[str, Any] = {"inputs": [feature for feature in self.inputs if feature.name not in dropped]}
        for key in ("fills", "lists", "dtypes", "profiles"):
            kept[key] = {name: value for name, value in getattr(self, key).items() if name not in dropped}
        return self.model_copy(update=kept)

    @property
    def labels(self) -> list[FittedLabel]:
        return [self.label, *self.further_labels]

    def with_labels(self, labels: list[FittedLabel]) -> "Preprocessing":
        return self.model_copy(update={"label": labels[0], "further_labels": labels[1:]})

    @property
    def features(self) -> list[Feature]:
        """All that training reads."""
        weights = [self.weight.feature] if self.weight else []
        return [*self.inputs, *(label.feature for label in self.labels), *weights]

    @property
    def used(self) -> list[str]:
        """The features that a number, a category or a bag comes from."""
        return list(dict.fromkeys(feature for feature, *_ in self.places))

    @property
    def places(self) -> list[tuple[str, int, str, slice]]:
        """For each number, category and bag: its feature and element, and the model's input and columns for it."""
        kinds: dict[str, Any] = {"numbers": self.numbers, "categories": self.categories}
        found = [
            (one.feature, one.element, kind, slice(at, at + 1)) for kind in kinds for at, one in enumerate(kinds[kind])
        ]
        return found + [(bag.feature, 0, name, slice(None)) for name, bag in self.named_bags.items()]

    @property
    def named_bags(self) -> dict[str, TokenBag]:
        """By the model's input."""
        return {numbered_name("tokens", at): bag for at, bag in enumerate(self.bags)}

    def is_stored_list(self, feature: Feature) -> bool:
        """Whether the records hold the feature's items apart, and the graph takes them as a list."""
        return feature.name in self.lists and bool(feature.is_list or feature.shape)

    @property
    def is_custom(self) -> bool:
        """With a user's `preprocessing_fn`, numbers, categories and bags name its outputs, and not features."""
        return bool(self.user_code_sha256)

    @property
    def embedding_rows(self) -> int:
        return sum(category.size + FIRST_VALUE_ROW for category in self.categories)

    @property
    def widths(self) -> tuple[int, ...]:
        """The columns of `numbers`, of `categories` and the bags together, of each label, and of any weight."""
        integers = len(self.categories) + sum(bag.width for bag in self.bags)
        return len(self.numbers), integers, *(feature.size for feature in self.features[len(self.inputs) :])


def assign_embedding_rows(categories: list[CategoricalInput]) -> list[CategoricalInput]:
    """Gives each category its own rows of the embedding table."""
    placed, row = [], 0
    for category in categories:
        placed.append(dataclasses.replace(category, first_row=row))
        row += category.size + FIRST_VALUE_ROW
    return placed
