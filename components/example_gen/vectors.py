"""Chooses the columns that are packed into vectors: those that the config lists, or long numbered runs."""

import fnmatch
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..records.features import Feature
from ..records.rows import Rows, Slots
from ..system.errors import ConfigError
from ..system.wording import format_list
from ..tables import names
from .options import PackOptions

_LONG_RUN = 64
_NUMERIC = ("integer", "float", "boolean")


def stated_vectors(packs: Mapping[str, PackOptions], slots: Slots, labels: Sequence[str]) -> list[Feature]:
    vectors, used = [], set[str]()
    for name, pack in packs.items():
        key = f"data.pack.{name}"
        columns = [column for given in pack.columns for column in _expand(given, slots, labels, key)]
        for column in columns:
            feature = slots.by_name[column]
            if feature.type not in _NUMERIC or feature.shape or feature.is_list:
                problem = f"{column!r} is {feature.type}, and only single numbers can be packed"
                raise ConfigError(f"{key}: {problem}. Leave it out.")
            if column in used or column in labels:
                raise ConfigError(f"{key}: {column!r} is the label, or is packed already. Leave it out.")
            used.add(column)
        shape = tuple(pack.shape or [len(columns)])
        if not columns or math.prod(shape) != len(columns) or min(shape) < 1:
            held = f"the {len(columns)} columns {format_list(columns, 3)}"
            raise ConfigError(f"{key}.shape: {list(shape)} does not hold {held}. Mend either.")
        if name in slots.by_name and name not in columns:
            raise ConfigError(f"{key}: a column has that name. Choose another.")
        vectors.append(Feature(name, "float", shape, tuple(columns)))
    return vectors


def _expand(given: str, slots: Slots, labels: Sequence[str], key: str) -> list[str]:
    order = list(slots.by_name)
    if found := names.find(given, slots.by_name):
        return [found]
    if ".." in given:
        first, last = (order.index(names.require(end, slots.by_name, key)) for end in given.split("..", 1))
        return [name for name in order[first : last + 1] if name not in labels]
    matches = [name for name in order if fnmatch.fnmatchcase(name, given) and name not in labels]
    return matches or [names.require(given, slots.by_name, key)]


def numbered_runs(slots: Slots, kept_apart: set[str], sample: Callable[[], Sequence[Rows]]) -> list[Feature]:
    """A vector for each long run of numeric columns whose names differ only in their numbers."""

    def stem(feature: Feature) -> str | None:
        fits = (
            feature.type in _NUMERIC
            and not (feature.shape or feature.is_list or feature.unused)
            and re.search(r"\d", feature.name)
        )
        return re.sub(r"\d+", "#", feature.name) if fits else None

    vectors, taken = [], set(slots.by_name)
    for pattern, group in itertools.groupby((f for f in slots.features if f.name not in kept_apart), stem):
        run = list(group)
        if pattern is None or len(run) < _LONG_RUN:
            continue
        side, columns = math.isqrt(len(run)), tuple(feature.name for feature in run)
        is_square = side * side == len(run)
        is_image = is_square and all(one.type == "integer" for one in run) and _are_bytes(columns, slots, sample())
        name = re.sub(r"^[\W_]+|[\W_]+$", "", pattern.split("#")[0])
        name = ("image" if is_image else "vector") if name in ("", "col") else name
        while name in taken:
            name += "_"
        taken.add(name)
        vectors.append(Feature(name, "float", (side, side, 1) if is_image else (len(run),), columns))
    return vectors


def _are_bytes(columns: Sequence[str], slots: Slots, sample: Sequence[Rows]) -> bool:
    """With no `sample`, the first records did not fit the types, and the question comes again once they do."""
    if not sample:
        return False
    places = [slots[column].start for column in columns]
    values = np.concatenate([rows.ints[places][rows.has_int[places]] for rows in sample])
    return values.size > 0 and values.min() >= 0 and values.max() <= 255
