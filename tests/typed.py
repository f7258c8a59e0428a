"""Writes tables in the typed formats, and reads any table through `open_table`, without converting it."""

import json
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from rowmill.components.tables.arrow.batches import to_arrow
from rowmill.components.tables.opening import open_table
from rowmill.components.tables.options import ReadOptions
from rowmill.components.tables.sources import find_files
from rowmill.components.tables.table import ReadFindings, TableNeeds
from rowmill.components.workers.tasks import Workers
from support import write


def write_parquet(path, columns, **layout):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(columns if isinstance(columns, pa.Table) else pa.table(columns), path, **layout)
    return path


def write_arrow(path, columns, rows=None, is_stream=False):
    table = columns if isinstance(columns, pa.Table) else pa.table(columns)
    with (pa.ipc.new_stream if is_stream else pa.ipc.new_file)(str(path), table.schema) as writer:
        writer.write_table(table, rows)
    return path


def write_lines(path, rows):
    """A row that is a string is written as it is."""
    return write(path, "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))


@dataclass
class Read:
    table: object
    columns: dict
    bad: list
    passes: int

    @property
    def types(self):
        features = self.table.reader.slots.features
        return {one.name: one.type + ("[]" if one.is_list else str(list(one.shape) or "")) for one in features}

    @property
    def notes(self):
        return "\n".join(("warning: " if note.warning else "") + note.text for note in self.table.notes())


def read(path, needs=None, **options):
    """All the rows, read again for as long as they show the types to be wrong."""
    workers = Workers(str(path.parent / ".scratch"), ["--direct_num_workers=1"])
    table, passes = open_table([find_files(str(path))], ReadOptions(**options), needs or TableNeeds(), workers), 0
    while passes := passes + 1:
        findings, reader = ReadFindings((bad := []).append), table.reader
        batches = [rows for shard in table.shards[0] for span in shard for rows in reader.read(span, findings)]
        if not table.reconsider(findings.evidence):
            break
    columns = pa.Table.from_batches([to_arrow(rows, reader.slots) for rows in batches]).to_pydict()
    return Read(table, columns, bad, passes)
