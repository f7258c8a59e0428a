"""What the Trainer and the Tuner share before either loads Keras: their identity, and the values to search."""

import json
import os
from typing import Any

from ..executors import properties
from ..formats.weights import WarmStartWeights
from ..metrics.decisions import DecisionOptions
from ..storage import files
from .options import ModelOptions, SearchInterval, TrainOptions, TunerOptions

BEST_VALUES_FILE = "best_hyperparameters.txt"  # Stock Tuner's name.


def cache_identity(parameters: dict[str, Any]) -> Any:
    """The two sections, with the content of the files that they name in place of the names."""
    model = ModelOptions.model_validate_json(parameters["model_options"])
    train = TrainOptions.model_validate_json(parameters["train_options"])
    function = model.user_function
    return {
        **{key: value for key, value in parameters.items() if key != properties.CHECKPOINTS},
        "model_options": model.model_dump(mode="json", exclude={"function"}),
        "train_options": train.model_dump(mode="json", exclude={"start_from"}),
        "code": function and (function.sha256(), function.name),
        "search_order": list(train.tuner.search),  # KerasTuner seeds by position, and a hash sorts the keys.
        "start": train.start_from and WarmStartWeights(train.start_from).hashes(),
    }


def decision_options_of(parameters: dict[str, Any]) -> DecisionOptions:
    return DecisionOptions.model_validate_json(parameters.get("decision_options") or "{}")


def search_space(model: ModelOptions, tuner: TunerOptions) -> dict[str, list[Any] | SearchInterval]:
    dropout: dict[str, Any] = {"model.dropout": [0.0, 0.1, 0.3]} if model.kind in ("ensemble", "mlp") else {}
    return tuner.search or {"train.learning_rate": SearchInterval(min=0.0005, max=0.03, log=True), **dropout}


def decode_values(values: dict[str, Any]) -> dict[str, Any]:
    """KerasTuner's choices must be of one plain type, so each is held as JSON."""
    return {key: json.loads(value) if isinstance(value, str) else value for key, value in values.items()}


def best_values(folder: str) -> dict[str, Any]:
    return decode_values(json.loads(files.read(os.path.join(folder, BEST_VALUES_FILE)))["values"])
