"""SchemaGen as a TFX component."""

import json

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types.standard_artifacts import ExampleStatistics, Schema

from ..executors.base import StepCall, StepExecutor, StepSpec, channel_parameters
from .step import infer_schema


class SchemaGenSpec(StepSpec):
    INPUTS = channel_parameters(statistics=ExampleStatistics)
    OUTPUTS = channel_parameters(schema=Schema)


class Executor(StepExecutor):
    def run(self, call: StepCall) -> None:
        statistics = call.inputs["statistics"]
        infer_schema(statistics.uri, json.loads(statistics.split_names), call.outputs["schema"].uri)


class SchemaGen(base_component.BaseComponent):
    """TFDV's schema. A feature has a fixed shape only if no row of any split lacks it."""

    SPEC_CLASS = SchemaGenSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, statistics: types.BaseChannel) -> None:
        super().__init__(SchemaGenSpec(statistics=statistics))
