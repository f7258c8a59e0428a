"""`rowmill init --schema`: a schema that every row of the data meets, for later data to be checked against."""

from collections import Counter
from typing import Any

from ....components.example_gen.step import Plan
from ....components.formats.examples import Examples, Split
from ....components.formats.schema import schema_of
from ....components.records.summaries import Tally
from ....components.system import events
from ....components.tables.table import Findings

_MOST_VALUES, _ROWS_FOR_EACH = 100, 5
HEADING = """\
# What new data must look like, as a TensorFlow Metadata schema. Edit it freely. For example:
#   float_domain { min: 0 max: 120 }    bounds a feature of type FLOAT, as int_domain does one of type INT
#   presence { min_fraction: 0.9 }      lets a tenth of the rows lack it
"""


def pinned_schema(plan: Plan) -> Any:
    """Reads all the data, as a sample would miss the rare category and the one empty cell."""
    while True:
        slots, findings = plan.packer.slots, Findings(reject=lambda bad: None)
        texts = [feature.name for feature in slots.features if feature.type == "text" and not feature.shape]
        tallies = {name: Tally(_MOST_VALUES + 1) for name in texts if name not in plan.choice.private}
        spans = [span for group in plan.table.shards for shard in group for span in shard]
        missing, done, total = Counter[str](), 0, sum(span.size for span in spans)
        for span in spans:
            events.emit(events.Progress("Reading", done, total, "bytes"))
            for rows in map(plan.packer.pack, plan.table.reader.read(span, findings)):
                for name in slots.by_name:
                    present = rows.present(slots, name).any(axis=0)
                    missing[name] += int((~present).sum())
                    if name in tallies and tallies[name].is_exact:
                        tallies[name].add(rows.text(slots[name].start).take(present.nonzero()[0]))
            done += span.size
        if not plan.table.reconsider(findings.evidence):
            break
        plan.update()
    domains = {}
    for name, tally in tallies.items():
        counts = tally.counts()
        if tally.is_exact and 0 < len(counts) <= min(_MOST_VALUES, sum(counts.values()) / _ROWS_FOR_EACH):
            domains[name] = sorted(map(str, counts))
    split = Split([], {name: missing[name] for name in slots.by_name})
    table = Examples(features=list(slots.features), splits={"all": split})
    return schema_of(table, domains)
