"""Finds whether the rows that the user held out, by file or by a column, are a later period or new groups.

Eval and the model's inputs can then suit them. The table's sample raises each suspicion, and only then are the rows
read to confirm it, as a few shards of a sorted table look much the same. No held-out label is looked at.
"""

from dataclasses import replace

import numpy as np

from ..records.row_sample import RowSample
from ..records.rows import concatenate_rows
from ..system.events import Note
from .evidence.choice import SplitChoice, by_groups
from .evidence.groups import MAX_KNOWN_SHARE, is_only_a_name, new_group_rows
from .evidence.sampling import GivenSplit, TableSample, TableScanner
from .evidence.time_order import find_later_time, is_later, latest_part
from .options import SplitOptions
from .periods import format_time
from .plan import ConversionPlan
from .splits import Splitter

_MAX_PROBES = 2000  # Held-out rows whose groups are looked for in training. It bounds the time.


def examine_given_splits(
    plan: ConversionPlan, stated: SplitOptions, scanner: TableScanner, sample: TableSample
) -> SplitChoice:
    """The plan's choice, with the time and the groups that set the held-out rows apart, and an eval split to match."""
    if plan.is_split_by_file:
        splits = {name: GivenSplit(name, group, Splitter((name,))) for group, name in enumerate(plan.groups)}
    else:
        splits = {name: GivenSplit(name, 0, plan.splitters[0]) for name in plan.splitters[0].names}
    held_out = [splits[name] for name in ("test", "eval") if name in splits and len(splits[name].part_of(sample).rows)]
    if not held_out:
        return plan.choice
    examiner = _Examiner(plan, scanner, sample, splits["train"], held_out[0])
    may_choose_eval = "eval" not in splits and not stated.key and not stated.has_shares
    choice = examiner.with_time(plan.choice, may_choose_eval)
    return examiner.with_groups(choice, stated, may_choose_eval and choice.eval_from is None)


class _Examiner:
    """Compares the training rows with those of one held-out split."""

    def __init__(
        self, plan: ConversionPlan, scanner: TableScanner, sample: TableSample, train: GivenSplit, held_out: GivenSplit
    ) -> None:
        self._plan = plan
        self._scanner = scanner
        self._train = train
        self._held_out = held_out
        self._train_sample = train.part_of(sample)
        self._held_out_sample = held_out.part_of(sample)
        self._candidates = plan.columns.candidates(sample)

    def with_time(self, choice: SplitChoice, may_choose_eval: bool) -> SplitChoice:
        """Adds the column in which the held-out rows are later, if there is one."""
        column = find_later_time(self._train_sample, self._held_out_sample, self._candidates)
        if not column:
            return choice
        train_times = self._scanner.times(column, self._train).sampled
        if not is_later(train_times, self._scanner.times(column, self._held_out).sampled):
            return choice
        text = f"The {self._held_out.name} rows are later in {column!r} than the training rows: a split by time."
        eval_from = None
        if may_choose_eval:
            eval_from = latest_part(train_times, self._plan.table.row_count)
        if eval_from is not None:
            first = format_time(self._train_sample.slots.by_name[column], eval_from)
            text += f" Eval is the training files' rows from {first} on. To draw it at random, set split.eval to 0.1."
        private = [name for name in choice.private if name != column]
        return replace(choice, later_in=column, eval_from=eval_from, private=private, notes=[*choice.notes, Note(text)])

    def with_groups(self, choice: SplitChoice, stated: SplitOptions, may_choose_eval: bool) -> SplitChoice:
        """Adds the column whose held-out groups are new, if there is one. Of nested groups, the outer ones."""
        train = self._train_sample
        labels = self._plan.columns.labels
        columns = self._new_groups([name for name in self._candidates if name != choice.later_in])
        ids = [name for name in columns if is_only_a_name(train, name, labels)]
        if not ids and not (columns and may_choose_eval):
            return choice
        column = min(ids or columns, key=lambda name: train.codes(name).max())
        text = f"The {self._held_out.name} rows have values of {column!r} that training lacks: a split by groups."
        if ids:
            choice = choice.with_group_id(column)
        if may_choose_eval:
            label = next((name for name in labels if train.slots.by_name[name].is_scalar), column)
            choice = replace(choice, split=by_groups(stated, column, label, train, list(self._plan.groups)))
            text += " Eval is whole groups too. To draw it at random, set split.eval to 0.1."
        return replace(choice, notes=[*choice.notes, Note(text)])

    def _new_groups(self, candidates: list[str]) -> list[str]:
        """The columns that name groups, of which hardly any held-out one is in training."""
        train = self._train_sample
        rows = concatenate_rows([train.rows, self._held_out_sample.rows], train.slots)
        both = RowSample(rows, train.slots, train.table_rows)
        probes = {}
        for name in candidates:
            indexes = new_group_rows(both, len(train.rows), name)
            if indexes is not None:
                probes[name] = rows.take(np.ascontiguousarray(indexes[:: len(indexes) // _MAX_PROBES + 1]))
        if not probes:
            return []
        shares = self._scanner.known_shares(probes, self._train)
        return [name for name, share in shares.items() if share <= MAX_KNOWN_SHARE]
