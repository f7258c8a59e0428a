"""The features of a table, and a batch of its rows held column by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from .features import Feature
from .kernels import view

Arrays = tuple[np.ndarray, ...]


class Slots:
    """Where each feature's values lie in `Rows`: a run of `size` slots among those of its kind."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = tuple(features)
        self.by_name = {feature.name: feature for feature in features}
        self.totals = {"float": 0, "int64": 0, "bytes": 0}
        self._names = "".join(feature.name for feature in features).encode() + bytes(8)
        self._slots: dict[str, slice] = {}
        for feature in features:
            first = self.totals[feature.kind]
            self.totals[feature.kind] += feature.size
            self._slots[feature.name] = slice(first, first + feature.size)

    def __getitem__(self, name: str) -> slice:
        return self._slots[name]

    @cached_property
    def table(self) -> np.ndarray:
        """For kernels, a row for each feature: its list's field number, first slot, size, and its name in `names`."""
        number = {"bytes": 1, "float": 2, "int64": 3}
        rows, at = [], 0
        for feature in self.features:
            length = len(feature.name.encode())
            rows.append((number[feature.kind], self[feature.name].start, feature.size, at, length))
            at += length
        return np.array(rows, np.int64).reshape(-1, 5)

    @property
    def names(self) -> np.ndarray:
        return view(self._names)


@dataclass
class Rows:
    """A batch of rows. Every array has the shape (slots, rows)."""

    floats: np.ndarray  # float64; NaN is missing
    ints: np.ndarray  # int64
    has_int: np.ndarray  # bool
    texts: pa.BinaryArray  # The (slots, rows) cells, flattened.
    has_text: np.ndarray  # bool
    lines: np.ndarray | None = None  # Each row's line in its file, where known.

    def __len__(self) -> int:
        return self.floats.shape[1]

    @property
    def arrays(self) -> Arrays:
        """For kernels: `floats`, `ints`, `has_int`, the offsets and the bytes of `texts`, and `has_text`."""
        return self.floats, self.ints, self.has_int, *buffers(self.texts), self.has_text

    def take(self, chosen: np.ndarray) -> "Rows":
        cells = np.arange(len(self.has_text))[:, None] * len(self) + chosen
        arrays = (self.floats, self.ints, self.has_int, self.has_text)
        floats, ints, has_int, has_text = (array.take(chosen, axis=1) for array in arrays)
        lines = None if self.lines is None else self.lines[chosen]
        return Rows(floats, ints, has_int, self.texts.take(cells.ravel()), has_text, lines)

    def text(self, slot: int) -> pa.BinaryArray:
        """One slot's cells. Those that `has_text` denies hold whatever marked them as missing."""
        return self.texts.slice(slot * len(self), len(self))

    def present(self, slots: Slots, name: str) -> np.ndarray:
        """Which of a feature's values are there, with the shape (size, rows)."""
        kind = slots.by_name[name].kind
        if kind == "float":
            return ~np.isnan(self.floats[slots[name]])
        return (self.has_int if kind == "int64" else self.has_text)[slots[name]]

    def numbers(self, slots: Slots, name: str) -> np.ndarray:
        """A float or int64 feature as float64 with NaN for missing, with the shape (size, rows)."""
        if slots.by_name[name].kind == "float":
            return self.floats[slots[name]]
        return np.where(self.has_int[slots[name]], self.ints[slots[name]], np.nan)

    def lists(self, slots: Slots, name: str) -> pa.Array:
        """A feature as TFX libraries take it: a list of values for each row, null where it is missing."""
        feature, at = slots.by_name[name], slots[name]
        present = self.present(slots, name).any(axis=0)
        chosen = np.flatnonzero(present)
        if feature.kind == "bytes":
            cells = np.arange(at.start, at.stop) * len(self) + chosen[:, None]
            values = self.texts.take(cells.ravel()).cast(pa.large_binary())
        elif feature.kind == "float":
            values = pa.array(self.floats[at][:, chosen].T.ravel().astype(np.float32))
        else:
            values = pa.array(self.ints[at][:, chosen].T.ravel())
        offsets = np.concatenate([[0], np.cumsum(present)]) * feature.size
        return pa.LargeListArray.from_arrays(pa.array(offsets, mask=np.append(~present, False)), values)


def buffers(cells: pa.BinaryArray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of an Arrow binary array, for a kernel."""
    if len(cells) == 0:
        return view(bytes(4), np.int32), view(b"")
    _, offsets, data = cells.buffers()
    return view(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1], view(data)


def binary_array(offsets: np.ndarray, data: np.ndarray) -> pa.BinaryArray:
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


NO_TEXT = binary_array(np.zeros(1, np.int32), np.zeros(0, np.uint8))


def concatenate(batches: Sequence[Rows], slots: Slots) -> Rows:
    def joined(part: str, kind: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.empty((slots.totals[kind], 0), dtype), *(getattr(rows, part) for rows in batches)], 1)

    texts = pa.concat_arrays([NO_TEXT, *(rows.text(slot) for slot in range(slots.totals["bytes"]) for rows in batches)])
    ints = joined("ints", "int64", np.int64), joined("has_int", "int64", bool)
    return Rows(joined("floats", "float", float), *ints, texts, joined("has_text", "bytes", bool))
