"""`POST /predict`: rows as JSON objects or as a CSV, answered as `rowmill predict` answers them."""

import asyncio
import functools
import os
import re
from collections.abc import Mapping
from email.message import Message
from typing import Any

import numpy as np
from fastapi import Request

from ...components.formats.preprocessing import Preprocessing
from ...components.inference.given_rows import InputColumns, RowError
from ...components.inference.predictor import as_json_rows
from ...components.inference.shapley import CALLS_PER_ROW
from ...components.storage import files
from ...components.storage.scratch import temporary_folder
from ...components.system.errors import DataError
from ...components.tables.csv.literals import TYPED_MISSING
from ...components.tables.options import ColumnOptions, ReadOptions
from ...components.tables.sources import is_plain_text
from ...components.tables.table import BadRow, ReadFindings
from ...components.validation.units import unit_changes
from ...components.workers.tasks import Workers
from ..commands.predict.table_predictor import open_for_model
from .batching import Batcher
from .limits import MAX_ROWS, RequestError, aside_if_large, check_rows, parse_json
from .versions import LoadedVersion

_TABLES = ("text/csv", "application/csv", "text/tab-separated-values")
_MOST_LINES = 10 * MAX_ROWS  # A cell may hold line breaks.


async def predict(request: Request, body: bytes, loaded: LoadedVersion, batcher: Batcher) -> dict[str, Any]:
    head, asked = Message(), request.query_params.get("explain")
    head["content-type"] = request.headers.get("content-type", "")
    if head.get_content_type() in _TABLES:
        columns, warnings = await asyncio.to_thread(_from_csv, body, loaded, head.get_content_charset())
    else:  # curl's -d says that it sends a form.
        size = len(body) + body.count(b"{") * loaded.width  # An empty object is a whole row of missing values.
        columns, warnings, asked = await aside_if_large(size, lambda: _from_json(body, loaded, asked))
    if asked is not None and (isinstance(asked, bool) or not re.fullmatch(r"[0-9]{1,6}", str(asked)[:7])):
        raise RequestError(422, "explain should be the number of reasons to give, such as 3.")
    reasons = await asyncio.to_thread(loaded.predictor.reasons, int(asked)) if asked else 0
    work = functools.partial(_answers, loaded, reasons)
    predictions = await batcher.answer((loaded, reasons), work, columns, CALLS_PER_ROW + 2 if reasons else 1)
    found = {"version": loaded.number, "run_id": loaded.run_id, **loaded.predictor.decision}
    return found | {"predictions": predictions, "warnings": warnings}


def _answers(loaded: LoadedVersion, reasons: int, columns: InputColumns) -> list[Any]:
    answers = as_json_rows(loaded.predictor.table(columns, reasons))
    loaded.counts.add(columns)
    return answers


def _from_json(body: bytes, loaded: LoadedVersion, explain: str | None) -> tuple[InputColumns, list[str], Any]:
    document = parse_json(body)
    if not isinstance(document, Mapping) or not isinstance(rows := document.get("rows"), list):
        raise RequestError(422, 'The body should be like {"rows": [{"column": value}]}, or a CSV sent as text/csv.')
    check_rows(len(rows))
    columns, units = loaded.predictor.reader.read(rows)
    return columns, loaded.checker.check(columns, units), document.get("explain", explain)


def _from_csv(body: bytes, loaded: LoadedVersion, charset: str | None) -> tuple[InputColumns, list[str]]:
    """By the reader of `rowmill predict`, which detects the encoding and the dialect."""
    if not is_plain_text(body[:4096]):
        raise RequestError(415, "The body is not plain text. Send the CSV as it is, or use `rowmill predict`.")
    check_rows(max(body.count(b"\n"), body.count(b"\r")) * MAX_ROWS // _MOST_LINES)
    model, parts, count = loaded.predictor.model, [loaded.predictor.reader.read([])[0]], 0

    def refuse(bad: BadRow) -> None:
        column = re.match(r"in column (['\"])(.*?)\1,", bad.reason)
        error = RowError(f"In line {bad.line:,} of the CSV, {bad.reason}.")
        error.line, error.column = bad.line, column and column[2]
        raise error

    with temporary_folder() as folder:
        files.write(path := os.path.join(folder, "The CSV"), body)
        try:
            options, workers = _options(model.fitted, charset), Workers(folder, ["--direct_num_workers=1"])
            table, packer, notes = open_for_model(model, [path], options, workers)
            for span in (span for shard in table.shards[0] for span in shard):
                for rows in filter(len, table.reader.read(span, ReadFindings(refuse))):
                    check_rows(count := count + len(rows))
                    columns = model.columns(packer.pack(rows), packer.slots)
                    parts += [{name: tensor.numpy() for name, tensor in part.items()} for part in columns]
        except DataError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise
    warnings = [note.text.replace(folder + os.sep, "") for note in notes if note.warning]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    units = unit_changes(model.fitted.spellings, table.columns, is_typed=False)
    return joined, warnings + loaded.checker.check(joined, units)


def _options(fitted: Preprocessing, charset: str | None) -> ReadOptions:
    """A bare serving folder has no config, so what training took for missing comes from the model."""
    columns = {}
    for column in (column for column in fitted.spellings if column.type != "text"):
        has_defaults = set(TYPED_MISSING) <= set(column.missing)
        markers = [marker for marker in column.missing if not has_defaults or marker not in TYPED_MISSING]
        if markers:
            columns[column.name] = ColumnOptions(missing=markers, default_missing=has_defaults)
    try:
        return ReadOptions(columns=columns, encoding=charset)
    except ValueError:
        raise RequestError(415, "The Content-Type's charset is unknown. Send the CSV as UTF-8.") from None
