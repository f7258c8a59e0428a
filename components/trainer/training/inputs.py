"""The tf.data pipelines that feed the model. No Python runs in them, unless the blocks must stay in S3."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ...formats.blocks import BlocksMetadata
from ...records.shards import read_frames
from ...storage import staging
from ...system import events
from ...system.devices import available_cores

_MOST_OPEN_FILES = 256
_WINDOW_BYTES, _LEAST_WINDOW_BLOCKS = 6 << 20, 64  # A larger window leaves the processor's cache, and is slower.
_CACHED_BYTES = 128 << 20
_DOWNLOADS_AT_ONCE, _DOWNLOAD_BYTES = 16, 1 << 17


def load_blocks(folder: str) -> BlocksMetadata:
    """The blocks in `folder`. From S3 they are a local copy, which lasts as long as the result, if there is room."""
    blocks = BlocksMetadata.load(folder)
    if staging.is_needed(folder) and staging.has_room_for(folder):
        blocks.folder = staging.for_lifetime_of(blocks, folder)
    elif staging.is_needed(folder):
        events.emit(
            events.TransientNote("The temporary folder has no room for the rows, so each epoch downloads them again.")
        )
    return blocks


def input_fn(
    blocks: BlocksMetadata,
    batch_size: int,
    seed: int = 0,
    epoch: Any = 0,
    steps: int | None = None,
    cache: bool | None = None,
    whole: Any = None,
) -> tf.data.Dataset:
    """One epoch of training batches: every row once, in an order that follows from `seed` and `epoch` alone.

    `epoch` may be a variable, which is read each time the dataset is. The epoch in which `steps` run out is cut short.
    `whole` is a matrix to take the rows from instead, whose further columns go with the labels.
    """
    rows = blocks.splits["train"].rows if whole is None else len(whole)
    if whole is None and _fits_in_memory(blocks, cache):
        whole = whole_matrix(blocks, "train")

    def one_epoch(_: Any) -> tf.data.Dataset:
        number = tf.cast(epoch, tf.int64)
        key = tf.stack([tf.constant(seed, tf.int64), number * 2**32])
        if whole is None:
            batches = _shuffled_windows(blocks, key).rebatch(batch_size)
        else:
            order = tf.data.Dataset.from_tensors(_shuffled(tf.range(rows), key))
            batches = order.rebatch(batch_size).map(lambda chosen: _inputs_and_label(tf.gather(whole, chosen), blocks))
        return batches if steps is None else batches.take(steps - number * math.ceil(rows / batch_size))

    return _finished(tf.data.Dataset.from_tensors(0).flat_map(one_epoch))


def eval_fn(blocks: BlocksMetadata, split: str, batch_size: int, cache: bool | None = None) -> tf.data.Dataset:
    """A split's rows in batches, in the order in which they are stored."""
    if _fits_in_memory(blocks, cache):
        matrices = tf.data.Dataset.from_tensors(whole_matrix(blocks, split))
    else:
        paths = tf.data.Dataset.from_tensor_slices(tf.constant(blocks.paths(split), tf.string))
        matrices = paths.flat_map(lambda path: _records(path, blocks)).map(lambda record: _matrix(record, blocks))
    return _finished(matrices.rebatch(batch_size).map(lambda matrix: _inputs_and_label(matrix, blocks)))


def sample_matrix(blocks: BlocksMetadata, split: str, most: int) -> Any:
    """About `most` of a split's rows, as a matrix. Any one block is a fair sample of its file."""
    own = blocks.splits[split]
    share = own.blocks_per_file * min(1, most / own.rows)
    paths, taken = blocks.paths(split)[:: max(1, int(1 / share))], math.ceil(share)
    files = tf.data.Dataset.from_tensor_slices(paths)
    records = files.flat_map(lambda path: _records(path, blocks).take(taken))
    return _matrix(tf.strings.reduce_join(records.batch(len(paths) * taken).get_single_element()), blocks)


def inputs_and_targets(matrix: np.ndarray, blocks: BlocksMetadata) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The model's inputs and the targets, as the datasets give them."""
    *parts, targets = np.split(matrix, np.cumsum(list(blocks.inputs.values())), axis=1)
    inputs = {name: values for name, values in zip(blocks.inputs, parts, strict=True) if values.shape[1]}
    return {name: one.astype(np.float32 if name == "numbers" else np.int32) for name, one in inputs.items()}, targets


