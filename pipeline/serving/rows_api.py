"""`POST /predict`: rows as JSON objects or as a CSV, predicted as `rowmill predict` does."""

import encodings
import functools
import itertools
import os
import pkgutil
import re
from collections.abc import Mapping
from encodings.aliases import aliases
from typing import Any, NoReturn

import numpy as np

from ...components.formats.preprocessing import Preprocessing
from ...components.inference.batches import SizedBatch
from ...components.inference.given_rows import InputColumns, RowError
from ...components.inference.predictor import as_json_rows
from ...components.records.packing import VectorPacker
from ...components.storage import files
from ...components.storage.scratch import temporary_folder
from ...components.system.errors import DataError
from ...components.tables.csv.literals import TYPED_MISSING
from ...components.tables.file_formats import is_plain_text
from ...components.tables.options import ColumnOptions, ReadOptions
from ...components.tables.table import BadRow, ReadFindings, Table
from ...components.validation.units import unit_changes
from ...components.workers.tasks import Workers
from ..commands.predict.table_predictor import open_for_model
from .batching import Batcher
from .json_bodies import EncodedList, parse_json
from .limits import Admission, RequestError
from .row_costs import MAX_ROWS
from .versions import LoadedVersion, ModelSource

_CSV_TYPES = ("text/csv", "application/csv", "text/tab-separated-values")
_MAX_CSV_LINES = 10 * MAX_ROWS  # A cell may hold line breaks, so only a CSV with far too many is refused unread.
_CHARSET = re.compile(r'(?i);\s*charset\s*=\s*"?([^";\s]*)')
# Python's codecs that are no character sets. The first two take quadratic time.
_NOT_CHARSETS = {"punycode", "idna", "unicode_escape", "raw_unicode_escape"}
_CODECS = {module.name for module in pkgutil.iter_modules(encodings.__path__)} - _NOT_CHARSETS


async def respond(source: ModelSource, batcher: Batcher, admission: Admission, body: bytes) -> dict[str, Any]:
    """The reply to a request with this `body`. Raises `RequestError`, `RowmillError` or `ClientDisconnect`."""
    loaded = source.current
    explain = admission.request.query_params.get("explain")
    content_type = admission.request.headers.get("content-type", "")
    if content_type.partition(";")[0].strip().lower() in _CSV_TYPES:
        options = _read_options(loaded.predictor.model.fitted, content_type)
        batches, warnings = await admission.parse_in_thread(lambda: _read_csv(body, loaded, options))
    else:  # Any other type is taken for JSON, as curl's -d says that it sends a form.
        size = len(body) + body.count(b"{") * loaded.costs.input_values  # An empty object is a row of missing values.
        batches, warnings, explain = await admission.parse(size, lambda: _read_json(body, loaded, explain))

    reasons = _count_reasons(explain, loaded)
    loaded.costs.admit(admission, batches, reasons)
    predict = functools.partial(_predict_rows, loaded, reasons)
    predictions = EncodedList()
    async for rows in batcher.results((loaded, reasons), predict, batches, admission):
        predictions.extend(rows)
    return {
        "version": loaded.number,
        "run_id": loaded.run_id,
        **loaded.predictor.decision,
        "predictions": predictions,
        "warnings": warnings,
    }


def _count_reasons(explain: Any, loaded: LoadedVersion) -> int:
    """How many reasons to give, for the `explain` of a request's query or JSON."""
    if explain is None:
        return 0
    if not isinstance(explain, int | str) or not re.fullmatch(r"[0-9]{1,6}", str(explain)):
        raise RequestError(422, "explain should be the number of reasons to give, such as 3.")
    return loaded.predictor.reasons(int(explain))


def _predict_rows(loaded: LoadedVersion, reasons: int, columns: InputColumns) -> list[Any]:
    predictions = as_json_rows(loaded.predictor.table(columns, reasons))
    loaded.value_counter.add(columns)
    return predictions


