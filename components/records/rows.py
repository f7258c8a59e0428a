"""The features of a table, and a batch of its rows held column by column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..system.private.numba_parts import kernel
from . import lists
from .features import Feature
from .kernels import copy_bytes, readonly_view
from .wire import FIELDS

Arrays = tuple[np.ndarray, ...]

# The columns of `Slots.table`. Kinds are numbered as in `wire.FIELDS`.
KIND = 0  # Of the feature's slots.
FIRST_SLOT = 1
SIZE = 2  # How many slots it has.
NAME_START = 3  # In `Slots.names`.
NAME_LENGTH = 4
ITEM_KIND = 5  # Of the items of a list of varying length. 0 for any other feature.


class Slots:
    """Where each feature's values lie in `Rows`.

    A slot holds one value of every row. `Rows` has an array of slots for each kind (float, int64 and bytes), and a
    feature takes `size` neighbouring slots in the array of its kind. `slots[name]` is the slice of them.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = tuple(features)
        self.by_name = {feature.name: feature for feature in features}
        self.totals = {"float": 0, "int64": 0, "bytes": 0}  # How many slots there are of each kind.
        self._names = "".join(feature.name for feature in features).encode() + bytes(8)  # Kernels load 8 at a time.
        self._slices: dict[str, slice] = {}
        for feature in features:
            first = self.totals[feature.slot_kind]
            self.totals[feature.slot_kind] += feature.size
            self._slices[feature.name] = slice(first, first + feature.size)

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]

    def number_slots(self, name: str) -> range:
        """A numeric feature's slots, where the int slots are numbered after the float slots."""
        shift = 0
        if self.by_name[name].kind == "int64":
            shift = self.totals["float"]
        return range(self[name].start + shift, self[name].stop + shift)

    def renamed(self, names: Mapping[str, str]) -> "Slots":
        """The same slots, in which the features that are keys of `names` have its values as names."""
        return Slots([replace(feature, name=names.get(feature.name, feature.name)) for feature in self.features])

    @property
    def width(self) -> int:
        """How many slots there are of all kinds together."""
        return sum(self.totals.values())

    @cached_property
    def table(self) -> np.ndarray:
        """For kernels: an int64 row for each feature, with the columns from `KIND` to `ITEM_KIND`."""
        table = []
        name_start = 0
        for feature in self.features:
            name_length = len(feature.name.encode())
            first_slot = self[feature.name].start
            item_kind = FIELDS[feature.kind] if feature.is_list else 0
            table.append((FIELDS[feature.slot_kind], first_slot, feature.size, name_start, name_length, item_kind))
            name_start += name_length
        return np.array(table, np.int64).reshape(-1, 6)

    @property
    def names(self) -> np.ndarray:
        """For kernels: the bytes of the features' names, end to end."""
        return readonly_view(self._names)


@dataclass
class Rows:
    """A batch of rows. Every array has the shape (slots, rows), and `Slots` says which slots are a feature's."""

    floats: np.ndarray  # float64; NaN is missing
    ints: np.ndarray  # int64
    has_int: np.ndarray  # bool
    texts: pa.BinaryArray  # The (slots, rows) cells, flattened.
    has_text: np.ndarray  # bool
    lines: np.ndarray | None = None  # Each row's line in its file, where known.
    # What `KnownValues.find_in` has found. Checking a batch and predicting it look up the same cells.
    found: dict[object, np.ndarray] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return self.floats.shape[1]

    @property
    def arrays(self) -> Arrays:
        """For kernels: `floats`, `ints`, `has_int`, the offsets and the bytes of `texts`, and `has_text`."""
        return self.floats, self.ints, self.has_int, *binary_buffers(self.texts), self.has_text

    @property
    def text_bytes(self) -> int:
        """The size of all the text cells together."""
        offsets, _ = binary_buffers(self.texts)
        return int(offsets[-1] - offsets[0])

    def take(self, chosen: np.ndarray) -> "Rows":
        """A copy of the rows at the indexes `chosen`, in that order."""
        cells = np.arange(len(self.has_text))[:, None] * len(self) + chosen
        return Rows(
            floats=self.floats.take(chosen, axis=1),
            ints=self.ints.take(chosen, axis=1),
            has_int=self.has_int.take(chosen, axis=1),
            texts=self.texts.take(cells.ravel()),
            has_text=self.has_text.take(chosen, axis=1),
            lines=None if self.lines is None else self.lines[chosen],
        )

    def text(self, slot: int) -> pa.BinaryArray:
        """One slot's cells. Where `has_text` is false, a cell holds whatever marked it as missing."""
        return self.texts.slice(slot * len(self), len(self))

    def present(self, slots: Slots, name: str) -> np.ndarray:
        """Which of a feature's values are not missing, with the shape (size, rows)."""
        kind = slots.by_name[name].slot_kind
        if kind == "float":
            return ~np.isnan(self.floats[slots[name]])
        if kind == "int64":
            return self.has_int[slots[name]]
        return self.has_text[slots[name]]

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
        kind = slots.by_name[name].kind
        offsets, data = binary_buffers(self.text(slots[name].start))
        start = int(offsets[0])
        end = int(offsets[-1])
        bounds = np.empty(len(self) + 1, np.int64)
        lists.find_bounds(offsets, data, FIELDS[kind], bounds)
        count = bounds[-1]
        # The kernel takes all three arrays, and fills those that the kind needs.
        floats = np.empty(count, np.float32)
        ints = np.empty(count + 1, np.int64)
        text = np.empty(end - start + 8, np.uint8)
        lists.unpack(data, start, end, FIELDS[kind], (floats, ints, text))
        if kind == "bytes":
            return binary_array(ints.astype(np.int32), text), bounds
        if kind == "float":
            return pa.array(floats), bounds
        return pa.array(ints[:count]), bounds

    def lists(self, slots: Slots, name: str, is_fixed: bool = False) -> pa.Array:
        """A feature as TFX libraries take it: a list of values for each row, null where it is missing.

        If the schema says that its shape `is_fixed`, a missing vector of floats is all NaN, as in its record.
        """
        feature = slots.by_name[name]
        feature_slots = slots[name]
        is_present = self.present(slots, name).any(axis=0)
        if is_fixed and feature.kind == "float" and feature.shape:
            is_present[:] = True
        chosen = np.flatnonzero(is_present)
        offsets = np.concatenate([[0], np.cumsum(is_present)]) * feature.size
        if feature.is_list:
            values, offsets = self.items(slots, name)
        elif feature.kind == "bytes":
            cells = np.arange(feature_slots.start, feature_slots.stop) * len(self) + chosen[:, None]
            values = self.texts.take(cells.ravel())
        elif feature.kind == "float":
            values = pa.array(self.floats[feature_slots][:, chosen].T.ravel().astype(np.float32))
        else:
            values = pa.array(self.ints[feature_slots][:, chosen].T.ravel())
        if feature.kind == "bytes":
            values = values.cast(pa.large_binary())
        # A null offset makes that row's list null.
        return pa.LargeListArray.from_arrays(pa.array(offsets, mask=np.append(~is_present, False)), values)


