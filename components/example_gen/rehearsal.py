"""Reads every row as a conversion would, and writes nothing."""

import functools
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ..system.errors import DataError
from ..system.events import Note
from ..system.wording import counted
from ..tables.table import BadRow, Findings, Span, merged_evidence
from ..workers.tasks import Workers
from .periods import rolling_note, time_feature
from .plan import Plan
from .shard import assign
from .splits import ByTime, by_time, why_empty


@dataclass
class _Heard:
    rows: Counter[str] = field(default_factory=Counter)  # By split.
    bad_rows: int = 0
    first_bad: BadRow | None = None
    evidence: dict[str, list[bytes]] = field(default_factory=dict)
    newest: float = -np.inf  # Of a split by time.

    def reject(self, bad: BadRow) -> None:
        self.bad_rows, self.first_bad = self.bad_rows + 1, self.first_bad or bad


def rehearse(plan: Plan, workers: Workers) -> None:
    """Raises the `RowmillError` for which a conversion would refuse the rows, if any. The plan may change."""
    roll(plan, workers)
    results = _read_all("Checking", plan, workers)
    rows, bad_rows = sum((one.rows for one in results), Counter[str]()), sum(one.bad_rows for one in results)
    first = next((one.first_bad for one in results if one.first_bad), None)
    if first and (bad_rows > plan.request.data.max_bad_rows or not rows):
        raise DataError(f"{counted(bad_rows, 'row')} cannot be read. {first.error(plan.request.data.max_bad_rows)}")
    if not rows:
        raise DataError(f"{plan.table.sources[0].name}: the file has no rows. Check the export that wrote it.")
    for splitter in plan.splitters:
        if "train" in splitter.names and not rows["train"]:
            raise DataError(f"The train split is empty. {why_empty('train', splitter, rows.total())}")


def roll(plan: Plan, workers: Workers) -> list[Note]:
    """Gives a split that rolls its cut-offs, which takes a pass to find the newest row."""
    if not ((split := plan.request.split) and split.rolls):
        return []
    if (newest := max(one.newest for one in _read_all("Finding the newest row", plan, workers))) == -np.inf:
        return []
    slots = plan.table.reader.slots
    plan.splitters = [by_time(split, slots, newest)]
    return [rolling_note(split, time_feature(split, slots), newest)]


def _read_all(action: str, plan: Plan, workers: Workers) -> list[_Heard]:
    tasks = [(group, spans) for group, shards in enumerate(plan.table.shards) for spans in shards]
    sizes = [sum(span.size for span in spans) for _, spans in tasks]
    while True:
        results = workers.survey(action, functools.partial(_read, plan), tasks, sizes)
        if not plan.table.reconsider(merged_evidence(one.evidence for one in results)):
            return results
        plan.update()


def _read(plan: Plan, task: tuple[int, list[Span]]) -> _Heard:
    heard, splitter, reader = _Heard(), plan.splitters[task[0]], plan.table.reader
    findings = Findings(heard.reject, evidence=heard.evidence)
    for span in task[1]:
        for rows in reader.read(span, findings):
            if not findings.evidence:
                assigned = assign(splitter, rows, reader.slots, plan.table.sources[span.file].name, heard.reject)
                heard.rows.update({name: int(np.sum(assigned == at)) for at, name in enumerate(splitter.names)})
                if isinstance(splitter, ByTime):
                    heard.newest = np.fmax.reduce(rows.numbers(reader.slots, splitter.column)[0], initial=heard.newest)
    return heard
