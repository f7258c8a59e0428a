"""What Rowmill's TFX components and executors have in common."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from tfx import types
from tfx.dsl.components.base import base_executor
from tfx.types.artifact import Artifact
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ..formats import upgrade
from ..formats.document import Document
from ..storage import files
from ..storage.private import tfx_files  # noqa: F401  It lets any TFX runner keep its root in S3.
from ..system.devices import prepare_cuda
from ..system.errors import ConfigError, GateError
from ..system.options import Options
from . import properties
from .manifests import ArtifactManifest

Section = TypeVar("Section", bound=Options)
Channels = dict[str, list[Artifact]]


def as_parameter(model: type[Section], given: Section | Mapping[str, Any] | None) -> str:
    """Checks a config section, and spells it as an execution property."""
    return json.dumps(model.model_validate(given or {}).model_dump(mode="json", exclude_defaults=True))


def text_parameters(*names: str, optional: bool = False) -> dict[str, ExecutionParameter]:
    return {name: ExecutionParameter(type=str, optional=optional) for name in names}


def channel_parameters(optional: bool = False, **kinds: type[Artifact]) -> dict[str, ChannelParameter]:
    return {name: ChannelParameter(type=kind, optional=optional) for name, kind in kinds.items()}


def content_hash_of(artifact: Artifact | None) -> str:
    """Its content hash. It is empty if no step of Rowmill's made the artifact."""
    return artifact.get_string_custom_property(properties.CONTENT_HASH) if artifact else ""


class StepSpec(types.ComponentSpec):
    """Makes a channel for each output that is not optional."""

    PARAMETERS = INPUTS = OUTPUTS = channel_parameters()

    def __init__(self, **given: Any) -> None:
        made = {name: types.Channel(type=output.type) for name, output in self.OUTPUTS.items() if not output.optional}
        super().__init__(**made, **given)


@dataclass(frozen=True)
class StepCall:
    """One execution. Each channel has one artifact."""

    inputs: dict[str, Artifact]
    outputs: dict[str, Artifact]
    parameters: dict[str, Any]
    beam_args: list[str]
    # By output, the files that the step hashed as it wrote them.
    hashes: dict[str, dict[str, str]] = field(default_factory=dict)

    def section(self, model: type[Section], name: str) -> Section:
        return model.model_validate_json(self.parameters[name])

    def folders(self, *keys: str) -> list[str]:
        return [{**self.inputs, **self.outputs}[key].uri for key in keys]

    def record(self, output: str, fields: Document) -> None:
        """Gives `RecordFields` to the record of every run that has this output."""
        self.outputs[output].set_string_custom_property(properties.RECORD, fields.text())

    def refuse(self, output: str, reasons: Sequence[str]) -> None:
        """With any reasons, ends the run after this step."""
        if reasons:
            self.outputs[output].set_string_custom_property(properties.GATE_FAILURES, json.dumps(list(reasons)))

    def raise_if_rejected(self, gate: str) -> None:
        """Stops a runner that went on although the input `gate` holds a refusal."""
        if gate in self.inputs and (reasons := self.inputs[gate].get_string_custom_property(properties.GATE_FAILURES)):
            raise GateError(" ".join(json.loads(reasons)))


class StepExecutor(base_executor.BaseExecutor):
    """Runs a step, and records each output's manifest.

    It does not derive from TFX's Beam executor, which builds a source package of TFX whenever there are Beam arguments.
    """

    INCIDENTAL: ClassVar[Sequence[str]] = ()  # See `Manifest.content_hash`.
    RESUMES: ClassVar[bool] = False  # Whether it takes a folder of checkpoints, in the parameter of that name.

    def run(self, call: StepCall) -> None:
        raise NotImplementedError

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        """What the outputs depend on besides the input artifacts and Rowmill's code. May add to `parameters`."""
        return parameters

    @classmethod
    def why_stale(cls, outputs: Mapping[str, Artifact]) -> str:
        """Why an earlier execution does not count as cached although its artifacts are whole, if it does not."""
        return ""

    def Do(self, input_dict: Channels, output_dict: Channels, exec_properties: dict[str, Any]) -> None:
        beam_args = list(getattr(self._context, "beam_pipeline_args", None) or ())
        call = StepCall(
            _single(input_dict), _single(output_dict), upgrade.execution_properties(exec_properties), beam_args
        )
        files.configure(call.beam_args)
        prepare_cuda()  # Any step may be the first to use TensorFlow in the process that later trains.
        self.run(call)
        for key, artifact in call.outputs.items():
            manifest = ArtifactManifest.of(artifact.uri, call.hashes.get(key, {}))
            artifact.set_string_custom_property(properties.MANIFEST, manifest.text())
            artifact.set_string_custom_property(properties.CONTENT_HASH, manifest.content_hash(self.INCIDENTAL))


def _single(given: Channels) -> dict[str, Artifact]:
    for key, found in given.items():
        if len(found) > 1:
            raise ConfigError(
                f"The channel {key!r} has {len(found)} artifacts, and this step takes one. Resolve it to one."
            )
    return {key: found[0] for key, found in given.items() if found}
