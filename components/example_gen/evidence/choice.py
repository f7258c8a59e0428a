"""Chooses a split under which test rows differ from training rows as new rows will, and says why."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...records.features import Feature
from ...records.row_sample import RowSample
from ...system.events import Note
from ...system.wording import format_list
from ...tables import names
from ...tables.identifiers import is_named_as_id
from ..options import SECONDS, SplitOptions
from ..periods import format_time
from ..splits import RowIdentity, hash_splitter
from .groups import LabelGroups, find_groups, spread_in_time
from .ids import coincide_by_chance, distinct_rows, find_ids, holds_names, is_single, numbers_that_hide_copies
from .sampling import TimeSummary
from .time_order import HeldOutPeriods, are_compact_dates, choose_periods, find_time, is_in_order

# Groups that are this brief, as sessions in a log are, hardly straddle the cut-offs of a split by time.
_BRIEF_GROUPS = 0.001
_MOST_SEEDS = 100
_AT_RANDOM = "To split at random, set split.train to 0.8."


@dataclass(frozen=True)
class ColumnRoles:
    """What the config says of the table's columns, by their names in the table."""

    labels: list[str]
    excluded: Collection[str] = ()
    packed: Collection[str] = ()  # Into vectors.


@dataclass(frozen=True)
class SplitChoice:
    split: SplitOptions | None  # As stated, or chosen. None keeps all rows together.
    identity: RowIdentity = field(default_factory=RowIdentity)
    private: list[str] = field(default_factory=list)  # The columns whose cells no statistic may show.
    group_id: str = ""  # The column that names the held-out groups, if it holds nothing else to learn from.
    rolling: SplitOptions | None = None  # A chosen split by time, with periods that follow the newest row.
    notes: list[Note] = field(default_factory=list)

    @property
    def rule(self) -> dict[str, Any] | None:
        """Equal for two splits that put a row in the same place."""
        if not self.split:
            return None
        return self.split.rule | {"numbered": True} if self.identity.is_numbered else self.split.rule


@dataclass(frozen=True)
class _Time:
    feature: Feature
    periods: HeldOutPeriods
    has_missing: bool


def choose_split(
    stated: SplitOptions, sample: RowSample, columns: ColumnRoles, read_moments: Callable[[str], TimeSummary | None]
) -> SplitChoice:
    """The stated split, or the one that the sample calls for. `read_moments` reads a column of the whole table."""
    if stated.has_method:
        choice = SplitChoice(stated, private=_private(sample, columns, _ids(stated, sample, columns)))
        return _with_group_id(choice, sample, columns)
    at_random, distinct = _at_random(stated, sample, columns)
    evidence = _find_evidence(sample, distinct, columns, read_moments)
    if stated.has_shares:
        return replace(at_random, notes=at_random.notes + _warnings(evidence))
    if isinstance(evidence, LabelGroups):
        split = _by_groups(stated, evidence, sample)
        return _with_group_id(
            SplitChoice(split, private=at_random.private, notes=[_groups_note(evidence)]), sample, columns
        )
    if evidence:
        private = [name for name in at_random.private if name != evidence.feature.name]
        split, rolling = _by_time(stated, evidence), _rolling(stated, evidence)
        return SplitChoice(split, private=private, rolling=rolling, notes=[_time_note(evidence)])
    reason = Note("Split at random, as no column of dates orders the rows, and no groups of them share a label.")
    return replace(at_random, notes=[reason, *at_random.notes])


def keep_split(stated: SplitOptions, sample: RowSample, columns: ColumnRoles) -> SplitChoice:
    """For rows that their files have split already, and for one span of a window."""
    if stated.key or stated.time or stated.column:
        return SplitChoice(stated, private=_private(sample, columns, _ids(stated, sample, columns)))
    return replace(_at_random(stated, sample, columns)[0], notes=[])


def _at_random(stated: SplitOptions, sample: RowSample, columns: ColumnRoles) -> tuple[SplitChoice, RowSample]:
    """Also returns the sample without the copies of its rows."""
    ids = _ids(stated, sample, columns)
    unhashed = ids + numbers_that_hide_copies(sample, ids, [*columns.labels, *columns.packed])
    distinct, counts = distinct_rows(sample, unhashed)
    identity = RowIdentity(tuple(unhashed), bool(np.any(counts > 1)) and coincide_by_chance(distinct, counts, unhashed))
    notes = []
    if identity.is_numbered:
        notes.append(Note("The columns have so few values that rows are equal by chance, so equal rows may part."))
    elif unhashed:
        notes.append(Note(f"Rows that differ only in {format_list(map(repr, unhashed))} share a split."))
    return SplitChoice(stated, identity, _private(sample, columns, ids), notes=notes), distinct


def _ids(stated: SplitOptions, sample: RowSample, columns: ColumnRoles) -> list[str]:
    time = stated.time and names.find(stated.time, sample.slots.by_name)
    return [name for name in find_ids(sample, columns.labels) if name != time and name not in columns.packed]


def _private(sample: RowSample, columns: ColumnRoles, ids: list[str]) -> list[str]:
    """What the config leaves out may be names or ids too, however often they repeat."""
    excluded = (sample.slots.by_name[name] for name in columns.excluded)
    identifying = (feature.name for feature in excluded if feature.type == "text" or is_named_as_id(feature.name))
    return list(dict.fromkeys([*ids, *identifying]))


