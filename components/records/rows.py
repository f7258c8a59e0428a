"""The features of a table, and a batch of its rows held column by column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..system.private.numba_parts import kernel
from . import lists
from .features import Feature
from .kernels import copy_bytes, readonly_view
from .wire import FIELDS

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
            first = self.totals[feature.slot_kind]
            self.totals[feature.slot_kind] += feature.size
            self._slots[feature.name] = slice(first, first + feature.size)

    def __getitem__(self, name: str) -> slice:
        return self._slots[name]

    @cached_property
    def table(self) -> np.ndarray:
        """For kernels, a row for each feature.

        It holds the field number of its slots' kind, its first slot, its size, where its name is in `names` and how
        long that is, and for a list of varying length the field number of its items.
        """
        rows, at = [], 0
        for feature in self.features:
            length = len(feature.name.encode())
            listed = FIELDS[feature.kind] * feature.is_list
            rows.append((FIELDS[feature.slot_kind], self[feature.name].start, feature.size, at, length, listed))
            at += length
        return np.array(rows, np.int64).reshape(-1, 6)

    @property
    def names(self) -> np.ndarray:
        return readonly_view(self._names)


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
        return self.floats, self.ints, self.has_int, *binary_buffers(self.texts), self.has_text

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
        kind = slots.by_name[name].slot_kind
        if kind == "float":
            return ~np.isnan(self.floats[slots[name]])
        return (self.has_int if kind == "int64" else self.has_text)[slots[name]]

    def numbers(self, slots: Slots, name: str) -> np.ndarray:
        """A float or int64 feature as float64 with NaN for missing, with the shape (size, rows)."""
        assert not slots.by_name[name].is_list, "A list's numbers come from `items`."
        if slots.by_name[name].kind == "float":
            return self.floats[slots[name]]
        return np.where(self.has_int[slots[name]], self.ints[slots[name]], np.nan)

    def items(self, slots: Slots, name: str) -> tuple[pa.Array, np.ndarray]:
        """A list feature's items, as binary, float32 or int64, and their bounds. Row i has `bounds[i : i + 2]`.

        A missing list has no items, like an empty one. `present` tells them apart.
        """
        kind, (offsets, data) = slots.by_name[name].kind, binary_buffers(self.text(slots[name].start))
        bounds, start, end = np.empty(len(self) + 1, np.int64), int(offsets[0]), int(offsets[-1])
        lists.find_bounds(offsets, data, FIELDS[kind], bounds)
        floats = np.empty(bounds[-1] * (kind == "float"), np.float32)
        ints = np.empty(bounds[-1] * (kind != "float") + 1, np.int64)
        text = np.empty((end - start + 8) * (kind == "bytes"), np.uint8)
        lists.unpack(data, start, end, FIELDS[kind], (floats, ints, text))
        if kind == "bytes":
            return binary_array(ints.astype(np.int32), text), bounds
        return pa.array(floats if kind == "float" else ints[:-1]), bounds

    def lists(self, slots: Slots, name: str, is_fixed: bool = False) -> pa.Array:
        """A feature as TFX libraries take it: a list of values for each row, null where it is missing.

        If the schema says that its shape `is_fixed`, a missing vector of floats is all NaN, as in its record.
        """
        feature, at = slots.by_name[name], slots[name]
        present = self.present(slots, name).any(axis=0) | (is_fixed and feature.kind == "float" and bool(feature.shape))
        chosen = np.flatnonzero(present)
        offsets = np.concatenate([[0], np.cumsum(present)]) * feature.size
        if feature.is_list:
            values, offsets = self.items(slots, name)
            values = values.cast(pa.large_binary()) if feature.kind == "bytes" else values
        elif feature.kind == "bytes":
            cells = np.arange(at.start, at.stop) * len(self) + chosen[:, None]
            values = self.texts.take(cells.ravel()).cast(pa.large_binary())
        elif feature.kind == "float":
            values = pa.array(self.floats[at][:, chosen].T.ravel().astype(np.float32))
        else:
            values = pa.array(self.ints[at][:, chosen].T.ravel())
        return pa.LargeListArray.from_arrays(pa.array(offsets, mask=np.append(~present, False)), values)


def binary_buffers(cells: pa.BinaryArray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of an Arrow binary array, for a kernel."""
    if len(cells) == 0:
        return readonly_view(bytes(4), np.int32), readonly_view(b"")
    _, offsets, data = cells.buffers()
    return readonly_view(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1], readonly_view(data)


def binary_array(offsets: np.ndarray, data: np.ndarray) -> pa.BinaryArray:
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


@kernel
def _size(spans: np.ndarray) -> int:
    size = 0
    for cell in range(len(spans)):
        size += spans[cell, 1] - spans[cell, 0]
    return size


@kernel
def _gather(data: np.ndarray, spans: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    at = 0
    for cell in range(np.uint64(len(spans))):
        offsets[cell] = at
        at = copy_bytes(data, np.int64(spans[cell, 0]), np.int64(spans[cell, 1] - spans[cell, 0]), text, at)
    offsets[len(spans)] = at


def gather_cells(data: np.ndarray, spans: np.ndarray) -> pa.BinaryArray:
    """The cells of `data` whose starts and ends are on the last axis of `spans`."""
    spans = np.ascontiguousarray(spans).reshape(-1, 2)
    size = _size(spans)
    offsets, text = np.empty(len(spans) + 1, np.int32), np.empty(size + 8, np.uint8)
    _gather(data, spans, offsets, text)
    return binary_array(offsets, text[: offsets[-1]])


NO_TEXT = binary_array(np.zeros(1, np.int32), np.zeros(0, np.uint8))


def list_cells(items: pa.Array | np.ndarray, bounds: np.ndarray) -> pa.BinaryArray:
    """The cells that hold lists in `Rows`: the reverse of `Rows.items`. Text comes as Arrow's, numbers as NumPy's."""
    floats, ints, text = np.empty(0, np.float32), np.empty(0, np.int64), readonly_view(b"")
    if not isinstance(items, np.ndarray):
        kind, (starts, text) = "bytes", binary_buffers(items)
        ints = starts.astype(np.int64)
    elif items.dtype.kind == "f":
        kind, floats = "float", items.astype(np.float32)
    else:
        kind, ints = "int64", items.astype(np.int64)
    offsets, out = (
        np.empty(len(bounds), np.int32),
        np.empty(len(text) + 10 * len(items) + 6 * len(bounds) + 8, np.uint8),
    )
    lists.pack(bounds.astype(np.int64), FIELDS[kind], (floats, ints, text), offsets, out)
    return binary_array(offsets, out[: offsets[-1]])


def concatenate_rows(batches: Sequence[Rows], slots: Slots) -> Rows:
    if len(batches) == 1:
        return replace(batches[0], lines=None)

    def joined(part: str, kind: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.empty((slots.totals[kind], 0), dtype), *(getattr(rows, part) for rows in batches)], 1)

    texts = pa.concat_arrays([NO_TEXT, *(rows.text(slot) for slot in range(slots.totals["bytes"]) for rows in batches)])
    ints = joined("ints", "int64", np.int64), joined("has_int", "int64", bool)
    return Rows(joined("floats", "float", float), *ints, texts, joined("has_text", "bytes", bool))
