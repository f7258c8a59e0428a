"""What Transform takes from the split that ExampleGen used, which it may have chosen itself."""

import dataclasses

from ..formats.examples import ExamplesMetadata
from ..system import events
from ..tables import names
from .fitting.fit import TargetSpec
from .options import TransformOptions


def with_split_time(goal: TargetSpec, table: ExamplesMetadata) -> TargetSpec:
    return dataclasses.replace(goal, time=goal.time or table.time)


def without_group_id(options: TransformOptions, goal: TargetSpec, table: ExamplesMetadata) -> TransformOptions:
    """Every new group has an id that training never saw, so a model could only learn the old ones by heart."""
    if not table.group_id or options.preprocessing_fn or goal.start_from:
        return options
    usable = [feature.name for feature in table.features if not feature.unused]
    taken = {names.find(name, usable) for name in (*goal.labels, *options.exclude)}
    is_asked_for = names.find(table.group_id, options.columns)
    if is_asked_for or table.group_id in taken or set(usable) - taken == {table.group_id}:
        return options
    events.note(f"{table.group_id!r} is no model input: it names the held-out groups (features.columns keeps it).")
    return options.model_copy(update={"exclude": [*options.exclude, table.group_id]})
