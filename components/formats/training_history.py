"""Which rows a model may have learned from, and how it did on the others: `experience.json`, in its ModelBlessing."""

from dataclasses import dataclass, field

from .document import Document


@dataclass(frozen=True)
class LabelFit:
    """How well one label of some rows was predicted."""

    rows: int
    association: (
        float | None
    )  # Of the ranks of answers and labels: 1 is perfect and 0 is chance. None if no label differs.
    noise: float  # Its standard error under chance.
    error: float  # The mean distance from the label, in its units or in probability.
    trivial_error: float


@dataclass(frozen=True)
class TrainedSpan:
    """Without a window, all the data is one span with no name."""

    name: str
    number: int
    day: str
    sha256: str
    split: str  # A hash of all that assigned its rows to splits, but for the cut-offs in time.
    fits: list[LabelFit] = field(default_factory=list)  # On its held-out rows, for each label.
    is_unusual: bool = False  # Whether it was predicted far worse than others when it was new.


class TrainingHistory(Document):
    FILE = "experience.json"

    spans: list[TrainedSpan]  # Those of its window, after some that the models before it had.
    starts: dict[str, float] = {}  # Of a time split: the earliest time in eval and in test.
    ends: dict[str, float] = {}  # Of a time split: the latest held-out time, by the column's name.
    learned_from_eval: bool = False
