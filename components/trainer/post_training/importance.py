"""What a trained model makes of its columns: how much each matters, and how the prediction moves with it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np

from ...formats.explanation import ShapleyBackground
from ...formats.preprocessing import FIRST_VALUE_ROW, FittedLabel, NumericInput, Preprocessing
from ...formats.training import PartialDependence
from ...inference.shapley import CALLS_PER_ROW, NetworkInputs, fit_explanation, source_columns
from ...metrics.headline import RARE_SHARE
from ...preprocessing.floors import clip_negative_outputs
from ...records.logarithm import signed_exp
from ..training.held_out import HeldOutScorer

_PRODUCTS, _PRODUCTS_FOR_ANY_ROW = 6e9, 20_000  # What each of the three may cost, in weights × rows.
_SHUFFLED_AT_ONCE, _MOST_SHUFFLED, _MOST_SHUFFLES = 512, 4096, 8
_PROFILES, _PROFILE_VALUES, _PROFILE_ROWS = 3, 12, 256
_MOST_CENTRES = 200_000


@dataclass(frozen=True)
class ModelInspector:
    predict: Callable[[NetworkInputs], np.ndarray]
    fitted: Preprocessing
    rows: float  # How many the model answers for the cost of one insight.

    @classmethod
    def of(
        cls, model: keras.Model, predict: Callable[[NetworkInputs], np.ndarray], fitted: Preprocessing
    ) -> "ModelInspector":
        products = sum(int(np.prod(one.shape)) for one in model.weights if one.name != "embeddings")
        overhead = _PRODUCTS_FOR_ANY_ROW // (20 if model.name == "linear" else 1)
        rows = _PRODUCTS / (products + overhead + 100 * sum(fitted.widths))
        return cls(lambda inputs: clip_negative_outputs(predict(inputs), fitted.labels), fitted, rows)

    def importance(
        self, assessor: HeldOutScorer, inputs: NetworkInputs, targets: np.ndarray
    ) -> tuple[dict[str, float], dict[str, float]]:
        """By how much the loss on held-out rows rises when a column is shuffled, the largest first, and its errors."""
        places: dict[str, list[tuple[str, slice]]] = {}
        for feature, _, kind, own in self.fitted.places:
            places.setdefault(feature, []).append((kind, own))
        random, most = np.random.RandomState(0), int(np.clip(3 * self.rows / len(places), 128, _MOST_SHUFFLED))
        chosen, weights = _telling_rows(self.fitted.label, targets, most)
        rows = np.tile(chosen, min(max(most // len(chosen), 1), _MOST_SHUFFLES))
        donors, given = random.randint(len(targets), size=len(rows)), {kind: one[rows] for kind, one in inputs.items()}
        before = assessor.row_losses(targets[rows], self.predict(given))
        rises, errors = dict[str, float](), dict[str, float]()
        names, step = list(places), max(1, _SHUFFLED_AT_ONCE // len(rows))
        for group in (names[at : at + step] for at in range(0, len(names), step)):
            copies = {kind: np.repeat(matrix[None], len(group), 0) for kind, matrix in given.items()}
            for at, name in enumerate(group):
                for kind, own in places[name]:
                    copies[kind][at, :, own] = inputs[kind][donors, own]
            outputs = self.predict({kind: one.reshape(-1, one.shape[2]) for kind, one in copies.items()})
            after = assessor.row_losses(np.tile(targets[rows], (len(group), 1)), outputs).reshape(len(group), -1)
            each = (after - before).reshape(len(group), -1, len(chosen)).mean(axis=1)
            means = each @ weights
            rises |= dict(zip(group, means.tolist(), strict=True))
            errors |= dict(zip(group, np.sqrt(np.square(each - means[:, None]) @ weights**2).tolist(), strict=True))
        return dict(sorted(rises.items(), key=lambda item: -item[1])), errors

    def explanation(self, sample: NetworkInputs) -> ShapleyBackground | None:
        """`sample` has training rows in random order. There is none for very many columns and classes."""
        if len(source_columns(self.fitted)[0]) * sum(label.outputs for label in self.fitted.labels) > _MOST_CENTRES:
            return None
        averaged = {kind: one[: int(max(self.rows, 4096))] for kind, one in sample.items()}
        return fit_explanation(self.predict, self.fitted, averaged, int(max(self.rows / CALLS_PER_ROW / 2, 128)))

    def profiles(self, sample: NetworkInputs, ranking: list[str]) -> list[PartialDependence]:
        """Of the first few among these features that hold one number or one category."""
        single = {one.name: one.type for one in self.fitted.inputs if not (one.shape or one.name in self.fitted.lists)}
        found = (
            self._profile(sample, name, single[name])
            for name in ranking
            if name in single and not self.fitted.is_custom
        )
        return list(itertools.islice(filter(None, found), _PROFILES))

    def _profile(self, sample: NetworkInputs, name: str, kind: str) -> PartialDependence | None:
        own = [(given, place.start) for feature, _, given, place in self.fitted.places if feature == name]
        (first, at), label = own[0], self.fitted.label
        if first == "numbers":
            flags = [
                place for given, place in own if given == first and self.fitted.numbers[place].method == "is_missing"
            ]
            known = np.flatnonzero(~sample[first][:, flags].any(axis=1))
            known = known[np.argsort(sample[first][known, at], kind="stable")]
            donors = known[(np.linspace(0.02, 0.98, _PROFILE_VALUES) * len(known)).astype(int)] if len(known) else known
            donors = donors[np.unique(sample[first][donors, at], return_index=True)[1]]
            values: list = _unscaled(self.fitted.numbers[at], sample[first][donors, at])
        elif first == "categories" and (category := self.fitted.categories[at]).method == "vocabulary":
            rows, firsts, counts = np.unique(
                sample[first][:, at] - category.first_row - FIRST_VALUE_ROW, True, False, True
            )
            common = [one for one in np.argsort(-counts, kind="stable") if rows[one] >= 0][: _PROFILE_VALUES // 2 + 2]
            donors, values, kind = firsts[common], [str(category.values[row]) for row in rows[common]], "category"
        else:
            return None
        if len(donors) < 2:
            return None
        copies = {given: np.repeat(one[None, :_PROFILE_ROWS], len(donors), 0) for given, one in sample.items()}
        for given, place in own:
            copies[given][:, :, place] = sample[given][donors, place, None]
        outputs = self.predict({given: one.reshape(-1, one.shape[2]) for given, one in copies.items()})
        means = outputs.reshape(len(donors), -1, outputs.shape[1]).mean(axis=1, dtype=np.float64)[:, : label.outputs]
        if not label.classes:
            output, found = label.feature.name, means[:, 0] * label.scales[0] + label.means[0]
        else:  # Of many classes, the one that moves most.
            means = np.c_[1 - means, means] if label.task == "binary" else means
            shown = label.positive if label.task == "binary" else int(np.ptp(means, axis=0).argmax())
            output, found = f"P({label.class_names[shown]})", means[:, shown]
        return PartialDependence(column=name, type=kind, output=output, values=values, means=found.tolist())


def _unscaled(number: NumericInput, scores: np.ndarray) -> list[float]:
    values = scores.astype(np.float64) * number.scale + number.mean
    return (signed_exp(values) if number.method == "log" else values).tolist()


def _telling_rows(label: FittedLabel, targets: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and weights that sum to 1. A rare class gets up to half the places, as most of the loss is there."""
    rare = int(np.argmin(label.shares)) if label.task == "binary" and min(label.shares, default=1) < RARE_SHARE else -1
    is_rare = targets[:, 0] == rare if rare >= 0 else np.zeros(len(targets), bool)
    few = np.flatnonzero(is_rare)[: most // 2]
    others = np.flatnonzero(~is_rare)[: most - len(few)]
    shares = [is_rare.mean() / max(len(few), 1), (1 - is_rare.mean()) / max(len(others), 1)]
    return np.r_[few, others], np.repeat(shares, [len(few), len(others)])
