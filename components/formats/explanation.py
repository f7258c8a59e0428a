"""What Shapley values need to know of the training rows: `explanation.json`, in the SavedModel's assets.extra."""

import os
from dataclasses import dataclass, field

from .document import Document


@dataclass(frozen=True)
class TypicalRow:
    """A typical row of the model's inputs, and the values around it."""

    row: dict[str, list[float]]  # By the name of the model's input.
    # The next two are set only for a table with too many columns to try each.
    ranges: list[list[float]] = field(default_factory=list)  # The range of each number.
    common: list[list[int]] = field(default_factory=list)  # The commonest embedding rows of each category.


class ShapleyBackground(Document):
    """The reference against which a prediction is explained."""

    FILE = "explanation.json"

    typical: TypicalRow  # The row whose values stand in for absent columns.
    average: list[float]  # The training rows' mean output.
    centres: list[list[float]]  # For each column, its mean Shapley value for each output, against the typical row.
    ranking: list[str]  # The columns, from the largest usual Shapley value down.

    @classmethod
    def of_model(cls, folder: str) -> "ShapleyBackground | None":
        """Reads it from a SavedModel's folder. None if the model has none."""
        extra = os.path.join(folder, "assets.extra")
        if not cls.is_in(extra):
            return None
        return cls.load(extra)
