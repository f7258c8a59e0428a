"""Packs many numeric columns into one vector feature."""

from collections.abc import Sequence

import numpy as np

from ..system.events import Note
from .features import Feature
from .rows import Rows, Slots


class VectorPacker:
    """Turns rows with the features of `source` into rows where each of `vectors` replaces its columns."""

    def __init__(self, source: Slots, vectors: Sequence[Feature]) -> None:
        self._source, self.vectors = source, tuple(vectors)
        first = {vector.columns[0]: vector for vector in vectors}
        packed = {column for vector in vectors for column in vector.columns}
        self.slots = Slots([first.get(f.name, f) for f in source.features if f.name in first or f.name not in packed])
        # For each float slot and each int slot that is left, the slot that fills it: floats first, then ints.
        floats: list[int] = []
        self._ints: list[int] = []
        for feature in self.slots.features:
            for name in feature.columns if feature in self.vectors else [feature.name]:
                places = range(source[name].start, source[name].stop)
                if feature.slot_kind == "float":
                    shift = source.totals["float"] * (source.by_name[name].kind == "int64")
                    floats += [place + shift for place in places]
                elif feature.slot_kind == "int64":
                    self._ints += places
        self._floats = np.array(floats, np.int64)

    def pack(self, rows: Rows) -> Rows:
        if not self.vectors:
            return rows
        numbers = np.concatenate([rows.floats, rows.ints])
        if not rows.has_int.all():
            numbers[len(rows.floats) :][~rows.has_int] = np.nan
        ints = rows.ints[self._ints], rows.has_int[self._ints]
        return Rows(numbers[self._floats], *ints, rows.texts, rows.has_text, rows.lines)

    def notes(self) -> list[Note]:
        spans = ((one.columns[0], one.columns[-1], one.name, "×".join(map(str, one.shape))) for one in self.vectors)
        return [Note(f"Packed {first} to {last} as {name!r}, {size} (data.pack).") for first, last, name, size in spans]
