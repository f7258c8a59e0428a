"""Trainer as a TFX component."""

import json
import os
from collections.abc import Mapping
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types.standard_artifacts import HyperParameters, Model, ModelRun, TransformGraph

from ..executors import properties
from ..executors.artifacts import TransformedBlocks
from ..executors.base import StepCall, StepExecutor, StepSpec, as_parameter, channel_parameters, text_parameters
from ..executors.manifests import VOLATILE_MODEL_FILES
from ..formats.record_fields import RecordFields, TrainingFacts
from ..formats.trainer_scores import TrainerScores
from ..inference.signatures import SAVED_MODEL_FOLDER
from ..metrics.decisions import DecisionOptions
from ..storage import files
from .options import ModelOptions, TrainOptions, with_searched
from .parameters import best_values, cache_identity, resolve_use_eval, sections_of


class TrainerSpec(StepSpec):
    PARAMETERS = text_parameters("model_options", "train_options") | text_parameters(
        "decision_options", "eval_is_free", optional=True
    )
    INPUTS = channel_parameters(blocks=TransformedBlocks, transform_graph=TransformGraph)
    INPUTS |= channel_parameters(optional=True, hyperparameters=HyperParameters)
    OUTPUTS = channel_parameters(model=Model, model_run=ModelRun)


class Executor(StepExecutor):
    """Runs `step.train` with any tuned values, and records the metrics and the training's facts."""

    # Models with the same weights and preprocessing are the same, though Keras and TensorFlow stamp their files.
    INCIDENTAL = (
        "model.keras",
        "tensorboard",
        TrainerScores.FILE,
        *(f"{SAVED_MODEL_FOLDER}/{name}" for name in VOLATILE_MODEL_FILES),
    )
    RESUMES = True
    identify = staticmethod(cache_identity)

    def run(self, call: StepCall) -> None:
        from .step import train
        from .training.devices import step_device

        blocks, graph, model, model_run = call.folders("blocks", "transform_graph", "model", "model_run")
        model_options, train_options, decision_options = sections_of(call.parameters)
        if "hyperparameters" in call.inputs:
            tuned = best_values(call.inputs["hyperparameters"].uri)
            model_options, train_options = with_searched(model_options, train_options, tuned)
        train_options = resolve_use_eval(train_options, blocks, call.parameters)
        checkpoints = call.parameters.get(properties.CHECKPOINTS)
        with step_device(train_options):
            report = train(blocks, graph, model, model_run, model_options, train_options, checkpoints, decision_options)

        paths = {"model": SAVED_MODEL_FOLDER}
        if files.exists(os.path.join(model, "model.keras")):
            paths["keras"] = "model.keras"
        call.record("model", RecordFields(metrics=report.metrics, baseline=report.baseline, paths=paths))
        facts: Any = report.model_dump(include=set(TrainingFacts.__annotations__), exclude_none=True)
        facts["epochs"] = len(report.epochs)
        call.record("model_run", RecordFields(training=facts, paths={"tensorboard": "tensorboard"}))


class Trainer(base_component.BaseComponent):
    """Trains a Keras model on the blocks of Rowmill's Transform. `model` and `train` are the config's sections.

    `evaluate` has that section's `decision` and `positive`. With `eval_is_free`, no later step needs the eval rows, so
    the default model learns from them too if they were drawn at random.
    """

    SPEC_CLASS = TrainerSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        blocks: types.BaseChannel,
        transform_graph: types.BaseChannel,
        model: ModelOptions | Mapping[str, Any] | None = None,
        train: TrainOptions | Mapping[str, Any] | None = None,
        hyperparameters: types.BaseChannel | None = None,
        evaluate: DecisionOptions | Mapping[str, Any] | None = None,
        eval_is_free: bool = False,
    ) -> None:
        spec = TrainerSpec(
            blocks=blocks,
            transform_graph=transform_graph,
            hyperparameters=hyperparameters,
            model_options=as_parameter(ModelOptions, model),
            train_options=as_parameter(TrainOptions, train),
            decision_options=as_parameter(DecisionOptions, evaluate),
            eval_is_free=json.dumps(eval_is_free),
        )
        super().__init__(spec)
