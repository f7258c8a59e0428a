"""What Transform takes from the split that ExampleGen used, which it may have chosen itself."""

import dataclasses

from ..formats.examples import ExamplesMetadata
from ..system import events
from ..tables import names
from .fitting.fit import TargetSpec
from .options import TransformOptions


def with_split_time(target: TargetSpec, table: ExamplesMetadata) -> TargetSpec:
    """Fills in the column by which ExampleGen split in time, unless the `target` names one."""
    return dataclasses.replace(target, time=target.time or table.time)


def without_group_id(options: TransformOptions, target: TargetSpec, table: ExamplesMetadata) -> TransformOptions:
    """Excludes the column whose groups the split held out, unless it is configured or is the only input.

    Every new group has an id that training never saw, so a model could only memorize the old ids.
    """
    if not table.group_id or options.preprocessing_fn or target.start_from:
        return options
    usable = [feature.name for feature in table.features if not feature.unused]
    not_inputs = {names.find(name, usable) for name in target.labels}
    not_inputs |= options.left_out([feature.name for feature in table.features])
    is_configured = names.find(table.group_id, [*options.columns, *options.include])
    is_only_input = set(usable) - not_inputs == {table.group_id}
    if is_configured or is_only_input or table.group_id in not_inputs:
        return options
    events.note(f"{table.group_id!r} is no model input: it names the held-out groups (features.columns keeps it).")
    return options.model_copy(update={"exclude": [*options.exclude, table.group_id]})
