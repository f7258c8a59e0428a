"""Counts the rows of a labelled table that a model was trained on, by hashes of their inputs and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pandas import Index

from ..formats.preprocessing import Preprocessing
from ..records.features import Feature
from ..records.reading import read_rows
from ..records.rows import Rows, Slots
from ..storage import files
from ..tables.row_hashes import row_hashes, salts_of
from ..validation.training import required_inputs
from ..workers.tasks import Workers

# Of a larger table, a sample of about this many rows is looked for, which bounds the memory.
MAX_SOUGHT_ROWS = 2_000_000
# How often training rows repeat is measured on about this many of them.
_REPEAT_SAMPLE_ROWS = 200_000


class TrainingMatches(NamedTuple):
    """How some rows compare with a model's training rows."""

    rows: int  # Those that equal a training row.
    chance: float  # The share of new rows that would, as with a few columns of categories.


def identifying_features(fitted: Preprocessing) -> list[Feature]:
    """The inputs and labels in which two rows must be equal. Lists are left out, as each format holds them its way."""
    inputs = [feature for feature in required_inputs(fitted) if not fitted.is_stored_list(feature) or feature.columns]
    return [*inputs, *(label.feature for label in fitted.labels)]


class RowHasher:
    """Hashes the `features` of rows with these `slots`, so that a row has one hash in any file and in the records."""

    def __init__(self, features: Sequence[Feature], slots: Slots) -> None:
        self._salts = salts_of(slots, [feature.name for feature in features])
        self._is_float32 = np.zeros((slots.totals["float"], 1), bool)  # Integers may be in a float slot, and are exact.
        for feature in features:
            if feature.kind == slots.by_name[feature.name].slot_kind == "float":
                self._is_float32[slots[feature.name]] = True

    def __call__(self, rows: Rows, first_row: int | None = None) -> np.ndarray:
        """A uint64 for each row. With `first_row`, the rows are numbered from it, and their numbers are hashed too."""
        if self._is_float32.any():
            with np.errstate(over="ignore"):
                rows = replace(rows, floats=np.where(self._is_float32, rows.floats.astype(np.float32), rows.floats))
        return row_hashes(rows, self._salts, first_row)


@dataclass(frozen=True)
class _HashShard:
    """Gives the hash of each row in a shard of records."""

    slots: Slots

    def __call__(self, path: str) -> np.ndarray:
        salts = salts_of(self.slots, self.slots.by_name)
        hashes = [row_hashes(rows, salts) for rows in read_rows(path, self.slots)]
        return np.concatenate([np.empty(0, np.uint64), *hashes])


def match_training_rows(
    hashes: np.ndarray, features: Sequence[Feature], paths: Sequence[str], rows: int, workers: Workers
) -> TrainingMatches:
    """Looks for the `hashes` of a `RowHasher` among the `rows` of training, whose shards are at `paths`.

    The chance of a match is Good and Turing's estimate: the share of the training rows that have an equal among them.
    """
    distinct, counts = np.unique(hashes, return_counts=True)
    sought = Index(distinct)
    is_matched = np.zeros(len(distinct) + 1, bool)  # The last is for the hashes that are not sought.
    # Sampling by hash takes all copies of a row or none.
    step = np.uint64(rows // _REPEAT_SAMPLE_ROWS + 1)
    sampled = []
    sizes = [files.size(path) for path in paths]
    for trained in workers.stream("Finding training rows", _HashShard(Slots(features)), paths, sizes):
        is_matched[sought.get_indexer(trained)] = True
        values, copies = np.unique(trained[trained % step == 0], return_counts=True)
        sampled += [values, values[copies > 1]]  # Two copies show that a row repeats.
    _, copies = np.unique(np.concatenate(sampled), return_counts=True)
    unrepeated_rows = int(step) * np.count_nonzero(copies == 1)
    chance = 0.0
    if (copies > 1).any() or not unrepeated_rows:
        chance = max(1 - unrepeated_rows / rows, 0)
    return TrainingMatches(int(counts[is_matched[:-1]].sum()), chance)
