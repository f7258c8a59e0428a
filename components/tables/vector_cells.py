"""Reads a model's vectors from cells of text such as `[0.1, 0.2]`, in a file to predict for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..records.features import ColumnFormat, Feature
from ..records.rows import NO_TEXT, Rows, Slots
from ..system.wording import quoted
from . import names
from .csv.cells import read_cells
from .csv.layout import read_layout
from .csv.literals import TYPED_MISSING
from .options import ReadOptions
from .sources import SourceFile
from .table import BadRow, FileRange, ReadFindings, TableNeeds, TableReader

_NUMBER = ColumnFormat("", "float", TYPED_MISSING, settled=True)


def need_vector_as_column(needs: TableNeeds, vector: Feature, column: ColumnFormat) -> TableNeeds:
    """Asks for `column` in place of a column for each of the vector's elements."""
    elements = set(vector.columns)
    trained = {name: own for name, own in (needs.trained or {}).items() if name not in elements}
    return replace(needs, trained=trained | {vector.name: column})


def as_headed(sources: Sequence[SourceFile], options: ReadOptions, needs: TableNeeds) -> TableNeeds:
    """Asks for text where a CSV's header has a vector's own name, and not those of its elements."""
    layouts = (read_layout(source, options, needs) for source in sources if needs.vectors)
    header = next((layout.names for layout in layouts if layout), ())
    for vector in needs.vectors:
        if names.find(vector.name, header) and not names.find(vector.columns[0], header):
            needs = need_vector_as_column(needs, vector, ColumnFormat(vector.name, "text"))
    return needs


@dataclass(frozen=True)
class VectorCellReader:
    reader: TableReader
    vectors: Sequence[Feature]  # Those that `reader` gives as text.
    file_names: Sequence[str]

    @cached_property
    def slots(self) -> Slots:
        added = {vector.name: Feature(vector.name, "float", vector.shape) for vector in self.vectors}
        return Slots([*(one for one in self.reader.slots.features if one.name not in added), *added.values()])

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        source = self.reader.slots
        kept = [at for at in range(source.totals["bytes"]) if all(source[one.name].start != at for one in self.vectors)]
        for rows in self.reader.read(span, findings):
            floats, faults = [rows.floats], dict[int, str]()
            for vector in self.vectors:
                cells, is_given = rows.text(source[vector.name].start), rows.present(source, vector.name)[0]
                values, fits = _parsed(cells, vector.size)
                floats.append(values)
                for row in np.flatnonzero(is_given & ~fits).tolist():
                    cell = quoted(cells[row].as_py())
                    faults[row] = f"in column {vector.name!r}, {cell} is not {vector.size:,} numbers"
            for row in sorted(faults):
                line = 0 if rows.lines is None else int(rows.lines[row])
                findings.reject(BadRow(self.file_names[span.file], line, faults[row], "Write it like [0.1, 0.2]."))
            texts = pa.concat_arrays([NO_TEXT, *map(rows.text, kept)])
            rows = replace(rows, floats=np.concatenate(floats), texts=texts, has_text=rows.has_text[kept])
            yield rows.take(np.delete(np.arange(len(rows)), list(faults))) if faults else rows


def _parsed(cells: pa.BinaryArray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Values with the shape (size, rows), and which cells hold that many."""
    import pyarrow.compute as pc

    inner = pc.ascii_trim(cells.view(pa.string()), "[](){} \t\r\n")
    lists = pc.split_pattern_regex(inner, r"\s*[,;|]\s*|\s+")
    fits = pc.list_value_length(lists).to_numpy() == size
    read = read_cells(lists.filter(pa.array(fits)).flatten().view(pa.binary()), _NUMBER)
    values = np.full((len(cells), size), np.nan)
    values[fits] = read.values.reshape(-1, size)
    if read.bad is not None:
        fits[fits.copy()] = ~read.bad.reshape(-1, size).any(axis=1)
    return values.T, fits | (pc.binary_length(inner).to_numpy() == 0)
