"""The TFX graph. Building it opens no data."""

import json
import os
from collections.abc import Iterator
from typing import Any

from tfx import types
from tfx.dsl.components.common.resolver import Resolver
from tfx.orchestration import pipeline
from tfx.types import standard_artifacts

from .. import components
from .baselines import LatestBlessedModel, PreviousStatistics
from .config import STEPS, Config, step_named
from .nodes import store_of


def create_pipeline(
    config: Config, root: str | os.PathLike[str] | None = None, until: str | None = None
) -> pipeline.Pipeline:
    """The graph as a `tfx.dsl.Pipeline`, ending at the step `until`. Any TFX runner can run it."""
    graph = build_graph(config, root, until)
    if database := graph.metadata_connection_config.sqlite.filename_uri:  # A stock runner does not make its folder.
        os.makedirs(os.path.dirname(database), exist_ok=True)
    return graph


def build_graph(config: Config, root: str | os.PathLike[str] | None, until: str | None) -> pipeline.Pipeline:
    """Writes nothing, so the root may be one that only a cluster has."""
    config.check_runnable()
    store, wanted = store_of(config, root), STEPS[: STEPS.index(step_named(until)) + 1] if until else STEPS
    own_folder = store.path(config.history)
    return pipeline.Pipeline(
        pipeline_name=config.history,
        pipeline_root=own_folder,
        components=list(_nodes(config, own_folder, wanted)),
        metadata_connection_config=store.connection_config(),
        beam_pipeline_args=config.beam.arguments(),
        enable_cache=False,  # TFX's own cache does not see content or code; `launcher.py` has one that does.
    )


def _nodes(config: Config, folder: str, wanted: tuple[str, ...]) -> Iterator[Any]:
    """Makes no node that is not wanted: TFX would record it as following one that is."""
    features, model, train = config.features_for_training, config.model, config.train
    kept_apart = [*features.columns, *filter(None, [train.sample_weight]), *(config.evaluate.slices or ())]
    yield (example_gen := components.ExampleGen(config.data_for_training, config.split, features.exclude, kept_apart))
    examples = example_gen.outputs["examples"]
    if "StatisticsGen" not in wanted:
        return
    yield (statistics_gen := components.StatisticsGen(examples))
    statistics = statistics_gen.outputs["statistics"]
    if "SchemaGen" not in wanted:
        return
    yield (schema_gen := components.SchemaGen(statistics))
    if "ExampleValidator" not in wanted:
        return
    yield (
        previous := Resolver(
            PreviousStatistics,
            {"settings": json.dumps(config.evaluate.max_drift)},
            current=statistics,
            statistics=types.Channel(type=standard_artifacts.ExampleStatistics),
            anomalies=types.Channel(type=standard_artifacts.ExampleAnomalies),
        ).with_id("PreviousStatistics")
    )
    validation = config.evaluate.validation
    yield (validator := components.ExampleValidator(examples, statistics, validation, previous.outputs["statistics"]))
    if "Transform" not in wanted:
        return
    yield (
        transform := components.Transform(
            examples,
            schema_gen.outputs["schema"],
            config.data.labels,
            model.task,
            features,
            model.classes,
            train.sample_weight,
            validator.outputs["anomalies"],
            train.start_from,
        )
    )
    training, tuned = (transform.outputs["blocks"], transform.outputs["transform_graph"], model, train), None
    if train.tuner.count and "Tuner" in wanted:
        yield (tuner := components.Tuner(*training))
        tuned = tuner.outputs["best_hyperparameters"]
    if "Trainer" not in wanted:
        return
    yield (trainer := components.Trainer(*training, tuned))
    trained = trainer.outputs["model"]
    if "WeightsExporter" in wanted:
        yield components.WeightsExporter(trained)
    if "Evaluator" not in wanted:
        return
    yield (
        blessed := Resolver(
            LatestBlessedModel,
            current=trained,
            models=types.Channel(type=standard_artifacts.Model),
            blessings=types.Channel(type=standard_artifacts.ModelBlessing),
        ).with_id("LatestBlessedModel")
    )
    yield (
        evaluator := components.Evaluator(
            examples, trained, config.evaluate.blessing, blessed.outputs["models"], train.metrics
        )
    )
    if config.export.push and "Pusher" in wanted:
        destination = config.export.path or os.path.join(folder, "serving")
        yield components.Pusher(trained, evaluator.outputs["blessing"], destination)
