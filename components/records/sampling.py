"""Samples the rows of shards. Every step that takes a sample of a table does it here.

Whether a row is chosen depends on its number in its shard, the share and a seed alone, so a sample is the same
whatever the batch size or the number of workers. Give each shard its own seed, usually its index, or the same row
numbers are chosen in all of them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .reading import read_rows
from .rows import Rows, Slots, concatenate_rows

# Odd constants of a multiply-xorshift hash. Changing one changes every sample, and so the weights.
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xD6E8FEB86659FD93)
# The seed goes above the bits that a row number uses.
_SEED_SHIFT = 40


@dataclass
class RowSampler:
    """Chooses about `share` of the rows of one shard, which it is told of batch by batch, in order."""

    share: float
    seed: int
    rows_seen: int = 0

    def choose(self, count: int) -> np.ndarray:
        """The ascending indexes of the chosen rows among the next `count`. A share of 1 or more chooses all."""
        hashes = np.arange(self.rows_seen, self.rows_seen + count, dtype=np.uint64)
        self.rows_seen += count
        hashes += np.uint64(((self.seed + 1) << _SEED_SHIFT) % 2**64)
        for multiplier in _MULTIPLIERS:
            hashes *= np.uint64(multiplier)
            hashes ^= hashes >> np.uint64(32)
        # A float64 holds the top 53 bits exactly.
        return np.flatnonzero((hashes >> np.uint64(11)) < self.share * 2.0**53)


def sample_batches(
    paths: Sequence[str], slots: Slots, share: float, seeds: Sequence[int] | None = None
) -> Iterator[Rows]:
    """About `share` of the rows of these shards, in order, in batches that may be empty. No other row is decoded.

    `seeds` has one for each path. By default a shard's seed is its index in `paths`.
    """
    if seeds is None:
        seeds = range(len(paths))
    for path, seed in zip(paths, seeds, strict=True):
        yield from read_rows(path, slots, RowSampler(share, seed).choose)


def sample_rows(paths: Sequence[str], slots: Slots, share: float, seeds: Sequence[int] | None = None) -> Rows:
    """The rows of `sample_batches` as one batch."""
    return concatenate_rows(list(sample_batches(paths, slots, share, seeds)), slots)


def sample_few_shards(
    paths: Sequence[str],
    slots: Slots,
    *,
    wanted_rows: int,
    total_rows: int,
    max_shards: int,
    seeds: Sequence[int] | None = None,
) -> Rows:
    """About `wanted_rows` of the `total_rows` in `paths`, read from at most `max_shards` evenly spaced shards.

    `seeds` has one for each path. By default a shard's seed is its index among the shards that are read.
    """
    step = max(math.ceil(len(paths) / max_shards), 1)
    chosen_paths = paths[::step]
    share = wanted_rows * len(paths) / max(len(chosen_paths) * total_rows, 1)
    if seeds is not None:
        seeds = seeds[::step]
    return sample_rows(chosen_paths, slots, share, seeds)
