"""Runs the steps up to the Trainer's first batch on an excerpt of the data, with a run's own checks between them."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ....components.example_gen.step import ConversionRequest, convert_excerpt
from ....components.executors.base import StepCall
from ....components.formats.blocks import BlocksMetadata
from ....components.formats.examples import ExamplesMetadata
from ....components.storage import files
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ...running import preflight
from ...running.context import RunContext
from ...running.graph import PipelineGraph
from .cached import parameters_of

if TYPE_CHECKING:
    from ....components.trainer.step import TrainingPreview

_PREPARING_STEPS = ("StatisticsGen", "SchemaGen", "ExampleValidator", "Transform")


@dataclass
class SampleRun:
    """What is expected of all the data."""

    table: ExamplesMetadata  # Of the rows that were read.
    rows: dict[str, int]  # By split.
    share: float = 1.0  # Of the rows, those that were read.
    record_bytes: int = 0  # Left at 0 if the records and the blocks are cached.
    block_bytes: int = 0
    training: "TrainingPreview | None" = None
    artifacts: dict[str, Any] = field(default_factory=dict)  # By output key.


def run_on_sample(graph: PipelineGraph, context: RunContext, is_transformed: bool, folder: str) -> SampleRun:
    """Writes only to `folder`, and raises what the run would.

    If `is_transformed`, the run's `paths` have the cached outputs up to Transform's, which replace the excerpt.
    """
    beam_args = [f"--direct_num_workers={context.config.beam.workers or 0}"]
    if is_transformed:
        table = ExamplesMetadata.load(context.run.paths["examples"])
        sample = SampleRun(table, {name: split.rows for name, split in table.splits.items()})
    else:
        sample = _convert(graph, context, folder, beam_args)
    try:
        for step in _PREPARING_STEPS:
            if step in graph.nodes:
                with preflight.checking_step(step, context.config, context.run, graph.nodes):
                    if not is_transformed:
                        _run_step(step, graph, sample, context, folder, beam_args)
        training_step = graph.nodes.get("Trainer") or graph.nodes.get("Tuner")
        if training_step:
            with preflight.checking_step(training_step.id, context.config, context.run, graph.nodes):
                sample.training = _try_training(parameters_of(training_step.id, graph, context), context, sample)
    except (ConfigError, DataError) as error:
        has_all_splits = all(split.rows for split in sample.table.splits.values())
        if sample.share == 1 or (isinstance(error, ConfigError) and has_all_splits):
            raise
        events.alert(f"The run may be refused, unless the other rows differ. {error}")
    return sample


def _convert(graph: PipelineGraph, context: RunContext, folder: str, beam_args: list[str]) -> SampleRun:
    node = graph.nodes["ExampleGen"]
    artifacts = _new_outputs(node, context, folder)
    with preflight.checking_step(node.id, context.config, context.run, graph.nodes):
        excerpt = convert_excerpt(
            ConversionRequest.of(parameters_of(node.id, graph, context)), artifacts["examples"].uri, beam_args
        )
    return SampleRun(excerpt.table, excerpt.rows, excerpt.share, excerpt.bytes, artifacts=artifacts)


def _run_step(
    step: str, graph: PipelineGraph, sample: SampleRun, context: RunContext, folder: str, beam_args: list[str]
) -> None:
    node = graph.nodes[step]
    parameters = parameters_of(step, graph, context)
    if node.id == "ExampleValidator":  # A gate cannot decide on an excerpt. Its parameters settle the model's inputs.
        return
    made = sample.artifacts
    inputs = {key: made[channel.output_key] for key, channel in node.inputs.items() if channel.output_key in made}
    outputs = _new_outputs(node, context, folder)
    node.executor_spec.executor_class().run(StepCall(inputs, outputs, parameters, beam_args))
    made |= outputs
    if node.id == "Transform":
        paths = [path for artifact in outputs.values() for path in files.walk(artifact.uri)]
        sample.block_bytes = round(sum(map(files.size, paths)) / sample.share)


def _new_outputs(node: Any, context: RunContext, folder: str) -> dict[str, Any]:
    """An artifact in `folder` for each of the node's outputs. The checks find them in the run's `paths`."""
    outputs = {}
    for key, channel in node.outputs.items():
        outputs[key] = channel.type()
        outputs[key].uri = context.run.paths[key] = os.path.join(folder, key)
        os.makedirs(outputs[key].uri)
    return outputs


def _try_training(parameters: dict[str, Any], context: RunContext, sample: SampleRun) -> "TrainingPreview":
    from ....components.trainer.step import preview_training

    paths = context.run.paths
    blocks = BlocksMetadata.load(paths["blocks"])
    labelled_rows = {}
    for name, split in sample.table.splits.items():
        labelled_rows[name] = round(sample.rows[name] * blocks.rows_in(name) / max(split.rows, 1))
    return preview_training(parameters, paths["blocks"], paths["transform_graph"], labelled_rows)
