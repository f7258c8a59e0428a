"""Reads a shard of `tf.train.Example`s as batches of rows: all of them, or a sample."""

from collections.abc import Callable, Iterator

import numpy as np

from ..system.errors import DataError
from .decode import ExampleDecoder, RecordDecodeError
from .rows import Rows, Slots
from .shards import read_frames


def read_rows(path: str, slots: Slots, choose: Callable[[np.ndarray], np.ndarray] | None = None) -> Iterator[Rows]:
    """A shard's rows in batches. `choose` takes row numbers and returns a mask of those to decode."""
    decoder, first = ExampleDecoder(slots), 0
    for frames in read_frames(path):
        starts, ends = frames.bounds[:-1], frames.bounds[1:]
        if choose is not None:
            chosen = choose(np.arange(first, first + len(frames)))
            starts, ends, first = starts[chosen], ends[chosen], first + len(frames)
        try:
            yield decoder.decode(frames.data, starts, ends)
        except RecordDecodeError as error:
            feature = f" in {slots.features[error.feature].name!r}" if error.feature >= 0 else ""
            raise DataError(
                f"{path}: the record at offset {frames.offset + starts[error.index]:,} differs from the "
                f"others{feature}. Every feature needs one type and one length."
            ) from None


def sampled(shard: int, share: float) -> Callable[[np.ndarray], np.ndarray]:
    """Chooses about `share` of a shard's rows by a hash of their places, for `read_rows`."""

    def choose(numbers: np.ndarray) -> np.ndarray:
        mixed = numbers.astype(np.uint64) + np.uint64((shard + 1 << 40) % 2**64)
        for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xD6E8FEB86659FD93):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(32)
        return (mixed >> np.uint64(11)) < share * 2.0**53

    return choose
