"""`rowmill inspect`: how a table would be read, without converting it."""

import datetime
import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import JsonValue
from typing_extensions import TypedDict

from ...components.example_gen.step import ConversionPlan, ConversionRequest, newest_span
from ...components.records.features import Feature
from ...components.records.rows import Rows, Slots
from ...components.storage.scratch import temporary_folder
from ...components.tables.csv.table import CsvTable
from ...components.tables.table import BadRow, ReadFindings, Table
from ...components.tables.tfrecords import TFRecordTable
from ...components.workers.tasks import Workers
from ..config.sections import Config
from ..display.text import note_text

_MOST_BAD_ROWS = 5  # A few show what is wrong.


class Inspection(TypedDict, total=False):
    """What `inspect --json` prints."""

    format: str
    files: list[str]
    rows: int  # Of all but CSV.
    features: dict[str, str]
    types: dict[str, str]
    shapes: dict[str, list[int]]
    lists: list[str]  # The features whose length varies.
    notes: list[str]
    records: list[dict[str, JsonValue]]


@contextmanager
def planned(request: ConversionRequest, config: Config) -> Iterator[tuple[ConversionPlan, Workers]]:
    """Opens the table on this machine, without converting it. The plan is valid only within the block."""
    with temporary_folder() as scratch:
        workers = Workers(scratch, [f"--direct_num_workers={config.beam.workers or 0}"])
        yield ConversionPlan(request, workers), workers


def inspect_table(config: Config, count: int) -> Inspection:
    """Every record of TFRecords is checked. Otherwise types come from a sample, and only `count` rows are read."""
    data = config.data.model_copy(update={"shards": 1})
    with planned(newest_span(ConversionRequest(data, None)), config) as (plan, _):
        table = plan.table
        records, bad_rows = _first_records(table, count)
        features = table.reader.slots.features
        notes = [note_text(note) for note in table.notes()]
        notes += [f"warning: {row.file}, {row.unit} {row.line:,}: {row.reason}." for row in bad_rows]
        file_format = table.sources[0].format
        inspection: Inspection = {
            "format": file_format.lower().replace("json lines", "jsonl"),
            "files": [source.name for source in table.sources],
            "features": {feature.name: feature.kind for feature in features},
            "types": {feature.name: feature.type for feature in features},
            "shapes": {feature.name: list(feature.shape) for feature in features if feature.shape},
            "lists": [feature.name for feature in features if feature.is_list],
            "notes": notes,
            "records": records,
        }
        if file_format != "CSV":
            inspection["rows"] = table.row_count
        return inspection


def _first_records(table: Table, count: int) -> tuple[list[dict[str, JsonValue]], list[BadRow]]:
    """The first `count` rows, and a few of the bad ones met. A typed table is read again if its rows widen a type."""
    bad_rows: list[BadRow] = []

    def reject(row: BadRow) -> None:
        if len(bad_rows) < _MOST_BAD_ROWS:
            bad_rows.append(row)

    findings = ReadFindings(reject)
    records: list[dict[str, JsonValue]] = []
    spans = itertools.chain.from_iterable(table.shards[0])
    for rows in itertools.chain.from_iterable(table.reader.read(span, findings) for span in spans):
        wanted = min(len(rows), count - len(records))
        if wanted:
            records += _as_records(rows.take(np.arange(wanted)), table.reader.slots)
        if len(records) >= count and not isinstance(table, TFRecordTable):
            break
    if not isinstance(table, CsvTable) and findings.evidence and table.reconsider(findings.evidence):
        return _first_records(table, count)
    return records, bad_rows


def _as_records(rows: Rows, slots: Slots) -> list[dict[str, JsonValue]]:
    """Each row as JSON values by column. A vector or a list is an array, and a missing cell is None."""
    records: list[dict[str, JsonValue]] = [{} for _ in range(len(rows))]
    for feature in slots.features:
        for record, values in zip(records, rows.lists(slots, feature.name).to_pylist(), strict=True):
            record[feature.name] = _cell_as_json(values, feature)
    return records


def _cell_as_json(values: list[Any] | None, feature: Feature) -> JsonValue:
    if values is None and feature.kind == "float" and feature.shape:
        return [None] * feature.size
    if not values:
        return values
    items = [_value_as_json(value, feature) for value in values]
    if feature.shape or feature.is_list:
        return items
    return items[0]


def _value_as_json(value: Any, feature: Feature) -> Any:
    if feature.kind == "float":
        if math.isnan(value):
            return None
        if math.isinf(value):  # JSON has no number for it.
            return str(value)
        return float(str(np.float32(value)))  # The shortest spelling of what a record stores.
    if feature.type == "date":
        return f"{np.datetime64(value, 's')}Z"
    if feature.type == "time":
        return str(datetime.timedelta(seconds=value))
    if feature.kind == "bytes":
        return value.decode(errors="backslashreplace")
    return value
