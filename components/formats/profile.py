"""What the training rows showed of one input. A model carries it, so new rows are checked wherever it is served."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StoredProfile:
    """The training profile of one input."""

    missing: float  # The share of its cells that are missing.
    count: int = 0  # How many finite numbers it has. The next three describe them, a vector's elements pooled.
    low: float = 0.0
    high: float = 0.0
    mean: float = 0.0
    has_infinity: bool = False
    is_sparse: bool = False  # Nearly all numbers are 0, so the few others say little of how large one can be.
    unknown: float | None = None  # With a vocabulary, the expected share of unknown values in data like training's.
    has_misfits: bool = False  # Some cells are not the list of numbers that the others are.
