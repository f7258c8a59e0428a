"""Transforms one shard, and writes its rows as shuffled blocks and, if asked, as Examples."""

import contextlib
import itertools
import math
import os
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ...formats.examples import ShardFile
from ...formats.preprocessing import Preprocessing
from ...preprocessing.labels import distinct_labels
from ...preprocessing.lists import split_large_batches, to_ragged
from ...preprocessing.log_link import check_labelled_rows
from ...records.encode import ExampleEncoder
from ...records.features import Feature
from ...records.framing import frame
from ...records.reading import read_rows
from ...records.rows import NO_TEXT, Rows, Slots, list_cells
from ...records.shards import ShardWriter, shard_name
from ...storage.atomic import atomic_writer
from ...system.errors import DataError
from ..fitting.analysis import has_labels
from .transformer import load_transformer

_MAX_FILE_BYTES = 96 << 20  # A file's rows are shuffled in memory.
_MAX_UNKNOWN_VALUES = 10  # Of each label, to quote in a message.


@dataclass(frozen=True)
class MaterializeTask:
    """One shard of Examples to transform."""

    path: str
    split: str
    shard_index: int
    shard_count: int
    rows: int
    blocks_per_file: int


@dataclass
class MaterializeResult:
    """The files written for one shard, and the rows that were left out."""

    blocks: list[ShardFile] = field(default_factory=list)
    examples: ShardFile | None = None
    unlabelled_rows: int = 0
    unknown_label_rows: int = 0  # Those of a class that no training row has.
    unknown_labels: dict[str, list[Any]] = field(default_factory=dict)  # A few such classes for each label.


@dataclass(frozen=True)
class MaterializeShard:
    """A worker's function that transforms a shard. Rows whose label is missing or unknown are counted and left out."""

    graph_folder: str
    blocks_folder: str
    examples_folder: str | None

    def __call__(self, task: MaterializeTask) -> MaterializeResult:
        fitted, slots, apply = load_transformer(self.graph_folder, needs_outputs=self.examples_folder is not None)
        result = MaterializeResult()
        block_writer = _BlockWriter(self.blocks_folder, task, sum(fitted.widths))
        with contextlib.ExitStack() as stack:
            example_writer = None
            if self.examples_folder is not None:
                example_writer = _ExampleWriter(self.examples_folder, task, stack)
            for rows in split_large_batches(read_rows(task.path, slots), fitted):
                matrix, outputs = apply(rows)
                is_kept = _has_known_labels(rows, slots, matrix, fitted, result)
                if not is_kept.all():
                    matrix = matrix[is_kept]
                    rows = rows.take(np.flatnonzero(is_kept))
                check_labelled_rows(rows, slots, fitted, task.split)
                if fitted.is_custom:
                    _check_finite(matrix, fitted)
                if example_writer:
                    example_writer.write(outputs, is_kept)
                block_writer.write(matrix)
            result.blocks = block_writer.finish()
            if example_writer:
                result.examples = example_writer.finish()
        return result


def _has_known_labels(
    rows: Rows, slots: Slots, matrix: np.ndarray, fitted: Preprocessing, result: MaterializeResult
) -> np.ndarray:
    """For each row, whether every label is present and of a known class. The other rows are counted in `result`."""
    is_labelled = has_labels(rows, slots, [label.feature.name for label in fitted.labels])
    is_known = is_labelled
    column = sum(fitted.widths[:2])  # The labels follow the inputs in `matrix`.
    for label in fitted.labels:
        if label.classes:
            is_unknown = is_labelled & (matrix[:, column] < 0)
            if is_unknown.any():
                name = label.feature.name
                values, _ = distinct_labels(rows.take(np.flatnonzero(is_unknown)), slots, name, label)
                earlier = result.unknown_labels.get(name, [])
                result.unknown_labels[name] = sorted({*earlier, *values})[:_MAX_UNKNOWN_VALUES]
                is_known = is_known & ~is_unknown
        column += label.feature.size
    labelled_count = int(np.count_nonzero(is_labelled))
    result.unlabelled_rows += len(rows) - labelled_count
    result.unknown_label_rows += labelled_count - int(np.count_nonzero(is_known))
    return is_known


