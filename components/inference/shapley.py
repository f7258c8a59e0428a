"""How far each column moves a model's outputs from their average.

A walk starts at a typical row and takes over the columns of the row to explain, one at a time. A column's effect is its
step, averaged over walks in opposite orders, less its mean step among the training rows. The effects therefore add up
to the output's distance from the average. Where columns do not interact, they are the exact Shapley values.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ..formats.explanation import ShapleyBackground, TypicalRow
from ..formats.preprocessing import Preprocessing

NetworkInputs = dict[str, np.ndarray]
CALLS_PER_ROW = 24  # Of the network for each row, besides the row itself.
_STEPS = CALLS_PER_ROW // 2 + 1  # With more columns, the last step takes all that seem to matter least for the row.
_KNOTS, _COMMON, _VALUES_AT_ONCE = 5, 24, 1 << 21


def source_columns(fitted: Preprocessing) -> tuple[list[str], NetworkInputs]:
    """The names of the table's columns, and for each of the model's inputs, the column that each value comes from."""
    packed = (
        {} if fitted.is_custom else {one.name: one.columns for one in fitted.inputs if one.name not in fitted.lists}
    )
    names, sources = dict[str, int](), dict[str, list[int]]()
    for feature, element, kind, _ in fitted.places:
        name = packed[feature][element] if packed.get(feature) else feature
        width = fitted.named_bags[kind].width if kind in fitted.named_bags else 1
        sources.setdefault(kind, []).extend([names.setdefault(name, len(names))] * width)
    return list(names), {kind: np.array(own) for kind, own in sources.items()}


def typical_of(fitted: Preprocessing, sample: NetworkInputs) -> TypicalRow:
    """Each column takes its median or its commonest value, with all that goes with it in the row where it stands."""
    names, sources = source_columns(fitted)
    donors, common = np.zeros(len(names), np.intp), list[list[int]]()
    for column, values in zip(
        sources.get("categories", ()), sample["categories"].T if "categories" in sample else (), strict=True
    ):
        distinct, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        donors[column] = firsts[order[0]]
        common.append(distinct[order[:_COMMON]].tolist())
    numbers = sample.get("numbers", np.empty((1, 0)))
    medians = np.argsort(numbers, axis=0, kind="stable")[len(numbers) // 2]
    if "numbers" in sample:
        columns, firsts = np.unique(sources["numbers"], return_index=True)
        donors[columns] = medians[firsts]
    row = {kind: one[donors[sources[kind]], np.arange(one.shape[1])] for kind, one in sample.items()}
    row |= {kind: np.zeros(bag.width) for kind, bag in fitted.named_bags.items()}
    listed = {kind: values.tolist() for kind, values in row.items()}
    if len(names) <= _STEPS:
        return TypicalRow(listed)
    return TypicalRow(listed, np.c_[numbers.min(axis=0), numbers.max(axis=0)].tolist(), common)


class ShapleyEstimator:
    def __init__(
        self, network: Callable[[NetworkInputs], np.ndarray], fitted: Preprocessing, typical: TypicalRow
    ) -> None:
        self.names, self._sources = source_columns(fitted)
        self._network, self._typical, self._bags = network, typical, list(fitted.named_bags)
        self._row = {
            kind: np.array([own], np.float32 if kind == "numbers" else np.int32) for kind, own in typical.row.items()
        }
        self.start = network(self._row)[0].astype(np.float64)
        self._steps = min(len(self.names), _STEPS)
        random, pairs = (
            np.random.RandomState(0),
            min(CALLS_PER_ROW // max(2 * (self._steps - 1), 1), max(self._steps - 2, 1) ** 2),
        )
        orders = [random.permutation(self._steps) for _ in range(pairs)]
        self._orders = [*orders, *(self._steps - 1 - order for order in orders)]

    def walks(self, inputs: NetworkInputs) -> Iterator[np.ndarray]:
        """Batch by batch, with the shape (rows, columns, outputs): effects that add up to the distance from `start`."""
        width = sum(one.shape[1] for one in inputs.values()) * max(len(self.start), 4)
        count, most = len(next(iter(inputs.values()))), int(np.clip(_VALUES_AT_ONCE // width, 16, 4096))
        for at in range(0, count, most):
            yield self._walk({kind: one[at : at + most] for kind, one in inputs.items()})

    def _walk(self, inputs: NetworkInputs) -> np.ndarray:
        end = self._network(inputs)
        if len(self.names) <= _STEPS:
            return self._step_sizes(inputs, end, np.arange(self._steps)[None])
        guesses, is_unknown = self._guesses(inputs)
        sizes = np.where(is_unknown, np.inf, np.abs(guesses).sum(axis=2))
        steps = np.full(sizes.shape, _STEPS - 1, np.int8)
        largest = np.sort(np.argpartition(-sizes, _STEPS - 1, axis=1)[:, : _STEPS - 1], axis=1)
        np.put_along_axis(steps, largest, np.arange(_STEPS - 1), axis=1)
        found = self._step_sizes(inputs, end, steps)
        # The last step's columns get their guesses, and share what those miss in proportion.
        is_last = (steps == _STEPS - 1)[:, :, None]
        guesses *= is_last
        shares = np.abs(guesses) + is_last * (1e-12 + is_unknown[:, :, None])
        effects = guesses + (found[:, -1:] - guesses.sum(1, keepdims=True)) * shares / shares.sum(1, keepdims=True)
        np.put_along_axis(effects, largest[:, :, None], found[:, :-1], axis=1)
        return effects

    def _step_sizes(self, inputs: NetworkInputs, end: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """`steps` says in which step each row takes each column over. The result is (rows, steps, outputs)."""
        sizes = np.zeros((self._steps, *end.shape))
        own = {kind: steps[:, sources] for kind, sources in self._sources.items()}
        for order in self._orders:
            now, before = {kind: np.repeat(one, len(end), axis=0) for kind, one in self._row.items()}, self.start
            for step in order:
                for kind, values in now.items():
                    np.copyto(values, inputs[kind], where=own[kind] == step)
                after = end if step == order[-1] else self._network(now)
                sizes[step], before = sizes[step] + after - before, after
        return sizes.transpose(1, 0, 2) / len(self._orders)

    def _changed(self, kind: str, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        """How the outputs move when the typical row has just one other value."""
        moves, most = [], max(1, _VALUES_AT_ONCE // sum(one.size for one in self._row.values()))
        for at in range(0, len(places), most):
            own = places[at : at + most]
            rows = {name: np.repeat(one, len(own), axis=0) for name, one in self._row.items()}
            rows[kind][np.arange(len(own)), own] = values[at : at + most]
            moves.append(self._network(rows) - self.start)
        return np.concatenate(moves)

    @cached_property
    def _curves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each number's lowest knot, the distance to the next, and the moves at its knots."""
        low, high = np.array(self._typical.ranges).T
        gap = np.where(high > low, high - low, 1) / (_KNOTS - 1)
        knots = low[:, None] + gap[:, None] * np.arange(_KNOTS)
        moves = self._changed("numbers", np.repeat(np.arange(len(low)), _KNOTS), knots.ravel())
        return low, gap, moves.reshape(len(low), _KNOTS, -1)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The common rows of the embedding, in order, and the move for each."""
        common = self._typical.common
        places, rows = np.repeat(np.arange(len(common)), list(map(len, common))), np.concatenate(common)
        return rows[order := np.argsort(rows)], self._changed("categories", places[order], rows[order])

    def _interpolated(self, numbers: np.ndarray) -> np.ndarray:
        low, gap, moves = self._curves
        knots = ((numbers - low) / gap).astype(np.float32)
        before = knots.clip(0, _KNOTS - 2).astype(np.intp)
        left, right = (moves[np.arange(len(low)), before + at] for at in (0, 1))
        return left + (right - left) * (knots - before)[:, :, None]

    def _guesses(self, inputs: NetworkInputs) -> tuple[np.ndarray, np.ndarray]:
        """Each column's effect if it alone differed from the typical row, and where that is not known."""
        shape = len(next(iter(inputs.values()))), len(self.names)
        guesses, is_unknown = np.zeros((*shape, len(self.start))), np.zeros(shape, bool)
        if "numbers" in inputs:
            moves = self._interpolated(inputs["numbers"]) - self._interpolated(self._row["numbers"])
            order = np.argsort(self._sources["numbers"], kind="stable")
            columns, firsts = np.unique(self._sources["numbers"][order], return_index=True)
            guesses[:, columns] = np.add.reduceat(moves[:, order], firsts, axis=1)
        for at, column in enumerate(self._sources.get("categories", ())):
            (rows, moves), given = self._tables, inputs["categories"][:, at]
            places = np.searchsorted(rows, given).clip(max=len(rows) - 1)
            guesses[:, column] += moves[places] * (rows[places] == given)[:, None]
            is_unknown[:, column] |= rows[places] != given
        for kind in self._bags:
            is_unknown[:, self._sources[kind][0]] |= inputs[kind].any(axis=1)
        return guesses, is_unknown


def fit_explanation(
    network: Callable[[NetworkInputs], np.ndarray], fitted: Preprocessing, sample: NetworkInputs, walked: int
) -> ShapleyBackground:
    """From a `sample` of training rows in random order. The first `walked` of them give the columns' mean effects."""
    few = {kind: one[:walked] for kind, one in sample.items()}
    walker = ShapleyEstimator(network, fitted, typical := typical_of(fitted, few))
    count, (sums, squares) = len(next(iter(few.values()))), np.zeros((2, len(walker.names), len(walker.start)))
    for effects in walker.walks(few):
        sums, squares = sums + effects.sum(axis=0), squares + np.square(effects).sum(axis=0)
    centres, average = sums / count, network(sample).mean(axis=0, dtype=np.float64)
    spreads = np.sqrt((squares / count - centres**2).clip(1e-24))
    # The larger sample knows the average better. Each centre is off by about as much as its column's effects vary.
    centres += (average - walker.start - centres.sum(axis=0)) * spreads / spreads.sum(axis=0)
    ranking = [walker.names[at] for at in np.argsort(-spreads.sum(axis=1), kind="stable")]
    return ShapleyBackground(typical=typical, average=average.tolist(), centres=centres.tolist(), ranking=ranking)
