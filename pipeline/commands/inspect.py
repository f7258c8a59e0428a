"""`rowmill inspect`: how a table would be read, without converting it."""

import datetime
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import JsonValue
from typing_extensions import TypedDict

from ...components.example_gen.step import Plan, Request, newest_span
from ...components.records.features import Feature
from ...components.records.rows import Rows, Slots
from ...components.storage import files
from ...components.tables.csv.table import CsvTable
from ...components.tables.table import BadRow, Findings
from ...components.tables.tfrecords import RecordTable
from ...components.workers.tasks import Workers
from ..config.sections import Config


class Inspected(TypedDict, total=False):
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
def planned(request: Request, config: Config) -> Iterator[tuple[Plan, Workers]]:
    with files.temporary() as scratch:
        workers = Workers(scratch, [f"--direct_num_workers={config.beam.workers or 0}"])
        yield Plan(request, workers), workers


def inspect_table(config: Config, count: int) -> Inspected:
    """Every record of TFRecords is checked. Otherwise types come from a sample, and only the first rows are read."""
    data = config.data.model_copy(update={"shards": 1})
    with planned(newest_span(Request(data, None)), config) as (plan, _):
        table, bad = plan.table, list[BadRow]()
        is_checked = isinstance(table, RecordTable)
        while True:
            findings = Findings(lambda row: bad.append(row) if len(bad) < 5 else None)
            slots, records = table.reader.slots, list[dict[str, JsonValue]]()
            spans = (span for shard in table.shards[0] for span in shard)
            for rows in (rows for span in spans for rows in table.reader.read(span, findings)):
                records += _records(rows.take(np.arange(min(len(rows), count - len(records)))), slots)
                if not is_checked and len(records) >= count:
                    break
            if isinstance(table, CsvTable) or not findings.evidence or not table.reconsider(findings.evidence):
                break
            bad.clear()
        return {
            "format": table.sources[0].format.lower().replace("json lines", "jsonl"),
            "files": [source.name for source in table.sources],
            **(Inspected() if table.sources[0].format == "CSV" else Inspected(rows=table.row_count)),
            "features": {feature.name: feature.kind for feature in slots.features},
            "types": {feature.name: feature.type for feature in slots.features},
            "shapes": {feature.name: list(feature.shape) for feature in slots.features if feature.shape},
            "lists": [feature.name for feature in slots.features if feature.is_list],
            "notes": [("warning: " if note.warning else "") + note.text for note in table.notes()]
            + [f"warning: {row.file}, {row.unit} {row.line:,}: {row.reason}." for row in bad],
            "records": records,
        }


def _records(rows: Rows, slots: Slots) -> list[dict[str, JsonValue]]:
    records: list[dict[str, JsonValue]] = [{} for _ in range(len(rows))]
    for feature in slots.features if records else ():
        for record, values in zip(records, rows.lists(slots, feature.name).to_pylist(), strict=True):
            if values is None and feature.kind == "float" and feature.shape:
                values = [math.nan] * feature.size
            shown = values and [_shown(value, feature) for value in values]
            record[feature.name] = shown[0] if shown and not (feature.shape or feature.is_list) else shown
    return records


def _shown(value: Any, feature: Feature) -> Any:
    if feature.kind == "float":
        return float(str(np.float32(value))) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if feature.type == "date":
        return f"{np.datetime64(value, 's')}Z"
    if feature.type == "time":
        return str(datetime.timedelta(seconds=value))
    return value.decode(errors="backslashreplace") if feature.kind == "bytes" else value
