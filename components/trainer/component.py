"""Trainer as a TFX component."""

from collections.abc import Mapping
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ..artifacts import TransformedBlocks
from ..step import Call, StepExecutor, as_parameter
from .options import ModelOptions, TrainOptions


class Spec(types.ComponentSpec):
    PARAMETERS = {"model_options": ExecutionParameter(type=str), "train_options": ExecutionParameter(type=str)}
    INPUTS = {
        "blocks": ChannelParameter(type=TransformedBlocks),
        "transform_graph": ChannelParameter(type=standard_artifacts.TransformGraph),
    }
    OUTPUTS = {
        "model": ChannelParameter(type=standard_artifacts.Model),
        "model_run": ChannelParameter(type=standard_artifacts.ModelRun),
    }


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        from .training import train

        uris = (call.inputs["blocks"], call.inputs["transform_graph"], call.outputs["model"], call.outputs["model_run"])
        options = call.section(ModelOptions, "model_options"), call.section(TrainOptions, "train_options")
        blocks, graph, model, model_run = (artifact.uri for artifact in uris)
        report = train(blocks, graph, model, model_run, *options)
        call.record("model", metrics=report.pop("metrics"), paths={"model": "Format-Serving", "keras": "model.keras"})
        call.record("model_run", training={**report, "epochs": len(report["epochs"])})


class Trainer(base_component.BaseComponent):
    """Trains a Keras model on the blocks of Rowmill's Transform. `model` and `train` are the config's sections."""

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        blocks: types.BaseChannel,
        transform_graph: types.BaseChannel,
        model: ModelOptions | Mapping[str, Any] | None = None,
        train: TrainOptions | Mapping[str, Any] | None = None,
    ) -> None:
        spec = Spec(
            blocks=blocks,
            transform_graph=transform_graph,
            model_options=as_parameter(ModelOptions, model),
            train_options=as_parameter(TrainOptions, train),
            model=types.Channel(type=standard_artifacts.Model),
            model_run=types.Channel(type=standard_artifacts.ModelRun),
        )
        super().__init__(spec)
