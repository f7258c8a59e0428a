"""Fits a label: its task, and its classes or its scale."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...formats.preprocessing import FittedLabel, NumericInput
from ...records.features import Feature
from ...records.summaries import nonzero_scales
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import counted, format_list
from ...tables import names
from .analysis import MAX_CLASSES, TrainingSummary
from .task_choice import choose_task

_MIN_ROWS = 40  # Fewer do not show whether a label's values repeat.
MAX_COMPARED_VALUES = 1000  # Among more values, some look alike by chance.


def fit_label(
    feature: Feature, task: str | None, declared_classes: Sequence[Any], summary: TrainingSummary
) -> FittedLabel:
    """Fits one label, and shows its task.

    `task` and `declared_classes` are `model.task` and `model.classes`. Text must have passed `check_text_label`.
    """
    name = feature.name
    if task == "classification" and feature.shape:
        setting = "model.classes" if declared_classes else "--task"
        raise DataError(f"The label {name!r} is a vector, which only regression can predict. Leave out {setting}.")
    counter = summary.counters.get(name)
    counts = counter.counts() if counter else {}
    chosen_task = task or choose_task(feature, counts, summary.sample, summary.slots)
    hint = ""
    if chosen_task == "regression":
        label = _fit_regression(feature, summary)
        if not (task or feature.shape):
            hint = " (--task classification changes it)"
        events.note(f"Task: regression on {name!r}{hint}.")
        return label

    if not (counter and counter.is_exact):
        remedy = "Check data.label, or use --task regression."
        if feature.type == "text" or declared_classes:  # Regression would be refused.
            remedy = "Check data.label."
        raise DataError(f"The label {name!r} has over {MAX_CLASSES:,} classes. {remedy}")
    if feature.type == "text" and not declared_classes:
        check_classes(name, counts, task)
    label = _fit_classes(feature, counts, declared_classes)
    if not task and feature.type != "text":
        hint = " (--task regression changes it)"
    events.note(f"Task: {label.task} classification of {name!r} into {format_list(label.class_names, 10)}{hint}.")
    return label


def with_sign(label: FittedLabel, summary: TrainingSummary) -> FittedLabel:
    """Records whether a regression label is never negative. One that was negative before a warm start may be again."""
    is_amount = label.task == "regression" and label.feature.type != "date"  # A date's zero, 1970, is no limit.
    if not is_amount or label.never_negative is False:
        return label
    lowest = summary.moments(label.feature.name).low.min()
    return dataclasses.replace(label, never_negative=bool(lowest >= 0))


def with_log_link(
    label: FittedLabel, power: float, offset: NumericInput | None, summary: TrainingSummary
) -> FittedLabel:
    """The label over its training mean, or with the scale that it has if it comes from a warm start."""
    means = positive_means(summary, label.feature.name)
    if not label.power:
        label = dataclasses.replace(label, means=[0.0] * len(means), scales=means.tolist())
    centres = means / label.scales
    if offset:
        centres /= positive_means(summary, offset.feature)[0] / offset.scale
    return dataclasses.replace(label, power=power, centres=centres.tolist())


def positive_means(summary: TrainingSummary, name: str) -> np.ndarray:
    """1 stands in for any other mean. Values that are out of range are refused later, when every split is read."""
    means = summary.moments(name).mean
    return np.where(means > 0, means, 1.0)


def check_classes(name: str, counts: Mapping[Any, int], task: str | None) -> None:
    """Raises `DataError` if a text label's values hardly repeat, or if one class is written in two ways.

    `counts` has the rows of each value. The two forms of a class would share its probability.
    """
    rows = sum(counts.values())
    if task is None and rows > _MIN_ROWS and len(counts) > rows / 2:
        raise DataError(
            f"The label {name!r} has {len(counts):,} different texts in {rows:,} rows, so it looks like an id or free "
            "text. Check data.label, or if each is a class, give --task classification."
        )
    pair = find_look_alikes(counts)
    if pair:
        raise DataError(
            f"The label {name!r} has both {pair[0]!a} and {pair[1]!a}, which would be two classes. "
            "Spell them alike, or if they do differ, list every class in model.classes."
        )


def _fit_regression(feature: Feature, summary: TrainingSummary) -> FittedLabel:
    moments = summary.moments(feature.name)
    if (moments.low == moments.high).all():
        events.warn(
            f"The label {feature.name!r} is {moments.low[0]:g} in every training row, so there is nothing to learn."
        )
    return FittedLabel(feature, "regression", [], moments.mean.tolist(), nonzero_scales(moments.deviation).tolist())


def _fit_classes(feature: Feature, counts: Mapping[Any, int], declared_classes: Sequence[Any]) -> FittedLabel:
    classes = sorted(counts)
    if declared_classes:
        classes = _as_feature_type(declared_classes, feature)
        undeclared = sorted(set(counts) - set(classes))
        if undeclared:
            undeclared_rows = sum(counts[value] for value in undeclared)
            raise undeclared_class_error(feature.name, undeclared, undeclared_rows, "train", classes)
    if len(classes) < 2:
        raise DataError(
            f"The label {feature.name!r} is {format_list(map(repr, classes)) or 'blank'} in every training row, "
            "and a classifier needs two classes. Check data.label and the split."
        )
    if feature.type == "float" and all(value.is_integer() for value in classes):
        classes = [int(value) for value in classes]
    rows = max(sum(counts.values()), 1)
    shares = [counts.get(value, 0) / rows for value in classes]
    if len(classes) == 2:
        return FittedLabel(feature, "binary", classes, shares=shares)
    return FittedLabel(feature, "multi-class", classes, shares=shares)


def _as_feature_type(declared_classes: Sequence[Any], feature: Feature) -> list[Any]:
    """The config's classes, sorted, as the records hold them."""
    if feature.type == "text":
        return sorted({str(value).strip() for value in declared_classes})
    try:
        if feature.type == "float":
            return sorted({float(np.float32(value)) for value in declared_classes})
        return sorted({int(value) for value in declared_classes})
    except ValueError:
        raise ConfigError(
            f"model.classes: the label {feature.name!r} is read as {feature.type}. List its classes as numbers."
        ) from None


def undeclared_class_error(
    name: str, values: Sequence[Any], rows: int, split: str, classes: Sequence[Any]
) -> DataError:
    """The error for `rows` of a split whose label has `values` that are not among the `classes` of `model.classes`."""
    return DataError(
        f"The label {name!r} is {format_list(map(repr, values), 5)} in {counted(rows, f'{split} row')}, and "
        f"model.classes has only {format_list(map(repr, classes), 10)}. Fix those rows, or add the class."
    )


def find_look_alikes(values: Collection[Any]) -> tuple[str, str] | None:
    """Two texts that differ only in letter case, a final point or Unicode form. Single letters count as different."""
    if len(values) > MAX_COMPARED_VALUES:
        return None
    first_by_key: dict[str, str] = {}
    for value in sorted(values):
        first = first_by_key.setdefault(names.fold_case(value).removesuffix("."), value)
        if first != value and len(value) > 1:
            return first, value
    return None
