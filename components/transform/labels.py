"""Fits a label: its task, and its classes or its scale."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..formats.preprocessing import Label, suits_classification
from ..records.features import Feature
from ..records.rows import Slots
from ..records.summaries import nonzero
from ..system import events
from ..system.errors import ConfigError, DataError
from ..system.wording import counted, listing
from ..tables import names
from ..tables.likeness import doubt_of_classes
from .analysis import Summary

MOST_CLASSES = 10_000


def fit_label(feature: Feature, task: str | None, declared: Sequence[Any], summary: Summary, slots: Slots) -> Label:
    name, tally = feature.name, summary.tallies.get(feature.name)
    if task == "regression" and feature.type == "text":
        raise DataError(
            f"The label {name!r} is read as text, so regression cannot predict it. Set its type in data.columns."
        )
    if task == "classification" and feature.shape:
        raise DataError(f"The label {name!r} is a vector, which only regression can predict. Leave out --task.")
    counts = tally.counts() if tally else {}
    values: list[Any] = sorted(counts)
    if task == "regression" or (task is None and not suits_classification(feature, values)):
        moments = summary.moments(slots, name)
        if (moments.low == moments.high).all():
            events.warn(
                f"The label {name!r} is {moments.low[0]:g} in every training row, so there is nothing to learn."
            )
        flag = "" if task or feature.shape else " (--task classification changes it)"
        events.note(f"Task: regression on {name!r}{flag}.")
        return Label(feature, "regression", [], moments.mean.tolist(), nonzero(moments.deviation).tolist())
    if not (tally and tally.is_exact):
        raise DataError(
            f"The label {name!r} has over {MOST_CLASSES:,} classes. Check data.label, or use --task regression."
        )
    if declared:
        values = _as_read(declared, feature)
        if outside := sorted(set(counts) - set(values)):
            raise outside_classes(name, outside, sum(counts[value] for value in outside), "train", values)
    if len(values) < 2:
        raise DataError(
            f"The label {name!r} is {listing(map(repr, values)) or 'blank'} in every training row, "
            "and a classifier needs two classes. "
            "Check data.label and the split."
        )
    if doubt := task is None and feature.type == "text" and doubt_of_classes(name, values):
        events.warn(doubt)
    elif len(values) * 2 > summary.rows > 40:
        events.warn(
            f"The label {name!r} has {len(values):,} classes in {summary.rows:,} rows. Check that it is a category."
        )
    if feature.type == "float" and all(value.is_integer() for value in values):
        values = [int(value) for value in values]
    if feature.type == "text":
        warn_of_look_alikes(name, values)
    shares = [counts.get(value, 0) / max(sum(counts.values()), 1) for value in values]
    label = Label(feature, "binary" if len(values) == 2 else "multi-class", values, shares=shares)
    flag = "" if task or feature.type == "text" else " (--task regression changes it)"
    events.note(f"Task: {label.task} classification of {name!r} into {listing(label.class_names, 10)}{flag}.")
    return label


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
        f"The label {name!r} is {listing(map(repr, found), 5)} in {counted(rows, f'{split} row')}, and model.classes "
        f"has only {listing(map(repr, classes), 10)}. Mend those rows, or add the class."
    )


def warn_of_look_alikes(name: str, values: Collection[Any]) -> None:
    """Categories that differ only in letter case, a final point or how letters are stored may be meant as one."""
    first: dict[str, str] = {}
    for value in sorted(values) if len(values) <= 1000 else ():
        other = first.setdefault(names.folded(value).removesuffix("."), value)
        if other != value and len(value) > 1:
            events.warn(
                f"In {name!r}, {other!a} and {value!a} count as different. If they mean the same, mend the data."
            )
            return
