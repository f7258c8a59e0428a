"""WeightsExporter as a TFX component."""

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ..artifacts import WeightsCsv
from ..step import Call, StepExecutor


class Spec(types.ComponentSpec):
    PARAMETERS: dict[str, ExecutionParameter] = {}
    INPUTS = {"model": ChannelParameter(type=standard_artifacts.Model)}
    OUTPUTS = {"weights": ChannelParameter(type=WeightsCsv)}


class Executor(StepExecutor):
    def run(self, call: Call) -> None:
        from .export import export_weights

        weights = call.outputs["weights"]
        weights.set_int_custom_property("numbers", export_weights(call.inputs["model"].uri, weights.uri))
        call.record("weights", paths={"weights": "weights.csv"})


class WeightsExporter(base_component.BaseComponent):
    """Writes the weights of the `model.keras` in a Model artifact as CSV, and any preprocessing of Rowmill's."""

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, model: types.BaseChannel) -> None:
        super().__init__(Spec(model=model, weights=types.Channel(type=WeightsCsv)))
