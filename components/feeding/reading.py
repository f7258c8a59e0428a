"""Reads and shuffles TFRecord files in tf.data. An order follows from a `key`, which is a pair of int64 seeds.

`Dataset.shuffle` and `Dataset.random` mix the process's global seed into their own, so their operations are used bare.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ..records.shards import read_frames
from ..storage import staging
from ..system.devices import available_cores

_MAX_OPEN_FILES = 256  # So many files are read side by side.
_MAX_DISK_READERS = 8
_PARALLEL_DOWNLOADS = 16
_PIECE_BYTES = 1 << 17  # Files are read in small pieces, as hundreds are open at once.


@dataclass(frozen=True)
class RecordFiles:
    """The files of one split. Its datasets give each record as bytes."""

    folder: str
    paths: list[str]
    compression: str = ""  # TensorFlow's name for it.
    has_small_records: bool = False  # Those need a buffer, and cost more to hand between threads than to read.

    def read(self, path: Any) -> tf.data.Dataset:
        """The records of one file."""
        if staging.is_needed(self.folder):
            return tf.data.Dataset.from_generator(
                _downloaded_records, args=[path], output_signature=tf.TensorSpec([], tf.string)
            )
        if self.has_small_records:
            return tf.data.TFRecordDataset(path, self.compression, _PIECE_BYTES)
        return tf.data.TFRecordDataset(path, self.compression, buffer_size=0)

    def in_order(self) -> tf.data.Dataset:
        """The records of one file after another."""
        return tf.data.Dataset.from_tensor_slices(tf.constant(self.paths, tf.string)).flat_map(self.read)

    def shuffled(self, key: Any, buffer_size: int) -> tf.data.Dataset:
        """Reads the files side by side in a random order, and shuffles their records through a buffer of so many."""
        open_files = even_group_size(len(self.paths), _MAX_OPEN_FILES)
        paths = tf.data.Dataset.from_tensor_slices(shuffled(tf.constant(self.paths), key))
        records = paths.interleave(self.read, open_files, num_parallel_calls=self._parallel_readers(open_files))
        variant = tf.raw_ops.ShuffleDataset(
            input_dataset=tf.data.experimental.to_variant(records),
            buffer_size=buffer_size,
            seed=key[0] + 1,
            seed2=key[1],
            output_types=[tf.string],
            output_shapes=[[]],
            reshuffle_each_iteration=False,
        )
        return tf.data.experimental.from_variant(variant, records.element_spec)

    def _parallel_readers(self, open_files: int) -> int | None:
        """How many files are read at once, or None to read them in turn. The records' order does not depend on it."""
        readers = min(available_cores() // 2, _MAX_DISK_READERS)  # Reading is half of the work.
        if staging.is_needed(self.folder):
            readers = _PARALLEL_DOWNLOADS
        elif self.has_small_records:
            readers = 1
        readers = min(readers, open_files)
        if readers > 1:
            return readers
        return None


def pass_keys(seed: int) -> tf.data.Dataset:
    """A dataset of one key, which is another in each pass. It is drawn as the pass begins, and by no other thread."""
    variant = tf.raw_ops.RandomDatasetV2(
        seed=seed,
        seed2=1,  # Two zeros would ask for a seed from the clock.
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        rerandomize_each_iteration=True,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    numbers = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64))
    return numbers.take(2).batch(2, drop_remainder=True)


def shuffled(values: Any, key: Any) -> Any:
    """The tensor with its rows in a random order."""
    return tf.random.experimental.stateless_shuffle(values, key, alg="philox")


def even_group_size(count: int, max_size: int) -> int:
    """The size of equal groups of at most `max_size`. A small last group would end the epoch on a few files."""
    return math.ceil(count / math.ceil(count / max_size))


def prefetched(batches: tf.data.Dataset, length: int | None = None) -> tf.data.Dataset:
    """The batches, read ahead in a fixed amount of memory. With a `length`, `len` works on them."""
    if length is not None:
        batches = batches.apply(tf.data.experimental.assert_cardinality(length))
    options = tf.data.Options()
    options.autotune.enabled = False  # It grows its buffers to half of the machine's memory.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return batches.prefetch(16).with_options(options)


def read_records(path: str, piece: int = _PIECE_BYTES) -> Iterator[bytes]:
    """The records of one file, read without TensorFlow in pieces of so many bytes. With 0 it reads ahead."""
    for frames in read_frames(path, piece=piece):
        yield from map(frames.record, range(len(frames)))


def _downloaded_records(url: bytes) -> Iterator[bytes]:
    return read_records(url.decode())
