"""What a table's columns are, and how its source spelled them. Importing this loads nothing heavy."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Literal

FeatureType = Literal["integer", "float", "boolean", "text", "date", "time"]
KINDS = {"integer": "int64", "boolean": "int64", "date": "int64", "time": "int64", "float": "float", "text": "bytes"}


@dataclass(frozen=True)
class Feature:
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
        return math.prod(self.shape)


@dataclass(frozen=True)
class ColumnFormat:
    name: str
    type: FeatureType | Literal["empty"]  # "empty": no value has been seen yet.
    missing: tuple[str, ...] = ()
    missing_numbers: tuple[float, ...] = ()  # Compared by value, so that -200 also means -200,0.
    decimal: str = "."  # Empty for integers in which neither a point nor a comma has been seen.
    unit: str = ""
    orders: tuple[str, ...] = ("",)  # Of day, month and year. There are several until a date tells them apart.
    settled: bool = False  # A cell that does not fit is a bad cell, and no reason to infer the type again.
    form: str = ""  # A rarer way to write the cells, of those in tables/csv/column_formats.py.
    latest_year: int = 2068  # Two-digit years stand for the hundred years that end with it.
    is_list: bool = False  # As in `Feature`. The rest then describes the items.
    shape: tuple[int, ...] = ()  # Of a column whose cells are vectors.

    @property
    def spelling(self) -> "ColumnFormat":
        """Equal for all columns whose cells can be read together."""
        return dataclasses.replace(self, name="")

    @property
    def expected(self) -> str:
        """What a cell should be, for a message."""
        order = f" in the order {self.orders[0]}" if self.orders[0] else ""
        mark = " with a decimal comma" if self.decimal == "," else ""
        kinds = {"integer": "an integer", "float": f"a number{mark}", "boolean": "a boolean", "time": "a time of day"}
        unit = f" in {self.unit}" if self.form and self.unit else ""
        return kinds.get(self.type, "a month" if self.form == "months" else f"a date{order}") + unit
