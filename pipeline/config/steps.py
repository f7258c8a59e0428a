"""The names of Rowmill's steps, and the files of a config that each reads."""

import re
from collections.abc import Sequence
from typing import Any

from ...components.system.errors import ConfigError
from ...components.system.wording import did_you_mean
from ...components.trainer.options import is_function_reference

STEPS = (
    "ExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "ExampleValidator",
    "Transform",
    "Tuner",
    "Trainer",
    "WeightsExporter",
    "Evaluator",
    "Pusher",
)
RESOLVERS = ("PreviousStatistics", "LatestBlessedModel")
START_FROM = "train.start_from"
EXTEND = "graph.extend"
LOSS = "train.loss"
FUNCTION_KEYS = ("features.preprocessing_fn", "model.function", "train.function", LOSS, EXTEND)
# The config keys that name a file besides the data, and which of Rowmill's steps read it.
FILE_READERS: dict[str, tuple[str, ...]] = {
    "evaluate.pinned_schema": ("ExampleValidator",),
    "features.preprocessing_fn": ("Transform",),
    "model.function": ("Tuner", "Trainer"),
    "train.function": ("Trainer",),
    LOSS: ("Tuner", "Trainer"),
    START_FROM: ("Trainer",),
    EXTEND: (),
}


def names_file(key: str, value: Any) -> bool:
    """Whether this value of a key that may name a file does. A loss may also be one of Keras's."""
    if key == LOSS:
        return is_function_reference(value)
    return bool(value)


def reads_file(step: str, key: str) -> bool:
    """Whether `step` reads the file that the config key names. The user's own steps read only `graph.extend`."""
    if step in STEPS:
        return step in FILE_READERS[key]
    return key == EXTEND


def step_named(name: str, steps: Sequence[str] = STEPS) -> str:
    """The step that `name` means, in any letter case, with or without underscores. Raises `ConfigError`."""
    for step in steps:
        if _normalized(step) == _normalized(name):
            return step
    raise ConfigError(f"There is no step {name!r}.{did_you_mean(name, steps)} The steps are {', '.join(steps)}.")


def _normalized(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()
