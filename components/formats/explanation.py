"""What explaining a model's answers needs to know of its training rows. It lies in the SavedModel's assets.extra."""

import os
from dataclasses import dataclass, field

from .document import Document


@dataclass(frozen=True)
class TypicalRow:
    """An everyday row of the model's inputs, and the values around it."""

    row: dict[str, list[float]]  # By input.
    # Only for a table with too many columns to try each: every number's range, and the commonest embedding rows.
    ranges: list[list[float]] = field(default_factory=list)
    common: list[list[int]] = field(default_factory=list)


class ShapleyBackground(Document):
    FILE = "explanation.json"

    typical: TypicalRow
    average: list[float]  # The training rows' mean output.
    centres: list[list[float]]  # For each column, its mean effect on each output, counted from the typical row.
    ranking: list[str]  # The columns, from the largest usual effect down.

    @classmethod
    def of_model(cls, folder: str) -> "ShapleyBackground | None":
        return cls.load(extra) if cls.is_in(extra := os.path.join(folder, "assets.extra")) else None
