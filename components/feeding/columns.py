"""Feeds a model the raw columns of converted TFRecords."""

import math
import os
from typing import Any

import numpy as np
import tensorflow as tf

from ..formats.examples import ExamplesMetadata
from ..records.features import Feature
from ..records.shards import read_frames
from .reading import RecordFiles, pass_keys, prefetched

_SHUFFLED_BYTES = 64 << 20  # Of the records in the shuffle buffer.
_RECORD_OVERHEAD = 200  # The bytes that the buffer needs beside each record.
_COMPRESSIONS = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_NO_INTEGER = np.iinfo(np.int64).min
# By a feature's kind, its dtype and what a row without it gets.
_KINDS = {"float": (tf.float32, math.nan), "int64": (tf.int64, _NO_INTEGER), "bytes": (tf.string, b"")}


def columns_dataset(
    table: ExamplesMetadata, folder: str, split: str, batch_size: int, is_shuffled: bool
) -> tf.data.Dataset:
    """A split that has rows, as dicts of tensors by column. It has a length, and if shuffled a new order in each pass.

    A missing float is NaN, and missing text is empty. Integers with a gap in any split are float64. A list is ragged.
    """
    paths = [os.path.join(folder, shard.path) for shard in table.splits[split].shards if shard.rows]
    files = RecordFiles(folder, paths, _COMPRESSIONS[table.compression], has_small_records=True)
    parsers = {feature.name: _parser(feature) for feature in table.features}
    gappy_integers = [feature.name for feature in table.features if _is_gappy_integer(feature, table)]

    def parse(records: Any) -> dict[str, Any]:
        columns = tf.io.parse_example(records, parsers)
        for name in gappy_integers:
            columns[name] = tf.where(
                columns[name] == _NO_INTEGER, np.float64("nan"), tf.cast(columns[name], tf.float64)
            )
        return columns

    with tf.device("/CPU:0"):
        if is_shuffled:
            buffer_size = math.ceil(_SHUFFLED_BYTES / (_record_bytes(paths[0]) + _RECORD_OVERHEAD))
            records = pass_keys(0).flat_map(lambda key: files.shuffled(key, buffer_size).batch(batch_size))
        else:
            records = files.in_order().batch(batch_size)
        batches = records.map(parse, num_parallel_calls=2, deterministic=True)
        return prefetched(batches, math.ceil(table.splits[split].rows / batch_size))


def _parser(feature: Feature) -> Any:
    dtype, missing = _KINDS[feature.kind]
    if feature.is_list:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature(feature.shape, dtype, tf.constant(missing, dtype, feature.shape))


def _is_gappy_integer(feature: Feature, table: ExamplesMetadata) -> bool:
    if feature.kind != "int64" or feature.is_list:
        return False
    return any(split.missing is None or split.missing[feature.name] for split in table.splits.values())


def _record_bytes(path: str) -> float:
    """The mean size of a file's first records. The file's own size says little if it is compressed."""
    frames = next(frames for frames in read_frames(path) if len(frames))
    return (frames.bounds[-1] - frames.bounds[0]) / len(frames)
