"""Fits a label: its task, and its classes or its scale."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...formats.preprocessing import FittedLabel
from ...records.features import Feature
from ...records.rows import Slots, concatenate_rows
from ...records.summaries import nonzero_scales
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import counted, format_list
from ...tables import names
from .analysis import TrainingSummary
from .task_choice import choose_task

MOST_CLASSES = 10_000
_LEAST_ROWS = 40  # Fewer do not show whether a label's values repeat.
_MOST_COMPARED = 1000  # Among more values, some look alike by chance.


def fit_label(
    feature: Feature, task: str | None, declared: Sequence[Any], summary: TrainingSummary, slots: Slots
) -> FittedLabel:
    """`task` and `declared` are the config's `model.task` and `model.classes`. A label of text has passed `unread`."""
    name = feature.name
    if task == "classification" and feature.shape:
        raise DataError(f"The label {name!r} is a vector, which only regression can predict. Leave out --task.")
    tally = summary.tallies.get(name)
    counts = tally.counts() if tally else {}
    chosen = task or choose_task(feature, counts, concatenate_rows(summary.sample, slots), slots)
    if chosen == "regression":
        label = _fit_regression(feature, summary, slots)
        flag = "" if task or feature.shape else " (--task classification changes it)"
        events.note(f"Task: regression on {name!r}{flag}.")
        return label

    if not (tally and tally.is_exact):
        raise DataError(
            f"The label {name!r} has over {MOST_CLASSES:,} classes. Check data.label, or use --task regression."
        )
    if feature.type == "text" and not declared:
        check_classes(name, counts, task)
    label = _fit_classes(feature, counts, declared)
    flag = "" if task or feature.type == "text" else " (--task regression changes it)"
    events.note(f"Task: {label.task} classification of {name!r} into {format_list(label.class_names, 10)}{flag}.")
    return label


def check_classes(name: str, counts: Mapping[Any, int], task: str | None) -> None:
    """Refuses texts that hardly repeat, and two spellings of one class, which would share its probability."""
    rows = sum(counts.values())
    if task is None and rows > _LEAST_ROWS and len(counts) > rows / 2:
        raise DataError(
            f"The label {name!r} has {len(counts):,} different texts in {rows:,} rows, so it looks like an id or free "
            "text. Check data.label, or if each is a class, give --task classification."
        )
    if pair := look_alikes(counts):
        raise DataError(
            f"The label {name!r} has both {pair[0]!a} and {pair[1]!a}, which would be two classes. "
            "Spell them alike, or if they do differ, list every class in model.classes."
        )


def _fit_regression(feature: Feature, summary: TrainingSummary, slots: Slots) -> FittedLabel:
    if feature.type == "text":
        raise DataError(
            f"The label {feature.name!r} is read as text, so regression cannot predict it. "
            "Set its type in data.columns."
        )
    moments = summary.moments(slots, feature.name)
    if (moments.low == moments.high).all():
        events.warn(
            f"The label {feature.name!r} is {moments.low[0]:g} in every training row, so there is nothing to learn."
        )
    return FittedLabel(feature, "regression", [], moments.mean.tolist(), nonzero_scales(moments.deviation).tolist())


def _fit_classes(feature: Feature, counts: Mapping[Any, int], declared: Sequence[Any]) -> FittedLabel:
    values = sorted(counts)
    if declared:
        values = _as_read(declared, feature)
        if outside := sorted(set(counts) - set(values)):
            raise outside_classes(feature.name, outside, sum(counts[value] for value in outside), "train", values)
    if len(values) < 2:
        raise DataError(
            f"The label {feature.name!r} is {format_list(map(repr, values)) or 'blank'} in every training row, "
            "and a classifier needs two classes. Check data.label and the split."
        )
    if feature.type == "float" and all(value.is_integer() for value in values):
        values = [int(value) for value in values]
    rows = max(sum(counts.values()), 1)
    shares = [counts.get(value, 0) / rows for value in values]
    return FittedLabel(feature, "binary" if len(values) == 2 else "multi-class", values, shares=shares)


def _as_read(declared: Sequence[Any], feature: Feature) -> list[Any]:
    if feature.type == "text":
        return sorted({str(value).strip() for value in declared})
    try:
        return sorted({float(np.float32(value)) if feature.type == "float" else int(value) for value in declared})
    except ValueError:
        raise ConfigError(
            f"model.classes: the label {feature.name!r} is read as {feature.type}. List its classes as numbers."
        ) from None


def outside_classes(name: str, found: Sequence[Any], rows: int, split: str, classes: Sequence[Any]) -> DataError:
    return DataError(
        f"The label {name!r} is {format_list(map(repr, found), 5)} in {counted(rows, f'{split} row')}, and model.classes "
        f"has only {format_list(map(repr, classes), 10)}. Mend those rows, or add the class."
    )


def look_alikes(values: Collection[Any]) -> tuple[str, str] | None:
    """Two texts that differ only in letter case, a final point or how letters are stored. Single letters differ."""
    if len(values) > _MOST_COMPARED:
        return None
    first: dict[str, str] = {}
    for value in sorted(values):
        other = first.setdefault(names.normalize(value).removesuffix("."), value)
        if other != value and len(value) > 1:
            return other, value
    return None
