"""The passes over a table that write nothing: choosing its split, and reading every row as a conversion would."""

import contextlib
import functools
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ..system.errors import DataError
from ..system.wording import counted
from ..tables.table import BadRow, FileRange, ReadFindings, merge_evidence
from ..workers.tasks import Workers
from .evidence.choice import SplitChooser
from .evidence.sampling import TableScanner, UnreadableError, shard_size
from .given_splits import examine_given_splits
from .options import SplitOptions
from .periods import rolling_note, time_feature
from .plan import ConversionPlan
from .shard import reject_unassigned
from .splits import TimeSplitter, time_splitter, why_empty


@dataclass
class _ShardSummary:
    """What a dry run met in one shard."""

    rows: Counter[str] = field(default_factory=Counter)  # By split.
    bad_rows: int = 0
    first_bad_row: BadRow | None = None
    evidence: dict[str, list[bytes]] = field(default_factory=dict)  # As in `ReadFindings`.
    newest: float = -np.inf  # The latest value in the column of a split by time.

    def reject(self, bad: BadRow) -> None:
        self.bad_rows += 1
        if self.first_bad_row is None:
            self.first_bad_row = bad


def check_rows(plan: ConversionPlan, workers: Workers) -> None:
    """Raises the `RowmillError` for which a conversion would refuse the rows, if any. The plan may change."""
    resolve_split(plan, workers)
    summaries = _read_all("Checking", plan, workers)
    while _widen_types(plan, summaries):
        resolve_split(plan, workers)
        summaries = _read_all("Checking", plan, workers)
    rows = sum((summary.rows for summary in summaries), Counter[str]())
    bad_rows = sum(summary.bad_rows for summary in summaries)
    first_bad_rows = [summary.first_bad_row for summary in summaries if summary.first_bad_row]
    allowed = plan.request.data.max_bad_rows
    if first_bad_rows and (bad_rows > allowed or not rows):
        raise DataError(f"{counted(bad_rows, 'row')} cannot be read. {first_bad_rows[0].error(allowed)}")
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
    while stated.is_rolling:
        summaries = _read_all("Finding the newest row", plan, workers)
        if not _widen_types(plan, summaries):
            newest = max(summary.newest for summary in summaries)
            break
    with contextlib.suppress(UnreadableError):  # The pass that follows finds the cause, and then calls this again.
        _choose_split(plan, stated, TableScanner(plan.table, plan.request.data.max_bad_rows, workers))
    if newest > -np.inf:
        slots = plan.table.reader.slots
        plan.splitters = [time_splitter(stated, slots, newest)]
        plan.choice.notes.append(rolling_note(stated, time_feature(stated, slots), newest))


def _choose_split(plan: ConversionPlan, stated: SplitOptions, scanner: TableScanner) -> None:
    sample = scanner.sample()
    if not len(sample.rows):
        return
    chooser = SplitChooser(stated, sample, plan.columns)
    if plan.request.is_part or plan.is_split_by_file:
        plan.split_by(chooser.keep())
    else:
        plan.split_by(chooser.choose(scanner.times))
    if not plan.request.is_part and (plan.is_split_by_file or stated.column):
        plan.split_by(examine_given_splits(plan, stated, scanner, sample))


def _read_all(action: str, plan: ConversionPlan, workers: Workers) -> list[_ShardSummary]:
    tasks = [(group, ranges) for group, shards in enumerate(plan.table.shards) for ranges in shards]
    sizes = [shard_size(ranges) for _, ranges in tasks]
    return workers.collect(action, functools.partial(_read_shard, plan), tasks, sizes)


def _widen_types(plan: ConversionPlan, summaries: list[_ShardSummary]) -> bool:
    """Updates the plan if the pass met cells that do not fit their types. Returns whether it must be repeated."""
    has_changed = plan.table.reconsider(merge_evidence(summary.evidence for summary in summaries))
    if has_changed:
        plan.update()
    return has_changed


def _read_shard(plan: ConversionPlan, task: tuple[int, list[FileRange]]) -> _ShardSummary:
    """Reads and splits one shard. `task` has the index of its group of files, and its ranges."""
    group, ranges = task
    splitter = plan.splitters[group]
    reader = plan.table.reader
    summary = _ShardSummary()
    findings = ReadFindings(summary.reject, evidence=summary.evidence)
    for file_range in ranges:
        file = plan.table.sources[file_range.file].name
        for rows in reader.read(file_range, findings):
            if findings.evidence:  # A type was wrong, so the shard will be read again.
                continue
            assigned = splitter.assign(rows, reader.slots)
            reject_unassigned(assigned, splitter, rows, reader.slots, file, summary.reject)
            for index, name in enumerate(splitter.names):
                summary.rows[name] += int(np.sum(assigned == index))
            if isinstance(splitter, TimeSplitter):
                (times,) = rows.numbers(reader.slots, splitter.column)
                summary.newest = np.fmax.reduce(times, initial=summary.newest)
    return summary
