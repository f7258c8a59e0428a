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

_MIN_RUN_COLUMNS = 64  # A shorter run of numbered columns is not packed unasked.
_NUMERIC = ("integer", "float", "boolean")


def stated_vectors(packs: Mapping[str, PackOptions], slots: Slots, labels: Sequence[str]) -> list[Feature]:
    """The vector features that `data.pack` lists. Raises `ConfigError` for one that the columns cannot make."""
    vectors = []
    packed: set[str] = set()
    for name, pack in packs.items():
        key = f"data.pack.{name}"
        columns = [column for pattern in pack.columns for column in _matching_columns(pattern, slots, labels, key)]
        for column in columns:
            feature = slots.by_name[column]
            if not _is_single_number(feature):
                problem = f"{column!r} is {feature.type}, and only single numbers can be packed"
                raise ConfigError(f"{key}: {problem}. Leave it out.")
            if column in packed or column in labels:
                raise ConfigError(f"{key}: {column!r} is the label, or is packed already. Leave it out.")
            packed.add(column)
        shape = tuple(pack.shape or [len(columns)])
        if not columns or math.prod(shape) != len(columns) or min(shape) < 1:
            listed = f"the {len(columns)} columns {format_list(columns, 3)}"
            raise ConfigError(f"{key}.shape: {list(shape)} does not hold {listed}. Fix the shape or the columns.")
        if name in slots.by_name and name not in columns:
            raise ConfigError(f"{key}: a column has that name. Choose another.")
        vectors.append(Feature(name, "float", shape, tuple(columns)))
    return vectors


def _matching_columns(pattern: str, slots: Slots, labels: Sequence[str], key: str) -> list[str]:
    """The columns that a name, a range `first..last` or a glob stands for. The last two skip the labels.

    `key` is the setting, for the error if there is no such column.
    """
    columns = list(slots.by_name)
    column = names.find(pattern, slots.by_name)
    if column:
        return [column]
    if ".." in pattern:
        first, last = (columns.index(names.require(end, slots.by_name, key)) for end in pattern.split("..", 1))
        return [name for name in columns[first : last + 1] if name not in labels]
    matches = [name for name in columns if fnmatch.fnmatchcase(name, pattern) and name not in labels]
    return matches or [names.require(pattern, slots.by_name, key)]


def numbered_runs(slots: Slots, kept_apart: set[str], sample: Callable[[], Sequence[Rows]]) -> list[Feature]:
    """A vector for each long run of numeric columns whose names differ only in their numbers.

    A run of a square number of integers from 0 to 255 is an image. `sample` gives some of the rows to check that.
    """
    vectors = []
    taken_names = set(slots.by_name)
    candidates = [feature for feature in slots.features if feature.name not in kept_apart]
    for pattern, group in itertools.groupby(candidates, _name_pattern):
        run = list(group)
        if pattern is None or len(run) < _MIN_RUN_COLUMNS:
            continue
        columns = tuple(feature.name for feature in run)
        side = math.isqrt(len(run))
        are_integers = all(feature.type == "integer" for feature in run)
        shape: tuple[int, ...] = (len(run),)
        default_name = "vector"
        if side * side == len(run) and are_integers and _are_bytes(columns, slots, sample()):
            shape = (side, side, 1)
            default_name = "image"
        name = re.sub(r"^[\W_]+|[\W_]+$", "", pattern.split("#")[0])
        if name in ("", "col"):  # The columns of a file with no header are col1, col2 and so on.
            name = default_name
        while name in taken_names:
            name += "_"
        taken_names.add(name)
        vectors.append(Feature(name, "float", shape, columns))
    return vectors


def _is_single_number(feature: Feature) -> bool:
    return feature.type in _NUMERIC and feature.is_scalar


def _name_pattern(feature: Feature) -> str | None:
    """The name with # for each number in it. None if it has no number, or if the column cannot be packed."""
    if not _is_single_number(feature) or feature.unused or not re.search(r"\d", feature.name):
        return None
    return re.sub(r"\d+", "#", feature.name)


def _are_bytes(columns: Sequence[str], slots: Slots, sample: Sequence[Rows]) -> bool:
    """Whether the sample's values in these integer columns all lie from 0 to 255."""
    if not sample:  # The first records did not fit the types. The question comes again once they do.
        return False
    int_slots = [slots[column].start for column in columns]
    values = np.concatenate([rows.ints[int_slots][rows.has_int[int_slots]] for rows in sample])
    return values.size > 0 and values.min() >= 0 and values.max() <= 255
