"""Reads a shard of `tf.train.Example`s as batches of rows."""

from collections.abc import Callable, Iterator

import numpy as np

from ..system.errors import DataError
from .decode import ExampleDecoder, RecordDecodeError
from .rows import Rows, Slots
from .shards import read_frames


def read_rows(path: str, slots: Slots, choose: Callable[[int], np.ndarray] | None = None) -> Iterator[Rows]:
    """The features in `slots` of a shard's rows, in order, in batches of a few megabytes.

    `choose` is given the number of records in each batch, and returns the indexes of those to decode.
    Raises `DataError` for a damaged file, or for a record that does not fit `slots`.
    """
    decoder = ExampleDecoder(slots)
    for frames in read_frames(path):
        starts = frames.bounds[:-1]
        ends = frames.bounds[1:]
        if choose is not None:
            chosen = choose(len(frames))
            starts = starts[chosen]
            ends = ends[chosen]
        try:
            yield decoder.decode(frames.data, starts, ends)
        except RecordDecodeError as error:
            in_feature = ""
            if error.feature >= 0:
                in_feature = f" in {slots.features[error.feature].name!r}"
            raise DataError(
                f"{path}: the record at offset {frames.offset + starts[error.index]:,} differs from the "
                f"others{in_feature}. Every feature needs one type and one length."
            ) from None
