"""Writes CSV in which a user's text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable

# What starts a formula, the white space that may come before one, and the escape itself, so that it can be undone.
ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def escape_formula(cell: object) -> object:
    """Puts a `'` before a text that starts with one of `ESCAPED_PREFIXES`. Any other cell is returned as it is."""
    if isinstance(cell, str) and cell.startswith(ESCAPED_PREFIXES):
        return "'" + cell
    return cell


def csv_line(cells: Iterable[object]) -> str:
    """The cells, quoted where they need it, with no line end."""
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
