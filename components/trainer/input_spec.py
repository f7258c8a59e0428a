"""What a built-in model takes and gives."""

from dataclasses import dataclass

import numpy as np

from ..feeding.layout import InputLayout
from .feature_crosses import CrossRows, FeatureCross, cross_rows, embedding_row_count


@dataclass(frozen=True)
class InputSpec(InputLayout):
    """The inputs' layout, with the feature crosses that the default model adds to it."""

    crosses: tuple[FeatureCross, ...] = ()

    @property
    def is_image(self) -> bool:
        """Whether the only input has two dimensions or more."""
        return len(self.grid) > 1

    @property
    def measured(self) -> list[int]:
        """The indexes of the numbers that hold values, and are no flags for missing ones."""
        return [index for index, number in enumerate(self.numbers) if number.method != "is_missing"]

    @property
    def missing_flags(self) -> dict[int, int]:
        """By the index of each number that some training row lacks, the index of the flag that says so."""
        places = {(self.numbers[index].feature, self.numbers[index].element): index for index in self.measured}
        flags = {}
        for index, number in enumerate(self.numbers):
            if number.method == "is_missing" and (number.feature, number.element) in places:
                flags[places[number.feature, number.element]] = index
        return flags

    @property
    def embedding_rows(self) -> int:
        """The rows of the embedding that the categories and their crosses share."""
        return embedding_row_count(self.categories, self.crosses)

    @property
    def cross_rows(self) -> CrossRows:
        """How the crosses' rows of that embedding follow from the categories'."""
        return cross_rows(self.categories, self.crosses)

    def tree_columns(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, and the categories' and crosses' embedding rows, of rows that are laid out as in a block."""
        start = len(self.numbers) + int(bool(self.exposure))
        categories = matrix[:, start : start + len(self.categories)]
        return matrix[:, : len(self.numbers)], self.cross_rows.appended_to(categories)
