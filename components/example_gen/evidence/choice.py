"""Chooses a split under which test rows differ from training rows as new rows will, and says why."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...records.row_sample import RowSample
from ...records.rows import Slots
from ...system.events import Note
from ...system.wording import format_list
from ...tables import names
from ...tables.identifiers import is_named_as_id
from ..inputs import POOLED
from ..options import SplitOptions
from ..splits import RowIdentity, choose_splitters
from .groups import LabelGroups, find_groups, spread_in_time
from .ids import coincide_by_chance, distinct_rows, find_ids, holds_names, numbers_that_hide_copies
from .sampling import TimeSummary
from .time_order import HeldOutPeriods, choose_periods, find_time

# Groups whose `spread_in_time` is this small, as with sessions in a log, hardly straddle a cut-off in time.
_BRIEF_GROUP_SPREAD = 0.001
_MAX_SEEDS = 100  # Tried for a split by groups. It bounds the time.
_AT_RANDOM = "To split at random, set split.train to 0.8."


@dataclass(frozen=True)
class ColumnRoles:
    """What the config says of the table's columns, by their names in the table."""

    labels: list[str]
    excluded: Collection[str] = ()  # From the model's inputs.
    packed: Collection[str] = ()  # Into vectors.

    def candidates(self, sample: RowSample) -> list[str]:
        """The columns that may hold the rows' times or groups."""
        return [name for name in sample.slots.by_name if name not in self.labels and name not in self.packed]


@dataclass(frozen=True)
class SplitChoice:
    """How a table is split, what was learned of its columns in deciding that, and the notes that say why."""

    split: SplitOptions | None  # As stated, or chosen. None keeps all rows together.
    identity: RowIdentity = field(default_factory=RowIdentity)
    private: list[str] = field(default_factory=list)  # The columns whose cells no statistic may show.
    group_id: str = ""  # The column that names the held-out groups, if it holds nothing else to learn from.
    rolling: SplitOptions | None = None  # A chosen split by time, with periods that follow the newest row.
    later_in: str = ""  # The column of times in which the rows that the user held out follow the training rows.
    eval_from: float | None = None  # With no eval files, the time in that column at which eval begins.
    notes: list[Note] = field(default_factory=list)

    @property
    def rule(self) -> dict[str, Any] | None:
        """The split as JSON. It is equal for two splits that put every row in the same place."""
        if not self.split:
            return None
        rule = self.split.rule
        if self.identity.is_numbered:
            rule["numbered"] = True
        if self.later_in:
            rule["time"] = self.later_in
        if self.eval_from is not None:
            rule["eval_from"] = self.eval_from
        return rule

    def with_group_id(self, column: str) -> "SplitChoice":
        """A copy in which `column` only names the held-out groups."""
        return replace(self, group_id=column, private=list(dict.fromkeys([*self.private, column])))


