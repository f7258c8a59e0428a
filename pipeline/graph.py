"""The TFX graph. Building it opens no data."""

import os

from tfx.dsl.components.base.base_component import BaseComponent
from tfx.orchestration import pipeline

from .. import components
from .config import STEPS, Config, default_root, step_named
from .runs import connection_config


def create_pipeline(
    config: Config, root: str | os.PathLike[str] | None = None, until: str | None = None
) -> pipeline.Pipeline:
    """The graph as a `tfx.dsl.Pipeline`, ending at the step `until`. Any TFX runner can run it."""
    config.check_runnable()
    folder, features = default_root(root), config.features
    example_gen = components.ExampleGen(
        config.data_for_training, config.split, features.exclude, list(features.columns)
    )
    examples = example_gen.outputs["examples"]
    statistics_gen = components.StatisticsGen(examples)
    schema_gen = components.SchemaGen(statistics_gen.outputs["statistics"])
    transform = components.Transform(
        examples, schema_gen.outputs["schema"], config.data.label, config.model.task, features
    )
    trainer = components.Trainer(
        transform.outputs["blocks"], transform.outputs["transform_graph"], config.model, config.train
    )
    exporter = components.WeightsExporter(trainer.outputs["model"])
    steps: list[BaseComponent] = [example_gen, statistics_gen, schema_gen, transform, trainer, exporter]
    return pipeline.Pipeline(
        pipeline_name=config.history,
        pipeline_root=os.path.join(folder, config.history),
        components=steps[: STEPS.index(step_named(until)) + 1] if until else steps,
        metadata_connection_config=connection_config(folder),
        beam_pipeline_args=config.beam.arguments(),
        enable_cache=False,  # TFX's own cache does not see content or code; `launcher.py` has one that does.
    )
