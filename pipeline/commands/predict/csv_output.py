"""Spells batches of predictions as CSV in which text stays text when a spreadsheet opens it."""

import re
from collections.abc import Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ....components.formats.spreadsheet import ESCAPED_PREFIXES, csv_line, escape_formula
from ....components.records.rows import binary_buffers

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_RISKY = "^[" + "".join(f"\\x{ord(start):02x}" for start in ESCAPED_PREFIXES) + "]"
# Kept cells are keys to join on, so phone numbers and handles stay. Only what could call a function or a program goes.
_FORMULA = r"(?s)^\s*(=|[-+@].*([\pL][\pL\d._]*\(|\|))"


class PredictionsCsv:
    """The first `kept` of the columns `names` hold the user's own cells."""

    def __init__(self, file: BinaryIO, names: Sequence[str], kept: int) -> None:
        self._file, self._kept = file, kept
        self.formulas = 0  # The kept cells that were escaped.
        header = (name if re.match(_NUMBER, name) else escape_formula(name) for name in names)
        file.write(f"{csv_line(header)}\n".encode())

    def write(self, batch: pa.Table) -> None:
        columns = [self._spelled(column, at < self._kept) for at, column in enumerate(batch.columns)]
        (lines,) = pc.binary_join_element_wise(pc.binary_join_element_wise(*columns, ","), "", "\n").chunks
        offsets, text = binary_buffers(lines)
        self._file.write(text[offsets[0] : offsets[-1]].data)

    def _spelled(self, column: pa.ChunkedArray, is_kept: bool) -> pa.ChunkedArray:
        """A number gets the fewest digits that read back as the same value of its type."""
        cells = column.cast(pa.string()).fill_null("")
        if not pa.types.is_string(column.type):
            return cells
        is_risky = pc.match_substring_regex(cells, _FORMULA if is_kept else _RISKY)
        if count := pc.sum(is_risky).as_py():
            self.formulas += count * is_kept
            is_risky = pc.and_not(is_risky, pc.match_substring_regex(cells, _NUMBER))
            cells = pc.if_else(is_risky, pc.binary_join_element_wise("'", cells, ""), cells)
        in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(cells, '[",\r\n]'), in_quotes, cells)
