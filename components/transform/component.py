"""Transform as a TFX component."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types.standard_artifacts import ExampleAnomalies, Examples, Schema, TransformGraph

from ..executors import properties
from ..executors.artifacts import TransformedBlocks
from ..executors.base import StepCall, StepExecutor, StepSpec, as_parameter, channel_parameters, text_parameters
from ..executors.manifests import VOLATILE_MODEL_FILES, ArtifactManifest
from ..formats.preprocessing import OPERATIONS_FILE
from ..formats.weights import WarmStartWeights
from .options import TransformOptions, user_function


class TransformSpec(StepSpec):
    PARAMETERS = text_parameters("label", "further_labels", "classes", "features")
    PARAMETERS |= text_parameters("task", "sample_weight", "start_from", "time", "power", "offset", optional=True)
    INPUTS = channel_parameters(examples=Examples, schema=Schema)
    INPUTS |= channel_parameters(optional=True, anomalies=ExampleAnomalies)
    OUTPUTS = channel_parameters(transform_graph=TransformGraph, blocks=TransformedBlocks)
    OUTPUTS |= channel_parameters(optional=True, transformed_examples=Examples)


class Executor(StepExecutor):
    """Runs `step.transform`, and records the blocks' hashes and row counts."""

    # TensorFlow numbers the functions in a graph by what else the process has traced.
    INCIDENTAL = (*(f"transform_fn/{name}" for name in VOLATILE_MODEL_FILES), "transformed_metadata/asset_map")

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        """The parameters, with the content of the user's function and of the warm start in place of their paths."""
        options = TransformOptions.model_validate_json(parameters["features"])
        features = options.model_dump(mode="json", exclude={"preprocessing_fn"})
        identity = {**parameters, "features": features, "code": None, "start_from": None}
        function = user_function(options)
        if function:
            identity["code"] = (function.sha256(), function.name)
        if parameters.get("start_from"):
            earlier = WarmStartWeights(parameters["start_from"]).preprocessing()
            if earlier:
                identity["start_from"] = earlier.model_dump()
        return identity

    def run(self, call: StepCall) -> None:
        from .fitting.fit import TargetSpec
        from .isolation import without_gpu
        from .step import TransformFolders, transform

        call.raise_if_rejected("anomalies")
        per_row = call.outputs.get("transformed_examples")
        artifacts = ["examples", "schema", "transform_graph", "blocks"]
        if per_row:
            artifacts.append("transformed_examples")
        folders = TransformFolders(*call.folders(*artifacts))
        parameters = call.parameters
        options = call.section(TransformOptions, "features")
        target = TargetSpec(
            labels=[parameters["label"], *json.loads(parameters["further_labels"])],
            task=parameters.get("task"),
            classes=json.loads(parameters["classes"]),
            weight=parameters.get("sample_weight"),
            start_from=parameters.get("start_from"),
            time=parameters.get("time"),
            power=json.loads(parameters.get("power") or "null"),
            offset=parameters.get("offset"),
        )
        blocks, examples = without_gpu(transform, folders, target, options, call.beam_args)

        constants = ArtifactManifest.of(folders.graph).content_hash((*self.INCIDENTAL, OPERATIONS_FILE))
        call.outputs["transform_graph"].set_string_custom_property(properties.CONSTANTS_HASH, constants)
        call.hashes["blocks"] = {shard.path: shard.sha256 for split in blocks.splits.values() for shard in split.shards}
        for name, split in blocks.splits.items():
            for key in ("rows", "unlabelled_rows", "unknown_label_rows"):
                call.outputs["blocks"].set_int_custom_property(f"{key}_{name}", getattr(split, key))
        if per_row:
            call.hashes["transformed_examples"] = {shard.path: shard.sha256 for shard in examples}
            per_row.split_names = json.dumps(list(blocks.splits))


class Transform(base_beam_component.BaseBeamComponent):
    """Fits the preprocessing on the training split, and applies it to every split.

    `features` is the config's section of that name. The outputs are `transform_graph`, `blocks` for Rowmill's Trainer,
    and, with `per_row`, `transformed_examples` for a stock one. It fails if `anomalies` holds any of Rowmill's.
    With `start_from`, an exported weights.csv, it keeps the preprocessing that those weights were trained with.
    `time` is the column of a split by time, which Rowmill's ExampleGen passes on by itself.
    `power` gives a regression a log link: 1 for `train.loss: poisson`, 2 for `gamma`, and between them for `tweedie`.
    `offset` is `model.offset`.
    """

    SPEC_CLASS = TransformSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        schema: types.BaseChannel,
        label: str | Sequence[str],
        task: Literal["regression", "classification"] | None = None,
        features: TransformOptions | Mapping[str, Any] | None = None,
        classes: Sequence[Any] = (),
        sample_weight: str | None = None,
        anomalies: types.BaseChannel | None = None,
        start_from: str | None = None,
        time: str | None = None,
        power: float | None = None,
        offset: str | None = None,
    ) -> None:
        if offset and not power:
            power = 1.0
        if power:
            task = "regression"
        if isinstance(label, str):
            label = [label]
        options = TransformOptions.model_validate(features or {})
        transformed_examples = None
        if options.per_row:
            transformed_examples = types.Channel(type=Examples)
        spec = TransformSpec(
            examples=examples,
            schema=schema,
            anomalies=anomalies,
            start_from=start_from,
            time=time,
            power=json.dumps(power),
            offset=offset,
            label=label[0],
            further_labels=json.dumps(list(label[1:])),
            classes=json.dumps(list(classes)),
            sample_weight=sample_weight,
            task=task,
            features=as_parameter(TransformOptions, options),
            transformed_examples=transformed_examples,
        )
        super().__init__(spec)
