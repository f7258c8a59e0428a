"""`POST /predict`: rows as JSON objects or as a CSV, answered as `rowmill predict` answers them."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from fastapi import Request

from ...components.models.effects import CALLS
from ...components.models.given_rows import Columns, RowError
from ...components.models.predictor import as_objects
from ...components.system import files
from ...components.system.errors import DataError
from ...components.tables.options import ReadOptions
from ...components.tables.sources import is_plain_text
from ...components.tables.table import BadRow, Findings
from ...components.workers.tasks import Workers
from ..commands.prediction.answers import open_for
from .batching import Batcher
from .limits import MOST_ROWS, Refusal, aside_if_large, check_rows, parse_json
from .versions import Loaded

_TABLES = ("text/csv", "application/csv", "text/tab-separated-values")
_MOST_LINES = 10 * MOST_ROWS  # A cell may hold line breaks.


async def predict(request: Request, body: bytes, loaded: Loaded, batcher: Batcher) -> dict[str, Any]:
    kind, asked = (
        request.headers.get("content-type", "").partition(";")[0].strip().lower(),
        request.query_params.get("explain"),
    )
    if kind in _TABLES:
        columns, warnings = await aside_if_large(1 << 30, lambda: _from_csv(body, loaded))
    else:  # curl's -d says that it sends a form.
        columns, warnings, asked = await aside_if_large(len(body), lambda: _from_json(body, loaded, asked))
    if asked is not None and (isinstance(asked, bool) or not re.fullmatch(r"[0-9]{1,6}", str(asked)[:7])):
        raise Refusal(422, "explain should be the number of reasons to give, such as 3.")
    reasons = loaded.predictor.reasons(int(asked or 0))
    work = functools.partial(_answers, loaded, reasons)
    predictions = await batcher.answer((loaded, reasons), work, columns, CALLS + 2 if reasons else 1)
    found = {"version": loaded.number, "run_id": loaded.run_id, **loaded.predictor.decision}
    return found | {"predictions": predictions, "warnings": warnings}


def _answers(loaded: Loaded, reasons: int, columns: Columns) -> list[Any]:
    answers = as_objects(loaded.predictor.table(columns, reasons))
    loaded.counts.add(columns)
    return answers


def _from_json(body: bytes, loaded: Loaded, explain: str | None) -> tuple[Columns, list[str], Any]:
    document = parse_json(body)
    if not isinstance(document, Mapping) or not isinstance(rows := document.get("rows"), list):
        raise Refusal(422, 'The body should be like {"rows": [{"column": value}]}, or a CSV sent as text/csv.')
    check_rows(len(rows))
    return *loaded.predictor.reader.read(rows), document.get("explain", explain)


def _from_csv(body: bytes, loaded: Loaded) -> tuple[Columns, list[str]]:
    """By the reader of `rowmill predict`, which detects the encoding and the dialect."""
    if not is_plain_text(body[:4096]):
        raise Refusal(415, "The body is not plain text. Send the CSV as it is, or use `rowmill predict`.")
    check_rows(max(body.count(b"\n"), body.count(b"\r")) * MOST_ROWS // _MOST_LINES)
    model, parts, count = loaded.predictor.model, [loaded.predictor.reader.read([])[0]], 0

    def refuse(bad: BadRow) -> None:
        column = re.match(r"in column (['\"])(.*?)\1,", bad.reason)
        error = RowError(f"In line {bad.line:,} of the CSV, {bad.reason}.")
        error.line, error.column = bad.line, column and column[2]
        raise error

    with files.temporary() as folder:
        files.write(path := os.path.join(folder, "The CSV"), body)
        try:
            table, packer, notes = open_for(model, [path], ReadOptions(), Workers(folder, ["--direct_num_workers=1"]))
            for span in (span for shard in table.shards[0] for span in shard):
                for rows in filter(len, table.reader.read(span, Findings(refuse))):
                    check_rows(count := count + len(rows))
                    columns = model.columns(packer.pack(rows), packer.slots)
                    parts += [{name: tensor.numpy() for name, tensor in part.items()} for part in columns]
        except DataError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise
    warnings = [note.text.replace(folder + os.sep, "") for note in notes if note.warning]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, warnings
