"""StatisticsGen as a TFX component."""

import json

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types.standard_artifacts import Examples, ExampleStatistics

from ..executors.base import StepCall, StepExecutor, StepSpec, channel_parameters


class StatisticsGenSpec(StepSpec):
    INPUTS = channel_parameters(examples=Examples)
    OUTPUTS = channel_parameters(statistics=ExampleStatistics)


class Executor(StepExecutor):
    def run(self, call: StepCall) -> None:
        from .step import compute_statistics

        statistics = call.outputs["statistics"]
        sampled_rows = compute_statistics(call.inputs["examples"].uri, statistics.uri, call.beam_args)
        statistics.split_names = json.dumps(list(sampled_rows))
        for name, count in sampled_rows.items():
            statistics.set_int_custom_property(f"sampled_rows_{name}", count)


class StatisticsGen(base_beam_component.BaseBeamComponent):
    """TFDV statistics of up to 100,000 rows of each split, chosen by hash, with exact counts as custom statistics."""

    SPEC_CLASS = StatisticsGenSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(self, examples: types.BaseChannel) -> None:
        super().__init__(StatisticsGenSpec(examples=examples))
