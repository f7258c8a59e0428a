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
    from ....components.trainer.step import TrainingForecast

_PREPARING_STEPS = ("StatisticsGen", "SchemaGen", "ExampleValidator", "Transform")


@dataclass
class Rehearsal:
    """What is expected of all the data."""

    table: ExamplesMetadata  # Of the rows that were read.
    rows: dict[str, int]  # By split.
    share: float = 1.0  # Of the rows, those that were read.
    record_bytes: int = 0  # Left at 0 if the records and the blocks are cached.
    block_bytes: int = 0
    training: "TrainingForecast | None" = None
    artifacts: dict[str, Any] = field(default_factory=dict)  # By output key.


def rehearse(graph: PipelineGraph, context: RunContext, is_transformed: bool, folder: str) -> Rehearsal:
    """Writes only to `folder`, and raises what the run would.

    If `is_transformed`, the run's `paths` have the cached outputs up to Transform's, which replace the excerpt.
    """
    beam_args = [f"--direct_num_workers={context.config.beam.workers or 0}"]
    if is_transformed:
        table = ExamplesMetadata.load(context.run.paths["examples"])
        rehearsal = Rehearsal(table, {name: split.rows for name, split in table.splits.items()})
    else:
        rehearsal = _convert(graph, context, folder, beam_args)
    try:
        for step in _PREPARING_STEPS:
            if step in graph.nodes:
                with preflight.checking_step(step, context.config, context.run, graph.nodes):
                    if not is_transformed:
                        _run_step(graph.nodes[step], rehearsal, context, folder, beam_args)
        training_step = graph.nodes.get("Trainer") or graph.nodes.get("Tuner")
        if training_step:
            with preflight.checking_step(training_step.id, context.config, context.run, graph.nodes):
                rehearsal.training = _try_training(training_step, context, rehearsal)
    except (ConfigError, DataError) as error:
        has_all_splits = all(split.rows for split in rehearsal.table.splits.values())
        if rehearsal.share == 1 or (isinstance(error, ConfigError) and has_all_splits):
            raise
        events.alert(f"The run may be refused, unless the other rows differ. {error}")
    return rehearsal


def _convert(graph: PipelineGraph, context: RunContext, folder: str, beam_args: list[str]) -> Rehearsal:
    node = graph.nodes["ExampleGen"]
    artifacts = _new_outputs(node, context, folder)
    with preflight.checking_step(node.id, context.config, context.run, graph.nodes):
        excerpt = convert_excerpt(
            ConversionRequest.of(parameters_of(node, context)), artifacts["examples"].uri, beam_args
        )
    return Rehearsal(excerpt.table, excerpt.rows, excerpt.share, excerpt.bytes, artifacts=artifacts)


def _run_step(node: Any, rehearsal: Rehearsal, context: RunContext, folder: str, beam_args: list[str]) -> None:
    parameters = parameters_of(node, context)
    if node.id == "ExampleValidator":  # A gate cannot judge an excerpt. Its parameters settle the model's inputs.
        return
    made = rehearsal.artifacts
    inputs = {key: made[channel.output_key] for key, channel in node.inputs.items() if channel.output_key in made}
    outputs = _new_outputs(node, context, folder)
    node.executor_spec.executor_class().run(StepCall(inputs, outputs, parameters, beam_args))
    made |= outputs
    if node.id == "Transform":
        paths = [path for artifact in outputs.values() for path in files.walk(artifact.uri)]
        rehearsal.block_bytes = round(sum(map(files.size, paths)) / rehearsal.share)


def _new_outputs(node: Any, context: RunContext, folder: str) -> dict[str, Any]:
    """An artifact in `folder` for each of the node's outputs. The checks find them in the run's `paths`."""
    outputs = {}
    for key, channel in node.outputs.items():
        outputs[key] = channel.type()
        outputs[key].uri = context.run.paths[key] = os.path.join(folder, key)
        os.makedirs(outputs[key].uri)
    return outputs


def _try_training(node: Any, context: RunContext, rehearsal: Rehearsal) -> "TrainingForecast":
    from ....components.trainer.step import forecast_training

    paths = context.run.paths
    blocks = BlocksMetadata.load(paths["blocks"])
    labelled_rows = {}
    for name, split in rehearsal.table.splits.items():
        labelled_rows[name] = round(rehearsal.rows[name] * blocks.rows_in(name) / max(split.rows, 1))
    return forecast_training(parameters_of(node, context), paths["blocks"], paths["transform_graph"], labelled_rows)
