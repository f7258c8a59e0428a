"""Predicts with a run's SavedModel, for a file of any size or for a DataFrame."""

import csv
import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..components import events, files
from ..components.errors import ConfigError, DataError, counted
from ..components.example_gen.packing import Packer
from ..components.preprocessing import Label, Preprocessing
from ..components.records.rows import Feature, Rows, Slots, buffers
from ..components.serving_names import RAW_SIGNATURE, keywords
from ..components.tables.columns import Column
from ..components.tables.opening import open_table
from ..components.tables.options import ReadOptions
from ..components.tables.sources import find_files, holds_records
from ..components.tables.table import BadRow, Findings, Needs
from ..components.workers import Workers
from .config_file import load_config
from .runs import Run, find_model_run

# How a training file was laid out says nothing of the next file. What its cells meant does.
_CARRIED = ("missing", "default_missing", "columns", "date_order")


def predict(run: str | Run, frame: Any, root: str | os.PathLike[str] | None = None) -> Any:
    """A DataFrame with `frame`'s index: `prediction`, and for a classifier `probability_<class>`.

    `frame` needs the columns that the model was trained on, and no label. Raises `RowmillError`.
    """
    found = find_model_run(run, root)
    model = _Model(found.paths["model"])
    options: dict[str, Any] = {
        "delimiter": "comma",
        "quote": '"',
        "escape": "none",
        "comment": "none",
        "skip_spaces": False,
    }
    options |= {"encoding": "utf-8", "header": True, "skip_lines": 0, "skip_footer": 0}
    stated = found.config.get("data", {}).get("columns", {})
    options |= {"decimal": ".", "columns": {name: {**own, "decimal": None} for name, own in stated.items()}}
    with tempfile.TemporaryDirectory(prefix="rowmill-") as folder:
        path = os.path.join(folder, "DataFrame")
        # The row numbers keep a row whose cells are all missing from being skipped as empty.
        model.spread(frame).reset_index(drop=True).to_csv(path, index_label="rowmill_row")
        try:
            batches = list(model.answer_file(path, _options(found, options=options), folder)) if len(frame) else []
        except DataError as error:
            raise DataError(str(error).replace(folder + os.sep, "")) from None
    if not batches:
        return frame.iloc[:, :0].reindex(columns=_output_names(model.fitted.label))
    return pa.concat_tables(batches).to_pandas().set_axis(frame.index)


def predict_file(run: Run, data: str, output: str, overrides: Sequence[str] = ()) -> int:
    """Writes a CSV row for each row of `data`, in order, and returns how many there are."""
    if any(
        os.path.exists(output) and os.path.samefile(output, path) for path in find_files(data) if files.is_local(path)
    ):
        raise ConfigError(f"{output} is the input. Give another file with -o.")
    options, model, count = _options(run, overrides), _Model(run.paths["model"]), 0
    with files.scratch(os.path.dirname(output) or ".") as scratch, files.atomic_writer(output) as file:
        header = io.StringIO()
        csv.writer(header, lineterminator="\n").writerow(_output_names(model.fitted.label))
        file.write(header.getvalue().encode())
        for batch in model.answer_file(data, options, scratch):
            lines = pc.binary_join_element_wise(*map(_spelled, batch.columns), ",")
            (lines,) = pc.binary_join_element_wise(lines, "", "\n").chunks
            offsets, text = buffers(lines)
            file.write(text[offsets[0] : offsets[-1]].data)
            count += len(batch)
    return count


def _options(run: Run, overrides: Sequence[str] = (), options: dict[str, Any] | None = None) -> ReadOptions:
    carried = {key: value for key, value in run.config.get("data", {}).items() if key in _CARRIED}
    return load_config({"data": carried | (options or {})}, overrides).data


def _spelled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(column, '[",\r\n]'), in_quotes, column)


def _output_names(label: Label) -> list[str]:
    if label.feature.shape:
        return [f"prediction_{name}" for name in label.feature.columns or range(label.feature.size)]
    return ["prediction", *(f"probability_{name}" for name in label.class_names)]


