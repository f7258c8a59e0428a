"""Writes CSV in which a user's text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable

ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def escape_formula(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and cell.startswith(ESCAPED_PREFIXES) else cell


def csv_line(cells: Iterable[object]) -> str:
    """The cells, quoted where they need it, with no line end."""
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