def binary_buffers(cells: pa.BinaryArray) -> tuple[np.ndarray, np.ndarray]:
    """The int32 offsets and the bytes of an Arrow binary array, for a kernel. The first offset need not be 0."""
    if len(cells) == 0:
        return readonly_view(bytes(4), np.int32), readonly_view(b"")
    _, offsets, data = cells.buffers()
    return readonly_view(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1], readonly_view(data)


def binary_array(offsets: np.ndarray, data: np.ndarray) -> pa.BinaryArray:
    """An Arrow array over int32 `offsets` and bytes, with no copy: the reverse of `binary_buffers`."""
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


@kernel
def _total_length(bounds: np.ndarray) -> int:
    total = 0
    for cell in range(len(bounds)):
        total += bounds[cell, 1] - bounds[cell, 0]
    return total


@kernel
def _gather(data: np.ndarray, bounds: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    """Copies the cells that `bounds` marks in `data` to `text`, end to end, and fills their `offsets`."""
    position = 0
    for cell in range(np.uint64(len(bounds))):
        offsets[cell] = position
        length = np.int64(bounds[cell, 1] - bounds[cell, 0])
        position = copy_bytes(data, np.int64(bounds[cell, 0]), length, text, position)
    offsets[len(bounds)] = position


def gather_cells(data: np.ndarray, bounds: np.ndarray) -> pa.BinaryArray:
    """A flat copy of the cells of `data` whose starts and ends are on the last axis of `bounds`."""
    bounds = np.ascontiguousarray(bounds).reshape(-1, 2)
    offsets = np.empty(len(bounds) + 1, np.int32)
    text = np.empty(_total_length(bounds) + 8, np.uint8)
    _gather(data, bounds, offsets, text)
    return binary_array(offsets, text[: offsets[-1]])


NO_TEXT = binary_array(np.zeros(1, np.int32), np.zeros(0, np.uint8))  # The `texts` of rows that have none.


def list_cells(items: pa.Array | np.ndarray, bounds: np.ndarray) -> pa.BinaryArray:
    """The cells that hold lists in `Rows`: the reverse of `Rows.items`. Text comes as Arrow's, numbers as NumPy's."""
    floats = np.empty(0, np.float32)
    ints = np.empty(0, np.int64)
    text = readonly_view(b"")
    if not isinstance(items, np.ndarray):
        kind = "bytes"
        text_offsets, text = binary_buffers(items)
        ints = text_offsets.astype(np.int64)
    elif items.dtype.kind == "f":
        kind = "float"
        floats = items.astype(np.float32)
    else:
        kind = "int64"
        ints = items.astype(np.int64)
    offsets = np.empty(len(bounds), np.int32)
    # A varint takes at most 10 bytes, a tag with a length 6, and the last store may overrun by 8.
    out = np.empty(len(text) + 10 * len(items) + 6 * len(bounds) + 8, np.uint8)
    lists.pack(bounds.astype(np.int64), FIELDS[kind], (floats, ints, text), offsets, out)
    return binary_array(offsets, out[: offsets[-1]])


def concatenate_rows(batches: Sequence[Rows], slots: Slots) -> Rows:
    """The rows of any number of batches as one, in order and without their `lines`."""
    if len(batches) == 1:
        return replace(batches[0], lines=None)

    def join(arrays: list[np.ndarray], kind: str, dtype: type) -> np.ndarray:
        no_rows: np.ndarray = np.empty((slots.totals[kind], 0), dtype)
        return np.concatenate([no_rows, *arrays], axis=1)

    texts = [NO_TEXT]
    for slot in range(slots.totals["bytes"]):
        texts += [rows.text(slot) for rows in batches]
    return Rows(
        floats=join([rows.floats for rows in batches], "float", float),
        ints=join([rows.ints for rows in batches], "int64", np.int64),
        has_int=join([rows.has_int for rows in batches], "int64", bool),
        texts=pa.concat_arrays(texts),
        has_text=join([rows.has_text for rows in batches], "bytes", bool),
    )
