"""Assigns rows to splits: by a hash of their cells or of a key, by a column that names the split, or by time."""

import dataclasses
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..records.rows import Arrays, Rows, Slots
from ..system.errors import ConfigError, DataError
from ..system.private.numba_parts import double_bits, kernel, load8
from ..system.wording import quoted
from ..tables import names
from ..tables.csv.spellings import is_among, trimmed
from .inputs import POOLED, SPLIT_WORDS
from .options import SPLITS, SplitOptions
from .periods import cutoffs_of, time_feature

UNASSIGNED, LEFT_OUT = 255, 254
_RANGE_BITS, RANGES = 12, 4096
_COMMON_SHARE, _LEAST_COMMON_ROWS, _LEAST_OTHER_ROWS = 0.05, 100, 300


@kernel
def _mix(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _hash_rows(salts: np.ndarray, batch: Arrays, out: np.ndarray) -> None:
    """Sums a hash of each cell that is present. `salts` has one for each slot, in the order of the arrays, or 0.

    A sum does not depend on the order of the columns, and a whole number counts the same as float or integer. So
    neither saving the file again nor a row that widens a type moves any row.
    """
    floats, ints, has_int, offsets, text, has_text = batch
    for slot in range(len(floats)):
        salt = salts[slot]
        if salt:
            for row in range(len(out)):
                value = floats[slot, row]
                if not np.isnan(value):
                    is_whole = abs(value) < 2.0**63 and np.float64(np.int64(value)) == value
                    out[row] += _mix(salt + (np.uint64(np.int64(value)) if is_whole else double_bits(value)))
    for slot in range(len(ints)):
        salt = salts[len(floats) + slot]
        if salt:
            for row in range(len(out)):
                if has_int[slot, row]:
                    out[row] += _mix(salt + np.uint64(ints[slot, row]))
    for slot in range(len(has_text)):
        salt = salts[len(floats) + len(ints) + slot]
        if salt:
            for row in range(len(out)):
                if has_text[slot, row]:
                    cell = slot * len(out) + row
                    at, end = trimmed(text, np.int64(offsets[cell]), np.int64(offsets[cell + 1]))
                    state, rest = salt, np.uint64(1)
                    while at + 8 <= end:
                        state, at = _mix(state + load8(text, at)), at + 8
                    for place in range(at, end):
                        rest = rest << np.uint64(8) | np.uint64(text[place])
                    out[row] += _mix(state + rest)
    for row in range(len(out)):
        out[row] = _mix(out[row])


def _salt(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little") | 1


@dataclass(frozen=True)
class Splitter:
    """Puts every row in one split. The subclasses choose among several."""

    names: tuple[str, ...]

    def assign(self, rows: Rows, slots: Slots, tally: np.ndarray | None = None) -> np.ndarray:
        """Each row's index in `names`, or `UNASSIGNED`, or `LEFT_OUT`. A split by hash also adds to `tally`."""
        return np.zeros(len(rows), np.uint8)

    def complaint(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        """Why a row is unassigned, and the remedy."""
        raise AssertionError("Only a split by column or by time leaves rows unassigned.")


@dataclass(frozen=True)
class ByHash(Splitter):
    limits: np.ndarray
    salts: np.ndarray
    start: int
    trained: tuple[int, ...] = ()  # Ranges of the hash that go to train, whatever the limits say.

    def assign(self, rows: Rows, slots: Slots, tally: np.ndarray | None = None) -> np.ndarray:
        hashes = np.full(len(rows), self.start, np.uint64)
        _hash_rows(self.salts, rows.arrays, hashes)
        assigned = np.searchsorted(self.limits, (hashes >> np.uint64(11)) / 2.0**53, "right").astype(np.uint8)
        ranges = (hashes >> np.uint64(64 - _RANGE_BITS)).astype(np.intp)
        if tally is not None:
            tally += np.bincount(ranges, minlength=RANGES).astype(tally.dtype)
        return assigned * ~np.isin(ranges, self.trained) if self.trained else assigned

    def with_common_rows_trained(self, tally: np.ndarray) -> "ByHash":
        """Held out, one row that makes up much of a table would be all that is scored, and the model would not know it.

        `tally` has the rows in each range of the hash. A table that has hardly any other rows is left as it is.
        """
        is_common = tally >= max(_COMMON_SHARE * tally.sum(), _LEAST_COMMON_ROWS)
        is_held_out = np.arange(1, RANGES + 1) / RANGES > self.limits[0]
        has_others = np.count_nonzero(tally[~is_common]) >= _LEAST_OTHER_ROWS
        return dataclasses.replace(self, trained=tuple(np.flatnonzero(is_common & is_held_out & has_others).tolist()))


@dataclass(frozen=True)
class ByColumn(Splitter):
    column: str

    def assign(self, rows: Rows, slots: Slots, tally: np.ndarray | None = None) -> np.ndarray:
        cells, assigned = rows.text(slots[self.column].start), np.full(len(rows), UNASSIGNED, np.uint8)
        for index, name in enumerate(self.names):
            assigned[is_among(cells, SPLIT_WORDS[name], any_case=True)] = index
        return assigned

    def complaint(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        cell = quoted(rows.text(slots[self.column].start)[row].as_py())
        return f"in column {self.column!r}, {cell} names no split", "Write train, eval (or valid) or test."


@dataclass(frozen=True)
class ByTime(Splitter):
    column: str
    cutoffs: tuple[float, ...]

    def assign(self, rows: Rows, slots: Slots, tally: np.ndarray | None = None) -> np.ndarray:
        (moments,) = rows.numbers(slots, self.column)
        return np.where(np.isnan(moments), UNASSIGNED, np.searchsorted(self.cutoffs, moments, "right")).astype(np.uint8)

    def complaint(self, rows: Rows, slots: Slots, row: int) -> tuple[str, str]:
        return f"column {self.column!r} is empty, and the split goes by it", "Fill it in."


@dataclass(frozen=True)
class ByTimeAndKey(ByTime):
    """A split has its own keys' rows in its own period, so it shares neither with another. The rest are left out."""

    by_key: Splitter
    periods: tuple[int, ...]  # Of each split. One that has no cut-off shares the first with train.

    def assign(self, rows: Rows, slots: Slots, tally: np.ndarray | None = None) -> np.ndarray:
        period, split = super().assign(rows, slots), self.by_key.assign(rows, slots)
        fits = np.array(self.periods)[split] == period
        return np.where(period == UNASSIGNED, UNASSIGNED, np.where(fits, split, LEFT_OUT)).astype(np.uint8)


def choose_splitters(options: SplitOptions | None, groups: Sequence[str], slots: Slots) -> list[Splitter]:
    """A splitter for each group of files that `input_files` found."""
    if options is None:
        return [Splitter(("all",))]
    if options.column:
        column = names.require(options.column, slots.by_name, "split.column")
        if (feature := slots.by_name[column]).type != "text" or feature.shape or feature.is_list:
            raise DataError(f"split.column: {column!r} should hold the words train, eval and test. Choose another.")
        return [ByColumn(SPLITS, column)]
    if options.time:
        return [by_time(options, slots)]
    shares = options.shares
    if list(groups) == [POOLED]:
        return [_by_hash(shares, options, slots)]
    # With no files for eval, early stopping gets a part of the training files.
    carved = {"train": shares["train"], "eval": 0 if "eval" in groups else shares["eval"]}
    return [_by_hash(carved, options, slots) if name == "train" else Splitter((name,)) for name in groups]


def _by_hash(shares: dict[str, float], options: SplitOptions, slots: Slots) -> Splitter:
    shares = {name: share for name, share in shares.items() if share}
    keys = {names.require(key, slots.by_name, "split.key") for key in options.key}
    if len(shares) == 1:
        return Splitter(tuple(shares))
    salts = [
        _salt(options.seed, feature.name.casefold(), element) * (feature.name in keys if keys else not feature.unused)
        for kind in ("float", "int64", "bytes")
        for feature in slots.features
        if feature.slot_kind == kind
        for element in range(feature.size)
    ]
    limits = np.cumsum(list(shares.values()))[:-1] / sum(shares.values())
    return ByHash(tuple(shares), limits, np.array(salts, np.uint64), _salt(options.seed))


def by_time(options: SplitOptions, slots: Slots, newest: float | None = None) -> ByTime:
    """Until the `newest` moment is known, a split that rolls puts every row in train."""
    feature = time_feature(options, slots)
    cutoffs = {} if options.rolls and newest is None else cutoffs_of(options, feature, newest or 0)
    if not (options.key and cutoffs):
        return ByTime(("train", *cutoffs), feature.name, tuple(cutoffs.values()))
    by_key = _by_hash(options.shares, options, slots)
    if lacking := [name for name in cutoffs if name not in by_key.names]:
        raise ConfigError(f"split.{lacking[0]} is 0, so no key is left for that period. Give it a share.")
    periods = tuple(("train", *cutoffs).index(name) if name in cutoffs else 0 for name in by_key.names)
    return ByTimeAndKey(by_key.names, feature.name, tuple(cutoffs.values()), by_key, periods)


def mark_split_column(slots: Slots, splitters: Sequence[Splitter]) -> Slots:
    """A column that names the split is no model input."""
    named = {splitter.column for splitter in splitters if isinstance(splitter, ByColumn)}
    unused = "the name of the split"
    return Slots([dataclasses.replace(one, unused=unused) if one.name in named else one for one in slots.features])


def why_empty(name: str, splitter: Splitter, rows: int) -> str:
    if isinstance(splitter, ByColumn):
        return f"No row has {name} in column {splitter.column!r} (split.column)."
    if isinstance(splitter, ByTimeAndKey):
        return f"None of its keys has a row in its period. Add data, raise split.{name} or change the periods."
    if isinstance(splitter, ByTime):
        keys = "Move split.eval_from or split.test_from, or change split.eval_last or split.test_last."
        return f"No value of {splitter.column!r} falls in its period. {keys}"
    if isinstance(splitter, ByHash):
        return (
            f"Rows go to splits by a hash of their cells or key, and these {rows:,} rows have too few distinct ones. "
            f"Add data, raise split.{name} or change split.seed."
        )
    return "Its files have no rows (split.files)."
