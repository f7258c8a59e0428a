"""ExampleValidator as a TFX component."""

import json
from collections.abc import Mapping
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types.standard_artifacts import ExampleAnomalies, Examples, ExampleStatistics

from ..executors import properties
from ..executors.base import Call, StepExecutor, StepSpec, as_parameter, channels, texts
from ..formats.anomalies import Anomalies
from ..system import files
from ..system.errors import ConfigError
from .options import ValidationOptions


class Spec(StepSpec):
    PARAMETERS = texts("options")
    INPUTS = channels(examples=Examples, statistics=ExampleStatistics)
    INPUTS |= channels(optional=True, previous_statistics=ExampleStatistics)
    OUTPUTS = channels(anomalies=ExampleAnomalies)


class Executor(StepExecutor):
    # Only the verdict bears on later steps, so they stay cached while the data passes.
    INCIDENTAL = (Anomalies.FILE,)

    @classmethod
    def identify(cls, parameters: dict[str, Any]) -> Any:
        options = ValidationOptions.model_validate_json(parameters["options"])
        if options.pinned_schema and not files.exists(options.pinned_schema):
            raise ConfigError(
                f"evaluate.pinned_schema: there is no {options.pinned_schema}. `rowmill init --schema` writes one."
            )
        return [options.max_drift, options.pinned_schema and files.sha256(options.pinned_schema)]

    def run(self, call: Call) -> None:
        from .step import validate

        self.identify(call.parameters)
        statistics, previous = call.inputs["statistics"], call.inputs.get("previous_statistics")
        options, splits = call.section(ValidationOptions, "options"), json.loads(statistics.split_names)
        examples, anomalies = call.inputs["examples"].uri, call.outputs["anomalies"]
        earlier = previous and previous.uri
        reasons = validate(examples, statistics.uri, splits, earlier, anomalies.uri, options, call.beam_args)
        anomalies.split_names = statistics.split_names
        anomalies.set_json_value_custom_property("blessed", dict.fromkeys(splits, int(not reasons)))
        anomalies.set_string_custom_property(properties.SETTINGS, json.dumps(options.max_drift))
        for key, artifact in ((properties.SUBJECT, statistics), (properties.COMPARED_WITH, previous)):
            anomalies.set_string_custom_property(
                key, artifact.get_string_custom_property(properties.CONTENT_HASH) if artifact else ""
            )
        call.refuse("anomalies", reasons)


class ExampleValidator(base_beam_component.BaseBeamComponent):
    """Finds anomalies. `evaluate` holds the config's `pinned_schema` and `max_drift`. Give the output to Transform."""

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        statistics: types.BaseChannel,
        evaluate: ValidationOptions | Mapping[str, Any] | None = None,
        previous_statistics: types.BaseChannel | None = None,
    ) -> None:
        spec = Spec(
            examples=examples,
            statistics=statistics,
            previous_statistics=previous_statistics,
            options=as_parameter(ValidationOptions, evaluate),
        )
        super().__init__(spec)
