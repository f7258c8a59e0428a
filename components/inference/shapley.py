"""How far each column moves a model's outputs from their average.

A walk starts at a typical row and takes over the columns of the row to explain, one at a time. A column's effect is its
step, averaged over walks in opposite orders, less its mean step among the training rows. The effects therefore add up
to the output's distance from the average. Where columns do not interact, they are the exact Shapley values.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..formats.explanation import ShapleyBackground, TypicalRow
from ..formats.preprocessing import Preprocessing
from .given_rows import count_rows

# By the network's input (`numbers`, `categories`, or a bag's name), a matrix with a row for each row.
NetworkInputs = dict[str, np.ndarray]
Network = Callable[[NetworkInputs], np.ndarray]  # It gives a matrix of (rows, outputs).
# The budget of network calls for each explained row, besides the row itself.
CALLS_PER_ROW = 24
# Two walks of this length fit the budget. With more columns, the last step takes all that seem to matter least.
_MAX_STEPS = CALLS_PER_ROW // 2 + 1
# To guess which columns matter, a number's effect is interpolated between this many values.
_KNOTS = 5
# And a category's is looked up for this many of its commonest values.
_COMMON_VALUES = 24
# The most values in one call of the network, which bounds the memory.
_BATCH_VALUES = 1 << 21


def source_columns(fitted: Preprocessing) -> tuple[list[str], NetworkInputs]:
    """The names of the table's columns, and for each network input, the index of the column of each of its values."""
    packed = {}
    if not fitted.is_custom:
        packed = {feature.name: feature.columns for feature in fitted.inputs if feature.name not in fitted.lists}
    bags = fitted.named_bags
    indices: dict[str, int] = {}
    sources: dict[str, list[int]] = {}
    for feature, element, kind, _ in fitted.places:
        name = packed[feature][element] if packed.get(feature) else feature
        index = indices.setdefault(name, len(indices))
        width = bags[kind].width if kind in bags else 1
        sources.setdefault(kind, []).extend([index] * width)
    return list(indices), {kind: np.array(columns) for kind, columns in sources.items()}


