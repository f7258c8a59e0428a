"""`rowmill inspect`: how a table would be read, without converting it."""

import datetime
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import JsonValue
from typing_extensions import TypedDict

from ...components.example_gen.step import Plan, Request
from ...components.records.features import Feature
from ...components.records.rows import Rows, Slots
from ...components.system import files
from ...components.tables.csv.table import CsvTable
from ...components.tables.table import BadRow, Findings
from ...components.workers.tasks import Workers
from ..config.sections import Config


class Inspected(TypedDict, total=False):
    format: str
    files: list[str]
    rows: int  # Of TFRecords.
    features: dict[str, str]
    types: dict[str, str]
    shapes: dict[str, list[int]]
    notes: list[str]
    records: list[dict[str, JsonValue]]


@contextmanager
def planned(request: Request, config: Config) -> Iterator[tuple[Plan, Workers]]:
    with files.temporary() as scratch:
        workers = Workers(scratch, [f"--direct_num_workers={config.beam.workers or 0}"])
        yield Plan(request, workers), workers


def inspect_table(config: Config, count: int) -> Inspected:
    """Every record of TFRecords is checked. Of a CSV, types come from a sample, and only the first rows are read."""
    with planned(Request(config.data, None), config) as (plan, _):
        table, bad = plan.table, list[BadRow]()
        is_csv = isinstance(table, CsvTable)
        while True:
            findings = Findings(lambda row: bad.append(row) if len(bad) < 5 else None)
            slots, total = table.reader.slots, 0
            records: list[dict[str, JsonValue]] = []
            spans = (span for shard in table.shards[0] for span in shard)
            for rows in (rows for span in spans for rows in table.reader.read(span, findings)):
                total += len(rows)
                records += [_record(rows, slots, row) for row in range(min(len(rows), count - len(records)))]
                if is_csv and len(records) >= count:
                    break
            if is_csv or not table.reconsider(findings.evidence):
                break
        return {
            "format": "csv" if is_csv else "tfrecords",
            "files": [source.name for source in table.sources],
            **(Inspected() if is_csv else Inspected(rows=total)),
            "features": {feature.name: feature.kind for feature in slots.features},
            "types": {feature.name: feature.type for feature in slots.features},
            "shapes": {feature.name: list(feature.shape) for feature in slots.features if feature.shape},
            "notes": [("warning: " if note.warning else "") + note.text for note in table.notes()]
            + [f"warning: {row.file}, line {row.line:,}: {row.reason}." for row in bad],
            "records": records,
        }


def _record(rows: Rows, slots: Slots, row: int) -> dict[str, JsonValue]:
    return {feature.name: _value(rows, slots, feature, row) for feature in slots.features}


def _value(rows: Rows, slots: Slots, feature: Feature, row: int) -> Any:
    at = slots[feature.name]
    values: list[Any]
    if feature.kind == "float":
        floats = [float(str(np.float32(value))) for value in rows.floats[at, row]]
        values = [value if math.isfinite(value) else None if math.isnan(value) else str(value) for value in floats]
    elif not (rows.has_int if feature.kind == "int64" else rows.has_text)[at.start, row]:
        return None
    elif feature.kind == "bytes":
        values = [rows.text(slot)[row].as_py().decode(errors="backslashreplace") for slot in range(at.start, at.stop)]
    else:
        values = rows.ints[at, row].tolist()
    if feature.type == "date":
        return f"{np.datetime64(values[0], 's')}Z"
    if feature.type == "time":
        return str(datetime.timedelta(seconds=values[0]))
    return values if feature.shape else values[0]
