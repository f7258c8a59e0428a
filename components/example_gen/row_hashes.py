"""Hashes the parsed cells of rows, so that equal rows get equal hashes however they were written."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..records.rows import Arrays, Rows, Slots
from ..system.private.numba_parts import double_bits, kernel, load8
from ..tables.csv.literals import trim_cell

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Its multiples are spread evenly.


@dataclass(frozen=True)
class Salts:
    start: int
    by_slot: np.ndarray  # 0 for a slot that has no part in the hash.


def salts_of(slots: Slots, columns: Collection[str], seed: int = 0) -> Salts:
    """For a hash of these columns alone."""
    hashed = set(columns)
    by_slot = [
        _salt(seed, feature.name.casefold(), element) if feature.name in hashed else 0
        for kind in ("float", "int64", "bytes")
        for feature in slots.features
        if feature.slot_kind == kind
        for element in range(feature.size)
    ]
    return Salts(_salt(seed), np.array(by_slot, np.uint64))


def row_hashes(rows: Rows, salts: Salts, first: int | None = None) -> np.ndarray:
    """A uint64 for each row. With the number of the `first`, each row's number is hashed too."""
    hashes = np.full(len(rows), salts.start, np.uint64)
    if first is not None:
        hashes += np.arange(first, first + len(rows), dtype=np.uint64) * _GOLDEN_RATIO
    _hash_rows(salts.by_slot, rows.arrays, hashes)
    return hashes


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
                    at, end = trim_cell(text, np.int64(offsets[cell]), np.int64(offsets[cell + 1]))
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