def _shuffled_windows(blocks: BlocksMetadata, key: Any) -> tf.data.Dataset:
    """Reads the files side by side in a new order, shuffles their blocks, then the rows of each window of blocks.

    A batch therefore mixes the whole split, even if the data was sorted.
    """
    split, paths, width = blocks.splits["train"], blocks.paths("train"), sum(blocks.widths)
    longest = math.ceil(max(shard.rows for shard in split.shards) / split.blocks_per_file)
    open_files = _even_share(len(paths), _MOST_OPEN_FILES)
    most_blocks = max(_LEAST_WINDOW_BLOCKS, _WINDOW_BYTES // (4 * width * longest))
    window = _even_share(len(paths) * split.blocks_per_file, most_blocks)

    def shuffled_rows(index: Any, records: Any) -> Any:
        # Padding the blocks to one length joins and decodes them in a single copy.
        padded = tf.reshape(tf.io.decode_raw(records, tf.float32, fixed_length=4 * width * longest), [-1, width])
        is_row = tf.reshape(tf.sequence_mask(tf.strings.length(records) // (4 * width), longest), [-1])
        places = tf.cast(tf.where(is_row)[:, 0], tf.int32)
        return _inputs_and_label(tf.gather(padded, _shuffled(places, key + tf.stack([0, index + 1]))), blocks)

    ordered = tf.data.Dataset.from_tensor_slices(_shuffled(tf.constant(paths), key))
    # Reading is half of the work. It gets half of the cores, and the order does not depend on how many that is.
    readers = min(
        _DOWNLOADS_AT_ONCE if staging.is_needed(blocks.folder) else min(available_cores() // 2, 8), open_files
    )
    parallel = readers if readers > 1 else None
    records = ordered.interleave(lambda path: _records(path, blocks), open_files, None, parallel)
    # `Dataset.shuffle` mixes the process's global seed into its own, and then cannot take a tensor for one.
    mixed = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(records),
        buffer_size=window,
        seed=key[0] + 1,
        seed2=key[1],
        output_types=[tf.string],
        output_shapes=[[]],
        reshuffle_each_iteration=False,
    )
    windows = tf.data.experimental.from_variant(mixed, records.element_spec).batch(window).enumerate().prefetch(1)
    return windows.map(shuffled_rows, num_parallel_calls=2, deterministic=True)


def _records(path: Any, blocks: BlocksMetadata) -> tf.data.Dataset:
    if not staging.is_needed(blocks.folder):
        return tf.data.TFRecordDataset(path, buffer_size=0)
    return tf.data.Dataset.from_generator(_downloaded, args=[path], output_signature=tf.TensorSpec([], tf.string))


def _downloaded(url: bytes) -> Iterator[bytes]:
    """In small pieces, as hundreds of files are open at once."""
    for frames in read_frames(url.decode(), piece=_DOWNLOAD_BYTES):
        yield from map(frames.record, range(len(frames)))


def _even_share(count: int, most: int) -> int:
    """The size of equal groups of at most `most`. A small last group would end the epoch on a few files."""
    return math.ceil(count / math.ceil(count / most))


def _shuffled(values: Any, key: Any) -> Any:
    return tf.random.experimental.stateless_shuffle(values, key, alg="philox")


def _fits_in_memory(blocks: BlocksMetadata, cache: bool | None) -> bool:
    total = 4 * sum(blocks.widths) * sum(own.rows for own in blocks.splits.values())
    return total < _CACHED_BYTES if cache is None else cache


def _matrix(record: Any, blocks: BlocksMetadata) -> Any:
    return tf.reshape(tf.io.decode_raw(record, tf.float32), [-1, sum(blocks.widths)])


def whole_matrix(blocks: BlocksMetadata, split: str) -> Any:
    """All of a split's rows."""
    return sample_matrix(blocks, split, blocks.splits[split].rows)


def _inputs_and_label(matrix: Any, blocks: BlocksMetadata) -> tuple[dict[str, Any], Any]:
    """The second part holds the labels and any sample weight, side by side."""
    *parts, label = tf.split(matrix, [*blocks.inputs.values(), matrix.shape[1] - sum(blocks.widths[:2])], axis=1)
    inputs = {name: values for name, values in zip(blocks.inputs, parts, strict=True) if values.shape[1]}
    return {name: values if name == "numbers" else tf.cast(values, tf.int32) for name, values in inputs.items()}, label


def _finished(batches: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False  # It grows its buffers to half of the machine's memory.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return batches.prefetch(16).with_options(options)
