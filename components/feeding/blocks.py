"""Feeds a model from Transform's blocks. No Python runs for a batch, unless the blocks must stay in S3.

A batch is `(inputs, targets)`. `inputs` has `numbers` as float32, and `categories` and each bag's tokens as int32,
where the model has them. `targets` is float32, with the labels and any sample weight side by side.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..formats.blocks import BlocksMetadata
from ..formats.preprocessing import Preprocessing
from ..storage import staging
from ..system import events
from .layout import input_dtype
from .reading import RecordFiles, even_group_size, pass_keys, prefetched, read_records, shuffled

Batch = tuple[dict[str, np.ndarray], np.ndarray]  # Some rows' inputs and targets.

_CHUNK_VALUES = 1 << 21  # Of one of the `stored_chunks`.
_WINDOW_BYTES = 6 << 20  # Rows are shuffled within a window. A larger one leaves the processor's cache, and is slower.
_MIN_WINDOW_BLOCKS = 64  # A window may have this many blocks, however large they are.
_MAX_CACHED_BYTES = 128 << 20  # The default of `train.cache`: smaller data stays in memory.
_MAX_SAMPLE_ROWS = 400_000  # Of a `large_sample`, as is the next.
_MAX_SAMPLE_VALUES = 10_000_000


def load_blocks(folder: str) -> BlocksMetadata:
    """The blocks in `folder`. From a bucket they are a local copy, if there is room. It lasts as long as the result."""
    blocks = BlocksMetadata.load(folder)
    if not staging.is_needed(folder):
        return blocks
    if staging.has_room_for(folder):
        blocks.folder = staging.for_lifetime_of(blocks, folder)
    else:
        message = "The temporary folder has no room for the rows, so each epoch downloads them again."
        events.emit(events.TransientNote(message))
    return blocks


def input_fn(
    blocks: BlocksMetadata,
    batch_size: int,
    seed: int = 0,
    epoch: Any = 0,
    steps: int | None = None,
    cache: bool | None = None,
    matrix: Any = None,
) -> tf.data.Dataset:
    """One epoch of training batches: every row once, in an order that follows from `seed` and `epoch` alone.

    `epoch` may be a variable, which is read each time the dataset is. The epoch in which `steps` run out is cut short.
    If there is a `matrix`, the rows come from it instead of the blocks, and any further columns go with the targets.
    """
    rows = blocks.rows_in("train")
    if matrix is None:
        matrix = _cached_rows(blocks, cache)
    else:
        rows = len(matrix)

    def one_epoch(_: Any) -> tf.data.Dataset:
        epoch_index = tf.cast(epoch, tf.int64)
        key = tf.stack([tf.constant(seed, tf.int64), epoch_index * 2**32])
        batches = _shuffled_batches(blocks, batch_size, key, matrix)
        if steps is None:
            return batches
        return batches.take(steps - epoch_index * math.ceil(rows / batch_size))

    return prefetched(tf.data.Dataset.from_tensors(0).flat_map(one_epoch))


def user_dataset(
    blocks: BlocksMetadata, fitted: Preprocessing, split: str, batch_size: int, seed: int = 0, cache: bool | None = None
) -> tf.data.Dataset:
    """A split that has rows, as `model.fit` takes it: `(inputs, label)`, and then any sample weights. It has a length.

    A label is a float32 matrix, and several labels are a tuple. Each pass over `train` has an order of its own, which
    follows from `seed` and the number of passes that were begun before it.
    """
    label_sizes = [label.feature.size for label in fitted.labels]

    def split_targets(inputs: dict[str, Any], targets: Any) -> tuple[Any, ...]:
        labels = tuple(tf.split(targets[:, : sum(label_sizes)], label_sizes, axis=1))
        if len(labels) == 1:
            labels = labels[0]
        if fitted.weight:
            return inputs, labels, targets[:, -1]
        return inputs, labels

    with tf.device("/CPU:0"):
        if split == "train":
            matrix = _cached_rows(blocks, cache)
            batches = pass_keys(seed).flat_map(lambda key: _shuffled_batches(blocks, batch_size, key, matrix))
        else:
            batches = _stored_batches(blocks, split, batch_size)
        if fitted.further_labels or fitted.weight:
            batches = batches.map(split_targets)
        return prefetched(batches, math.ceil(blocks.rows_in(split) / batch_size))


def stored_chunks(blocks: BlocksMetadata, split: str) -> Iterator[Batch]:
    """All of a split's rows as arrays of a few megabytes, in the order in which they are stored."""
    content = bytearray()
    for path in blocks.paths(split):
        for record in read_records(path, piece=0):
            if len(content) >= 4 * _CHUNK_VALUES and record:
                yield inputs_and_targets(_as_matrix(content, blocks), blocks)
                content = bytearray()
            content += record
    yield inputs_and_targets(_as_matrix(content, blocks), blocks)


