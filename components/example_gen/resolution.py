"""Completes a plan's split from passes over the table that write nothing."""

import contextlib
import math

from ..workers.tasks import Workers
from .evidence.choice import SplitChooser
from .evidence.sampling import TableScanner, UnreadableError
from .given_splits import examine_given_splits
from .options import SplitOptions
from .periods import rolling_note, time_feature
from .plan import ConversionPlan
from .splits import time_splitter


def resolve_split(plan: ConversionPlan, workers: Workers) -> None:
    """Gives the plan the split that its rows call for, if the config leaves it open, and the cut-offs in time."""
    stated = plan.request.split
    if not stated:
        return
    scanner = TableScanner(plan.table, plan.request.data.max_bad_rows, workers)
    with contextlib.suppress(UnreadableError):  # The pass that follows finds the cause, and then calls this again.
        _choose_split(plan, stated, scanner)
        if stated.is_rolling:
            _count_back(plan, stated, scanner)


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


def _count_back(plan: ConversionPlan, stated: SplitOptions, scanner: TableScanner) -> None:
    slots = plan.table.reader.slots
    feature = time_feature(stated, slots)
    newest = scanner.times(feature.name).newest
    if newest > -math.inf:
        plan.splitters = [time_splitter(stated, slots, newest)]
        plan.choice.notes.append(rolling_note(stated, feature, newest))
