"""Packs many numeric columns into one vector feature."""

from collections.abc import Sequence

import numpy as np

from ..system.events import Note
from .features import Feature
from .rows import Rows, Slots


class VectorPacker:
    """Turns rows with the features of `source` into rows with those of `slots`.

    There each of the `vectors`, a float feature, replaces its `columns`, and takes the place of the first of them.
    """

    def __init__(self, source: Slots, vectors: Sequence[Feature]) -> None:
        self.vectors = tuple(vectors)
        by_first_column = {vector.columns[0]: vector for vector in vectors}
        packed = {column for vector in vectors for column in vector.columns}
        features = []
        # For each float slot, the source's slot that fills it, counting the float slots and then the int slots.
        float_sources: list[int] = []
        self._int_sources: list[int] = []
        for feature in source.features:
            if feature.name in by_first_column:
                vector = by_first_column[feature.name]
                features.append(vector)
                for column in vector.columns:
                    float_sources += source.number_slots(column)
            elif feature.name not in packed:
                features.append(feature)
                if feature.slot_kind == "float":
                    float_sources += source.number_slots(feature.name)
                elif feature.slot_kind == "int64":
                    self._int_sources += range(source[feature.name].start, source[feature.name].stop)
        self._float_sources = np.array(float_sources, np.int64)
        self.slots = Slots(features)

    def pack(self, rows: Rows) -> Rows:
        """The same rows with the features of `slots`. In a vector, a missing integer becomes NaN."""
        if not self.vectors:
            return rows
        numbers = np.concatenate([rows.floats, rows.ints])
        if not rows.has_int.all():
            numbers[len(rows.floats) :][~rows.has_int] = np.nan
        ints = rows.ints[self._int_sources]
        has_int = rows.has_int[self._int_sources]
        return Rows(numbers[self._float_sources], ints, has_int, rows.texts, rows.has_text, rows.lines)

    def notes(self) -> list[Note]:
        """A note for the user about each vector."""
        notes = []
        for vector in self.vectors:
            columns = f"{vector.columns[0]} to {vector.columns[-1]}"
            shape = "×".join(map(str, vector.shape))
            notes.append(Note(f"Packed {columns} as {vector.name!r}, {shape} (data.pack)."))
        return notes
