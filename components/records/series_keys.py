"""The columns that name a series in a table over time, such as a store and a department."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from pandas.util import hash_array

from .features import Feature
from .rows import Rows, Slots

_MAX_CANDIDATES = 40  # Columns that are tried, and short keys that are checked on all rows. It bounds the time.
_MAX_SCREENING_ROWS = 2000  # Short keys are first tried on this many rows of one time. It bounds the time too.
_MAX_DUPLICATE_SHARE = 0.02  # Of the rows, those that may repeat another's key and time.
_EXTRA_DUPLICATE_SHARE = 0.001  # What a shorter key may add to the duplicates that all candidates leave.
_MIN_SHARED_TIME_SHARE = 0.5  # Unless this share of the rows repeat another's time, the table is one series.


def key_candidates(features: Iterable[Feature]) -> list[Feature]:
    """The first of these features that could be part of a key: single texts and integers."""
    candidates = [feature for feature in features if feature.is_scalar and feature.type in ("text", "integer")]
    return candidates[:_MAX_CANDIDATES]


def find_series_key(rows: Rows, slots: Slots, candidates: Sequence[Feature], time: str) -> list[str]:
    """The names of the `candidates` that tell apart the rows with the same value in the column `time`.

    It is empty if rows rarely share a time, or if even all the candidates do not tell them apart. Counts, amounts
    and lags would tell them apart too, so of the keys that do, the one with the fewest distinct values is taken.
    """
    hashes = {feature.name: key_hashes(rows, slots, [feature.name]) for feature in candidates}
    times = key_hashes(rows, slots, [time])

    def duplicate_share(key: Sequence[str]) -> float:
        combined = sum((hashes[name] for name in key), times)
        return 1 - len(np.unique(combined)) / max(len(rows), 1)

    def distinct_values(key: Sequence[str]) -> int:
        return len(np.unique(sum(hashes[name] for name in key)))

    key = list(hashes)
    unavoidable_share = duplicate_share(key)
    if unavoidable_share > _MAX_DUPLICATE_SHARE or duplicate_share([]) < _MIN_SHARED_TIME_SHARE:
        return []
    allowed_share = unavoidable_share + _EXTRA_DUPLICATE_SHARE

    # Drop each column that is not needed, starting with those that have the most values.
    counts = {name: distinct_values([name]) for name in hashes}
    for name in sorted(reversed(key), key=lambda name: -counts[name]):
        shorter = [other for other in key if other != name]
        if duplicate_share(shorter) <= allowed_share:
            key = shorter

    # That greedy search can miss a key of one or two columns.
    short_keys = _screen_short_keys(hashes, times)
    short_keys.sort(key=lambda short_key: math.prod(counts[name] for name in short_key))
    keys = [key]
    for short_key in short_keys[:_MAX_CANDIDATES]:
        if duplicate_share(short_key) <= allowed_share:
            keys.append(short_key)
    return min(keys, key=distinct_values)


def _screen_short_keys(hashes: dict[str, np.ndarray], times: np.ndarray) -> list[list[str]]:
    """The keys of one or two of the columns in `hashes` that tell apart nearly all rows of the most common time."""
    distinct_times, row_counts = np.unique(times, return_counts=True)
    screened = np.flatnonzero(times == distinct_times[row_counts.argmax()])[:_MAX_SCREENING_ROWS]
    keys = []
    for length in (1, 2):
        for key in itertools.combinations(hashes, length):
            combined = sum(hashes[name][screened] for name in key)
            if len(np.unique(combined)) >= (1 - 2 * _MAX_DUPLICATE_SHARE) * len(screened):
                keys.append(list(key))
    return keys


def key_hashes(rows: Rows, slots: Slots, key: Sequence[str]) -> np.ndarray:
    """A uint64 for each row, from its cells in the columns `key`. Text is stripped first.

    A whole number has one hash as a float and as an integer. The hash of several columns is the sum of each one's hash.
    """
    total = np.zeros(len(rows), np.uint64)
    for name in key:
        kind = slots.by_name[name].kind
        slot = slots[name].start
        if kind == "bytes":
            encoded = rows.text(slot).dictionary_encode()
            stripped = [cell.strip() for cell in encoded.dictionary.to_pylist()]
            cell_hashes = hash_array(np.array(stripped, object))[encoded.indices]
        elif kind == "int64":
            cell_hashes = hash_array(rows.ints[slot])
        else:
            values = rows.floats[slot]
            is_whole = (np.abs(values) < 2.0**63) & (np.floor(values) == values)
            integers = np.where(is_whole, values, 0).astype(np.int64)
            cell_hashes = hash_array(np.where(is_whole, integers, values.view(np.int64)))
        cell_hashes = np.where(rows.present(slots, name)[0], cell_hashes, np.uint64(0))
        total += hash_array(cell_hashes + hash_array(np.array([name], object)))
    return total
