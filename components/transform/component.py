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
from ..formats.examples import ExamplesMetadata as Table
from ..formats.preprocessing import OPERATIONS_FILE
from ..formats.weights import WarmStartWeights
from .options import TransformOptions, user_function


class TransformSpec(StepSpec):
    PARAMETERS = text_parameters("label", "further_labels", "classes", "features")
    PARAMETERS |= text_parameters("task", "sample_weight", "start_from", "time", optional=True)
    INPUTS = channel_parameters(examples=Examples, schema=Schema)
    INPUTS |= channel_parameters(optional=True, anomalies=ExampleAnomalies)
    OUTPUTS = channel_parameters(transform_graph=TransformGraph, blocks=TransformedBlocks)
    OUTPUTS |= channel_parameters(optional=True, transformed_examples=Examples)


class Executor(StepExecutor):
    # TensorFlow numbers the functions in a graph by what else the process has traced.
    INCIDENTAL = (*(f"transform_fn/{name}" for name in VOLATILE_MODEL_FILES), "transformed_metadata/asset_map")

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        options = TransformOptions.model_validate_json(parameters["features"])
        function = user_function(options)
        code = function and (function.sha256(), function.name)
        features, start = options.model_dump(mode="json", exclude={"preprocessing_fn"}), parameters.get("start_from")
        earlier = WarmStartWeights(start).preprocessing() if start else None
        return {**parameters, "features": features, "code": code, "start_from": earlier and earlier.model_dump()}

    def run(self, call: StepCall) -> None:
        from .fitting.fit import TargetSpec
        from .isolation import without_gpu
        from .split_rule import with_split_time, without_group_id
        from .step import TransformFolders, transform

        call.raise_if_rejected("anomalies")
        per_row = call.outputs.get("transformed_examples")
        keys = "examples", "schema", "transform_graph", "blocks", *(["transformed_examples"] if per_row else [])
        folders = TransformFolders(*call.folders(*keys))
        given, options = call.parameters, call.section(TransformOptions, "features")
        labels, classes = [given["label"], *json.loads(given["further_labels"])], json.loads(given["classes"])
        goal = TargetSpec(
            labels, given.get("task"), classes, given.get("sample_weight"), given.get("start_from"), given.get("time")
        )
        if Table.is_in(folders.examples):
            table = Table.load(folders.examples)
            goal, options = with_split_time(goal, table), without_group_id(options, goal, table)
        blocks, examples = without_gpu(transform, folders, goal, options, call.beam_args)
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
    ) -> None:
        first, *further = [label] if isinstance(label, str) else label
        options = TransformOptions.model_validate(features or {})
        spec = TransformSpec(
            examples=examples,
            schema=schema,
            anomalies=anomalies,
            start_from=start_from,
            time=time,
            label=first,
            further_labels=json.dumps(further),
            classes=json.dumps(list(classes)),
            sample_weight=sample_weight,
            task=task,
            features=as_parameter(TransformOptions, options),
            transformed_examples=types.Channel(type=Examples) if options.per_row else None,
        )
        super().__init__(spec)
