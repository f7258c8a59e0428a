"""`rowmill init --schema`: a schema that every row of the data meets, for later data to be checked against."""

from collections.abc import Iterator
from typing import Any

from ....components.example_gen.step import ConversionPlan
from ....components.formats.examples import ExamplesMetadata, SplitShards
from ....components.formats.schema import schema_of
from ....components.records.rows import Rows
from ....components.records.summaries import BoundedCounter
from ....components.system import events
from ....components.tables.table import ReadFindings

_MOST_VALUES = 100  # A longer list of allowed values is no longer read or edited by a person.
_LEAST_ROWS_PER_VALUE = 5  # Rarer values suggest that new data will bring others.
HEADING = """\
# What new data must look like, as a TensorFlow Metadata schema. Edit it freely. For example:
#   float_domain { min: 0 max: 120 }    bounds a feature of type FLOAT, as int_domain does one of type INT
#   presence { min_fraction: 0.9 }      lets a tenth of the rows lack it
"""


def pinned_schema(plan: ConversionPlan) -> Any:
    """The schema's protocol buffer. It reads all the data, as a sample would miss a rare category or an empty cell."""
    findings = ReadFindings(reject=lambda bad: None)
    missing, tallies = _count_missing_and_values(plan, findings)
    if plan.table.reconsider(findings.evidence):  # Later rows have widened a type.
        plan.update()
        return pinned_schema(plan)
    domains = {}
    for name, tally in tallies.items():
        counts = tally.counts()
        most = min(_MOST_VALUES, sum(counts.values()) / _LEAST_ROWS_PER_VALUE)
        if tally.is_exact and 0 < len(counts) <= most:
            domains[name] = sorted(map(str, counts))
    table = ExamplesMetadata(features=list(plan.packer.slots.features), splits={"all": SplitShards([], missing)})
    return schema_of(table, domains)


def _count_missing_and_values(
    plan: ConversionPlan, findings: ReadFindings
) -> tuple[dict[str, int], dict[str, BoundedCounter]]:
    """Counts the missing cells of each column, and the values of each text column that is no id or name.

    Cells that do not fit their column's type are added to `findings`.
    """
    slots = plan.packer.slots
    missing = dict.fromkeys(slots.by_name, 0)
    texts = [feature.name for feature in slots.features if feature.type == "text" and not feature.shape]
    ids_and_names = plan.choice.private
    tallies = {name: BoundedCounter(_MOST_VALUES + 1) for name in texts if name not in ids_and_names}
    for rows in _all_rows(plan, findings):
        for name in slots.by_name:
            is_present = rows.present(slots, name).any(axis=0)  # A vector is present if any element is.
            missing[name] += int((~is_present).sum())
            if name in tallies and tallies[name].is_exact:
                tallies[name].add(rows.text(slots[name].start).take(is_present.nonzero()[0]))
    return missing, tallies


def _all_rows(plan: ConversionPlan, findings: ReadFindings) -> Iterator[Rows]:
    """The whole table in batches, with its vectors packed. It reports its progress."""
    pieces = [piece for group in plan.table.shards for shard in group for piece in shard]
    total = sum(piece.size for piece in pieces)
    done = 0
    for piece in pieces:
        events.emit(events.Progress("Reading", done, total, "bytes"))
        yield from map(plan.packer.pack, plan.table.reader.read(piece, findings))
        done += piece.size
