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
    # Only the verdict affects later steps, so they stay cached while the data passes.
    INCIDENTAL = (AnomalyReport.FILE,)

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        """The parameters as they key the cache, with the pinned schema's content in place of its path."""
        options = ValidationOptions.model_validate_json(parameters["options"])
        schema = options.pinned_schema
        if schema:
            if not files.exists(schema):
                raise ConfigError(f"evaluate.pinned_schema: there is no {schema}. `rowmill init --schema` writes one.")
            schema = files.sha256(schema)
        return {**parameters, "options": options.limits, "schema": schema}

    def run(self, call: StepCall) -> None:
        from .step import validate

        self.identify(call.parameters)  # It refuses a schema that does not exist.
        options = call.section(ValidationOptions, "options")
        statistics = call.inputs["statistics"]
        previous = call.inputs.get("previous_statistics")
        anomalies = call.outputs["anomalies"]
        splits = json.loads(statistics.split_names)
        reasons = validate(
            examples=call.inputs["examples"].uri,
            statistics=statistics.uri,
            splits=splits,
            previous=previous.uri if previous else None,
            folder=anomalies.uri,
            options=options,
            beam_args=call.beam_args,
            unchecked=json.loads(call.parameters["unjudged"]),
        )
        anomalies.split_names = statistics.split_names
        anomalies.set_json_value_custom_property("blessed", dict.fromkeys(splits, int(not reasons)))
        anomalies.set_string_custom_property(properties.SETTINGS, options.limits)
        anomalies.set_string_custom_property(properties.EXAMPLES, content_hash_of(call.inputs["examples"]))
        anomalies.set_string_custom_property(properties.SUBJECT, content_hash_of(statistics))
        anomalies.set_string_custom_property(properties.COMPARED_WITH, content_hash_of(previous))
        call.refuse("anomalies", reasons)


class ExampleValidator(base_beam_component.BaseBeamComponent):
    """Finds anomalies, by the keys of the config's section `evaluate` that concern data. Give the output to Transform.

    The columns named in `unjudged` are not compared with earlier data.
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
        spec = ExampleValidatorSpec(
            examples=examples,
            statistics=statistics,
            previous_statistics=previous_statistics,
            options=as_parameter(ValidationOptions, evaluate),
            unjudged=json.dumps(sorted(unjudged)),
        )
        super().__init__(spec)
