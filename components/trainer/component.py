"""Trainer as a TFX component."""

import json
from collections.abc import Mapping
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types import standard_artifacts
from tfx.types.artifact import Artifact
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from .. import properties
from ..artifacts import TransformedBlocks
from ..step import Call, StepExecutor, as_parameter
from .options import ModelOptions, TrainOptions, with_values
from .search import best_values, identity


class Spec(types.ComponentSpec):
    PARAMETERS = {"model_options": ExecutionParameter(type=str), "train_options": ExecutionParameter(type=str)}
    INPUTS = {
        "blocks": ChannelParameter(type=TransformedBlocks),
        "transform_graph": ChannelParameter(type=standard_artifacts.TransformGraph),
        "hyperparameters": ChannelParameter(type=standard_artifacts.HyperParameters, optional=True),
    }
    OUTPUTS = {
        "model": ChannelParameter(type=standard_artifacts.Model),
        "model_run": ChannelParameter(type=standard_artifacts.ModelRun),
    }


class Executor(StepExecutor):
    # Models with the same weights and preprocessing are the same, though Keras and TensorFlow stamp their files.
    INCIDENTAL = (
        "model.keras",
        "Format-Serving/saved_model.pb",
        "Format-Serving/fingerprint.pb",
        "Format-Serving/variables",
        "tensorboard",
    )

    @classmethod
    def identify(cls, parameters: dict[str, Any]) -> Any:
        return identity(parameters)

    @classmethod
    def still_holds(cls, outputs: Mapping[str, Artifact]) -> bool:
        """Whoever starts endless training again wants it to go on."""
        record = json.loads(outputs["model_run"].get_string_custom_property(properties.RECORD) or "{}")
        return not record.get("training", {}).get("ended_by_user")

    def run(self, call: Call) -> None:
        from .training import train

        uris = (call.inputs["blocks"], call.inputs["transform_graph"], call.outputs["model"], call.outputs["model_run"])
        options = call.section(ModelOptions, "model_options"), call.section(TrainOptions, "train_options")
        if tuned := call.inputs.get("hyperparameters"):
            options = with_values(*options, best_values(tuned.uri))
        blocks, graph, model, model_run = (artifact.uri for artifact in uris)
        report = train(blocks, graph, model, model_run, *options, call.parameters.get(properties.CHECKPOINTS))
        scores = {name: report.pop(name) for name in ("metrics", "baseline")}
        call.record("model", **scores, paths={"model": "Format-Serving", "keras": "model.keras"})
        del report["importance"]
        call.record(
            "model_run", training={**report, "epochs": len(report["epochs"])}, paths={"tensorboard": "tensorboard"}
        )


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
        hyperparameters: types.BaseChannel | None = None,
    ) -> None:
        spec = Spec(
            blocks=blocks,
            transform_graph=transform_graph,
            hyperparameters=hyperparameters,
            model_options=as_parameter(ModelOptions, model),
            train_options=as_parameter(TrainOptions, train),
            model=types.Channel(type=standard_artifacts.Model),
            model_run=types.Channel(type=standard_artifacts.ModelRun),
        )
        super().__init__(spec)
