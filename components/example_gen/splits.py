"""Assigns rows to splits: by a hash of their cells or of a key, by a column that names the split, or by time."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..records.rows import Rows, Slots
from ..system.errors import ConfigError, DataError
from ..system.wording import quoted
from ..tables import names
from ..tables.csv.literals import is_among
from .inputs import POOLED, SPLIT_WORDS
from .options import SPLITS, SplitOptions
from .periods import cutoffs_of, time_feature
from .row_hashes import Salts, row_hashes, salts_of

UNASSIGNED, LEFT_OUT = 255, 254
_RANGE_BITS, RANGES = 12, 4096
_COMMON_SHARE, _LEAST_COMMON_ROWS, _LEAST_OTHER_ROWS = 0.05, 100, 300


@dataclass(frozen=True)
class RowIdentity:
    """What tells one row from another, for a split at random."""

    ids: tuple[str, ...] = ()  # These columns do not.
    is_numbered: bool = False  # Its place does, as different things often have equal cells.


_ALL_CELLS = RowIdentity()


@dataclass(frozen=True)
class Splitter:
    """Puts every row in one split. The subclasses choose among several."""

    names: tuple[str, ...]

    def assign(self, rows: Rows, slots: Slots, first: int = 0, tally: np.ndarray | None = None) -> np.ndarray:
        """Each row's index in `names`, or `UNASSIGNED`, or `LEFT_OUT`.

        `first` is the number of the first row in its table. A split by hash also adds to `tally`.
        """
        return np.zeros(len(rows), np.uint8)

    def complaint(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        """Why a row is unassigned, and the remedy."""
        raise AssertionError("Only a split by column or by time leaves rows unassigned.")


@dataclass(frozen=True)
class HashSplitter(Splitter):
    limits: np.ndarray
    salts: Salts  # Of the whole row.
    key: tuple[str, ...] = ()
    key_salts: Salts | None = None
    is_numbered: bool = False  # Whether each row's number is hashed too, so that equal rows may part.
    trained: tuple[int, ...] = ()  # Ranges of the hash that go to train, whatever the limits say.

    def _hashes(self, rows: Rows, slots: Slots, first: int) -> np.ndarray:
        """Rows that have no key belong to no group, so each is hashed whole."""
        if not self.key_salts:
            return row_hashes(rows, self.salts, first if self.is_numbered else None)
        hashes = row_hashes(rows, self.key_salts)
        has_key = np.any([rows.present(slots, name).any(axis=0) for name in self.key], axis=0)
        return hashes if has_key.all() else np.where(has_key, hashes, row_hashes(rows, self.salts))

    def assign(self, rows: Rows, slots: Slots, first: int = 0, tally: np.ndarray | None = None) -> np.ndarray:
        hashes = self._hashes(rows, slots, first)
        assigned = np.searchsorted(self.limits, (hashes >> np.uint64(11)) / 2.0**53, "right").astype(np.uint8)
        ranges = (hashes >> np.uint64(64 - _RANGE_BITS)).astype(np.intp)
        if tally is not None:
            tally += np.bincount(ranges, minlength=RANGES).astype(tally.dtype)
        return assigned * ~np.isin(ranges, self.trained) if self.trained else assigned

    def with_common_rows_trained(self, tally: np.ndarray) -> "HashSplitter":
        """Held out, one row that makes up much of a table would be all that is scored, and the model would not know it.

        `tally` has the rows in each range of the hash. A table that has hardly any other rows is left as it is.
        """
        is_common = tally >= max(_COMMON_SHARE * tally.sum(), _LEAST_COMMON_ROWS)
        is_held_out = np.arange(1, RANGES + 1) / RANGES > self.limits[0]
        has_others = np.count_nonzero(tally[~is_common]) >= _LEAST_OTHER_ROWS
        return dataclasses.replace(self, trained=tuple(np.flatnonzero(is_common & is_held_out & has_others).tolist()))


@dataclass(frozen=True)
class ColumnSplitter(Splitter):
    column: str

    def assign(self, rows: Rows, slots: Slots, first: int = 0, tally: np.ndarray | None = None) -> np.ndarray:
        cells, assigned = rows.text(slots[self.column].start), np.full(len(rows), UNASSIGNED, np.uint8)
        for index, name in enumerate(self.names):
            assigned[is_among(cells, SPLIT_WORDS[name], any_case=True)] = index
        return assigned

    def complaint(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        cell = quoted(rows.text(slots[self.column].start)[row].as_py())
        return f"in column {self.column!r}, {cell} names no split", "Write train, eval (or valid) or test."


@dataclass(frozen=True)
class TimeSplitter(Splitter):
    column: str
    cutoffs: tuple[float, ...]
    undated: int  # The split of a row that has no time.

    def assign(self, rows: Rows, slots: Slots, first: int = 0, tally: np.ndarray | None = None) -> np.ndarray:
        (moments,) = rows.numbers(slots, self.column)
        periods = np.searchsorted(self.cutoffs, moments, "right")
        return np.where(np.isnan(moments), self.undated, periods).astype(np.uint8)

    def complaint(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        return (
            f"column {self.column!r} is empty, and the split goes by it",
            "Fill it in, or set split.undated to train.",
        )


@dataclass(frozen=True)
class TimeAndKeySplitter(TimeSplitter):
    """A split has its own keys' rows in its own period, so it shares neither with another. The rest are left out."""

    by_key: Splitter
    periods: tuple[int, ...]  # Of each split. One that has no cut-off shares the first with train.

    def assign(self, rows: Rows, slots: Slots, first: int = 0, tally: np.ndarray | None = None) -> np.ndarray:
        period, split = super().assign(rows, slots), self.by_key.assign(rows, slots)
        fits = np.array(self.periods)[split] == period
        return np.where(period == UNASSIGNED, UNASSIGNED, np.where(fits, split, LEFT_OUT)).astype(np.uint8)


