"""Finds held-out rows that equal a training row in every model input, and says so if they flatter the score.

Rows of a few categories coincide by chance. How often is measured by shuffling each column of the held-out rows.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ...formats.preprocessing import Preprocessing
from ...metrics.headline import main_metric
from ...metrics.scores import compute_metrics, row_errors
from ...records.kernels import readonly_view
from ...system.private.numba_parts import kernel
from ...system.wording import format_list

Inputs = dict[str, np.ndarray]
Batches = Iterable[tuple[Inputs, np.ndarray]]
_MOST_ROWS, _MOST_VALUES, _LEAST_OTHERS = 20_000, 3_000_000, 30
_TABLE_BITS = 22


@kernel
def _add_products(words: np.ndarray, salts: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(words)):
        own = total[row]
        for at in range(len(salts)):
            own += words[row, at] * salts[at]
        total[row] = own


@functools.cache
def _salts(seed: int, count: int) -> np.ndarray:
    return np.random.RandomState(seed).randint(2**63, size=count, dtype=np.uint64) * np.uint64(2) + np.uint64(1)


def row_hashes(*matrices: np.ndarray) -> np.ndarray:
    """One for each row of matrices of 32-bit values."""
    total = np.zeros(len(matrices[0]), np.uint64)
    for at, matrix in enumerate(matrices):
        words = readonly_view(np.ascontiguousarray(matrix), np.uint32).reshape(matrix.shape)
        _add_products(words, _salts(at, matrix.shape[1]), total)
    return total


class _Counts:
    """How often each of some hashes occurs among those that are added."""

    def __init__(self, wanted: np.ndarray) -> None:
        self._keys, self._places = np.unique(wanted, return_inverse=True)
        self._counts, self._may_be = np.zeros(len(self._keys), np.int64), np.zeros(1 << _TABLE_BITS, bool)
        self._may_be[self._keys >> np.uint64(64 - _TABLE_BITS)] = True

    def add(self, hashes: np.ndarray) -> None:
        hashes = hashes[self._may_be[hashes >> np.uint64(64 - _TABLE_BITS)]]
        places = np.searchsorted(self._keys, hashes).clip(max=len(self._keys) - 1)
        np.add.at(self._counts, places[self._keys[places] == hashes], 1)

    @property
    def counts(self) -> np.ndarray:
        return self._counts[self._places]


@dataclass(frozen=True)
class _Twins:
    """For each held-out row, counts of training rows."""

    equal: np.ndarray
    with_label: np.ndarray  # Those that have its labels too.
    by_chance: np.ndarray  # Those that equal it once each column is shuffled.


def _count_twins(inputs: Inputs, labels: np.ndarray, train: Batches, fitted: Preprocessing) -> _Twins:
    random, shuffled = np.random.RandomState(0), {kind: matrix.copy() for kind, matrix in inputs.items()}
    orders = defaultdict[tuple[str, int], np.ndarray](lambda: random.permutation(len(labels)))
    for feature, element, kind, own in fitted.places:  # What comes from one cell stays together.
        shuffled[kind][:, own] = inputs[kind][:, own][orders[feature, element * (feature not in fitted.lists)]]
    keys, kinds = row_hashes(*inputs.values()), list(inputs)
    equal, with_label = (
        _Counts(np.r_[keys, row_hashes(*shuffled.values())]),
        _Counts(keys * np.uint64(3) + row_hashes(labels)),
    )
    for batch, targets in train:
        equal.add(hashes := row_hashes(*(batch[kind] for kind in kinds)))
        with_label.add(hashes * np.uint64(3) + row_hashes(targets[:, : labels.shape[1]]))
    return _Twins(equal.counts[: len(keys)], with_label.counts, equal.counts[len(keys) :])


def find_duplicate_leakage(
    split: str,
    rows: int,
    held_out: Batches,
    train: Batches,
    predict: Callable[[Inputs], np.ndarray],
    fitted: Preprocessing,
) -> str:
    """A warning, or nothing. It looks at an even sample of the split's `rows`, and at every training row."""
    stride = -(-rows // min(_MOST_ROWS, max(200, _MOST_VALUES // sum(fitted.widths))))
    parts = [
        ({kind: one[::stride].copy() for kind, one in batch.items()}, targets[::stride].copy())
        for batch, targets in held_out
    ]
    inputs = {kind: np.concatenate([batch[kind] for batch, _ in parts]) for kind in parts[0][0]}
    labels = np.concatenate([targets for _, targets in parts])[:, : sum(label.feature.size for label in fitted.labels)]
    twins = _count_twins(inputs, labels, train, fitted)
    is_copy, by_chance = twins.equal > 0, np.count_nonzero(twins.by_chance)
    noise = np.sqrt(2 * (by_chance + 1) * (1 - by_chance / (len(labels) + 1)))
    if is_copy.sum() - by_chance < max(3 * noise, 0.02 * len(labels)):
        return ""

    batches = ({kind: one[at : at + 4096] for kind, one in inputs.items()} for at in range(0, len(labels), 4096))
    outputs = np.concatenate(list(map(predict, batches)))
    overall = compute_metrics(fitted.labels, labels, outputs)
    name = main_metric(overall)
    if name not in overall:
        return ""
    if (~is_copy).sum() >= _LEAST_OTHERS:
        others = compute_metrics(fitted.labels, labels[~is_copy], outputs[~is_copy])
        if not _is_clearly_worse(row_errors(fitted.labels, labels, outputs), ~is_copy):
            return ""
        name = name if name in others else "loss"
        effect = f"the {name} is {overall[name]:.4g} with them, and {others[name]:.4g} on the other rows"
    elif _have_same_labels(twins, labels):
        effect = f"too few others are left to score, so the {name} of {overall[name]:.4g} may be from memory alone"
    else:
        return ""
    count = f"{is_copy.sum():,} of {len(labels):,} {'sampled ' * (stride > 1)}{split} rows"
    found = f"{count} equal a training row in every model input, where chance explains {by_chance:,}"
    return f"{found}: {effect}. {_remedy(fitted)}"


def _is_clearly_worse(errors: np.ndarray, is_other: np.ndarray) -> bool:
    """Whether the other rows' error is 5% above that of all, and three standard errors above that of the copies."""
    others, copies = errors[is_other], errors[~is_other]
    noise = np.sqrt(others.var() / len(others) + copies.var() / len(copies))
    return bool(others.mean() > 1.05 * errors.mean() and others.mean() - copies.mean() > 3 * noise)


def _have_same_labels(twins: _Twins, labels: np.ndarray) -> bool:
    """Copies of a row share its labels. Rows that only share a shop and its traits do not."""
    is_copy, shares = twins.equal > 0, np.unique(labels, axis=0, return_counts=True)[1] / len(labels)
    return bool(np.mean(1 - twins.with_label[is_copy] / twins.equal[is_copy]) < 0.1 * (1 - np.sum(shares**2)))


def _remedy(fitted: Preprocessing) -> str:
    known = {
        *fitted.used,
        *(name for one in fitted.features for name in one.columns),
        *(one.feature.name for one in fitted.labels),
    }
    unused = [] if fitted.is_custom else [column.name for column in fitted.spellings if column.name not in known]
    dropping = f", or add what tells them apart to data.drop: {format_list(map(repr, unused), 3)}" if unused else ""
    return f"Keep such rows in one split by listing their columns in split.key{dropping}."
