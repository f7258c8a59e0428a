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
from ..tables.row_hashes import Salts, row_hashes, salts_of
from .inputs import POOLED, SPLIT_WORDS
from .options import SPLITS, SplitOptions
from .periods import cutoffs_of, time_feature

# In place of the index of a row's split.
UNASSIGNED = 255  # The row does not say where it belongs, so it is a bad row.
LEFT_OUT = 254  # Its key belongs to one split and its time to another.

# Rows are counted by the top bits of their hashes, which shows in fixed memory whether one row is very common.
_BUCKET_BITS = 12
HASH_BUCKETS = 1 << _BUCKET_BITS
_COMMON_SHARE = 0.05  # A row with this share of the table would be half of a held-out split of the default size.
_MIN_COMMON_ROWS = 100  # In a small table, a few copies of a row would reach that share.
_MIN_OTHER_BUCKETS = 300  # With fewer other distinct rows, too few would be left to hold out.


@dataclass(frozen=True)
class RowIdentity:
    """What tells one row from another, for a split at random."""

    ids: tuple[str, ...] = ()  # Columns that are not hashed, so that rows that differ only in them share a split.
    is_numbered: bool = False  # The row's number is hashed too, as different things often have equal cells.


_ALL_CELLS = RowIdentity()


@dataclass(frozen=True)
class Splitter:
    """Puts every row in the one split in `names`. The subclasses choose among several."""

    names: tuple[str, ...]

    def assign(
        self, rows: Rows, slots: Slots, first_row: int = 0, bucket_counts: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's index in `names`, or `UNASSIGNED`, or `LEFT_OUT`, as uint8.

        `first_row` is the number of the first row in its table. A split by hash also adds the rows to `bucket_counts`,
        which has `HASH_BUCKETS` entries.
        """
        return np.zeros(len(rows), np.uint8)

    def why_unassigned(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        """Why a row is unassigned, and the remedy."""
        raise AssertionError("Only a split by column or by time leaves rows unassigned.")


@dataclass(frozen=True)
class HashSplitter(Splitter):
    """Splits at random, and repeatably: by a hash of each row's `key`, or of the whole row."""

    limits: np.ndarray  # Where each split but the last ends, with hashes scaled to lie from 0 to 1.
    salts: Salts  # Of the whole row.
    key: tuple[str, ...] = ()
    key_salts: Salts | None = None
    is_numbered: bool = False  # Whether each row's number is hashed too, so that equal rows may part.
    train_buckets: tuple[int, ...] = ()  # Buckets of the hash that go to train, whatever the limits say.

    def _hashes(self, rows: Rows, slots: Slots, first_row: int) -> np.ndarray:
        if not self.key_salts and self.is_numbered:
            return row_hashes(rows, self.salts, first_row)
        if not self.key_salts:
            return row_hashes(rows, self.salts)
        hashes = row_hashes(rows, self.key_salts)
        has_key = np.any([rows.present(slots, name).any(axis=0) for name in self.key], axis=0)
        if has_key.all():
            return hashes
        # Rows that have no key belong to no group, so each is hashed whole.
        return np.where(has_key, hashes, row_hashes(rows, self.salts))

    def assign(
        self, rows: Rows, slots: Slots, first_row: int = 0, bucket_counts: np.ndarray | None = None
    ) -> np.ndarray:
        hashes = self._hashes(rows, slots, first_row)
        fractions = (hashes >> np.uint64(11)) / 2.0**53  # A float64 holds the top 53 bits exactly.
        assigned = np.searchsorted(self.limits, fractions, "right").astype(np.uint8)
        buckets = (hashes >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)
        if bucket_counts is not None:
            bucket_counts += np.bincount(buckets, minlength=HASH_BUCKETS).astype(bucket_counts.dtype)
        if self.train_buckets:
            assigned[np.isin(buckets, self.train_buckets)] = 0
        return assigned

    def with_common_rows_trained(self, bucket_counts: np.ndarray) -> "HashSplitter":
        """A splitter that sends to train each held-out bucket that has much of the table's rows.

        Held out, one very common row would be all that is scored, and the model would not know it. A table that has
        hardly any other rows is left as it is.
        """
        is_common = bucket_counts >= max(_COMMON_SHARE * bucket_counts.sum(), _MIN_COMMON_ROWS)
        if np.count_nonzero(bucket_counts[~is_common]) < _MIN_OTHER_BUCKETS:
            return self
        is_held_out = np.arange(1, HASH_BUCKETS + 1) / HASH_BUCKETS > self.limits[0]
        return dataclasses.replace(self, train_buckets=tuple(np.flatnonzero(is_common & is_held_out).tolist()))


@dataclass(frozen=True)
class ColumnSplitter(Splitter):
    """Splits by a text column that names each row's split."""

    column: str

    def assign(
        self, rows: Rows, slots: Slots, first_row: int = 0, bucket_counts: np.ndarray | None = None
    ) -> np.ndarray:
        cells = rows.text(slots[self.column].start)
        assigned = np.full(len(rows), UNASSIGNED, np.uint8)
        for index, name in enumerate(self.names):
            assigned[is_among(cells, SPLIT_WORDS[name], any_case=True)] = index
        return assigned

    def why_unassigned(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        cell = quoted(rows.text(slots[self.column].start)[row].as_py())
        return f"in column {self.column!r}, {cell} names no split", "Write train, eval (or valid) or test."


@dataclass(frozen=True)
class TimeSplitter(Splitter):
    """Splits by a column of dates or numbers, with the oldest rows in train."""

    column: str
    cutoffs: tuple[float, ...]  # The first time of each period after train's.
    undated: int  # The split of a row that has no time.

    def assign(
        self, rows: Rows, slots: Slots, first_row: int = 0, bucket_counts: np.ndarray | None = None
    ) -> np.ndarray:
        (times,) = rows.numbers(slots, self.column)
        periods = np.searchsorted(self.cutoffs, times, "right")
        return np.where(np.isnan(times), self.undated, periods).astype(np.uint8)

    def why_unassigned(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        reason = f"column {self.column!r} is empty, and the split goes by it"
        return reason, "Fill it in, or set split.undated to train."


@dataclass(frozen=True)
class TimeAndKeySplitter(TimeSplitter):
    """A split has its own keys' rows in its own period, so it shares neither with another. The rest are left out."""

    by_key: Splitter
    periods: tuple[int, ...]  # The index of each split's period. One that has no cut-off shares the first with train.

    def assign(
        self, rows: Rows, slots: Slots, first_row: int = 0, bucket_counts: np.ndarray | None = None
    ) -> np.ndarray:
        row_periods = super().assign(rows, slots)
        assigned = self.by_key.assign(rows, slots)
        is_outside_period = np.array(self.periods)[assigned] != row_periods
        assigned[is_outside_period] = LEFT_OUT
        assigned[row_periods == UNASSIGNED] = UNASSIGNED
        return assigned


def choose_splitters(
    options: SplitOptions | None, groups: Sequence[str], slots: Slots, identity: RowIdentity = _ALL_CELLS
) -> list[Splitter]:
    """A splitter for each group of files that `input_files` found. With no `options`, the one split is "all"."""
    if options is None:
        return [Splitter(("all",))]
    if options.column:
        column = names.require(options.column, slots.by_name, "split.column")
        feature = slots.by_name[column]
        if feature.type != "text" or not feature.is_scalar:
            raise DataError(f"split.column: {column!r} should hold the words train, eval and test. Choose another.")
        return [ColumnSplitter(SPLITS, column)]
    if options.time:
        return [time_splitter(options, slots)]
    if list(groups) == [POOLED]:
        return [hash_splitter(options.shares, options, slots, identity)]
    shares = {"train": options.shares["train"]}
    if "eval" not in groups:  # Early stopping then gets a part of the training files.
        shares["eval"] = options.shares["eval"]
    splitters = []
    for name in groups:
        if name == "train":
            splitters.append(hash_splitter(shares, options, slots, identity))
        else:
            splitters.append(Splitter((name,)))
    return splitters


def hash_splitter(
    shares: dict[str, float], options: SplitOptions, slots: Slots, identity: RowIdentity = _ALL_CELLS
) -> Splitter:
    """Splits in proportion to `shares`, by a hash of the key, or with no key of the row. A share of 0 is no split."""
    shares = {name: share for name, share in shares.items() if share}
    key = tuple(names.require(name, slots.by_name, "split.key") for name in options.key)
    if len(shares) == 1:
        return Splitter(tuple(shares))
    hashed = [feature.name for feature in slots.features if not feature.unused and feature.name not in identity.ids]
    key_salts = None
    if key:  # By the config's spelling, so that a group stays in its split when a span spells the column otherwise.
        key_salts = salts_of(slots.renamed(dict(zip(key, options.key, strict=True))), options.key, options.seed)
    return HashSplitter(
        names=tuple(shares),
        limits=np.cumsum(list(shares.values()))[:-1] / sum(shares.values()),
        salts=salts_of(slots, hashed, options.seed),
        key=key,
        key_salts=key_salts,
        is_numbered=identity.is_numbered,
    )


def time_splitter(options: SplitOptions, slots: Slots, newest: float | None = None) -> TimeSplitter:
    """Splits by `options.time`, and by the key if there is one.

    A rolling split counts back from the `newest` time in the table. Until that is known, it puts every row in train.
    """
    feature = time_feature(options, slots)
    cutoffs: dict[str, float] = {}
    if newest is not None or not options.is_rolling:
        cutoffs = cutoffs_of(options, feature, newest or 0)
    period_names = ("train", *cutoffs)
    undated = 0 if options.undated == "train" else UNASSIGNED
    if not (options.key and cutoffs):
        return TimeSplitter(period_names, feature.name, tuple(cutoffs.values()), undated)
    by_key = hash_splitter(options.shares, options, slots)
    for name in cutoffs:
        if name not in by_key.names:
            raise ConfigError(f"split.{name} is 0, so no key is left for that period. Give it a share.")
    period_indexes = {name: index for index, name in enumerate(period_names)}
    periods = tuple(period_indexes.get(name, 0) for name in by_key.names)
    return TimeAndKeySplitter(by_key.names, feature.name, tuple(cutoffs.values()), undated, by_key, periods)


def mark_split_column(slots: Slots, splitters: Sequence[Splitter]) -> Slots:
    """The same slots, with a column that names the split marked as no model input."""
    split_columns = {splitter.column for splitter in splitters if isinstance(splitter, ColumnSplitter)}
    features = []
    for feature in slots.features:
        if feature.name in split_columns:
            feature = dataclasses.replace(feature, unused="the name of the split")
        features.append(feature)
    return Slots(features)


def why_empty(name: str, splitter: Splitter, rows: int) -> str:
    """The cause and the remedy, for a message, if the split `name` got none of a table's `rows`."""
    if isinstance(splitter, ColumnSplitter):
        return f"No row has {name} in column {splitter.column!r} (split.column)."
    if isinstance(splitter, TimeAndKeySplitter):
        return f"None of its keys has a row in its period. Add data, raise split.{name} or change the periods."
    if isinstance(splitter, TimeSplitter):
        remedy = "Move split.eval_from or split.test_from, or change split.eval_last or split.test_last."
        return f"No value of {splitter.column!r} falls in its period. {remedy}"
    if isinstance(splitter, HashSplitter):
        return (
            f"Rows go to splits by a hash of their cells or key, and these {rows:,} rows have too few distinct ones. "
            f"Add data, raise split.{name} or change split.seed."
        )
    return "Its files have no rows (split.files)."
