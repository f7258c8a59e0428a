"""The columns that name a series in a table over time, such as a store and a department."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from pandas.util import hash_array

from .features import Feature
from .rows import Rows, Slots

_MOST_CANDIDATES, _QUICK_ROWS = 40, 2000
_REPEATS, _FURTHER_REPEATS = 0.02, 0.001  # The shares of rows that may repeat another's key and time.


def key_candidates(features: Iterable[Feature]) -> list[Feature]:
    single = (one for one in features if not (one.shape or one.is_list))
    return [one for one in single if one.type in ("text", "integer")][:_MOST_CANDIDATES]


def find_series_key(rows: Rows, slots: Slots, candidates: Sequence[Feature], time: str) -> list[str]:
    """Those that tell the rows of one moment apart. There are none if rows share a moment rarely, or share all.

    Counts, amounts and lags would tell them apart too. Of the keys that do, the series' own has the fewest values.
    """
    columns = {one.name: key_hashes(rows, slots, [one.name]) for one in candidates}
    times = key_hashes(rows, slots, [time])

    def repeats(key: Sequence[str]) -> float:
        return 1 - len(np.unique(sum((columns[name] for name in key), times))) / max(len(rows), 1)

    def count(key: Sequence[str], among: np.ndarray | slice = slice(None)) -> int:
        return len(np.unique(sum(columns[name][among] for name in key)))

    key = list(columns)
    if (least := repeats(key)) > _REPEATS or repeats([]) < 0.5:
        return []
    counts = {name: len(np.unique(hashes)) for name, hashes in columns.items()}
    for name in sorted(reversed(key), key=lambda name: -counts[name]):
        if repeats(others := [one for one in key if one != name]) <= least + _FURTHER_REPEATS:
            key = others
    moments, sizes = np.unique(times, return_counts=True)
    fullest = np.flatnonzero(times == moments[sizes.argmax()])[:_QUICK_ROWS]
    short = (list(own) for size in (1, 2) for own in itertools.combinations(columns, size))
    likely = [own for own in short if count(own, fullest) >= (1 - 2 * _REPEATS) * len(fullest)]
    likely = sorted(likely, key=lambda own: math.prod(counts[name] for name in own))[:_MOST_CANDIDATES]
    return min([key, *(own for own in likely if repeats(own) <= least + _FURTHER_REPEATS)], key=count)


def key_hashes(rows: Rows, slots: Slots, key: Sequence[str]) -> np.ndarray:
    """A uint64 for each row. Those of several columns add up to that of them all."""
    total = np.zeros(len(rows), np.uint64)
    for name in key:
        kind, at = slots.by_name[name].kind, slots[name].start
        if kind == "bytes":
            coded = rows.text(at).dictionary_encode()
            found = hash_array(np.array([one.strip() for one in coded.dictionary.to_pylist()], object))[coded.indices]
        else:
            found = hash_array(rows.ints[at] if kind == "int64" else rows.floats[at])
        total += hash_array(found * rows.present(slots, name)[0] + hash_array(np.array([name], object)))
    return total