def sample_matrix(blocks: BlocksMetadata, split: str, rows: int) -> np.ndarray:
    """About so many of a split's rows, or all if it has fewer, laid out as in a block.

    Any one block is a fair sample of its file, so it takes the first blocks of every file, or of every nth file.
    """
    stored = blocks.splits[split]
    wanted_blocks_per_file = stored.blocks_per_file * min(1, rows / stored.rows)
    paths = blocks.paths(split)[:: max(1, int(1 / wanted_blocks_per_file))]
    blocks_per_file = math.ceil(wanted_blocks_per_file)
    content = bytearray()
    for path in paths:
        content += b"".join(itertools.islice(read_records(path), blocks_per_file))
    return _as_matrix(content, blocks)


def large_sample(blocks: BlocksMetadata, split: str, outputs: int) -> np.ndarray:
    """As many of a split's rows as are held in memory beside so many `outputs` for each, laid out as in a block."""
    rows = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // max(sum(blocks.widths), outputs))
    return sample_matrix(blocks, split, rows)


def whole_matrix(blocks: BlocksMetadata, split: str) -> np.ndarray:
    """All of a split's rows, laid out as in a block."""
    return sample_matrix(blocks, split, blocks.splits[split].rows)


def inputs_and_targets(matrix: np.ndarray, blocks: BlocksMetadata) -> Batch:
    """Splits rows that are laid out as in a block into the model's inputs and the targets, as the datasets do."""
    *parts, targets = np.split(matrix, np.cumsum(list(blocks.inputs.values())), axis=1)
    inputs = {}
    for name, values in zip(blocks.inputs, parts, strict=True):
        if values.shape[1]:
            inputs[name] = values.astype(input_dtype(name))
    return inputs, targets.copy()


def _as_batch(matrix: Any, blocks: BlocksMetadata) -> tuple[dict[str, Any], Any]:
    target_width = matrix.shape[1] - sum(blocks.widths[:2])
    *parts, targets = tf.split(matrix, [*blocks.inputs.values(), target_width], axis=1)
    inputs = {}
    for name, values in zip(blocks.inputs, parts, strict=True):
        if values.shape[1]:
            inputs[name] = tf.cast(values, input_dtype(name))
    return inputs, targets


def _stored_batches(blocks: BlocksMetadata, split: str, batch_size: int) -> tf.data.Dataset:
    records = RecordFiles(blocks.folder, blocks.paths(split)).in_order()
    matrices = records.map(lambda record: tf.reshape(tf.io.decode_raw(record, tf.float32), [-1, sum(blocks.widths)]))
    return matrices.rebatch(batch_size).map(lambda matrix: _as_batch(matrix, blocks))


def _shuffled_batches(blocks: BlocksMetadata, batch_size: int, key: Any, matrix: Any) -> tf.data.Dataset:
    """The rows of `matrix`, or if that is None of the training files, in the order that the pair of seeds gives."""
    if matrix is None:
        return _shuffled_windows(blocks, key).rebatch(batch_size)
    order = tf.data.Dataset.from_tensors(shuffled(tf.range(len(matrix)), key))
    return order.rebatch(batch_size).map(lambda chosen: _as_batch(tf.gather(matrix, chosen), blocks))


def _shuffled_windows(blocks: BlocksMetadata, key: Any) -> tf.data.Dataset:
    """Reads the training files side by side in a new order, shuffles their blocks, then each window's rows.

    A batch therefore mixes the whole split, even if the data was sorted. `key` is the epoch's pair of seeds.
    """
    split = blocks.splits["train"]
    paths = blocks.paths("train")
    width = sum(blocks.widths)
    row_bytes = 4 * width
    max_block_rows = math.ceil(max(shard.rows for shard in split.shards) / split.blocks_per_file)
    max_window_blocks = max(_MIN_WINDOW_BLOCKS, _WINDOW_BYTES // (row_bytes * max_block_rows))
    window_blocks = even_group_size(len(paths) * split.blocks_per_file, max_window_blocks)

    def shuffle_rows(window_index: Any, records: Any) -> Any:
        # Padding the blocks to one length joins and decodes them in a single copy.
        padded = tf.reshape(tf.io.decode_raw(records, tf.float32, fixed_length=row_bytes * max_block_rows), [-1, width])
        is_row = tf.reshape(tf.sequence_mask(tf.strings.length(records) // row_bytes, max_block_rows), [-1])
        row_indexes = tf.cast(tf.where(is_row)[:, 0], tf.int32)
        order = shuffled(row_indexes, key + tf.stack([0, window_index + 1]))
        return _as_batch(tf.gather(padded, order), blocks)

    windows = RecordFiles(blocks.folder, paths).shuffled(key, window_blocks).batch(window_blocks)
    return windows.enumerate().prefetch(1).map(shuffle_rows, num_parallel_calls=2, deterministic=True)


def _as_matrix(content: bytearray, blocks: BlocksMetadata) -> np.ndarray:
    return np.frombuffer(content, "<f4").reshape(-1, sum(blocks.widths))


def _cached_rows(blocks: BlocksMetadata, cache: bool | None) -> Any:
    """The training rows as a tensor, or None. Unless `train.cache` is set, they are held if the table is small."""
    if cache is None:
        cache = 4 * sum(blocks.widths) * sum(split.rows for split in blocks.splits.values()) < _MAX_CACHED_BYTES
    if not cache:
        return None
    return tf.constant(whole_matrix(blocks, "train"))
