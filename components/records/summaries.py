"""Summaries of a column that merge: one for each shard, merged in the order of the shards.

tensorflow-transform's own analyzers merge in the order in which workers finish, so their last bits vary between runs.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..system.private.numba_parts import kernel
from .lookup import dictionary_encode
from .rows import binary_buffers

_MOST_TALLY_BYTES = 1 << 22


@kernel
def _measure(values: np.ndarray, out: np.ndarray) -> None:
    for slot in range(len(values)):
        count = infinite = total = squares = 0.0
        low, high = np.inf, -np.inf
        for value in values[slot]:
            if abs(value) < np.inf:
                count, total, low, high = count + 1, total + value, min(low, value), max(high, value)
            elif not np.isnan(value):
                infinite += 1
        mean = min(max(total / count, low), high) if count else 0.0
        for value in values[slot]:
            if abs(value) < np.inf:
                squares += (value - mean) ** 2
        out[0, slot], out[1, slot], out[2, slot] = count, mean, squares
        out[3, slot], out[4, slot], out[5, slot] = low, high, infinite


@dataclass(frozen=True)
class Moments:
    """Of the finite values in each of several slots."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # The sum of squared distances from the mean.
    low: np.ndarray
    high: np.ndarray
    infinite: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """`values` has the shape (slots, rows)."""
        out = np.empty((6, len(values)))
        _measure(np.ascontiguousarray(values), out)
        return cls(*out)

    def merged(self, other: "Moments") -> "Moments":
        count, step = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + step**2 * self.count * share
        bounds = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(count, self.mean + step * share, squares, *bounds, self.infinite + other.infinite)

    def at(self, slots: slice) -> "Moments":
        return Moments(*(array[slots] for array in vars(self).values()))

    def pooled(self) -> "Moments":
        """The moments of all the slots' values together, repeated for each slot."""
        count = self.count.sum()
        mean = (self.count * self.mean).sum() / max(count, 1)
        squares = (self.squares + self.count * (self.mean - mean) ** 2).sum()
        whole = (count, mean, squares, self.low.min(), self.high.max(), self.infinite.sum())
        return Moments(*(np.full(len(self.count), value) for value in whole))

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.squares / np.maximum(self.count, 1))


def nonzero_scales(scales: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scales) & (scales > 0), scales, 1.0)


def _distinct(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    if pa.types.is_binary(values.type):
        return dictionary_encode(values)
    return (coded := values.dictionary_encode()).dictionary, coded.indices.to_numpy()


@dataclass
class BoundedCounter:
    """Counts values in bounded memory: beyond `capacity` distinct ones, the rarest are forgotten."""

    capacity: int
    is_exact: bool = True
    _values: list[pa.Array] = field(default_factory=list)
    _counts: list[np.ndarray] = field(default_factory=list)
    _pending_bytes: int = 0

    def add(self, values: pa.Array, counts: np.ndarray | None = None) -> None:
        if counts is None:
            values, codes = _distinct(values)
            counts = np.bincount(codes)
        self._values.append(values)
        self._counts.append(counts)
        self._pending_bytes += values.nbytes + counts.nbytes
        if self._pending_bytes > _MOST_TALLY_BYTES:
            self.compact()

    def merge(self, other: "BoundedCounter") -> None:
        self.is_exact &= other.is_exact
        for values, counts in zip(other._values, other._counts, strict=True):
            self.add(values, counts)

    def compact(self) -> None:
        if not self._values:
            return
        values, codes = _distinct(pa.concat_arrays(self._values))
        counts = np.bincount(codes, np.concatenate(self._counts), len(values)).astype(np.int64)
        kept = np.argsort(-counts, kind="stable")[: self.capacity]
        if pa.types.is_binary(values.type):  # Free text is long, and no category.
            kept = kept[
                np.cumsum(np.diff(binary_buffers(values)[0])[kept]) <= max(_MOST_TALLY_BYTES, 50 * self.capacity)
            ]
        self.is_exact &= len(kept) == len(values)
        self._values, self._counts, self._pending_bytes = [values.take(kept)], [counts[kept]], 0

    def counts(self) -> dict[str | float, int]:
        """By value, with text decoded and without the spaces around it. Bytes that are not UTF-8 are left out."""
        self.compact()
        totals: dict[str | float, int] = {}
        for values, counts in zip(self._values, self._counts, strict=True):
            for value, count in zip(values.to_pylist(), counts.tolist(), strict=True):
                try:
                    key = value.strip().decode() if isinstance(value, bytes) else value
                except UnicodeDecodeError:
                    continue
                if key != "":
                    totals[key] = totals.get(key, 0) + count
        return totals