class _Model:
    def __init__(self, folder: str) -> None:
        if not files.exists(os.path.join(folder, "saved_model.pb")):
            raise DataError(f"{folder} is gone. Run the pipeline again to rebuild it.")
        self.fitted = Preprocessing.load(os.path.join(folder, "assets.extra"))
        self._folder, self._loaded = folder, None
        self._keywords = keywords([feature.name for feature in self.fitted.inputs])

    @staticmethod
    def _columns_of(feature: Feature) -> tuple[str, ...]:
        return feature.columns or tuple(f"{feature.name}[{at}]" for at in range(feature.size))

    def spread(self, frame: Any) -> Any:
        """Gives each element of a column of vectors a column of its own."""
        import pandas

        for feature in self.fitted.inputs:
            if feature.shape and feature.name in frame.columns:
                values = np.array(frame[feature.name].tolist(), np.float64).reshape(len(frame), feature.size)
                elements = pandas.DataFrame(values, frame.index, self._columns_of(feature))
                frame = pandas.concat([frame.drop(columns=feature.name), elements], axis=1)
        return frame

    def answer_file(self, data: str, options: ReadOptions, scratch: str) -> Iterator[pa.Table]:
        paths = find_files(data)
        spelled = {stored["name"]: Column.load(stored) for stored in self.fitted.spellings}
        vectors = [] if holds_records(paths[0]) else [feature for feature in self.fitted.inputs if feature.shape]
        trained = {}
        for feature in self.fitted.inputs:
            if feature.name in spelled and spelled[feature.name].type == "empty":
                continue  # Training saw no value in it, so whatever it holds now means nothing to the model.
            for name in self._columns_of(feature) if feature in vectors else [feature.name]:
                trained[name] = spelled.get(name, Column(name, feature.type))
        table = open_table([paths], options, Needs(self.fitted.label.feature.name, trained=trained), Workers(scratch))
        for note in table.notes():
            events.emit(note)
        packer = Packer(table.reader.slots, [Feature(f.name, "float", f.shape, self._columns_of(f)) for f in vectors])
        spans = [span for shard in table.shards[0] for span in shard]
        findings, done, total = Findings(_refuse), 0, sum(span.size for span in spans)
        for span in spans:
            events.emit(events.Progress("Predicting", done, total, "bytes"))
            for rows in table.reader.read(span, findings):
                if len(rows):
                    yield self._answer(packer.pack(rows), packer.slots, data)
            done += span.size
        for kind, count in findings.skipped.items():
            events.note(f"Skipped {counted(count, kind)}.")

    def _answer(self, rows: Rows, slots: Slots, data: str) -> pa.Table:
        import tensorflow as tf

        self._loaded = self._loaded or tf.saved_model.load(self._folder)
        columns = {}
        for feature in self.fitted.inputs:
            if (given := slots.by_name.get(feature.name)) is None:
                columns[self._keywords[feature.name]] = tf.fill([len(rows)], np.nan)
                continue
            if given.size != feature.size or (given.type == "text") != (feature.type == "text"):
                raise DataError(
                    f"{data}: {feature.name!r} has {given.size} of type {given.type}, and the model needs "
                    f"{feature.size} of type {feature.type}. Write it as in training."
                )
            columns[self._keywords[feature.name]] = tf.reshape(_tensor(rows, slots, feature), [-1, *feature.shape])
        answer = {name: tensor.numpy() for name, tensor in self._loaded.signatures[RAW_SIGNATURE](**columns).items()}  # type: ignore[attr-defined]
        label = self.fitted.label
        if label.classes:
            classes = pa.array(label.classes, pa.float32() if isinstance(label.classes[0], float) else None)
            arrays = [classes.take(answer["probabilities"].argmax(axis=1)), *answer["probabilities"].T]
        else:
            arrays = list(answer["prediction"].reshape(len(rows), -1).T)
        return pa.table(arrays, _output_names(label))


def _tensor(rows: Rows, slots: Slots, feature: Feature) -> Any:
    import tensorflow as tf

    present = rows.present(slots, feature.name)
    if feature.type not in ("text", "date"):
        return rows.numbers(slots, feature.name).T.astype(np.float32)
    at = slots[feature.name]
    if feature.type == "date":
        cells = pa.array(np.nan_to_num(rows.numbers(slots, feature.name)[0]).astype("datetime64[s]").astype("S19"))
    else:
        cells = rows.texts.slice(at.start * len(rows), feature.size * len(rows))
    offsets, text = buffers(cells)
    cut = tf.strings.substr(
        text[offsets[0] : offsets[-1]].tobytes(), offsets[:-1] - offsets[0], np.diff(offsets) * present.ravel()
    )
    return tf.transpose(tf.reshape(cut, present.shape))


def _refuse(bad: BadRow) -> None:
    raise DataError(f"{bad.file}, line {bad.line:,}: {bad.reason}. {bad.remedy}")
