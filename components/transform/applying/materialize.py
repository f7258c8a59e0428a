"""Transforms one shard, and writes its rows as shuffled blocks."""

import contextlib
import itertools
import os
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ...formats.examples import ShardFile
from ...preprocessing.lists import split_large_batches, to_ragged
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

_FILE_BYTES = 96 << 20  # The most that is shuffled at once.


@dataclass(frozen=True)
class MaterializeTask:
    path: str
    split: str
    index: int
    count: int
    rows: int
    blocks_per_file: int


@dataclass
class MaterializeResult:
    blocks: list[ShardFile] = field(default_factory=list)
    examples: ShardFile | None = None
    unlabelled: int = 0
    unknown: int = 0
    unknown_labels: dict[str, list[Any]] = field(default_factory=dict)  # A few for each label.


@dataclass(frozen=True)
class MaterializeShard:
    graph_folder: str
    blocks_folder: str
    examples_folder: str | None

    def __call__(self, task: MaterializeTask) -> MaterializeResult:
        fitted, slots, apply = load_transformer(self.graph_folder, needs_outputs=self.examples_folder is not None)
        labels, width, result = fitted.labels, sum(fitted.widths), MaterializeResult()
        files_needed = max(1, -(-task.rows * width * 4 // _FILE_BYTES))
        pending, filled = np.empty((max(1, -(-task.rows // files_needed)), width), np.float32), 0
        with contextlib.ExitStack() as stack:
            per_row = None if self.examples_folder is None else _PerRow(self.examples_folder, task, stack)
            for rows in split_large_batches(read_rows(task.path, slots), fitted):
                matrix, outputs = apply(rows)
                kept = labelled = has_labels(rows, slots, [label.feature.name for label in labels])
                for label, end in zip(labels, np.cumsum(fitted.widths)[2:], strict=False):
                    if label.classes and (unknown := labelled & (matrix[:, end - 1] < 0)).any():
                        _note_unknown(rows, slots, label.feature, np.flatnonzero(unknown)[:100], result)
                        kept = kept & ~unknown
                if not kept.all():
                    result.unlabelled += int((~labelled).sum())
                    result.unknown += int((labelled & ~kept).sum())
                    matrix = matrix[kept]
                if fitted.is_custom and not np.isfinite(matrix).all():
                    name = fitted.numbers[int(np.isfinite(matrix).all(axis=0).argmin())].feature
                    raise DataError(
                        f"features.preprocessing_fn gives NaN or infinity in {name!r}. Fill or clip those values."
                    )
                if per_row:
                    per_row.write(outputs, kept)
                while len(matrix):
                    taken = min(len(matrix), len(pending) - filled)
                    pending[filled : filled + taken], matrix, filled = matrix[:taken], matrix[taken:], filled + taken
                    if filled == len(pending):
                        result.blocks.append(self._write_blocks(pending, task, len(result.blocks)))
                        filled = 0
            if filled:
                result.blocks.append(self._write_blocks(pending[:filled], task, len(result.blocks)))
            result.examples = per_row.finish() if per_row else None
        return result

    def _write_blocks(self, matrix: np.ndarray, task: MaterializeTask, part: int) -> ShardFile:
        name = f"Split-{task.split}/{shard_name('blocks', task.index, task.count)}" + (f".{part}" if part else "")
        order = np.random.RandomState(zlib.crc32(name.encode())).permutation(len(matrix))  # Its stream never changes.
        bounds = np.arange(task.blocks_per_file + 1) * len(matrix) // task.blocks_per_file
        with atomic_writer(os.path.join(self.blocks_folder, name)) as file:
            writer = ShardWriter(file)
            for start, end in itertools.pairwise(bounds):
                writer.write(frame(matrix.take(order[start:end], axis=0).tobytes()))
            return ShardFile(name, len(matrix), writer.finish())


def _note_unknown(rows: Rows, slots: Slots, label: Feature, unknown: np.ndarray, result: MaterializeResult) -> None:
    slot = slots[label.name].start
    if label.kind == "bytes":
        seen = [cell.decode(errors="replace") for cell in rows.text(slot).take(unknown).to_pylist()]
    else:
        seen = (rows.floats if label.kind == "float" else rows.ints)[slot, unknown].tolist()
    result.unknown_labels[label.name] = sorted({*result.unknown_labels.get(label.name, ()), *seen})[:10]


class _PerRow:
    """Writes the graph's outputs as one `tf.train.Example` for each row."""

    def __init__(self, folder: str, task: MaterializeTask, stack: contextlib.ExitStack) -> None:
        # Stock Transform compresses its output, and code written for it assumes so.
        self._name, self._rows = (
            f"Split-{task.split}/{shard_name('transformed_examples', task.index, task.count, 'gzip')}",
            0,
        )
        self._writer = ShardWriter(stack.enter_context(atomic_writer(os.path.join(folder, self._name))), "gzip")

    def write(self, outputs: dict[str, Any], kept: np.ndarray) -> None:
        count = int(kept.sum())
        if not count:
            return
        sparse = {name: to_ragged(one) for name, one in sorted(outputs.items()) if isinstance(one, tf.SparseTensor)}
        flat = {name: outputs[name].numpy()[kept].reshape(count, -1).T for name in sorted(set(outputs) - set(sparse))}
        features = [
            Feature(name, "float" if values.dtype.kind == "f" else "integer", (len(values),))
            for name, values in flat.items()
        ]
        floats, ints = (
            np.ascontiguousarray(
                np.concatenate(
                    [np.empty((0, count), dtype), *(values for values in flat.values() if values.dtype.kind == kind)]
                )
            )
            for kind, dtype in (("f", np.float64), ("i", np.int64))
        )
        features += [Feature(name, "integer", is_list=True) for name in sparse]
        cells = [
            list_cells(one.values.numpy(), one.row_splits.numpy()).filter(pa.array(kept)) for one in sparse.values()
        ]
        texts = pa.concat_arrays([NO_TEXT, *cells])
        rows = Rows(floats, ints, np.ones(ints.shape, bool), texts, np.ones((len(cells), count), bool))
        self._writer.write(ExampleEncoder(Slots(features)).encode(rows))
        self._rows += count

    def finish(self) -> ShardFile:
        return ShardFile(self._name, self._rows, self._writer.finish())
