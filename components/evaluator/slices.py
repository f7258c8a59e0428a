"""Cuts rows into slices by a column's values, or by ranges of a column that has many."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from ..formats.preprocessing import Preprocessing
from ..records.features import Feature
from ..records.rows import Rows, Slots
from ..system.errors import ConfigError
from ..tables import names

SliceKey = tuple[float, str]  # What a column's slices are sorted by, ending in the slice's name.

# Each slice is scored apart in every batch, so a column may have at most this many.
_MAX_SLICES = 500
# Both sort after the values.
_MISSING = (np.inf, "(missing)")
_OTHER = (np.inf, "(other)")
# A column of many numbers is cut into this many ranges, with as many rows each.
_RANGES = 5
# Integers are often codes, so up to this many distinct ones each get a slice.
_MAX_DISTINCT_INTEGERS = 100
# Other numbers each get a slice only if ranges would hardly shorten the list.
_MAX_DISTINCT_NUMBERS = 2 * _RANGES
# Without `evaluate.slices`, this many columns are sliced, which keeps the report short...
_DEFAULT_COLUMNS = 3
# ...among those with at most this many values.
_MAX_DEFAULT_VALUES = 12


def format_number(feature: Feature, value: float) -> str:
    """A stored number as a cell of this column: a date or a time in ISO 8601, a float32 or an integer."""
    if feature.type == "date":
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
    if feature.type == "time":
        return str(np.datetime64(int(value), "s")).partition("T")[2]
    if feature.type == "float" or value % 1:  # New rows may have fractions where training had none.
        return str(np.float32(value))
    return str(int(value))


@dataclass(frozen=True)
class Slicer:
    """Assigns each row to one slice of a column."""

    feature: Feature
    bounds: tuple[float, ...] = ()  # Where each range but the first starts. Without any, each value is a slice.
    known: frozenset[str] = frozenset()  # If there are any, all other values make one slice.

    def cut(self, rows: Rows, slots: Slots) -> Iterator[tuple[SliceKey, np.ndarray]]:
        """Each slice that has any of `rows`, with the ascending indexes of those."""
        if self.feature.type == "text":
            keys, codes = self._encode_text(rows, slots)
        elif slots.by_name[self.feature.name].kind == "int64" and not self.bounds:  # A float64 would merge long codes.
            keys, codes = self._encode_integers(rows, slots)
        else:
            keys, codes = self._encode_numbers(rows, slots)
        if self.known:
            keys = [self._known_or_other(key) for key in keys]

        # Several codes may have one key: texts that differ in spaces, and the unknown values.
        slice_numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self.check_count(len(slice_numbers))
        row_slices = np.array([slice_numbers[key] for key in keys], np.int16)[codes]  # NumPy sorts these by radix.
        order = np.argsort(row_slices, kind="stable")
        ends = np.cumsum(np.bincount(row_slices))
        yield from zip(slice_numbers, np.split(order, ends[:-1]), strict=True)

    # Each of these three gives some keys, and for each row the index of its key.

    def _encode_text(self, rows: Rows, slots: Slots) -> tuple[list[SliceKey], np.ndarray]:
        slot = slots[self.feature.name].start
        cells = rows.text(slot)
        if not rows.has_text[slot].all():  # Read from a file, a missing cell still holds its marker.
            cells = pc.if_else(rows.has_text[slot], cells, b"")
        encoded = cells.dictionary_encode()
        keys = []
        for text in encoded.dictionary.to_pylist():
            if text.strip():
                keys.append((0.0, text.strip().decode(errors="replace")))
            else:
                keys.append(_MISSING)
        return keys, encoded.indices.to_numpy()

    def _encode_integers(self, rows: Rows, slots: Slots) -> tuple[list[SliceKey], np.ndarray]:
        slot = slots[self.feature.name].start
        values, codes = np.unique(rows.ints[slot], return_inverse=True)
        keys = [(value, format_number(self.feature, value)) for value in values.tolist()]
        keys.append(_MISSING)
        codes = np.where(rows.has_int[slot], codes, len(values))
        used, codes = np.unique(codes, return_inverse=True)
        return [keys[code] for code in used], codes

    def _encode_numbers(self, rows: Rows, slots: Slots) -> tuple[list[SliceKey], np.ndarray]:
        values = rows.numbers(slots, self.feature.name)[0]
        positions = values
        if self.bounds:
            positions = np.searchsorted(self.bounds, values, "right")
        distinct, codes = np.unique(np.where(np.isfinite(values), positions, np.inf), return_inverse=True)
        return [self._number_key(float(position)) for position in distinct], codes

    def _number_key(self, position: float) -> SliceKey:
        """`position` is a value, or with `bounds` the index of a range. It is infinite for a missing cell."""
        if not np.isfinite(position):
            return _MISSING
        if not self.bounds:
            return position, format_number(self.feature, position)
        index = int(position)
        limits = []
        if index > 0:
            limits.append(f"from {format_number(self.feature, self.bounds[index - 1])}")
        if index < len(self.bounds):
            limits.append(f"below {format_number(self.feature, self.bounds[index])}")
        return position, ", ".join(limits)

    def _known_or_other(self, key: SliceKey) -> SliceKey:
        _, name = key
        if name in self.known or key == _MISSING:
            return key
        return _OTHER

    def check_count(self, count: int) -> None:
        """Raises `ConfigError` if that is too many slices."""
        if count > _MAX_SLICES:
            raise ConfigError(
                f"evaluate.slices: {self.feature.name!r} has over {_MAX_SLICES} values. Choose a column with fewer."
            )


def require_single(feature: Feature) -> None:
    """Raises `ConfigError` for a slice column that has several values in a cell."""
    if feature.is_list:
        raise ConfigError(f"evaluate.slices: {feature.name!r} is a list. Choose a column of single values.")
    if feature.shape:
        raise ConfigError(f"evaluate.slices: {feature.name!r} is a vector. Choose a column of single values.")


def choose_slicers(
    asked: list[str] | None, slots: Slots, fitted: Preprocessing, sample: Callable[[Feature], np.ndarray]
) -> list[Slicer]:
    """A slicer for each `asked` column, or for a few categories if that is None. `sample` reads some of its values."""
    if asked is None:
        return _default_slicers(slots, fitted)
    slicers = []
    for name in dict.fromkeys(names.require(name, slots.by_name, "evaluate.slices") for name in asked):
        feature = slots.by_name[name]
        require_single(feature)
        slicers.append(Slicer(feature, _range_bounds(feature, sample)))
    return slicers


def _default_slicers(slots: Slots, fitted: Preprocessing) -> list[Slicer]:
    """The first few inputs with a small vocabulary, text before the others."""
    slicers = []
    for category in fitted.categories:
        if category.method != "vocabulary" or category.part or not 1 < category.size <= _MAX_DEFAULT_VALUES:
            continue
        feature = slots.by_name[category.feature]
        if feature.type in ("text", "integer", "boolean") and not feature.is_list:
            slicers.append(Slicer(feature, known=frozenset(map(str, category.values))))
    slicers.sort(key=lambda slicer: slicer.feature.type != "text")
    return slicers[:_DEFAULT_COLUMNS]


def _range_bounds(feature: Feature, sample: Callable[[Feature], np.ndarray]) -> tuple[float, ...]:
    """The quantiles at which a column of many numbers is cut. Empty for text, and for a few numbers."""
    if feature.type == "text":
        return ()
    values = sample(feature)
    values = values[np.isfinite(values)]
    max_distinct = _MAX_DISTINCT_NUMBERS
    if feature.type == "integer":
        max_distinct = _MAX_DISTINCT_INTEGERS
    if len(np.unique(values)) <= max_distinct:
        return ()
    bounds = np.quantile(values, np.arange(1, _RANGES) / _RANGES, method="higher")
    return tuple(np.unique(bounds).tolist())
