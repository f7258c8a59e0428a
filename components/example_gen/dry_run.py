"""The passes over a table that write nothing: settling its split, and reading every row as a conversion would."""

import functools
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ..system.errors import DataError
from ..system.wording import counted
from ..tables.table import BadRow, FileRange, ReadFindings, merge_evidence
from ..workers.tasks import Workers
from .evidence.choice import choose_split, keep_split
from .evidence.sampling import read_moments, sample_rows
from .periods import rolling_note, time_feature
from .plan import ConversionPlan
from .shard import assign
from .splits import TimeSplitter, time_splitter, why_empty


@dataclass
class _Heard:
    rows: Counter[str] = field(default_factory=Counter)  # By split.
    bad_rows: int = 0
    first_bad: BadRow | None = None
    evidence: dict[str, list[bytes]] = field(default_factory=dict)
    newest: float = -np.inf  # Of a split by time.

    def reject(self, bad: BadRow) -> None:
        self.bad_rows, self.first_bad = self.bad_rows + 1, self.first_bad or bad


def check_rows(plan: ConversionPlan, workers: Workers) -> None:
    """Raises the `RowmillError` for which a conversion would refuse the rows, if any. The plan may change."""
    resolve_split(plan, workers)
    results = _read_all("Checking", plan, workers, settles_again=True)
    rows, bad_rows = sum((one.rows for one in results), Counter[str]()), sum(one.bad_rows for one in results)
    first = next((one.first_bad for one in results if one.first_bad), None)
    if first and (bad_rows > plan.request.data.max_bad_rows or not rows):
        raise DataError(f"{counted(bad_rows, 'row')} cannot be read. {first.error(plan.request.data.max_bad_rows)}")
    if not rows:
        raise DataError(f"{plan.table.sources[0].name}: the file has no rows. Check the export that wrote it.")
    for splitter in plan.splitters:
        if "train" in splitter.names and not rows["train"]:
            raise DataError(f"The train split is empty. {why_empty('train', splitter, rows.total())}")


def resolve_split(plan: ConversionPlan, workers: Workers) -> None:
    """Gives the plan the split that its rows call for, if the config leaves it open, and the cut-offs in time."""
    stated = plan.request.split
    if not stated:
        return
    newest = -np.inf
    if stated.is_rolling:
        newest = max(heard.newest for heard in _read_all("Finding the newest row", plan, workers))
    allowed_bad_rows = plan.request.data.max_bad_rows
    sample = sample_rows(plan.table, allowed_bad_rows, workers)
    if sample and len(sample.rows):
        if plan.request.is_part or plan.is_split_by_file:
            plan.split_by(keep_split(stated, sample, plan.columns))
        else:
            moments = functools.partial(read_moments, plan.table, allowed_bad_rows, workers)
            plan.split_by(choose_split(stated, sample, plan.columns, moments))
    if newest > -np.inf:
        slots = plan.table.reader.slots
        plan.splitters = [time_splitter(stated, slots, newest)]
        plan.choice.notes.append(rolling_note(stated, time_feature(stated, slots), newest))


def _read_all(action: str, plan: ConversionPlan, workers: Workers, settles_again: bool = False) -> list[_Heard]:
    tasks = [(group, spans) for group, shards in enumerate(plan.table.shards) for spans in shards]
    sizes = [sum(span.size for span in spans) for _, spans in tasks]
    while True:
        results = workers.survey(action, functools.partial(_read, plan), tasks, sizes)
        if not plan.table.reconsider(merge_evidence(one.evidence for one in results)):
            return results
        plan.update()
        if settles_again:
            resolve_split(plan, workers)


def _read(plan: ConversionPlan, task: tuple[int, list[FileRange]]) -> _Heard:
    heard, splitter, reader = _Heard(), plan.splitters[task[0]], plan.table.reader
    findings = ReadFindings(heard.reject, evidence=heard.evidence)
    for span in task[1]:
        for rows in reader.read(span, findings):
            if not findings.evidence:
                assigned = assign(splitter, rows, reader.slots, plan.table.sources[span.file].name, heard.reject)
                heard.rows.update({name: int(np.sum(assigned == at)) for at, name in enumerate(splitter.names)})
                if isinstance(splitter, TimeSplitter):
                    heard.newest = np.fmax.reduce(rows.numbers(reader.slots, splitter.column)[0], initial=heard.newest)
    return heard
