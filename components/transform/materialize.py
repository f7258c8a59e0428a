"""Applies the saved graph to one shard, and writes its rows as shuffled blocks."""

import contextlib
import functools
import itertools
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.examples import Shard
from ..formats.preprocessing import Preprocessing
from ..models.lists import in_parts, ragged, stored_items
from ..models.transform_graph import DTYPES, TransformGraph, Values, target_names
from ..records.encode import Encoder
from ..records.features import Feature
from ..records.framing import frame
from ..records.reading import read_rows, sampled
from ..records.rows import NO_TEXT, Rows, Slots, buffers, list_cells
from ..records.shards import ShardWriter, shard_name
from ..system import files
from ..system.errors import DataError
from .analysis import has_labels

_FILE_BYTES = 96 << 20  # The most that is shuffled at once.
_SAMPLE_ROWS, _SAMPLE_BYTES = 100_000, 20_000_000
_loading = threading.Lock()


@dataclass(frozen=True)
class ShardTask:
    path: str
    split: str
    index: int
    count: int
    rows: int
    blocks_per_file: int


@dataclass
class ShardResult:
    blocks: list[Shard] = field(default_factory=list)
    examples: Shard | None = None
    unlabelled: int = 0
    unknown: int = 0
    unknown_labels: dict[str, list[Any]] = field(default_factory=dict)  # A few for each label.


@functools.lru_cache(maxsize=1)
def _load(folder: str, makes_rows: bool) -> tuple[TransformGraph, Slots, Callable[..., Any]]:
    """Until a user's bags are fitted there are no rows to make, and the function gives the graph's outputs alone."""
    graph = TransformGraph(folder)
    slots, is_list = Slots(graph.preprocessing.features), graph.preprocessing.is_stored_list

    def transform(floats: Any, ints: Any, has_int: Any, text: Any, offsets: Any, stored: Any) -> tuple[Any, Any]:
        # Cells are cut out of one string here, so that Python never makes an object for each.
        lengths = offsets[1:] - offsets[:-1]
        cells = tf.reshape(tf.strings.substr(text, offsets[:-1], lengths), [slots.totals["bytes"], tf.shape(floats)[1]])
        given = {}
        for kind, matrix, has in (
            ("float", floats, ~tf.math.is_nan(floats)),
            ("int64", ints, has_int),
            ("bytes", cells, cells != ""),
        ):
            if features := [feature for feature in slots.features if feature.slot_kind == kind]:
                sizes = [feature.size for feature in features]
                for feature, values, present in zip(
                    features, tf.split(matrix, sizes), tf.split(has, sizes), strict=True
                ):
                    shaped = tf.reshape(values, [-1, 1]) if feature.size == 1 else tf.transpose(values)
                    given[feature.name] = Values(shaped, tf.reduce_any(present, 0))
        for feature, items in zip(filter(is_list, slots.features), stored, strict=True):
            given[feature.name] = Values(items, given[feature.name].present)
        outputs = graph.apply(given)
        if not makes_rows:
            return None, outputs
        parts = [*graph.model_inputs(outputs).values(), *(outputs[name] for name in target_names(graph.preprocessing))]
        return tf.concat([tf.cast(part, tf.float32) for part in parts], 1), outputs

    totals = slots.totals
    shapes: Any = ([totals["float"], None], [totals["int64"], None], [totals["int64"], None], [], [None])
    specs = map(tf.TensorSpec, shapes, (tf.float32, tf.int64, tf.bool, tf.string, tf.int32))
    lists = [tf.RaggedTensorSpec([None, None], DTYPES[one.kind]) for one in filter(is_list, slots.features)]
    return graph, slots, tf.function(transform, autograph=False).get_concrete_function(*specs, lists)


def _apply(folder: str, rows: Rows, makes_rows: bool) -> tuple[Any, dict[str, Any]]:
    offsets, text = buffers(rows.texts)
    arrays = (rows.floats.astype(np.float32), rows.ints, rows.has_int, text.tobytes(), offsets)
    with tf.device("/CPU:0"):
        graph, slots, transform = _load(folder, makes_rows)
        stored = [
            stored_items(rows, slots, one.name) for one in filter(graph.preprocessing.is_stored_list, slots.features)
        ]
        return transform(*map(tf.constant, arrays), stored)


def apply_graph(folder: str, rows: Rows) -> tuple[np.ndarray, dict[str, Any]]:
    """The rows as a block holds them, and the graph's own outputs. `rows` has all the features that training reads."""
    matrix, outputs = _apply(folder, rows, True)
    return np.asarray(memoryview(matrix)), outputs