def _typical_row(fitted: Preprocessing, sample: NetworkInputs) -> TypicalRow:
    """Each column takes its median or its commonest value, with all that goes with it in the row where it stands."""
    names, sources = source_columns(fitted)
    donor_rows = np.zeros(len(names), np.intp)  # For each column, the row of the sample that has that value.
    common: list[list[int]] = []
    if "categories" in sample:
        for column, values in zip(sources["categories"], sample["categories"].T, strict=True):
            distinct, first_rows, counts = np.unique(values, return_index=True, return_counts=True)
            order = np.argsort(-counts, kind="stable")
            donor_rows[column] = first_rows[order[0]]
            common.append(distinct[order[:_COMMON_VALUES]].tolist())
    numbers = sample.get("numbers", np.empty((1, 0)))
    if "numbers" in sample:
        median_rows = np.argsort(numbers, axis=0, kind="stable")[len(numbers) // 2]
        columns, first_numbers = np.unique(sources["numbers"], return_index=True)
        donor_rows[columns] = median_rows[first_numbers]

    row = {}
    for kind, values in sample.items():
        row[kind] = values[donor_rows[sources[kind]], np.arange(values.shape[1])].tolist()
    row |= {kind: [0.0] * bag.width for kind, bag in fitted.named_bags.items()}
    if len(names) <= _MAX_STEPS:
        return TypicalRow(row)
    ranges = np.c_[numbers.min(axis=0), numbers.max(axis=0)]
    return TypicalRow(row, ranges.tolist(), common)


class _Curves(NamedTuple):
    """For each number, how the outputs move as it alone passes over evenly spaced knots."""

    lowest: np.ndarray  # Its first knot.
    spacing: np.ndarray
    moves: np.ndarray  # With the shape (numbers, knots, outputs).


class ShapleyEstimator:
    """Walks from the `typical` row to given ones. `start` is the typical row's outputs, and `names` are the columns."""

    def __init__(self, network: Network, fitted: Preprocessing, typical: TypicalRow) -> None:
        self.names, self._sources = source_columns(fitted)
        self._network = network
        self._typical = typical
        self._bags = list(fitted.named_bags)
        self._row = {}
        for kind, values in typical.row.items():
            dtype = np.float32 if kind == "numbers" else np.int32
            self._row[kind] = np.array([values], dtype)
        self.start = network(self._row)[0].astype(np.float64)
        self._steps = min(len(self.names), _MAX_STEPS)
        self._orders = _walk_orders(self._steps)

    def effects(self, inputs: NetworkInputs) -> Iterator[np.ndarray]:
        """Batch by batch, with the shape (rows, columns, outputs): effects that add up to the distance from `start`."""
        values_per_row = sum(values.shape[1] for values in inputs.values()) * max(len(self.start), 4)
        batch_rows = int(np.clip(_BATCH_VALUES // values_per_row, 16, 4096))
        for first in range(0, count_rows(inputs), batch_rows):
            yield self._batch_effects({kind: values[first : first + batch_rows] for kind, values in inputs.items()})

    def _batch_effects(self, inputs: NetworkInputs) -> np.ndarray:
        end = self._network(inputs)
        if len(self.names) <= _MAX_STEPS:
            return self._step_effects(inputs, end, np.arange(self._steps)[None])

        # In each row, the columns that may matter most get a step of their own.
        last_step = _MAX_STEPS - 1
        guesses, is_unknown = self._guess_effects(inputs)
        sizes = np.where(is_unknown, np.inf, np.abs(guesses).sum(axis=2))
        largest = np.sort(np.argpartition(-sizes, last_step, axis=1)[:, :last_step], axis=1)
        steps = np.full(sizes.shape, last_step, np.int8)
        np.put_along_axis(steps, largest, np.arange(last_step), axis=1)
        measured = self._step_effects(inputs, end, steps)

        # The last step's columns get their guesses, and share what those miss in proportion.
        last_step_mask = (steps == last_step)[:, :, None]
        guesses *= last_step_mask
        shares = np.abs(guesses) + last_step_mask * (1e-12 + is_unknown[:, :, None])
        missed = measured[:, -1:] - guesses.sum(1, keepdims=True)
        effects = guesses + missed * shares / shares.sum(1, keepdims=True)
        np.put_along_axis(effects, largest[:, :, None], measured[:, :-1], axis=1)
        return effects

    def _step_effects(self, inputs: NetworkInputs, end: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Each step's mean effect over all walks, with the shape (rows, steps, outputs).

        `end` is the rows' own outputs. `steps`, of (rows, columns), says in which step a column takes the row's value.
        """
        sums = np.zeros((self._steps, *end.shape))
        steps_by_input = {kind: steps[:, sources] for kind, sources in self._sources.items()}
        for order in self._orders:
            current = self._typical_rows(len(end))
            before = self.start
            for step in order:
                for kind, values in current.items():
                    np.copyto(values, inputs[kind], where=steps_by_input[kind] == step)
                after = end if step == order[-1] else self._network(current)
                sums[step] = sums[step] + after - before
                before = after
        return sums.transpose(1, 0, 2) / len(self._orders)

    def _typical_rows(self, count: int) -> NetworkInputs:
        return {kind: np.repeat(row, count, axis=0) for kind, row in self._row.items()}

    def _single_changes(self, kind: str, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """How the outputs move when the typical row has just one of the `values`, at its position in input `kind`."""
        batch_rows = max(1, _BATCH_VALUES // sum(row.size for row in self._row.values()))
        moves = []
        for first in range(0, len(positions), batch_rows):
            changed = positions[first : first + batch_rows]
            rows = self._typical_rows(len(changed))
            rows[kind][np.arange(len(changed)), changed] = values[first : first + batch_rows]
            moves.append(self._network(rows) - self.start)
        return np.concatenate(moves)

    @cached_property
    def _curves(self) -> _Curves:
        low, high = np.array(self._typical.ranges).T
        spacing = np.where(high > low, high - low, 1) / (_KNOTS - 1)
        knots = low[:, None] + spacing[:, None] * np.arange(_KNOTS)
        moves = self._single_changes("numbers", np.repeat(np.arange(len(low)), _KNOTS), knots.ravel())
        return _Curves(low, spacing, moves.reshape(len(low), _KNOTS, -1))

    @cached_property
    def _category_moves(self) -> tuple[np.ndarray, np.ndarray]:
        """The embedding rows of the common categories, sorted, and how each moves the outputs."""
        common = self._typical.common
        positions = np.repeat(np.arange(len(common)), list(map(len, common)))
        embedding_rows = np.concatenate(common)
        order = np.argsort(embedding_rows)
        return embedding_rows[order], self._single_changes("categories", positions[order], embedding_rows[order])

    def _interpolate_moves(self, numbers: np.ndarray) -> np.ndarray:
        """Reads the curves at a matrix of `numbers`. The result has the shape (rows, numbers, outputs)."""
        curves = self._curves
        knots = ((numbers - curves.lowest) / curves.spacing).astype(np.float32)
        left_knots = knots.clip(0, _KNOTS - 2).astype(np.intp)
        each_number = np.arange(len(curves.lowest))
        left = curves.moves[each_number, left_knots]
        right = curves.moves[each_number, left_knots + 1]
        return left + (right - left) * (knots - left_knots)[:, :, None]

    def _guess_effects(self, inputs: NetworkInputs) -> tuple[np.ndarray, np.ndarray]:
        """Each column's effect if it alone differed from the typical row, and where that is not known.

        The shapes are (rows, columns, outputs) and (rows, columns).
        """
        shape = count_rows(inputs), len(self.names)
        guesses = np.zeros((*shape, len(self.start)))
        is_unknown = np.zeros(shape, bool)
        if "numbers" in inputs:  # A column may give several numbers, whose moves are added up.
            moves = self._interpolate_moves(inputs["numbers"]) - self._interpolate_moves(self._row["numbers"])
            order = np.argsort(self._sources["numbers"], kind="stable")
            columns, first_numbers = np.unique(self._sources["numbers"][order], return_index=True)
            guesses[:, columns] = np.add.reduceat(moves[:, order], first_numbers, axis=1)
        for position, column in enumerate(self._sources.get("categories", ())):
            common, moves = self._category_moves
            given = inputs["categories"][:, position]
            nearest = np.searchsorted(common, given).clip(max=len(common) - 1)
            is_common = common[nearest] == given
            guesses[is_common, column] += moves[nearest[is_common]]
            is_unknown[:, column] |= ~is_common
        for kind in self._bags:
            is_unknown[:, self._sources[kind][0]] |= inputs[kind].any(axis=1)
        return guesses, is_unknown


def _walk_orders(steps: int) -> list[np.ndarray]:
    """Seeded random orders of the steps, and their mirror images, within `CALLS_PER_ROW`."""
    calls_per_pair = max(2 * (steps - 1), 1)  # A walk's last step ends at the row itself.
    useful_pairs = max(steps - 2, 1) ** 2  # Few steps have few orders.
    random = np.random.RandomState(0)
    orders = [random.permutation(steps) for _ in range(min(CALLS_PER_ROW // calls_per_pair, useful_pairs))]
    return [*orders, *(steps - 1 - order for order in orders)]


def fit_explanation(network: Network, fitted: Preprocessing, sample: NetworkInputs, walked: int) -> ShapleyBackground:
    """What explaining needs to know of the training rows, from a `sample` of them in random order.

    All give the average output. The first `walked` give the typical row and the columns' mean effects.
    """
    head = {kind: values[:walked] for kind, values in sample.items()}
    typical = _typical_row(fitted, head)
    estimator = ShapleyEstimator(network, fitted, typical)
    sums, squares = np.zeros((2, len(estimator.names), len(estimator.start)))
    for effects in estimator.effects(head):
        sums += effects.sum(axis=0)
        squares += np.square(effects).sum(axis=0)
    means = sums / count_rows(head)
    deviations = np.sqrt((squares / count_rows(head) - means**2).clip(1e-24))
    average = network(sample).mean(axis=0, dtype=np.float64)
    # The larger sample knows the average better. Each mean is off by about as much as its column's effects vary.
    means += (average - estimator.start - means.sum(axis=0)) * deviations / deviations.sum(axis=0)
    ranking = [estimator.names[index] for index in np.argsort(-deviations.sum(axis=1), kind="stable")]
    return ShapleyBackground(typical=typical, average=average.tolist(), centres=means.tolist(), ranking=ranking)
