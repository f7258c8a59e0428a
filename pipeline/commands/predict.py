"""Predicts with a run's SavedModel, for a file of any size or for a DataFrame."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...components.formats.preprocessing import Label
from ...components.formats.spreadsheet import csv_line
from ...components.models.served import ServedModel
from ...components.models.signatures import output_name
from ...components.records.features import Column, Feature
from ...components.records.packing import Packer
from ...components.records.rows import Rows, Slots, buffers
from ...components.system import events, files
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import counted
from ...components.tables import open_table
from ...components.tables.options import ReadOptions
from ...components.tables.sources import find_files, holds_records
from ...components.tables.table import BadRow, Findings, Needs
from ...components.workers.tasks import Workers
from ..config.loading import load_config
from ..config.settings import Settings
from ..store.record import Run
from ..store.runs import find_model_run

# How a training file was laid out says nothing of the next file. What its cells meant does.
_CARRIED = ("missing", "default_missing", "columns", "date_order")


def predict(run: str | Run, frame: Any, root: str | os.PathLike[str] | None = None) -> Any:
    """A DataFrame with `frame`'s index: `prediction`, and for a classifier `probability_<class>`.

    `frame` needs the columns that the model was trained on, and no label. Raises `RowmillError`.
    """
    found = find_model_run(run, root)
    model = ServedModel(found.paths["model"])
    options: Settings = {"delimiter": "comma", "quote": '"', "escape": "none", "comment": "none", "skip_spaces": False}
    options |= {"encoding": "utf-8", "header": True, "skip_lines": 0, "skip_footer": 0}
    stated = found.config.get("data", {}).get("columns", {})
    options |= {"decimal": ".", "columns": {name: {**own, "decimal": None} for name, own in stated.items()}}
    with tempfile.TemporaryDirectory(prefix="rowmill-") as folder:
        path = os.path.join(folder, "DataFrame")
        # The row numbers keep a row whose cells are all missing from being skipped as empty.
        _spread(frame, model.fitted.inputs).reset_index(drop=True).to_csv(path, index_label="rowmill_row")
        try:
            batches = list(_answer_file(model, path, _options(found, options=options), folder)) if len(frame) else []
        except DataError as error:
            raise DataError(str(error).replace(folder + os.sep, "")) from None
    if not batches:
        return frame.iloc[:, :0].reindex(columns=_output_names(model.fitted.labels))
    return pa.concat_tables(batches).to_pandas().set_axis(frame.index)


def predict_file(run: Run, data: str, output: str, overrides: Sequence[str] = (), keep: Sequence[str] = ()) -> int:
    """Writes a CSV row for each row of `data`, in order, led by the columns to `keep`. Returns how many there are."""
    if any(
        os.path.exists(output) and os.path.samefile(output, path) if files.is_local(path) else path == output
        for path in find_files(data)
    ):
        raise ConfigError(f"{output} is the input. Give another file with -o.")
    options, model, count = _options(run, overrides), ServedModel(run.paths["model"]), 0
    keep, outputs = list(dict.fromkeys(keep)), _output_names(model.fitted.labels)
    if clashing := [name for name in keep if name in outputs]:
        raise ConfigError(f"--keep: the output has its own column {clashing[0]!r}. Rename that column in the data.")
    with files.scratch(os.path.dirname(output) or ".") as scratch, files.atomic_writer(output) as file:
        file.write(f"{csv_line([*keep, *outputs])}\n".encode())
        for batch in _answer_file(model, data, options, scratch, keep):
            lines = pc.binary_join_element_wise(*map(_spelled, batch.columns), ",")
            (lines,) = pc.binary_join_element_wise(lines, "", "\n").chunks
            offsets, text = buffers(lines)
            file.write(text[offsets[0] : offsets[-1]].data)
            count += len(batch)
    return count


def _options(run: Run, overrides: Sequence[str] = (), options: Settings | None = None) -> ReadOptions:
    carried = {key: value for key, value in run.config.get("data", {}).items() if key in _CARRIED}
    return load_config({"data": carried | (options or {})}, overrides).data


def _spelled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_string(column.type):
        return column.cast(pa.string()).fill_null("")
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(column, '[",\r\n]'), in_quotes, column)


def _output_names(labels: Sequence[Label]) -> list[str]:
    found = []
    for label in labels:
        prediction, probability = (output_name(kind, label, labels) for kind in ("prediction", "probability"))
        if label.feature.shape:
            found += [f"{prediction}_{name}" for name in label.feature.columns or range(label.feature.size)]
        else:
            found += [prediction, *(f"{probability}_{name}" for name in label.class_names)]
    return found


def _columns_of(feature: Feature) -> tuple[str, ...]:
    return feature.columns or tuple(f"{feature.name}[{at}]" for at in range(feature.size))


def _spread(frame: Any, inputs: Sequence[Feature]) -> Any:
    """Gives each element of a column of vectors a column of its own."""
    import pandas

    for feature in inputs:
        if feature.shape and feature.name in frame.columns:
            values = np.array(frame[feature.name].tolist(), np.float64).reshape(len(frame), feature.size)
            elements = pandas.DataFrame(values, frame.index, _columns_of(feature))
            frame = pandas.concat([frame.drop(columns=feature.name), elements], axis=1)
    return frame


def _answer_file(
    model: ServedModel, data: str, options: ReadOptions, scratch: str, keep: Sequence[str] = ()
) -> Iterator[pa.Table]:
    paths, fitted = find_files(data), model.fitted
    is_csv = not holds_records(paths[0])
    spelled = {column.name: column for column in fitted.spellings}
    vectors = [feature for feature in fitted.inputs if feature.shape and is_csv]
    trained = {}
    for feature in fitted.inputs:
        if feature.name in spelled and spelled[feature.name].type == "empty":
            continue  # Training saw no value in it, so whatever it holds now means nothing to the model.
        for name in _columns_of(feature) if feature in vectors else [feature.name]:
            trained[name] = spelled.get(name, Column(name, feature.type))
    # A CSV's kept cells are read as text, even if the model takes them too, so that they stay as they were written.
    kept = {f"{name} (kept)" if is_csv else name: name for name in keep}
    trained = trained | {name: Column(name, "text", settled=True) for name in kept if name not in trained}
    needs = Needs([label.feature.name for label in fitted.labels], trained=trained, aliases=kept)
    table = open_table([paths], options, needs, Workers(scratch))
    for note in table.notes():
        events.emit(note)
    packer = Packer(table.reader.slots, [Feature(f.name, "float", f.shape, _columns_of(f)) for f in vectors])
    if problem := model.misfit(packer.slots):
        raise DataError(f"{data}: {problem}. Write it as in training.")
    spans = [span for shard in table.shards[0] for span in shard]
    findings, done, total = Findings(_refuse), 0, sum(span.size for span in spans)
    for span in spans:
        events.emit(events.Progress("Predicting", done, total, "bytes"))
        for rows in filter(len, table.reader.read(span, findings)):
            arrays = [_kept_cells(rows, table.reader.slots, name) for name in kept]
            for label, answer in zip(fitted.labels, model.answer(packer.pack(rows), packer.slots), strict=True):
                if label.classes:
                    classes = pa.array(label.classes, pa.float32() if isinstance(label.classes[0], float) else None)
                    arrays.append(classes.take(answer.argmax(axis=1)))
                arrays += list(answer.T)
            yield pa.table(arrays, [*keep, *_output_names(fitted.labels)])
        if findings.evidence:
            raise DataError(f"{data}: a feature that its first records leave empty has values later. Fill it in all.")
        done += span.size
    for kind, count in findings.skipped.items():
        events.note(f"Skipped {counted(count, kind)}.")


def _kept_cells(rows: Rows, slots: Slots, name: str) -> pa.Array:
    feature, slot = slots.by_name[name], slots[name].start
    if feature.shape:
        raise ConfigError(f"--keep: {name!r} is a vector. Keep features that have one value.")
    if feature.kind == "bytes":
        try:
            return rows.text(slot).cast(pa.string())
        except pa.ArrowInvalid:
            raise DataError(f"--keep: {name!r} holds bytes that are not text. Keep another feature.") from None
    values = rows.ints[slot] if feature.kind == "int64" else rows.floats[slot].astype(np.float32)
    return pa.array(values, mask=~rows.present(slots, name)[0])


def _refuse(bad: BadRow) -> None:
    raise DataError(f"{bad.file}, line {bad.line:,}: {bad.reason}. {bad.remedy}")
