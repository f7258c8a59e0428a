"""Carries an earlier model's preprocessing over to new data, so that its weights keep their meaning."""

import dataclasses
from collections.abc import Mapping, Sequence

from ...formats.preprocessing import Preprocessing
from ...records.features import Feature
from ...records.rows import Slots
from ...system import events
from ...system.errors import ConfigError
from ...system.wording import format_list
from .analysis import TrainingSummary


def inherit(
    earlier: Preprocessing,
    usable: Mapping[str, Feature],
    targets: Sequence[Feature],
    task: str | None,
    summary: TrainingSummary,
    slots: Slots,
) -> Preprocessing:
    def refusal(problem: str) -> ConfigError:
        return ConfigError(f"train.start_from: the earlier model {problem}. Give matching data, or start afresh.")

    def check(old: Feature, new: Feature) -> Feature:
        forms = {(one.type == "text", one.type == "date", one.size, one.columns, one.is_list) for one in (old, new)}
        if len(forms) > 1:
            had, has = (f"{'a list' if one.is_list else one.size} of type {one.type}" for one in (old, new))
            raise refusal(f"has {had} in {old.name!r}, and this data {has}")
        return new

    if (theirs := [label.feature.name for label in earlier.labels]) != [target.name for target in targets]:
        raise refusal(f"predicts {format_list(map(repr, theirs))}")
    used = set(earlier.used)
    if absent := sorted(used - set(usable)):
        raise refusal(f"needs {format_list(map(repr, absent))}")
    labels = []
    for label, target in zip(earlier.labels, targets, strict=True):
        counts = tally.counts() if label.classes and (tally := summary.tallies.get(target.name)) else {}
        check(label.feature, target)
        if task and (task == "regression") != (label.task == "regression"):
            raise refusal(f"is a {label.task} model of {target.name!r}, and model.task is {task}")
        if new := sorted(set(counts) - set(label.classes)):
            raise refusal(f"has no class {format_list(map(repr, new), 5)} in {target.name!r}")
        shares = [counts.get(value, 0) / summary.rows for value in label.classes] if counts else label.shares
        centres = []
        if not label.classes:
            centres = ((summary.moments(slots, target.name).mean - label.means) / label.scales).tolist()
        labels.append(dataclasses.replace(label, feature=target, shares=shares, centres=centres, decision=None))
    inputs = [check(feature, usable[feature.name]) for feature in earlier.inputs if feature.name in used]
    events.note("Keeping the inputs, scales and vocabularies of train.start_from. A new category counts as unknown.")
    return (
        earlier.with_only_inputs(used)
        .model_copy(update={"inputs": inputs, "matches_loosely": True})
        .with_labels(labels)
    )
