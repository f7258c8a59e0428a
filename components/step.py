"""What Rowmill's TFX components and executors have in common."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from tfx.dsl.components.base import base_executor
from tfx.types.artifact import Artifact

from . import files, manifests, properties
from .errors import GateError
from .gpus import load_cuda_solver
from .options import Options

Section = TypeVar("Section", bound=Options)


def as_parameter(model: type[Section], given: Section | Mapping[str, Any] | None) -> str:
    """Checks a config section, and spells it as an execution property."""
    return json.dumps(model.model_validate(given or {}).model_dump(mode="json", exclude_defaults=True))


@dataclass(frozen=True)
class Call:
    """One execution. Each channel has one artifact."""

    inputs: dict[str, Artifact]
    outputs: dict[str, Artifact]
    parameters: dict[str, Any]
    beam_args: list[str]
    # By output, the files that the step hashed as it wrote them.
    hashes: dict[str, dict[str, str]] = field(default_factory=dict)

    def section(self, model: type[Section], name: str) -> Section:
        return model.model_validate_json(self.parameters[name])

    def record(self, output: str, **fields: Any) -> None:
        """Gives fields to the record of every run that has this output."""
        self.outputs[output].set_string_custom_property(properties.RECORD, json.dumps(fields))

    def refuse(self, output: str, reasons: Sequence[str]) -> None:
        """With any reasons, ends the run after this step."""
        if reasons:
            self.outputs[output].set_string_custom_property(properties.REFUSAL, json.dumps(list(reasons)))

    def heed(self, gate: str) -> None:
        """Stops a runner that went on although the input `gate` holds a refusal."""
        if gate in self.inputs and (reasons := self.inputs[gate].get_string_custom_property(properties.REFUSAL)):
            raise GateError(" ".join(json.loads(reasons)))


class StepExecutor(base_executor.BaseExecutor):
    """Runs a step, and records each output's manifest.

    It does not derive from TFX's Beam executor, which builds a source package of TFX whenever there are Beam arguments.
    """

    INCIDENTAL: ClassVar[Sequence[str]] = ()  # See `manifests.describe`.

    def run(self, call: Call) -> None:
        raise NotImplementedError

    @classmethod
    def identify(cls, parameters: dict[str, Any]) -> Any:
        """What the outputs depend on besides the input artifacts and Rowmill's code. May add to `parameters`."""
        return parameters

    @classmethod
    def still_holds(cls, outputs: Mapping[str, Artifact]) -> bool:
        """Whether what an earlier execution did outside its artifacts is still there, so that it counts as cached."""
        return True

    def Do(
        self,
        input_dict: dict[str, list[Artifact]],
        output_dict: dict[str, list[Artifact]],
        exec_properties: dict[str, Any],
    ) -> None:
        inputs, outputs = (
            {key: found[0] for key, found in given.items() if found} for given in (input_dict, output_dict)
        )
        call = Call(inputs, outputs, exec_properties, list(getattr(self._context, "beam_pipeline_args", None) or ()))
        files.configure(call.beam_args)
        load_cuda_solver()  # Any step may be the first to use TensorFlow in the process that later trains.
        self.run(call)
        for key, artifact in outputs.items():
            manifest, content = manifests.describe(artifact.uri, call.hashes.get(key, {}), self.INCIDENTAL)
            artifact.set_string_custom_property(manifests.MANIFEST, manifest)
            artifact.set_string_custom_property(manifests.CONTENT_HASH, content)