def _read_json(body: bytes, loaded: LoadedVersion, explain: str | None) -> tuple[list[SizedBatch], list[str], Any]:
    """The model's inputs, the warnings about them, and the body's `explain` or else the given one."""
    document = parse_json(body)
    if not isinstance(document, Mapping) or not isinstance(document.get("rows"), list):
        raise RequestError(422, 'The body should be like {"rows": [{"column": value}]}, or a CSV sent as text/csv.')
    loaded.costs.check_rows(len(document["rows"]))
    columns, units = loaded.predictor.reader.read(document["rows"])
    return loaded.costs.split(columns), loaded.checker.check(columns, units), document.get("explain", explain)


def _read_csv(body: bytes, loaded: LoadedVersion, options: ReadOptions) -> tuple[list[SizedBatch], list[str]]:
    """The model's inputs and the warnings, by the reader of `rowmill predict`, which detects encoding and dialect."""
    if not is_plain_text(body[:4096]):
        raise RequestError(415, "The body is not plain text. Send the CSV as it is, or use `rowmill predict`.")
    lines = max(body.count(b"\n"), body.count(b"\r"))
    if lines > _MAX_CSV_LINES:
        loaded.costs.check_rows(lines)
    model = loaded.predictor.model
    with temporary_folder() as folder:
        path = os.path.join(folder, "The CSV")  # Messages call it so, once the folder is cut off.
        files.write(path, body)
        try:
            table, packer = open_for_model(model, [path], options, Workers(folder, ["--direct_num_workers=1"]))
            warnings = [note.text.replace(folder + os.sep, "") for note in table.notes() if note.warning]
            columns = _read_inputs(table, packer, loaded)
        except DataError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise
    units = unit_changes(model.fitted.spellings, table.columns, is_typed=False)
    return loaded.costs.split(columns), warnings + loaded.checker.check(columns, units)


def _read_inputs(table: Table, packer: VectorPacker, loaded: LoadedVersion) -> InputColumns:
    no_rows, _ = loaded.predictor.reader.read([])  # It gives the arrays their types, even if the table is empty.
    batches = [no_rows]
    count = 0
    for file_range in itertools.chain.from_iterable(table.shards[0]):
        for rows in table.reader.read(file_range, ReadFindings(_refuse_row)):
            if not len(rows):
                continue
            count += len(rows)
            loaded.costs.check_rows(count)
            for tensors in loaded.predictor.model.input_batches(packer.pack(rows), packer.slots):
                batches.append({name: tensor.numpy() for name, tensor in tensors.items()})
    return {name: np.concatenate([batch[name] for batch in batches]) for name in no_rows}


def _refuse_row(row: BadRow) -> NoReturn:
    error = RowError(f"In line {row.line:,} of the CSV, {row.reason}.")
    error.line = row.line
    column = re.match(r"in column (['\"])(.*?)\1,", row.reason)
    if column:
        error.column = column[2]
    raise error


def _read_options(fitted: Preprocessing, content_type: str) -> ReadOptions:
    """A bare serving folder has no config, so what training took for missing comes from the model."""
    columns = {}
    for column in fitted.spellings:
        has_defaults = set(TYPED_MISSING) <= set(column.missing)
        markers = list(column.missing)
        if has_defaults:
            markers = [marker for marker in markers if marker not in TYPED_MISSING]
        if markers and column.type != "text":
            columns[column.name] = ColumnOptions(missing=markers, default_missing=has_defaults)
    try:
        return ReadOptions(columns=columns, encoding=_stated_codec(content_type))
    except ValueError:
        raise RequestError(415, "The Content-Type's charset is unknown. Send the CSV as UTF-8.") from None


def _stated_codec(content_type: str) -> str | None:
    """Python's name for the charset, if there is one. Raises `ValueError` if it is unknown.

    `codecs.lookup` must not see a client's own word, as it keeps every one for good.
    """
    match = _CHARSET.search(content_type)
    if not match or not match[1]:
        return None
    name = encodings.normalize_encoding(match[1]).lower()
    name = aliases.get(name, name)
    if name not in _CODECS:
        raise ValueError(name)
    return name