@dataclass(frozen=True)
class SplitChooser:
    """Completes the `stated` split from a sample of the rows."""

    stated: SplitOptions
    sample: RowSample
    columns: ColumnRoles

    def choose(self, read_times: Callable[[str], TimeSummary]) -> SplitChoice:
        """The stated split if it has a method or shares. Otherwise one by groups, by time or at random, as fits.

        `read_times` summarizes a column over the whole table.
        """
        if self.stated.has_method:
            return self._with_group_id(self._as_stated())
        at_random, distinct = self._at_random()
        structure = self._find_structure(distinct, read_times)
        if self.stated.has_shares:
            return replace(at_random, notes=at_random.notes + _random_split_warnings(structure))
        if isinstance(structure, LabelGroups):
            split = by_groups(self.stated, structure.column, structure.label, self.sample)
            reason = f"Split by {structure.column!r}: {structure.label!r} hardly varies within its groups"
            note = Note(f"{reason}, so whole groups are held out (split.key). {_AT_RANDOM}")
            return self._with_group_id(SplitChoice(split, private=at_random.private, notes=[note]))
        if structure:
            return SplitChoice(
                structure.fixed_split(self.stated),
                private=[name for name in at_random.private if name != structure.feature.name],
                rolling=structure.rolling_split(self.stated),
                notes=[_time_note(structure)],
            )
        note = Note("Split at random, as no column of dates orders the rows, and no groups of them share a label.")
        return replace(at_random, notes=[note, *at_random.notes])

    def keep(self) -> SplitChoice:
        """The stated split with the ids, for rows that their files have split already, or for one span of a window."""
        if self.stated.key or self.stated.time or self.stated.column:
            return self._as_stated()
        at_random, _ = self._at_random()
        return replace(at_random, notes=[])

    def _as_stated(self) -> SplitChoice:
        return SplitChoice(self.stated, private=self._private_columns(self._id_columns()))

    def _at_random(self) -> tuple[SplitChoice, RowSample]:
        """A split at random that keeps the copies of a row together, and the sample without those copies."""
        ids = self._id_columns()
        unhashed = ids + numbers_that_hide_copies(self.sample, ids, [*self.columns.labels, *self.columns.packed])
        distinct, counts = distinct_rows(self.sample, unhashed)
        are_equal_by_chance = bool(np.any(counts > 1)) and coincide_by_chance(distinct, counts, unhashed)
        notes = []
        if are_equal_by_chance:
            notes.append(Note("The columns have so few values that rows are equal by chance, so equal rows may part."))
        elif unhashed:
            notes.append(Note(f"Rows that differ only in {format_list(map(repr, unhashed))} share a split."))
        identity = RowIdentity(tuple(unhashed), is_numbered=are_equal_by_chance)
        return SplitChoice(self.stated, identity, self._private_columns(ids), notes=notes), distinct

    def _id_columns(self) -> list[str]:
        """The columns of ids, other than the split's time and the columns that are packed."""
        exempt = set(self.columns.packed)
        if self.stated.time:
            exempt.update(find_columns([self.stated.time], self.sample.slots))
        return [name for name in find_ids(self.sample, self.columns.labels) if name not in exempt]

    def _private_columns(self, ids: list[str]) -> list[str]:
        """The `ids`, and the excluded columns that may hold names or ids, however often their values repeat."""
        features = self.sample.slots.by_name
        excluded = [name for name in self.columns.excluded if features[name].type == "text" or is_named_as_id(name)]
        return list(dict.fromkeys(ids + excluded))

    def _find_structure(
        self, distinct: RowSample, read_times: Callable[[str], TimeSummary]
    ) -> LabelGroups | HeldOutPeriods | None:
        """The groups or the order in time that would make a split at random overstate the score, if there is any."""
        sample = self.sample
        candidates = self.columns.candidates(sample)
        groups = find_groups(distinct, len(sample.rows) / sample.table_rows, candidates, self.columns.labels)
        time = find_time(sample, candidates)
        if not time:
            return groups
        if groups:
            # A label that belongs to the group would be known in the later rows. One measured anew is a forecast.
            is_forecast = groups.is_measured and not np.isclose(groups.variation, 0)
            if not is_forecast and spread_in_time(sample, groups.column, time) > _BRIEF_GROUP_SPREAD:
                return groups
        return choose_periods(sample.slots.by_name[time], read_times(time), sample.table_rows) or groups

    def _with_group_id(self, choice: SplitChoice) -> SplitChoice:
        """Marks a key of one column as the groups' id, unless it holds prose, lists or dates to learn from."""
        if not choice.split or len(choice.split.key) != 1 or choice.split.time or choice.split.files:
            return choice
        name = names.require(choice.split.key[0], self.sample.slots.by_name, "split.key")
        feature = self.sample.slots.by_name[name]
        if name not in self.columns.candidates(self.sample) or not feature.is_scalar:
            return choice
        if feature.type in ("integer", "float") or (feature.type == "text" and holds_names(self.sample, name)):
            return choice.with_group_id(name)
        return choice


def find_columns(given: Iterable[str], slots: Slots) -> list[str]:
    """The columns that these names from the config stand for. A name that matches none is left out."""
    matches = (names.find(name, slots.by_name) for name in given)
    return [column for column in matches if column]


def by_groups(
    stated: SplitOptions, column: str, label: str, sample: RowSample, file_groups: Sequence[str] = (POOLED,)
) -> SplitOptions:
    """The split whose key is `column`. `sample` is of the first of the `file_groups`, whose rows are to be split.

    With few groups, a seed may leave a split empty or with one class. Then the next seed that does not is taken.
    """
    labels = sample.codes(label)
    best = stated
    best_label_count = -1
    for seed in range(stated.seed, stated.seed + _MAX_SEEDS):
        split = stated.model_copy(update={"key": [column], "seed": seed})
        splitter = choose_splitters(split, file_groups, sample.slots)[0]
        assigned = splitter.assign(sample.rows, sample.slots)
        fewest_labels = min(len(np.unique(labels[assigned == index])) for index in range(len(splitter.names)))
        if 2 * np.count_nonzero(assigned == 0) < len(assigned):  # A huge group is held out.
            fewest_labels = 0
        if fewest_labels > 1:
            return split
        if fewest_labels > best_label_count:
            best = split
            best_label_count = fewest_labels
    return best


def _time_note(periods: HeldOutPeriods) -> Note:
    eval_after, test_after = periods.cutoffs(shift=-1).values()
    text = (
        f"Split by time, as the rows are in the order of {periods.feature.name!r}: eval begins after {eval_after}, and "
        f"test after {test_after} (split.time)."
    )
    if periods.has_missing:
        text += " Rows without one go to train."
    return Note(f"{text} {_AT_RANDOM}")


def _random_split_warnings(structure: LabelGroups | HeldOutPeriods | None) -> list[Note]:
    """For shares that ask for a split at random. The score is then that of new rows among known ones."""
    if structure is None:
        return []
    if isinstance(structure, LabelGroups):
        finding = f"{structure.label!r} hardly varies within the groups of {structure.column!r}"
        text = f"{finding}, so the score holds only for known groups. For new ones, set split.key."
    else:
        finding = f"The rows are in the order of {structure.feature.name!r}"
        text = f"{finding}, so the score holds only within their period. For later rows, remove the shares from split."
    return [Note(text, warning=True)]
