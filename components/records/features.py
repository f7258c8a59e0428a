"""What a table's columns are, and the formats in which its source wrote them. Importing this loads nothing heavy.

Both classes are stored as JSON, so their fields keep their names.
"""

import math
from dataclasses import dataclass
from typing import Literal

FeatureType = Literal["integer", "float", "boolean", "text", "date", "time"]
KINDS = {"integer": "int64", "boolean": "int64", "date": "int64", "time": "int64", "float": "float", "text": "bytes"}


@dataclass(frozen=True)
class Feature:
    """A column as the records hold it: a single value, a vector of fixed `shape`, or a list."""

    name: str
    type: FeatureType
    shape: tuple[int, ...] = ()
    columns: tuple[str, ...] = ()  # The columns that were packed into it, if any.
    unused: str = ""  # Why it is no model input, such as "a row index".
    is_list: bool = False  # Each row has any number of values of the type. Then there is no shape.

    @property
    def kind(self) -> str:
        """The list that holds it in a `tf.train.Example`: float, int64 or bytes."""
        return KINDS[self.type]

    @property
    def slot_kind(self) -> str:
        """The array that holds it in `Rows`. There a list is one cell of bytes."""
        return "bytes" if self.is_list else self.kind

    @property
    def size(self) -> int:
        """How many slots it takes in `Rows`: a vector's number of values, or else 1."""
        return math.prod(self.shape)

    @property
    def description(self) -> str:
        """Its size and type, for a message."""
        if self.is_list:
            return f"a list of type {self.type}"
        return f"{self.size} of type {self.type}"

    @property
    def is_scalar(self) -> bool:
        """Whether it has one value in a row, and is neither a vector nor a list."""
        return not (self.shape or self.is_list)


@dataclass(frozen=True)
class ColumnFormat:
    """How a source writes the cells of a column: all that a reader needs to parse them."""

    name: str
    type: FeatureType | Literal["empty"]  # "empty": no value has been seen yet.
    missing: tuple[str, ...] = ()  # The texts that mark a missing cell.
    missing_numbers: tuple[float, ...] = ()  # Compared by value, so that -200 also means -200,0.
    decimal: str = "."  # Empty for integers in which neither a point nor a comma has been seen.
    unit: str = ""
    orders: tuple[str, ...] = ("",)  # Of day, month and year. There are several until a date tells them apart.
    settled: bool = False  # The type is final: a cell that does not fit is a bad cell, and no reason to infer it again.
    form: str = ""  # The name of a rarer cell format, such as "months".
    latest_year: int = 2068  # Two-digit years stand for the hundred years that end with it.
    is_list: bool = False  # As in `Feature`. The rest then describes the items.
    shape: tuple[int, ...] = ()  # Of a column whose cells are vectors.
    # While a table is read, a bit for each kind of cell that would change this format. `csv.cells` defines them.
    checks: int = 0
    undecided: bool = False  # While a table is read: the format is chosen again, from all the column's distinct cells.

    @property
    def expected(self) -> str:
        """What a cell should be, for a message, such as "a date in the order dmy"."""
        if self.type == "integer":
            description = "an integer"
        elif self.type == "float" and self.decimal == ",":
            description = "a number with a decimal comma"
        elif self.type == "float":
            description = "a number"
        elif self.type == "boolean":
            description = "a boolean"
        elif self.type == "time":
            description = "a time of day"
        elif self.form == "months":
            description = "a month"
        elif self.form.startswith("unix_"):
            description = f"a Unix time in {self.form.removeprefix('unix_')}"
        elif self.orders[0]:
            description = f"a date in the order {self.orders[0]}"
        else:
            description = "a date"
        if self.unit:
            description += f" in {self.unit}"
        return description
