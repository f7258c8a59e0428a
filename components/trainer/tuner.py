"""Tuner as a TFX component. It lies beside the Trainer, because a trial is a training."""

from collections.abc import Mapping
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from .. import properties
from ..step import Call, StepExecutor, as_parameter
from . import component
from .options import ModelOptions, TrainOptions
from .search import identity


class Spec(types.ComponentSpec):
    PARAMETERS = component.Spec.PARAMETERS
    INPUTS = {key: component.Spec.INPUTS[key] for key in ("blocks", "transform_graph")}  # noqa: RUF012
    OUTPUTS = {"best_hyperparameters": ChannelParameter(type=standard_artifacts.HyperParameters)}  # noqa: RUF012


class Executor(StepExecutor):
    @classmethod
    def identify(cls, parameters: dict[str, Any]) -> Any:
        return identity(parameters)

    def run(self, call: Call) -> None:
        from .tuning import tune

        folders = (
            call.inputs["blocks"].uri,
            call.inputs["transform_graph"].uri,
            call.outputs["best_hyperparameters"].uri,
        )
        options = call.section(ModelOptions, "model_options"), call.section(TrainOptions, "train_options")
        call.record(
            "best_hyperparameters", tuning=tune(*folders, *options, call.parameters.get(properties.CHECKPOINTS))
        )


class Tuner(base_component.BaseComponent):
    """Searches as `train["tuner"]` says. Give its `best_hyperparameters` to the Trainer as `hyperparameters`."""

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        blocks: types.BaseChannel,
        transform_graph: types.BaseChannel,
        model: ModelOptions | Mapping[str, Any] | None = None,
        train: TrainOptions | Mapping[str, Any] | None = None,
    ) -> None:
        options = TrainOptions.model_validate(train or {})
        tuner = options.tuner.model_copy(update={"trials": options.tuner.count or 10})
        spec = Spec(
            blocks=blocks,
            transform_graph=transform_graph,
            model_options=as_parameter(ModelOptions, model),
            train_options=as_parameter(TrainOptions, options.model_copy(update={"tuner": tuner})),
            best_hyperparameters=types.Channel(type=standard_artifacts.HyperParameters),
        )
        super().__init__(spec)
