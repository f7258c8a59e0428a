"""Resolves an unset `train.effort`, which depends on the device and so on the machine that trains."""

from typing import Any

from ...components.executors.base import as_parameter
from ...components.system.gpus import default_effort
from ...components.trainer.options import TrainOptions
from ..store.record import Run


def resolve_effort(parameters: dict[str, Any], run: Run) -> None:
    """Puts the effort in a training step's `parameters`, for its cache key, and in the record, for `reproduce`.

    The run's first such step decides. The Trainer thus trains the model that the Tuner tuned, whatever its own device.
    """
    options = TrainOptions.model_validate_json(parameters["train_options"])
    if options.function:  # The user's own loop has no effort.
        return
    recorded = run.resolved_config["train"]
    effort = options.effort or recorded.get("effort") or default_effort(options.device, options.mirror)
    recorded["effort"] = effort
    parameters["train_options"] = as_parameter(TrainOptions, options.model_copy(update={"effort": effort}))
