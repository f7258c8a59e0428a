"""What a model takes and gives, as a user's own code is told it."""

from dataclasses import dataclass
from typing import Any

from typing_extensions import Self

from ..formats.preprocessing import (
    FIRST_VALUE_ROW,
    CategoricalInput,
    FittedLabel,
    NumericInput,
    Preprocessing,
    TokenBag,
    numbered_name,
)


def input_dtype(name: str) -> str:
    """That of the model's input matrix with this name. All but the numbers hold indexes."""
    if name == "numbers":
        return "float32"
    return "int32"


@dataclass(frozen=True)
class InputLayout:
    """A model's inputs, each in the order of its matrix's columns, and its labels."""

    numbers: tuple[NumericInput, ...]
    categories: tuple[CategoricalInput, ...]
    labels: list[FittedLabel]
    grid: tuple[int, ...] = ()  # The shape of the one vector or image, if that is all the input.
    bags: tuple[TokenBag, ...] = ()
    exposure: NumericInput | None = None  # That of `model.offset`. It follows the `numbers` in their matrix.

    @classmethod
    def of(cls, fitted: Preprocessing) -> Self:
        """The layout of what this preprocessing gives."""
        grid: tuple[int, ...] = ()
        for feature in fitted.inputs:
            is_only_input = fitted.used == [feature.name] and feature.size == len(fitted.numbers)
            if is_only_input and not (fitted.bags or fitted.lists):
                grid = feature.shape
        numbers = tuple(number for number in fitted.numbers if number is not fitted.offset)
        return cls(numbers, tuple(fitted.categories), fitted.labels, grid, tuple(fitted.bags), fitted.offset)

    @property
    def sources(self) -> dict[str, list[str]]:
        """By the name of each input matrix, the table's column that each of its columns comes from."""
        sources = {
            "numbers": [number.feature for number in (*self.numbers, self.exposure) if number],
            "categories": [category.feature for category in self.categories],
        }
        for index, bag in enumerate(self.bags):
            sources[numbered_name("tokens", index)] = [bag.feature] * bag.width
        return {name: columns for name, columns in sources.items() if columns}

    @property
    def columns(self) -> dict[str, dict[str, list[int]]]:
        """Where each of the table's columns lies among the inputs, as in `{"age": {"numbers": [0, 7]}}`."""
        places: dict[str, dict[str, list[int]]] = {}
        for name, columns in self.sources.items():
            for index, column in enumerate(columns):
                places.setdefault(column, {}).setdefault(name, []).append(index)
        return places

    @property
    def embedding_rows(self) -> int:
        """The rows of the embedding that the categories share."""
        return sum(category.size + FIRST_VALUE_ROW for category in self.categories)

    @property
    def outputs(self) -> int:
        """The model's outputs, for all labels together."""
        return sum(label.outputs for label in self.labels)

    def keras_inputs(self) -> dict[str, Any]:
        """A new `keras.Input` for each input matrix, by name."""
        import keras

        return {
            name: keras.Input((len(columns),), dtype=input_dtype(name), name=name)
            for name, columns in self.sources.items()
        }
