"""What Rowmill's TFX components and executors have in common."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from tfx import types
from tfx.dsl.components.base import base_executor
from tfx.types.artifact import Artifact
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ..formats import upgrade
from ..formats.document import Document
from ..storage import (
    files,
    tfx_files,  # noqa: F401  It lets any TFX runner keep its root in S3.
)
from ..system.devices import prepare_cuda
from ..system.errors import ConfigError, GateError
from ..system.options import Options
from . import properties
from .manifests import ArtifactManifest
from .properties import as_parameter as as_parameter

Section = TypeVar("Section", bound=Options)
Channels = dict[str, list[Artifact]]


def text_parameters(*names: str, optional: bool = False) -> dict[str, ExecutionParameter]:
    """For a spec's `PARAMETERS`: a string parameter for each name."""
    return {name: ExecutionParameter(type=str, optional=optional) for name in names}


def channel_parameters(optional: bool = False, **kinds: type[Artifact]) -> dict[str, ChannelParameter]:
    """For a spec's `INPUTS` or `OUTPUTS`: a channel for each keyword, of the artifact type that it is given."""
    return {name: ChannelParameter(type=kind, optional=optional) for name, kind in kinds.items()}


def content_hash_of(artifact: Artifact | None) -> str:
    """The hash of an artifact's files. Empty if there is no artifact, or if no step of Rowmill's made it."""
    if not artifact:
        return ""
    return artifact.get_string_custom_property(properties.CONTENT_HASH)


class StepSpec(types.ComponentSpec):
    """A component spec that creates a channel for each output that is not optional."""

    PARAMETERS = INPUTS = OUTPUTS = channel_parameters()

    def __init__(self, **given: Any) -> None:
        outputs = {name: types.Channel(type=spec.type) for name, spec in self.OUTPUTS.items() if not spec.optional}
        super().__init__(**outputs, **given)


@dataclass(frozen=True)
class StepCall:
    """What TFX gives one execution of a step. Each channel has one artifact, and an empty channel is left out."""

    inputs: dict[str, Artifact]
    outputs: dict[str, Artifact]
    parameters: dict[str, Any]
    beam_args: list[str]
    # By output and file name. The step adds the hashes that it took while writing, so that no file is read again.
    hashes: dict[str, dict[str, str]] = field(default_factory=dict)

    def section(self, model: type[Section], name: str) -> Section:
        """The config section that `as_parameter` put in the parameter `name`."""
        return model.model_validate_json(self.parameters[name])

    def folders(self, *keys: str) -> list[str]:
        """The folder of each named input or output, in order."""
        artifacts = self.inputs | self.outputs
        return [artifacts[key].uri for key in keys]

    def record(self, output: str, fields: Document) -> None:
        """Stores `RecordFields` on an output. They appear in the record of every run that has that output."""
        self.outputs[output].set_string_custom_property(properties.RECORD, fields.text())

    def refuse(self, output: str, reasons: Sequence[str]) -> None:
        """Stores a gate's failures on an output. If there are any, the run ends as rejected after this step."""
        if reasons:
            self.outputs[output].set_string_custom_property(properties.GATE_FAILURES, json.dumps(list(reasons)))

    def raise_if_rejected(self, gate: str) -> None:
        """Raises `GateError` if the input `gate` holds failures. A stock TFX runner does not stop at them itself."""
        if gate not in self.inputs:
            return
        failures = self.inputs[gate].get_string_custom_property(properties.GATE_FAILURES)
        if failures:
            raise GateError(" ".join(json.loads(failures)))


class StepExecutor(base_executor.BaseExecutor):
    """Runs a step, and records each output's manifest. A subclass implements `run`.

    It does not derive from TFX's Beam executor, which builds a source package of TFX whenever there are Beam arguments.
    """

    INCIDENTAL: ClassVar[Sequence[str]] = ()  # Prefixes of the files that an output's content hash leaves out.
    RESUMES: ClassVar[bool] = False  # Whether it takes a folder of checkpoints, in the parameter `checkpoints`.

    def run(self, call: StepCall) -> None:
        """Does the step's work, writing to the folders of `call.outputs`."""
        raise NotImplementedError

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        """For the cache key: what the outputs depend on besides the inputs and Rowmill's code. May add `parameters`.

        A repeated run calls only ExampleGen's. Any other may read no file but those in the config's `FILE_READERS`.
        """
        return parameters

    def Do(self, input_dict: Channels, output_dict: Channels, exec_properties: dict[str, Any]) -> None:
        """TFX's entry point."""
        call = StepCall(
            inputs=_one_per_channel(input_dict),
            outputs=_one_per_channel(output_dict),
            parameters=upgrade.execution_properties(exec_properties),
            beam_args=list(getattr(self._context, "beam_pipeline_args", None) or ()),
        )
        files.configure(call.beam_args)
        prepare_cuda()  # Any step may be the first to use TensorFlow in the process that later trains.
        self.run(call)
        for key, artifact in call.outputs.items():
            manifest = ArtifactManifest.of(artifact.uri, call.hashes.get(key, {}))
            artifact.set_string_custom_property(properties.MANIFEST, manifest.text())
            artifact.set_string_custom_property(properties.CONTENT_HASH, manifest.content_hash(self.INCIDENTAL))


def _one_per_channel(channels: Channels) -> dict[str, Artifact]:
    for key, artifacts in channels.items():
        if len(artifacts) > 1:
            raise ConfigError(
                f"The channel {key!r} has {len(artifacts)} artifacts, and this step takes one. Resolve it to one."
            )
    return {key: artifacts[0] for key, artifacts in channels.items() if artifacts}