def _find_evidence(
    sample: RowSample, distinct: RowSample, columns: ColumnRoles, read_moments: Callable[[str], TimeSummary | None]
) -> LabelGroups | _Time | None:
    candidates = [name for name in sample.slots.by_name if name not in columns.labels and name not in columns.packed]
    sampled_share = len(sample.rows) / sample.table_rows
    groups = find_groups(distinct, sampled_share, candidates, columns.labels)
    time = find_time(sample, candidates)
    if not time or (groups and _go_before_time(groups, sample, time)):
        return groups
    moments = read_moments(time)
    if not moments or not is_in_order(moments.sampled):
        return groups
    feature = sample.slots.by_name[time]
    periods = choose_periods(feature, moments.sampled, moments.newest, sample.table_rows)
    return _Time(feature, periods, moments.has_missing) if periods else groups


def _go_before_time(groups: LabelGroups, sample: RowSample, time: str) -> bool:
    """A label that belongs to the group would be known in the later rows. One that is measured anew is a forecast."""
    is_forecast = groups.is_measured and not np.isclose(groups.variation, 0)
    return not is_forecast and spread_in_time(sample, groups.column, time) > _BRIEF_GROUPS


def _by_groups(stated: SplitOptions, groups: LabelGroups, sample: RowSample) -> SplitOptions:
    """With few groups, a seed may leave a split empty or with one class. Then the next seed that does not is taken."""
    labels = sample.codes(groups.label)
    best, most_varied = stated, -1
    for seed in range(stated.seed, stated.seed + _MOST_SEEDS):
        split = stated.model_copy(update={"key": [groups.column], "seed": seed})
        splitter = hash_splitter(split.shares, split, sample.slots)
        assigned = splitter.assign(sample.rows, sample.slots)
        fewest_labels = min(len(np.unique(labels[assigned == index])) for index in range(len(splitter.names)))
        if 2 * np.count_nonzero(assigned == 0) < len(assigned):  # A huge group is held out.
            fewest_labels = 0
        if fewest_labels > 1:
            return split
        if fewest_labels > most_varied:
            best, most_varied = split, fewest_labels
    return best


def _by_time(stated: SplitOptions, time: _Time) -> SplitOptions:
    eval_from = format_time(time.feature, time.periods.eval_from)
    test_from = format_time(time.feature, time.periods.test_from)
    return _with_time(stated, time).model_copy(update={"eval_from": eval_from, "test_from": test_from})


def _rolling(stated: SplitOptions, time: _Time) -> SplitOptions | None:
    if time.feature.type != "date" and are_compact_dates(np.array([time.periods.newest])):
        return None  # The difference of two such numbers is no length of time.
    eval_last = _spelled_length(time.feature, time.periods.eval_length)
    test_last = _spelled_length(time.feature, time.periods.test_length)
    return _with_time(stated, time).model_copy(update={"eval_last": eval_last, "test_last": test_last})


def _with_time(stated: SplitOptions, time: _Time) -> SplitOptions:
    undated = "train" if time.has_missing else stated.undated
    return stated.model_copy(update={"time": time.feature.name, "undated": undated})


def _spelled_length(feature: Feature, length: int) -> str:
    if feature.type != "date":
        return str(length)
    unit = next(unit for unit in "dhms" if length % SECONDS[unit] == 0)
    return f"{length // SECONDS[unit]}{unit}"


def _with_group_id(choice: SplitChoice, sample: RowSample, columns: ColumnRoles) -> SplitChoice:
    """A key of one column is the groups' id, unless it holds prose, lists or dates, which can be learned from."""
    if not choice.split or len(choice.split.key) != 1 or choice.split.time or choice.split.files:
        return choice
    name = names.require(choice.split.key[0], sample.slots.by_name, "split.key")
    feature = sample.slots.by_name[name]
    if name in columns.labels or name in columns.packed or not is_single(feature):
        return choice
    is_id = holds_names(sample, name) if feature.type == "text" else feature.type in ("integer", "float")
    if not is_id:
        return choice
    return replace(choice, group_id=name, private=list(dict.fromkeys([*choice.private, name])))


def _groups_note(groups: LabelGroups) -> Note:
    return Note(
        f"Split by {groups.column!r}: {groups.label!r} hardly varies within its groups, so whole groups are held out "
        f"(split.key). {_AT_RANDOM}"
    )


def _time_note(time: _Time) -> Note:
    eval_after = format_time(time.feature, time.periods.eval_from - 1)
    test_after = format_time(time.feature, time.periods.test_from - 1)
    undated = " Rows without one go to train." if time.has_missing else ""
    return Note(
        f"Split by time, as the rows are in the order of {time.feature.name!r}: eval begins after {eval_after}, and "
        f"test after {test_after} (split.time).{undated} {_AT_RANDOM}"
    )


def _warnings(evidence: LabelGroups | _Time | None) -> list[Note]:
    """For shares that ask for a split at random. The score is then that of new rows among the known ones."""
    if isinstance(evidence, LabelGroups):
        finding = f"{evidence.label!r} hardly varies within the groups of {evidence.column!r}"
        return [Note(f"{finding}, so the score holds only for known groups. For new ones, set split.key.", True)]
    if evidence:
        finding = f"The rows are in the order of {evidence.feature.name!r}, so the score holds only within their period"
        return [Note(f"{finding}. For later rows, remove the shares from split.", True)]
    return []
