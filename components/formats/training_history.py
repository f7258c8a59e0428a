"""A model's training history, `experience.json` in its ModelBlessing: what it saw, and how it did on the rest."""

from dataclasses import dataclass, field

from .document import Document


@dataclass(frozen=True)
class LabelFit:
    """How well one label of some rows was predicted."""

    rows: int
    # The rank correlation of predictions and labels: 1 is perfect and 0 is chance. None if all labels are equal.
    association: float | None
    noise: float  # The standard error of `association`, if the predictions were random.
    error: float  # The mean absolute error, in the label's units or in probability.
    trivial_error: float  # The same for the baseline.


@dataclass(frozen=True)
class TrainedSpan:
    """A span that a model may have learned from. Without a window, all the data is one span with no name.

    The first four fields are those of `Span` in formats/window.py.
    """

    name: str
    number: int
    day: str
    sha256: str
    split: str  # A hash of all that assigned its rows to splits, but for the cut-offs in time.
    # For each label, how well the span's held-out rows were predicted.
    fits: list[LabelFit] = field(default_factory=list)
    is_unusual: bool = False  # Whether it was predicted far worse than others when it was new.


class TrainingHistory(Document):
    """What decides which rows are new to a model, and so fair for comparing it with another."""

    FILE = "experience.json"

    spans: list[TrainedSpan]  # Some spans that earlier models were trained on, and then those of this model's window.
    starts: dict[str, float] = {}  # For a split by time: by split, the earliest time in eval and in test.
    ends: dict[str, float] = {}  # For a split by time: by the time column's name, the latest held-out time.
    learned_from_eval: bool = False  # Whether it was trained on the eval rows too, in folds.
