"""What the Trainer and the Tuner are told, and what they hand each other. It does not load Keras."""

import json
import os
from collections.abc import Mapping
from typing import Any

from ..executors import properties
from ..formats.blocks import BlocksMetadata
from ..formats.weights import WarmStartWeights
from ..metrics.decisions import DecisionOptions
from ..storage import files
from .options import ModelOptions, TrainOptions

BEST_VALUES_FILE = "best_hyperparameters.txt"  # Stock Tuner's name.


def sections_of(parameters: Mapping[str, Any]) -> tuple[ModelOptions, TrainOptions, DecisionOptions]:
    """The config's `model`, its `train`, and the part of `evaluate` that decides, from the component's parameters."""
    return (
        ModelOptions.model_validate_json(parameters["model_options"]),
        TrainOptions.model_validate_json(parameters["train_options"]),
        DecisionOptions.model_validate_json(parameters.get("decision_options") or "{}"),
    )


def cache_identity(parameters: dict[str, Any]) -> Any:
    """The component's parameters, with the content of the files that they name in place of the files' paths."""
    model, train, _ = sections_of(parameters)
    identity = {key: value for key, value in parameters.items() if key != properties.CHECKPOINTS}
    identity["model_options"] = model.model_dump(mode="json")
    identity["train_options"] = train.model_dump(mode="json")
    identity["search_order"] = list(train.tuner.search)  # KerasTuner seeds by position, and a hash sorts the keys.
    for function in filter(None, (model.user_function, train.user_function, train.loss_function)):
        section, name = function.key.split(".")
        identity[f"{section}_options"][name] = (function.sha256(), function.name)
    if train.start_from:
        identity["train_options"]["start_from"] = WarmStartWeights(train.start_from).hashes()
    return identity


def resolve_use_eval(options: TrainOptions, blocks_folder: str, parameters: Mapping[str, Any]) -> TrainOptions:
    """Sets an unset `use_eval` if the component's `eval_is_free` parameter says that no later step needs those rows.

    It is true only if they were drawn at random. Otherwise random folds would mix what a key, a time, a column or the
    user's own files keep apart.
    """
    eval_is_free = json.loads(parameters.get("eval_is_free") or "false")
    if options.use_eval is not None or options.function or not eval_is_free:
        return options
    blocks = BlocksMetadata.load(blocks_folder)
    split = "eval" if "eval" in blocks.splits else "train"
    is_random = split in blocks.random_splits or len(blocks.splits) == 1
    return options.model_copy(update={"use_eval": is_random})


def decode_values(values: dict[str, Any]) -> dict[str, Any]:
    """A trial's values by config key. KerasTuner's choices must all have one plain type, so it holds each as JSON."""
    return values | {key: json.loads(value) for key, value in values.items() if isinstance(value, str)}


def best_values(folder: str) -> dict[str, Any]:
    """The values by config key in a Tuner's `best_hyperparameters` artifact."""
    return decode_values(json.loads(files.read(os.path.join(folder, BEST_VALUES_FILE)))["values"])
