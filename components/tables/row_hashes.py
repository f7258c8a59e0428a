"""Hashes the parsed cells of rows, so that equal rows get equal hashes however they were written.

A row's hash comes from the sum of its cells' hashes. A sum does not depend on the order of the columns, and a whole
number counts the same as float or integer. So neither saving the file again nor a row that widens a type moves any row.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..records.rows import Arrays, Rows, Slots
from ..system.private.numba_parts import double_bits, inlined, kernel, load8
from .csv.literals import trim_cell

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Its multiples are spread evenly.


@dataclass(frozen=True)
class Salts:
    """The numbers that make a hash depend on the seed, and on the column that a value is in."""

    start: int  # Every row's sum starts from it.
    by_slot: np.ndarray  # For the float, int64 and bytes slots in turn. 0 for a slot that has no part in the hash.


def salts_of(slots: Slots, columns: Collection[str], seed: int = 0) -> Salts:
    """The salts for a hash of these columns alone. They depend on the columns' names, in any letter case."""
    hashed = set(columns)
    by_slot = []
    for kind in ("float", "int64", "bytes"):
        for feature in slots.features:
            if feature.slot_kind != kind:
                continue
            if feature.name in hashed:
                by_slot += [_salt(seed, feature.name.casefold(), element) for element in range(feature.size)]
            else:
                by_slot += [0] * feature.size
    return Salts(_salt(seed), np.array(by_slot, np.uint64))


def _salt(*parts: object) -> int:
    """A 64-bit hash of the parts that is never 0."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little") | 1


def row_hashes(rows: Rows, salts: Salts, first_row: int | None = None) -> np.ndarray:
    """A uint64 for each row. If `first_row` is given, the rows are numbered from it and the number is hashed too."""
    hashes = np.full(len(rows), salts.start, np.uint64)
    if first_row is not None:
        hashes += np.arange(first_row, first_row + len(rows), dtype=np.uint64) * _GOLDEN_RATIO
    _hash_rows(salts.by_slot, rows.arrays, hashes)
    return hashes


@kernel
def _mix(value: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def _number_bits(value: float) -> np.uint64:
    """The bits of a float, or of the equal int64 if there is one."""
    if abs(value) < 2.0**63 and np.float64(np.int64(value)) == value:
        return np.uint64(np.int64(value))
    return double_bits(value)


@inlined
def _hash_text(salt: np.uint64, text: np.ndarray, start: int, end: int) -> np.uint64:
    """The hash of `text[start:end]`."""
    state = salt
    while start + 8 <= end:
        state = _mix(state + load8(text, start))
        start += 8
    tail = np.uint64(1)  # The leading 1 tells tails of different lengths apart.
    for position in range(start, end):
        tail = tail << np.uint64(8) | np.uint64(text[position])
    return _mix(state + tail)


@kernel
def _hash_rows(salts: np.ndarray, batch: Arrays, hashes: np.ndarray) -> None:
    """Adds to `hashes` a hash of each cell that is present and whose slot has a salt, and then mixes each sum."""
    floats, ints, has_int, offsets, text, has_text = batch
    row_count = len(hashes)
    for slot in range(len(floats)):
        salt = salts[slot]
        if salt:
            for row in range(row_count):
                value = floats[slot, row]
                if not np.isnan(value):
                    hashes[row] += _mix(salt + _number_bits(value))
    for slot in range(len(ints)):
        salt = salts[len(floats) + slot]
        if salt:
            for row in range(row_count):
                if has_int[slot, row]:
                    hashes[row] += _mix(salt + np.uint64(ints[slot, row]))
    for slot in range(len(has_text)):
        salt = salts[len(floats) + len(ints) + slot]
        if salt:
            for row in range(row_count):
                if has_text[slot, row]:
                    cell = slot * row_count + row
                    start, end = trim_cell(text, np.int64(offsets[cell]), np.int64(offsets[cell + 1]))
                    hashes[row] += _hash_text(salt, text, start, end)
    for row in range(row_count):
        hashes[row] = _mix(hashes[row])
