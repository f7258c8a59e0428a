"""ExampleValidator as a TFX component."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types.standard_artifacts import ExampleAnomalies, Examples, ExampleStatistics

from ..executors import properties
from ..executors.base import (
    StepCall,
    StepExecutor,
    StepSpec,
    as_parameter,
    channel_parameters,
    content_hash_of,
    text_parameters,
)
from ..formats.anomalies import AnomalyReport
from ..storage import files
from ..system.errors import ConfigError
from .options import ValidationOptions


class ExampleValidatorSpec(StepSpec):
    PARAMETERS = text_parameters("options", "unjudged")
    INPUTS = channel_parameters(examples=Examples, statistics=ExampleStatistics)
    INPUTS |= channel_parameters(optional=True, previous_statistics=ExampleStatistics)
    OUTPUTS = channel_parameters(anomalies=ExampleAnomalies)


class Executor(StepExecutor):
    # Only the verdict bears on later steps, so they stay cached while the data passes.
    INCIDENTAL = (AnomalyReport.FILE,)

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        options = ValidationOptions.model_validate_json(parameters["options"])
        if (schema := options.pinned_schema) and not files.exists(schema):
            raise ConfigError(f"evaluate.pinned_schema: there is no {schema}. `rowmill init --schema` writes one.")
        return {
            **parameters,
            "options": options.model_dump_json(exclude={"pinned_schema"}),
            "schema": schema and files.sha256(schema),
        }

    def run(self, call: StepCall) -> None:
        from .step import validate

        self.identify(call.parameters)
        statistics, previous = call.inputs["statistics"], call.inputs.get("previous_statistics")
        options, splits = call.section(ValidationOptions, "options"), json.loads(statistics.split_names)
        examples, anomalies = call.inputs["examples"].uri, call.outputs["anomalies"]
        earlier, unjudged = previous and previous.uri, json.loads(call.parameters["unjudged"])
        reasons = validate(examples, statistics.uri, splits, earlier, anomalies.uri, options, call.beam_args, unjudged)
        anomalies.split_names = statistics.split_names
        anomalies.set_json_value_custom_property("blessed", dict.fromkeys(splits, int(not reasons)))
        anomalies.set_string_custom_property(properties.SETTINGS, options.limits)
        anomalies.set_string_custom_property(properties.EXAMPLES, content_hash_of(call.inputs["examples"]))
        anomalies.set_string_custom_property(properties.SUBJECT, content_hash_of(statistics))
        anomalies.set_string_custom_property(properties.COMPARED_WITH, content_hash_of(previous))
        call.refuse("anomalies", reasons)


class ExampleValidator(base_beam_component.BaseBeamComponent):
    """Finds anomalies, by the keys of the config's section `evaluate` that concern data. Give the output to Transform.

    The columns that are `unjudged` are not compared with earlier data.
    """

    SPEC_CLASS = ExampleValidatorSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        statistics: types.BaseChannel,
        evaluate: ValidationOptions | Mapping[str, Any] | None = None,
        previous_statistics: types.BaseChannel | None = None,
        unjudged: Sequence[str] = (),
    ) -> None:
        inputs = {"examples": examples, "statistics": statistics, "previous_statistics": previous_statistics}
        super().__init__(
            ExampleValidatorSpec(
                **inputs, options=as_parameter(ValidationOptions, evaluate), unjudged=json.dumps(sorted(unjudged))
            )
        )
