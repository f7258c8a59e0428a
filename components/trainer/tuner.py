"""Tuner as a TFX component. It lies beside the Trainer, because a trial is a training."""

import json
from collections.abc import Mapping
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types.standard_artifacts import HyperParameters, TransformGraph

from ..executors import properties
from ..executors.artifacts import TransformedBlocks
from ..executors.base import StepCall, StepExecutor, StepSpec, as_parameter, channel_parameters, text_parameters
from ..formats.record_fields import RecordFields
from ..metrics.decisions import DecisionOptions
from .options import DEFAULT_TRIALS, ModelOptions, TrainOptions
from .parameters import cache_identity, sections_of


class TunerSpec(StepSpec):
    PARAMETERS = text_parameters("model_options", "train_options") | text_parameters(
        "decision_options", "eval_is_free", optional=True
    )
    INPUTS = channel_parameters(blocks=TransformedBlocks, transform_graph=TransformGraph)
    OUTPUTS = channel_parameters(best_hyperparameters=HyperParameters)


class Executor(StepExecutor):
    """Runs `tuning.tune`, and records the trials."""

    RESUMES = True
    identify = staticmethod(cache_identity)

    def run(self, call: StepCall) -> None:
        from .training.devices import step_device
        from .tuning import tune

        blocks, graph, folder = call.folders("blocks", "transform_graph", "best_hyperparameters")
        model_options, train_options, decision_options = sections_of(call.parameters)
        checkpoints = call.parameters.get(properties.CHECKPOINTS)
        with step_device(train_options):
            tuning = tune(blocks, graph, folder, model_options, train_options, checkpoints, decision_options)
        call.record("best_hyperparameters", RecordFields(tuning=tuning))


class Tuner(base_component.BaseComponent):
    """Searches as `train["tuner"]` says. Give its `best_hyperparameters` to the Trainer as `hyperparameters`."""

    SPEC_CLASS = TunerSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        blocks: types.BaseChannel,
        transform_graph: types.BaseChannel,
        model: ModelOptions | Mapping[str, Any] | None = None,
        train: TrainOptions | Mapping[str, Any] | None = None,
        evaluate: DecisionOptions | Mapping[str, Any] | None = None,
        eval_is_free: bool = False,
    ) -> None:
        options = TrainOptions.model_validate(train or {})
        tuner = options.tuner.model_copy(update={"trials": options.tuner.count or DEFAULT_TRIALS})
        spec = TunerSpec(
            blocks=blocks,
            transform_graph=transform_graph,
            model_options=as_parameter(ModelOptions, model),
            train_options=as_parameter(TrainOptions, options.model_copy(update={"tuner": tuner})),
            decision_options=as_parameter(DecisionOptions, evaluate),
            eval_is_free=json.dumps(eval_is_free),
        )
        super().__init__(spec)
