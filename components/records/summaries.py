"""Summaries of a column that merge: one for each shard, merged in the order of the shards.

tensorflow-transform's own analyzers merge in the order in which workers finish, so their last bits vary between runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..system.private.numba_parts import kernel
from .lookup import dictionary_encode

# A counter merges its batches once they take this much memory, and may always keep this much text.
_COUNTER_BYTES = 1 << 22
# Beyond that, it keeps this much text for each value of its capacity. Longer values are free text, not categories.
_BYTES_PER_VALUE = 50


@kernel
def _compute_moments(values: np.ndarray, out: np.ndarray) -> None:
    """Fills `out`, which has a row for each field of `Moments` and a column for each slot."""
    for slot in range(len(values)):
        count = infinite = total = squares = 0.0
        low = np.inf
        high = -np.inf
        for value in values[slot]:
            if abs(value) < np.inf:
                count += 1
                total += value
                low = min(low, value)
                high = max(high, value)
            elif not np.isnan(value):
                infinite += 1
        mean = 0.0
        if count:
            mean = min(max(total / count, low), high)  # Rounding could put it outside the values.
        for value in values[slot]:
            if abs(value) < np.inf:
                squares += (value - mean) ** 2
        out[0, slot] = count
        out[1, slot] = mean
        out[2, slot] = squares
        out[3, slot] = low
        out[4, slot] = high
        out[5, slot] = infinite


@dataclass(frozen=True)
class Moments:
    """The count, mean, spread and range of the finite values in each slot. Every field has the shape (slots,)."""

    count: np.ndarray
    mean: np.ndarray  # 0 where there are no values.
    squares: np.ndarray  # The sum of squared distances from the mean.
    low: np.ndarray
    high: np.ndarray
    infinite: np.ndarray  # How many values were left out for being infinite.

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """`values` has the shape (slots, rows), with NaN for missing."""
        out = np.empty((6, len(values)))
        _compute_moments(np.ascontiguousarray(values), out)
        return cls(*out)

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        count = self.count + other.count
        difference = other.mean - self.mean
        other_share = other.count / np.maximum(count, 1)
        return Moments(
            count=count,
            mean=self.mean + difference * other_share,
            squares=self.squares + other.squares + difference**2 * self.count * other_share,
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            infinite=self.infinite + other.infinite,
        )

    def at(self, slots: slice) -> "Moments":
        """The moments of these slots alone."""
        return Moments(*(array[slots] for array in vars(self).values()))

    def pooled(self) -> "Moments":
        """The moments of all the slots' values together, repeated for each slot."""
        count = self.count.sum()
        mean = (self.count * self.mean).sum() / max(count, 1)
        squares = (self.squares + self.count * (self.mean - mean) ** 2).sum()
        fields = (count, mean, squares, self.low.min(), self.high.max(), self.infinite.sum())
        return Moments(*(np.full(len(self.count), value) for value in fields))

    @property
    def deviation(self) -> np.ndarray:
        """The population standard deviation."""
        return np.sqrt(self.squares / np.maximum(self.count, 1))


def nonzero_scales(scales: np.ndarray) -> np.ndarray:
    """Scales that are safe to divide by: 1 replaces any that is not finite and positive."""
    return np.where(np.isfinite(scales) & (scales > 0), scales, 1.0)


