"""The error with which a check refuses rows to predict."""

from ..system.errors import DataError


class ColumnError(DataError):
    """The model would misread the values of `column`."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column
