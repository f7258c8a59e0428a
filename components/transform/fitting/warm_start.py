"""Carries an earlier model's preprocessing over to new data, so that its weights keep their meaning."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ...formats.preprocessing import FittedLabel, Preprocessing
from ...records.features import Feature
from ...system import events
from ...system.errors import ConfigError
from ...system.wording import format_list
from .analysis import TrainingSummary


def inherit_preprocessing(
    earlier: Preprocessing,
    usable: Mapping[str, Feature],
    labels: Sequence[Feature],
    task: str | None,
    summary: TrainingSummary,
) -> Preprocessing:
    """The `earlier` scales and vocabularies, with the new data's features and its labels' shares or means.

    Raises `ConfigError` unless the `labels` and the `usable` input features are of the kinds that it was fitted on.
    """
    earlier_labels = [label.feature.name for label in earlier.labels]
    if earlier_labels != [label.name for label in labels]:
        raise _mismatch(f"predicts {format_list(map(repr, earlier_labels))}")
    used = set(earlier.used)
    absent = sorted(used - set(usable))
    if absent:
        raise _mismatch(f"needs {format_list(map(repr, absent))}")

    fitted_labels = []
    for earlier_label, feature in zip(earlier.labels, labels, strict=True):
        fitted_labels.append(_inherit_label(earlier_label, feature, task, summary))
    inputs = []
    for feature in earlier.inputs:
        if feature.name in used:
            _check_compatible(feature, usable[feature.name])
            inputs.append(usable[feature.name])
    events.note("Keeping the inputs, scales and vocabularies of train.start_from. A new category counts as unknown.")
    inherited = earlier.with_only_inputs(used).model_copy(update={"inputs": inputs, "matches_loosely": True})
    return inherited.with_labels(fitted_labels)


def _inherit_label(earlier: FittedLabel, feature: Feature, task: str | None, summary: TrainingSummary) -> FittedLabel:
    _check_compatible(earlier.feature, feature)
    if task and (task == "regression") != (earlier.task == "regression"):
        raise _mismatch(f"is a {earlier.task} model of {feature.name!r}, and model.task is {task}")
    label = dataclasses.replace(earlier, feature=feature, centres=[], decision=None, quantiles=[])
    if not label.classes:
        centres = (summary.moments(feature.name).mean - label.means) / label.scales
        return dataclasses.replace(label, centres=centres.tolist())

    counts: Mapping[Any, int] = {}
    if feature.name in summary.counters:
        counts = summary.counters[feature.name].counts()
    new_classes = sorted(set(counts) - set(label.classes))
    if new_classes:
        raise _mismatch(f"has no class {format_list(map(repr, new_classes), 5)} in {feature.name!r}")
    if not counts:
        return label
    return dataclasses.replace(label, shares=[counts.get(value, 0) / summary.rows for value in label.classes])


def _check_compatible(earlier: Feature, feature: Feature) -> None:
    """One numeric type may take the place of another. Text, dates, sizes and lists must stay what they were."""
    if _layout(earlier) != _layout(feature):
        raise _mismatch(f"has {earlier.description} in {earlier.name!r}, and this data {feature.description}")


def _layout(feature: Feature) -> tuple[object, ...]:
    return feature.type == "text", feature.type == "date", feature.size, feature.columns, feature.is_list


def _mismatch(problem: str) -> ConfigError:
    return ConfigError(f"train.start_from: the earlier model {problem}. Give matching data, or start afresh.")
