"""Writes batches of predictions as CSV in which text stays text when a spreadsheet opens it."""

import re
from collections.abc import Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ....components.formats.spreadsheet import ESCAPED_PREFIXES, csv_line, escape_formula
from ....components.records.rows import binary_buffers

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_ESCAPED_START = "^[" + "".join(f"\\x{ord(start):02x}" for start in ESCAPED_PREFIXES) + "]"
# Kept cells are keys to join on, so phone numbers and handles stay. Only what could call a function or a program goes.
_FORMULA = r"(?s)^\s*(=|[-+@].*([\pL][\pL\d._]*\(|\|))"


class PredictionsCsv:
    """Writes a header and then batches to an open file. The first `kept` of the columns `names` are the user's own."""

    def __init__(self, file: BinaryIO, names: Sequence[str], kept: int) -> None:
        self._file = file
        self._kept = kept
        self.formulas = 0  # How many of the user's cells were escaped.
        file.write(f"{csv_line(map(_header_cell, names))}\n".encode())

    def write(self, batch: pa.Table) -> None:
        """Adds a line for each row. The batch's columns must have one chunk each."""
        columns = [self._as_cells(column, index < self._kept) for index, column in enumerate(batch.columns)]
        rows = pc.binary_join_element_wise(*columns, ",")
        (lines,) = pc.binary_join_element_wise(rows, "", "\n").chunks
        offsets, text = binary_buffers(lines)
        self._file.write(text[offsets[0] : offsets[-1]].data)

    def _as_cells(self, column: pa.ChunkedArray, is_kept: bool) -> pa.ChunkedArray:
        """The column as CSV text. A null is empty, and a number gets the fewest digits that read back the same."""
        cells = column.cast(pa.string()).fill_null("")
        if not pa.types.is_string(column.type):
            return cells
        if is_kept:
            needs_escape = pc.match_substring_regex(cells, _FORMULA)
        else:
            needs_escape = pc.match_substring_regex(cells, _ESCAPED_START)
        count = pc.sum(needs_escape).as_py()
        if count:
            if is_kept:
                self.formulas += count
            needs_escape = pc.and_not(needs_escape, pc.match_substring_regex(cells, _NUMBER))
            cells = pc.if_else(needs_escape, pc.binary_join_element_wise("'", cells, ""), cells)
        in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(cells, '[",\r\n]'), in_quotes, cells)


def _header_cell(name: str) -> object:
    if re.match(_NUMBER, name):
        return name
    return escape_formula(name)
