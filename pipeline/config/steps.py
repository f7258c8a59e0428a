"""The names of Rowmill's steps, and the files of a config that each reads."""

import re
from collections.abc import Sequence

from ...components.system.errors import ConfigError
from ...components.system.wording import nearest

STEPS = (
    *("ExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "Transform", "Tuner", "Trainer"),
    *("WeightsExporter", "Evaluator", "Pusher"),
)
RESOLVERS = ("PreviousStatistics", "LatestBlessedModel")
START_FROM, EXTEND = "train.start_from", "graph.extend"
FUNCTION_KEYS = ("features.preprocessing_fn", "model.function", EXTEND)
# The config keys that name a file besides the data, and the steps that read it. The user's own steps read EXTEND.
READERS: dict[str, tuple[str, ...]] = {
    "evaluate.pinned_schema": ("ExampleValidator",),
    "features.preprocessing_fn": ("Transform",),
    "model.function": ("Tuner", "Trainer"),
    START_FROM: ("Trainer",),
    EXTEND: (),
}


def reads(step: str, key: str) -> bool:
    return step in READERS[key] if step in STEPS else key == EXTEND


def step_named(name: str, steps: Sequence[str] = STEPS) -> str:
    """The step that `name` means, in any letter case, with or without underscores."""
    for step in steps:
        if re.sub(r"[_-]", "", step).lower() == re.sub(r"[_-]", "", name).lower():
            return step
    raise ConfigError(
        f"There is no step {name!r}. Did you mean {nearest(name, steps)}? The steps are {', '.join(steps)}."
    )
