"""WeightsExporter as a TFX component."""

from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types.standard_artifacts import Model

from ..executors.artifacts import WeightsCsv
from ..executors.base import StepCall, StepExecutor, StepSpec, channel_parameters
from ..formats.record_fields import RecordFields
from .portable import programs_hashes


class WeightsExporterSpec(StepSpec):
    INPUTS = channel_parameters(model=Model)
    OUTPUTS = channel_parameters(weights=WeightsCsv)


class Executor(StepExecutor):
    """Runs `step.export_weights`. The programs that it copies are part of its cache key."""

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        return {**parameters, "programs": programs_hashes()}

    def run(self, call: StepCall) -> None:
        from .step import export_weights

        weights = call.outputs["weights"]
        weights.set_int_custom_property("numbers", export_weights(call.inputs["model"].uri, weights.uri))
        call.record("weights", RecordFields(paths={"weights": "weights.csv"}))


class WeightsExporter(base_component.BaseComponent):
    """Writes a Model artifact's weights and preprocessing as CSV. Another Trainer's must hold a `model.keras`."""

    SPEC_CLASS = WeightsExporterSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, model: types.BaseChannel) -> None:
        super().__init__(WeightsExporterSpec(model=model))
