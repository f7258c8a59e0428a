"""The tf.data pipelines that feed the model. No Python runs in them."""

import math
from typing import Any

import tensorflow as tf

from ..blocks import Blocks

_MOST_OPEN_FILES = 256
_WINDOW_BYTES = 24 << 20
_CACHED_BYTES = 128 << 20


def _matrix(records: Any, width: int) -> Any:
    return tf.reshape(tf.io.decode_raw(tf.strings.reduce_join(records), tf.float32), [-1, width])


def _examples(matrix: Any, widths: tuple[int, int, int]) -> tuple[dict[str, Any], Any]:
    numbers, categories, label = tf.split(matrix, widths, axis=1)
    inputs = {"numbers": numbers, "categories": tf.cast(categories, tf.int32)}
    return {name: values for name, values in inputs.items() if values.shape[1]}, label


def _fits_in_memory(blocks: Blocks, split: str, cache: bool | None) -> bool:
    return 4 * sum(blocks.widths) * blocks.splits[split].rows < _CACHED_BYTES if cache is None else cache


def _whole(blocks: Blocks, split: str) -> Any:
    count = len(blocks.paths(split)) * blocks.splits[split].blocks_per_file
    return _matrix(tf.data.TFRecordDataset(blocks.paths(split)).batch(count).get_single_element(), sum(blocks.widths))


def _permutation(count: Any, seed: Any) -> Any:
    return tf.random.experimental.stateless_shuffle(tf.range(count), seed, alg="philox")


def _window_blocks(blocks: Blocks, split: str) -> int:
    own = blocks.splits[split]
    return max(1, int(_WINDOW_BYTES * len(own.shards) * own.blocks_per_file / (4 * sum(blocks.widths) * own.rows)))


def input_fn(
    blocks: Blocks, batch_size: int, seed: int = 0, epoch: Any = 0, steps: int | None = None, cache: bool | None = None
) -> tf.data.Dataset:
    """One epoch of training batches: every row once, in an order that follows from `seed` and `epoch` alone.

    `epoch` may be a variable, which is read each time the dataset is. The epoch in which `steps` run out is cut short.

    Rows in memory are shuffled as a whole. Otherwise the files are read side by side in a new order, the blocks are
    shuffled, and the rows of each window of blocks are shuffled, so that a batch mixes the whole split even if the
    data was sorted.
    """
    paths, width, rows = blocks.paths("train"), sum(blocks.widths), blocks.splits["train"].rows
    whole = _whole(blocks, "train") if _fits_in_memory(blocks, "train", cache) else None
    # Beyond the limit, files are read in waves of equal size: a last wave of few files would end the epoch on them.
    open_files = math.ceil(len(paths) / math.ceil(len(paths) / _MOST_OPEN_FILES))
    window = max(_window_blocks(blocks, "train"), min(64, open_files))
    total = len(paths) * blocks.splits["train"].blocks_per_file
    window = math.ceil(total / math.ceil(total / window))

    def one_epoch(_: Any) -> tf.data.Dataset:
        number = tf.cast(epoch, tf.int64)
        key = tf.stack([tf.constant(seed, tf.int64), number * 2**32])

        def batches(index: Any, matrix: Any) -> tf.data.Dataset:
            order = _permutation(tf.shape(matrix)[0], key + [0, 1] + tf.stack([0, index]))
            return tf.data.Dataset.from_tensors(tf.gather(matrix, order))

        if whole is not None:
            order = tf.data.Dataset.from_tensors(_permutation(rows, key))
            dataset = order.rebatch(batch_size).map(lambda chosen: tf.gather(whole, chosen))
        else:
            dataset = (
                tf.data.Dataset.from_tensor_slices(tf.gather(paths, _permutation(len(paths), key)))
                .interleave(lambda path: tf.data.TFRecordDataset(path, buffer_size=1 << 14), open_files, block_length=1)
                .shuffle(window, seed=key[1] + seed + 1, reshuffle_each_iteration=False)
                .batch(window)
                .enumerate()
                .flat_map(lambda index, records: batches(index, _matrix(records, width)))
                .prefetch(1)
                .rebatch(batch_size)
            )
        return dataset if steps is None else dataset.take(steps - number * math.ceil(rows / batch_size))

    dataset = tf.data.Dataset.from_tensors(0).flat_map(one_epoch)
    return _finished(dataset, blocks)


def eval_fn(blocks: Blocks, split: str, batch_size: int, cache: bool | None = None) -> tf.data.Dataset:
    """A split's rows in batches, in the order in which they are stored."""
    if _fits_in_memory(blocks, split, cache):
        matrices = tf.data.Dataset.from_tensors(_whole(blocks, split))
    else:
        records = tf.data.TFRecordDataset(blocks.paths(split)).batch(max(1, _window_blocks(blocks, split) // 4))
        matrices = records.map(lambda records: _matrix(records, sum(blocks.widths)))
    return _finished(matrices.rebatch(batch_size), blocks)


def _finished(matrices: tf.data.Dataset, blocks: Blocks) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False  # It grows its buffers to half of the machine's memory.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return matrices.map(lambda matrix: _examples(matrix, blocks.widths)).prefetch(4).with_options(options)