@dataclass(frozen=True)
class ValueCounts:
    """Distinct values in the order of their first appearance, and how often each occurs."""

    values: pa.Array
    counts: np.ndarray

    @classmethod
    def of(cls, values: pa.Array, counts: np.ndarray | None = None) -> "ValueCounts":
        """Counts each of the `values` once, or as often as `counts` says. None may be null."""
        if pa.types.is_binary(values.type):
            distinct, codes = dictionary_encode(values)
        else:
            encoded = values.dictionary_encode()
            distinct = encoded.dictionary
            codes = encoded.indices.to_numpy()
        return cls(distinct, np.bincount(codes, counts, len(distinct)).astype(np.int64))

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, chosen: np.ndarray) -> "ValueCounts":
        """The values at these indexes."""
        return ValueCounts(self.values.take(chosen), self.counts[chosen])

    def decoded(self, keeps_invalid: bool = False) -> "ValueCounts":
        """Turns bytes into stripped text. What is blank is left out, and by default also what is not UTF-8."""
        if not pa.types.is_binary(self.values.type):
            return self
        try:
            texts = self.values.cast(pa.string())
        except pa.ArrowInvalid:
            texts = pa.array([_decode(cell, keeps_invalid) for cell in self.values.to_pylist()], pa.string())
        counted = ValueCounts(pc.ascii_trim_whitespace(texts), self.counts)
        if not counted.values.equals(texts) or keeps_invalid:
            counted = ValueCounts.of(counted.values, self.counts)
        return counted.take(np.flatnonzero(pc.binary_length(counted.values)))

    def commonest(self, max_size: int, min_count: int = 1) -> list[Any]:
        """Up to `max_size` values that occur at least `min_count` times, by falling count and then in rising order."""
        frequent = self.take(np.flatnonzero(self.counts >= min_count))
        table = pa.table({"count": frequent.counts, "value": frequent.values})
        order = pc.sort_indices(table, [("count", "descending"), ("value", "ascending")])
        return frequent.values.take(order[:max_size]).to_numpy(zero_copy_only=False).tolist()

    def among(self, values: Sequence[Any]) -> np.ndarray:
        """The counts of those of its values that are in `values`."""
        is_among = pc.is_in(self.values, pa.array(values, self.values.type))
        return self.counts[is_among.to_numpy(zero_copy_only=False)]

    def as_dict(self) -> dict[Any, int]:
        """The count of each value."""
        return dict(zip(self.values.to_numpy(zero_copy_only=False).tolist(), self.counts.tolist(), strict=True))


def _decode(cell: bytes, keeps_invalid: bool) -> str:
    text = cell.decode(errors="replace")
    if keeps_invalid or text.encode() == cell:
        return text
    return ""


@dataclass
class BoundedCounter:
    """Counts values in bounded memory: beyond `capacity` distinct ones, the rarest are forgotten."""

    capacity: int
    is_exact: bool = True  # False once any value has been forgotten.
    size: int = 0  # How many distinct values the last `compact` kept.
    _values: list[pa.Array] = field(default_factory=list)
    _counts: list[np.ndarray] = field(default_factory=list)
    _pending_bytes: int = 0
    _merged_bytes: int = 0

    def add(self, values: pa.Array, counts: np.ndarray | None = None) -> None:
        """Counts each of the `values` once, or as often as `counts` says. None may be null."""
        if not len(values):
            return
        if counts is None:
            counts = np.ones(len(values), np.int8)
        self._values.append(pa.concat_arrays([values]))  # A slice would keep its whole batch in memory.
        self._counts.append(counts)
        self._pending_bytes += values.nbytes + counts.nbytes
        # Waiting for as much as is merged already keeps the work linear, however large the capacity.
        if self._pending_bytes > max(_COUNTER_BYTES, self._merged_bytes):
            self.compact()

    def merge(self, other: "BoundedCounter") -> None:
        """Adds another counter's counts to these."""
        self.is_exact &= other.is_exact
        for values, counts in zip(other._values, other._counts, strict=True):
            self.add(values, counts)

    def compact(self) -> ValueCounts:
        """Merges the batches that were added, and keeps and returns the most common values that fit."""
        if not self._values:
            return ValueCounts(pa.array([], pa.binary()), np.zeros(0, np.int64))
        if not self._pending_bytes:
            return ValueCounts(self._values[0], self._counts[0])
        counted = ValueCounts.of(pa.concat_arrays(self._values), np.concatenate(self._counts))
        max_bytes = max(_COUNTER_BYTES, _BYTES_PER_VALUE * self.capacity)
        if len(counted) > self.capacity or counted.values.nbytes > max_bytes:
            kept = np.argsort(-counted.counts, kind="stable")[: self.capacity]
            if pa.types.is_binary(counted.values.type):
                kept = kept[np.cumsum(pc.binary_length(counted.values).to_numpy()[kept]) <= max_bytes]
            self.is_exact &= len(kept) == len(counted)
            counted = counted.take(kept)
        self.size = len(counted)
        self._values = [counted.values]
        self._counts = [counted.counts]
        self._pending_bytes = 0
        self._merged_bytes = counted.values.nbytes + counted.counts.nbytes
        return counted

    def counts(self) -> dict[str | float, int]:
        """The count of each value. Text is decoded and stripped, and left out if it is blank or not UTF-8."""
        return self.compact().decoded().as_dict()
