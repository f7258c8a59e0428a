"""Cuts rows into slices by a column's values, or by ranges of a column that has many."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..formats.preprocessing import Preprocessing
from ..records.features import Feature
from ..records.rows import Rows, Slots
from ..system.errors import ConfigError
from ..tables import names

MOST_SLICES = 500
MISSING, OTHER = "(missing)", "(other)"
_MOST_NUMBERS, _RANGES, _USUAL_COLUMNS, _USUAL_VALUES = 100, 5, 3, 12


def spelled(feature: Feature, value: float) -> str:
    if feature.type == "date":
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
    if feature.type == "time":
        return str(np.datetime64(int(value), "s"))[11:]
    return str(np.float32(value)) if feature.type == "float" else str(int(value))


@dataclass(frozen=True)
class Slicer:
    feature: Feature
    bounds: tuple[float, ...] = ()  # Where each range but the first starts. Without any, each value is a slice.
    known: frozenset[str] = frozenset()  # If there are any, all other values make one slice.

    def _spelled(self, value: float) -> str:
        return spelled(self.feature, value)

    def cut(self, rows: Rows, slots: Slots) -> Iterator[tuple[tuple[float, str], np.ndarray]]:
        """Each slice's place in the order and its name, with the indexes of its rows."""
        if self.feature.type == "text":
            coded = rows.text(slots[self.feature.name].start).dictionary_encode()
            codes, texts = coded.indices.to_numpy(), coded.dictionary.to_pylist()
            keys = [
                (0.0, text.strip().decode(errors="replace")) if text.strip() else (np.inf, MISSING) for text in texts
            ]
        elif self.feature.kind == "int64" and not self.bounds:  # A float64 would merge long codes.
            slot = slots[self.feature.name].start
            found, codes = np.unique(rows.ints[slot], return_inverse=True)
            codes = np.where(rows.has_int[slot], codes, len(found))
            used, codes = np.unique(codes, return_inverse=True)
            every = [*((value, self._spelled(value)) for value in found.tolist()), (np.inf, MISSING)]
            keys = [every[at] for at in used]
        else:
            values = rows.numbers(slots, self.feature.name)[0]
            places = np.searchsorted(self.bounds, values, "right") if self.bounds else values
            found, codes = np.unique(np.where(np.isfinite(values), places, np.inf), return_inverse=True)
            keys = [(float(place), self._name(place)) for place in found]
        if self.known:
            keys = [key if key[1] in self.known or key[1] == MISSING else (np.inf, OTHER) for key in keys]
        distinct = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        self.check_count(len(distinct))
        codes = np.array([distinct[key] for key in keys])[codes]
        order = np.argsort(codes, kind="stable")
        yield from zip(distinct, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True)

    def _name(self, place: float) -> str:
        if not np.isfinite(place):
            return MISSING
        if not self.bounds:
            return self._spelled(place)
        start = [f"from {self._spelled(self.bounds[int(place) - 1])}"] if place else []
        end = [f"below {self._spelled(self.bounds[int(place)])}"] if place < len(self.bounds) else []
        return ", ".join(start + end)

    def check_count(self, count: int) -> None:
        if count > MOST_SLICES:
            raise ConfigError(
                f"evaluate.slices: {self.feature.name!r} has over {MOST_SLICES} values. Choose a column with fewer."
            )


def require_single(feature: Feature) -> None:
    if feature.shape or feature.is_list:
        kind = "list" if feature.is_list else "vector"
        raise ConfigError(f"evaluate.slices: {feature.name!r} is a {kind}. Choose a column of single values.")


def choose_slicers(
    asked: list[str] | None, slots: Slots, fitted: Preprocessing, sample: Callable[[Slots], Rows]
) -> list[Slicer]:
    if asked is None:
        few = [
            Slicer(slots.by_name[category.feature], known=frozenset(map(str, category.values)))
            for category in fitted.categories
            if category.method == "vocabulary" and not category.part and 1 < category.size <= _USUAL_VALUES
            if slots.by_name[category.feature].type in ("text", "integer", "boolean")
            if not slots.by_name[category.feature].is_list
        ]
        return sorted(few, key=lambda slicer: slicer.feature.type != "text")[:_USUAL_COLUMNS]
    slicers = []
    for name in dict.fromkeys(names.require(name, slots.by_name, "evaluate.slices") for name in asked):
        require_single(feature := slots.by_name[name])
        values = np.empty(0) if feature.type == "text" else sample(own := Slots([feature])).numbers(own, name)
        values = values[np.isfinite(values)]
        is_ranged = len(np.unique(values)) > (_MOST_NUMBERS if feature.type == "integer" else 2 * _RANGES)
        bounds = np.quantile(values, np.arange(1, _RANGES) / _RANGES, method="higher") if is_ranged else []
        slicers.append(Slicer(feature, tuple(np.unique(bounds).tolist())))
    return slicers
