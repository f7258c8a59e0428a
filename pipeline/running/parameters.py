"""Adds to a built-in step's execution properties what is known only as it starts, and belongs in its cache key."""

from typing import Any

from ...components.executors.properties import as_parameter
from ...components.system.gpus import default_effort
from ...components.trainer.options import ModelOptions, TrainOptions
from ..store.record import Run
from .context import RunContext
from .contract import keep_contract


def complete_parameters(step: str, parameters: dict[str, Any], context: RunContext) -> None:
    """Changes `parameters`, and puts what it has decided in the run's record, where `repeats.py` compares it."""
    if "train_options" in parameters:
        resolve_effort(parameters, context.run)
    keep_contract(step, parameters, context)


def resolve_effort(parameters: dict[str, Any], run: Run) -> None:
    """Resolves an unset `train.effort`, which depends on the machine that trains, and records it for `reproduce`.

    The run's first such step decides. The Trainer thus trains the model that the Tuner tuned, whatever its own device.
    """
    options = TrainOptions.model_validate_json(parameters["train_options"])
    model = ModelOptions.model_validate_json(parameters["model_options"])
    if options.function or model.kind != "ensemble":  # Only the default model has an effort.
        return
    recorded = run.resolved_config["train"]
    effort = options.effort or recorded.get("effort") or default_effort(options.device, options.mirror)
    recorded["effort"] = effort
    parameters["train_options"] = as_parameter(TrainOptions, options.model_copy(update={"effort": effort}))
