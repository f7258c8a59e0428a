"""ExampleGen as a TFX component."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types.standard_artifacts import Examples

from ..executors import properties
from ..executors.base import StepCall, StepExecutor, StepSpec, as_parameter, channel_parameters, text_parameters
from ..formats.examples import REJECTS_FILE, SAMPLES_FOLDER
from ..formats.record_fields import RecordFields
from ..system.errors import changed_while_read
from ..tables.sql.facts import RESULT_PREFIX
from . import database
from .conversion import artifact_properties, convert_files
from .inputs import file_stamps
from .options import DataOptions, SplitOptions
from .plan import ConversionRequest
from .window.executor import WindowExecutor
from .window.identity import identify_examples


class ExampleGenSpec(StepSpec):
    PARAMETERS = text_parameters("data", "split", "unused", "kept_apart")
    OUTPUTS = channel_parameters(examples=Examples)


class Executor(StepExecutor):
    # These do not count as the output's content. The rejects name the input files by their paths, a database's result
    # is an input, and the samples repeat some of the records.
    INCIDENTAL = (REJECTS_FILE, RESULT_PREFIX, SAMPLES_FOLDER)
    identify = staticmethod(identify_examples)

    def run(self, call: StepCall) -> None:
        examples = call.outputs["examples"]
        if "input_files" not in call.parameters:  # A stock runner does not call `identify`.
            self.identify(call.parameters)
        request = ConversionRequest.of(call.parameters)
        data = request.data  # As stated. That of a database's stored result differs.
        if data.database:
            request = database.store(request, call.parameters, examples.uri)
        table = convert_files(request, examples.uri, call.beam_args, for_training=True)
        if data.query:
            call.record("examples", RecordFields(query=request.query_facts))
        # The recorded hashes must be those of the bytes that were converted.
        before = json.loads(call.parameters["input_stamps"])
        after = file_stamps(data, request.split)
        for path in (*before, *after):
            if before.get(path) != after.get(path):
                raise changed_while_read(path)
        call.hashes["examples"] = {shard.path: shard.sha256 for shard in table.whole.shards}
        examples.set_int_custom_property("span", 0)
        examples.set_string_custom_property("input_files", call.parameters["input_files"])
        properties.set_properties(examples, artifact_properties(table))


class ExampleGen(base_beam_component.BaseBeamComponent):
    """Converts a table or a query's result to split, sharded `tf.train.Example`s.

    `data` and `split` are the config's sections of those names. An ambiguous column stays text if it is `unused`, and
    `data.pack: auto` leaves out the columns that are `kept_apart`.
    """

    SPEC_CLASS = ExampleGenSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        data: DataOptions | Mapping[str, Any],
        split: SplitOptions | Mapping[str, Any] | None = None,
        unused: Sequence[str] = (),
        kept_apart: Sequence[str] = (),
    ) -> None:
        sections = {"data": as_parameter(DataOptions, data), "split": as_parameter(SplitOptions, split)}
        spec = ExampleGenSpec(**sections, unused=json.dumps(sorted(unused)), kept_apart=json.dumps(sorted(kept_apart)))
        custom_executor = None
        if "window" in json.loads(sections["data"]):
            custom_executor = executor_spec.BeamExecutorSpec(WindowExecutor)
        super().__init__(spec, custom_executor)