def choose_splitters(
    options: SplitOptions | None, groups: Sequence[str], slots: Slots, identity: RowIdentity = _ALL_CELLS
) -> list[Splitter]:
    """A splitter for each group of files that `input_files` found."""
    if options is None:
        return [Splitter(("all",))]
    if options.column:
        column = names.require(options.column, slots.by_name, "split.column")
        if (feature := slots.by_name[column]).type != "text" or feature.shape or feature.is_list:
            raise DataError(f"split.column: {column!r} should hold the words train, eval and test. Choose another.")
        return [ColumnSplitter(SPLITS, column)]
    if options.time:
        return [time_splitter(options, slots)]
    shares = options.shares
    if list(groups) == [POOLED]:
        return [hash_splitter(shares, options, slots, identity)]
    # With no files for eval, early stopping gets a part of the training files.
    carved = {"train": shares["train"], "eval": 0 if "eval" in groups else shares["eval"]}
    return [
        hash_splitter(carved, options, slots, identity) if name == "train" else Splitter((name,)) for name in groups
    ]


def hash_splitter(
    shares: dict[str, float], options: SplitOptions, slots: Slots, identity: RowIdentity = _ALL_CELLS
) -> Splitter:
    """Splits by a hash of the key, or with no key of the row."""
    shares = {name: share for name, share in shares.items() if share}
    key = tuple(names.require(name, slots.by_name, "split.key") for name in options.key)
    if len(shares) == 1:
        return Splitter(tuple(shares))
    hashed = [feature.name for feature in slots.features if not feature.unused and feature.name not in identity.ids]
    key_salts = salts_of(slots, key, options.seed) if key else None
    limits = np.cumsum(list(shares.values()))[:-1] / sum(shares.values())
    return HashSplitter(
        tuple(shares), limits, salts_of(slots, hashed, options.seed), key, key_salts, identity.is_numbered
    )


def time_splitter(options: SplitOptions, slots: Slots, newest: float | None = None) -> TimeSplitter:
    """Until the `newest` moment is known, a split that rolls puts every row in train."""
    feature = time_feature(options, slots)
    cutoffs = {} if options.is_rolling and newest is None else cutoffs_of(options, feature, newest or 0)
    undated = 0 if options.undated == "train" else UNASSIGNED
    if not (options.key and cutoffs):
        return TimeSplitter(("train", *cutoffs), feature.name, tuple(cutoffs.values()), undated)
    by_key = hash_splitter(options.shares, options, slots)
    if lacking := [name for name in cutoffs if name not in by_key.names]:
        raise ConfigError(f"split.{lacking[0]} is 0, so no key is left for that period. Give it a share.")
    periods = tuple(("train", *cutoffs).index(name) if name in cutoffs else 0 for name in by_key.names)
    return TimeAndKeySplitter(by_key.names, feature.name, tuple(cutoffs.values()), undated, by_key, periods)


def mark_split_column(slots: Slots, splitters: Sequence[Splitter]) -> Slots:
    """A column that names the split is no model input."""
    named = {splitter.column for splitter in splitters if isinstance(splitter, ColumnSplitter)}
    unused = "the name of the split"
    return Slots([dataclasses.replace(one, unused=unused) if one.name in named else one for one in slots.features])


def why_empty(name: str, splitter: Splitter, rows: int) -> str:
    if isinstance(splitter, ColumnSplitter):
        return f"No row has {name} in column {splitter.column!r} (split.column)."
    if isinstance(splitter, TimeAndKeySplitter):
        return f"None of its keys has a row in its period. Add data, raise split.{name} or change the periods."
    if isinstance(splitter, TimeSplitter):
        keys = "Move split.eval_from or split.test_from, or change split.eval_last or split.test_last."
        return f"No value of {splitter.column!r} falls in its period. {keys}"
    if isinstance(splitter, HashSplitter):
        return (
            f"Rows go to splits by a hash of their cells or key, and these {rows:,} rows have too few distinct ones. "
            f"Add data, raise split.{name} or change split.seed."
        )
    return "Its files have no rows (split.files)."