def _check_finite(matrix: np.ndarray, fitted: Preprocessing) -> None:
    if np.isfinite(matrix).all():
        return
    column = int(np.isfinite(matrix).all(axis=0).argmin())
    name = fitted.numbers[column].feature
    raise DataError(f"features.preprocessing_fn gives NaN or infinity in {name!r}. Fill or clip those values.")


class _BlockWriter:
    """Collects a shard's transformed rows, and writes them to as few equal files as can each be shuffled in memory."""

    def __init__(self, folder: str, task: MaterializeTask, width: int) -> None:
        self._folder = folder
        self._task = task
        file_count = max(1, math.ceil(task.rows * width * 4 / _MAX_FILE_BYTES))
        rows_per_file = max(1, math.ceil(task.rows / file_count))
        self._buffer = np.empty((rows_per_file, width), np.float32)
        self._buffered_rows = 0
        self._files: list[ShardFile] = []

    def write(self, matrix: np.ndarray) -> None:
        while len(matrix):
            count = min(len(matrix), len(self._buffer) - self._buffered_rows)
            self._buffer[self._buffered_rows : self._buffered_rows + count] = matrix[:count]
            self._buffered_rows += count
            matrix = matrix[count:]
            if self._buffered_rows == len(self._buffer):
                self._flush()

    def finish(self) -> list[ShardFile]:
        if self._buffered_rows:
            self._flush()
        return self._files

    def _flush(self) -> None:
        """Writes the buffered rows to the next file, in an order that follows from that file's name."""
        task = self._task
        matrix = self._buffer[: self._buffered_rows]
        name = f"Split-{task.split}/{shard_name('blocks', task.shard_index, task.shard_count)}"
        if self._files:
            name += f".{len(self._files)}"
        # Unlike a Generator's, a RandomState's stream is the same in every NumPy.
        order = np.random.RandomState(zlib.crc32(name.encode())).permutation(len(matrix))
        bounds = np.arange(task.blocks_per_file + 1) * len(matrix) // task.blocks_per_file
        with atomic_writer(os.path.join(self._folder, name)) as file:
            writer = ShardWriter(file)
            for start, end in itertools.pairwise(bounds):
                writer.write(frame(matrix.take(order[start:end], axis=0).ravel().data))
            self._files.append(ShardFile(name, len(matrix), writer.finish()))
        self._buffered_rows = 0


class _ExampleWriter:
    """Writes the graph's outputs as one `tf.train.Example` for each row. The file is closed with the `stack`."""

    def __init__(self, folder: str, task: MaterializeTask, stack: contextlib.ExitStack) -> None:
        # Stock Transform compresses its output, and code written for it assumes so.
        file_name = shard_name("transformed_examples", task.shard_index, task.shard_count, "gzip")
        self._name = f"Split-{task.split}/{file_name}"
        self._rows = 0
        self._writer = ShardWriter(stack.enter_context(atomic_writer(os.path.join(folder, self._name))), "gzip")

    def write(self, outputs: dict[str, Any], is_kept: np.ndarray) -> None:
        count = int(is_kept.sum())
        if not count:
            return
        dense_features = []
        list_features = []
        floats = [np.empty((0, count), np.float64)]
        ints = [np.empty((0, count), np.int64)]
        cells = []
        for name in sorted(outputs):
            if isinstance(outputs[name], tf.SparseTensor):
                items = to_ragged(outputs[name])
                list_features.append(Feature(name, "integer", is_list=True))
                cells.append(list_cells(items.values.numpy(), items.row_splits.numpy()).filter(pa.array(is_kept)))
                continue
            values = outputs[name].numpy()[is_kept].reshape(count, -1).T
            if values.dtype.kind == "f":
                dense_features.append(Feature(name, "float", (len(values),)))
                floats.append(values)
            else:
                dense_features.append(Feature(name, "integer", (len(values),)))
                ints.append(values)

        int_matrix = np.ascontiguousarray(np.concatenate(ints))
        rows = Rows(
            floats=np.ascontiguousarray(np.concatenate(floats)),
            ints=int_matrix,
            has_int=np.ones(int_matrix.shape, bool),
            texts=pa.concat_arrays([NO_TEXT, *cells]),
            has_text=np.ones((len(cells), count), bool),
        )
        self._writer.write(ExampleEncoder(Slots(dense_features + list_features)).encode(rows))
        self._rows += count

    def finish(self) -> ShardFile:
        return ShardFile(self._name, self._rows, self._writer.finish())