def sample_outputs(folder: str, train: Sequence[str], rows: int) -> list[dict[str, Any]]:
    """The graph's outputs for a sample of the `rows` in the `train` shards, batch by batch."""
    slots = Slots(Preprocessing.load(folder).features)
    share = min(_SAMPLE_ROWS / rows, _SAMPLE_BYTES / sum(map(files.size, train)))
    batches = (part for at, path in enumerate(train) for part in read_rows(path, slots, sampled(at, share)))
    try:
        return [_apply(folder, batch, False)[1] for batch in batches if len(batch)]
    finally:
        unload()


@dataclass(frozen=True)
class MaterializeShard:
    graph_folder: str
    blocks_folder: str
    examples_folder: str | None

    def __call__(self, task: ShardTask) -> ShardResult:
        with _loading, tf.device("/CPU:0"):
            graph, slots, _ = _load(self.graph_folder, True)
        labels, width, result = graph.preprocessing.labels, sum(graph.preprocessing.widths), ShardResult()
        files_needed = max(1, -(-task.rows * width * 4 // _FILE_BYTES))
        pending, filled = np.empty((max(1, -(-task.rows // files_needed)), width), np.float32), 0
        with contextlib.ExitStack() as stack:
            per_row = None if self.examples_folder is None else _PerRow(self.examples_folder, task, stack)
            for rows in in_parts(read_rows(task.path, slots), graph.preprocessing):
                matrix, outputs = apply_graph(self.graph_folder, rows)
                kept = labelled = has_labels(rows, slots, [label.feature.name for label in labels])
                for label, end in zip(labels, np.cumsum(graph.preprocessing.widths)[2:], strict=False):
                    if label.classes and (unknown := labelled & (matrix[:, end - 1] < 0)).any():
                        _note_unknown(rows, slots, label.feature, np.flatnonzero(unknown)[:100], result)
                        kept = kept & ~unknown
                if not kept.all():
                    result.unlabelled += int((~labelled).sum())
                    result.unknown += int((labelled & ~kept).sum())
                    matrix = matrix[kept]
                if graph.preprocessing.is_custom and not np.isfinite(matrix).all():
                    name = graph.preprocessing.numbers[int(np.isfinite(matrix).all(axis=0).argmin())].feature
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

    def _write_blocks(self, matrix: np.ndarray, task: ShardTask, part: int) -> Shard:
        name = f"Split-{task.split}/{shard_name('blocks', task.index, task.count)}" + (f".{part}" if part else "")
        order = np.random.RandomState(zlib.crc32(name.encode())).permutation(len(matrix))  # Its stream never changes.
        bounds = np.arange(task.blocks_per_file + 1) * len(matrix) // task.blocks_per_file
        with files.atomic_writer(os.path.join(self.blocks_folder, name)) as file:
            writer = ShardWriter(file)
            for start, end in itertools.pairwise(bounds):
                writer.write(frame(matrix.take(order[start:end], axis=0).tobytes()))
            return Shard(name, len(matrix), writer.finish())


def _note_unknown(rows: Rows, slots: Slots, label: Feature, unknown: np.ndarray, result: ShardResult) -> None:
    slot = slots[label.name].start
    if label.kind == "bytes":
        seen = [cell.decode(errors="replace") for cell in rows.text(slot).take(unknown).to_pylist()]
    else:
        seen = (rows.floats if label.kind == "float" else rows.ints)[slot, unknown].tolist()
    result.unknown_labels[label.name] = sorted({*result.unknown_labels.get(label.name, ()), *seen})[:10]


class _PerRow:
    """Writes the graph's outputs as one `tf.train.Example` for each row."""

    def __init__(self, folder: str, task: ShardTask, stack: contextlib.ExitStack) -> None:
        # Stock Transform compresses its output, and code written for it assumes so.
        self._name, self._rows = (
            f"Split-{task.split}/{shard_name('transformed_examples', task.index, task.count, 'gzip')}",
            0,
        )
        self._writer = ShardWriter(stack.enter_context(files.atomic_writer(os.path.join(folder, self._name))), "gzip")

    def write(self, outputs: dict[str, Any], kept: np.ndarray) -> None:
        count = int(kept.sum())
        if not count:
            return
        sparse = {name: ragged(one) for name, one in sorted(outputs.items()) if isinstance(one, tf.SparseTensor)}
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
        self._writer.write(Encoder(Slots(features)).encode(rows))
        self._rows += count

    def finish(self) -> Shard:
        return Shard(self._name, self._rows, self._writer.finish())


def unload() -> None:
    """Frees the graph that this process's workers shared."""
    _load.cache_clear()
