"""The TFX graph. Building it opens no data."""

import graphlib
import os
from dataclasses import dataclass
from typing import Any

from tfx.dsl.components.base.base_component import BaseComponent
from tfx.orchestration.pipeline import Pipeline
from tfx.types.standard_artifacts import PushedModel

from ... import components
from ...components.evaluator.options import BlessingOptions
from ...components.example_validator.options import ValidationOptions
from ...components.metrics.decisions import DecisionOptions
from ...components.storage import files
from ...components.system.errors import ConfigError
from ...components.system.private.tfx_parts import upstream_of
from ..config.sections import Config
from ..config.steps import EXTEND, STEPS, step_named
from ..store.root import Store
from .extension import added_nodes
from .resolvers import previous_statistics, serving_model


@dataclass(frozen=True)
class PipelineGraph:
    pipeline: Pipeline
    nodes: dict[str, Any]  # By name, in the order in which they run.
    gates: set[str]  # The user's steps that Pusher waits for.

    def is_step(self, name: str) -> bool:
        """A resolver or an importer only points at artifacts."""
        return isinstance(self.nodes[name], BaseComponent)


def create_pipeline(config: Config, root: str | os.PathLike[str] | None = None, until: str | None = None) -> Pipeline:
    """The graph as a `tfx.dsl.Pipeline`, ending at the step `until`. Any TFX runner can run it."""
    store = Store(root, config.metadata.stated)
    store.require_tls()  # A stock runner logs in by itself.
    pipeline = build_graph(config, store, until).pipeline
    if database := pipeline.metadata_connection_config.sqlite.filename_uri:  # A stock runner does not make its folder.
        os.makedirs(os.path.dirname(database), exist_ok=True)
    return pipeline


def build_graph(config: Config, store: Store, until: str | None = None, pushes: bool = True) -> PipelineGraph:
    """Writes nothing, so the root may be one that only a cluster has."""
    config.check_runnable()
    folder = store.path(config.history)
    own = {node.id: node for node in _own_nodes(config, folder)}
    nodes = own | added_nodes(config, own)
    upstream = upstream_of(list(nodes.values()))
    before = _ancestors(upstream)

    order = list(dict.fromkeys(one for name in nodes for one in _in_order(name, list(nodes), upstream)))
    if until:
        last = step_named(until, [*STEPS, *(name for name in nodes if name not in own)])
        order = order[: order.index(last if last in nodes else "Transform") + 1]  # There may be no Tuner.
    pushers = {name for name in nodes for one in nodes[name].outputs.values() if one.type_name == PushedModel.TYPE_NAME}
    unwanted = pushers if not pushes else set() if config.export.push else {"Pusher"}
    kept = {name: nodes[name] for name in order if not unwanted & {name, *before[name]}}
    for node in kept.values():
        for later in [one for one in node.downstream_nodes if one.id not in kept]:
            node.remove_downstream_node(later)

    pipeline = Pipeline(
        pipeline_name=config.history,
        pipeline_root=folder,
        components=list(kept.values()),
        metadata_connection_config=store.connection_config(),
        beam_pipeline_args=config.beam.arguments(),
        enable_cache=False,  # TFX's own cache does not see content or code; `launcher.py` has one that does.
    )
    return PipelineGraph(pipeline, kept, before["Pusher"] - set(own))


def _ancestors(upstream: dict[str, set[str]]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    try:
        for name in graphlib.TopologicalSorter(upstream).static_order():
            found[name] = upstream[name].union(*(found[one] for one in upstream[name]))
    except graphlib.CycleError as cycle:
        ring = " → ".join(cycle.args[1])
        raise ConfigError(f"{EXTEND}: these steps wait for each other: {ring}. Remove a link.") from None
    return found


def _in_order(name: str, listed: list[str], upstream: dict[str, set[str]]) -> list[str]:
    """`name` after all that it waits for. A step of the user's therefore runs as late as it can."""
    earlier = (one for other in listed if other in upstream[name] for one in _in_order(other, listed, upstream))
    return [*dict.fromkeys(earlier), name]


def _own_nodes(config: Config, folder: str) -> list[Any]:
    features, model, train, evaluate = config.features_for_training, config.model, config.train, config.evaluate
    kept_apart = [
        *features.columns,
        *filter(None, [train.sample_weight, evaluate.weight]),
        *(evaluate.slices or ()),
        *(evaluate.key or ()),
    ]
    example_gen = components.ExampleGen(config.data_for_training, config.split, features.exclude, kept_apart)
    examples = example_gen.outputs["examples"]
    statistics_gen = components.StatisticsGen(examples)
    statistics = statistics_gen.outputs["statistics"]
    schema_gen = components.SchemaGen(statistics)

    destination = files.absolute(config.export.path or os.path.join(folder, "serving"))
    previous = previous_statistics(config, destination, statistics)
    unjudged = [*features.exclude, *config.data.drop, *filter(None, [config.split.time])]
    validator = components.ExampleValidator(
        examples, statistics, evaluate.part(ValidationOptions), previous.outputs["statistics"], unjudged
    )

    goal: dict[str, Any] = {"label": config.data.labels, "task": model.task, "classes": model.classes}
    goal |= {"sample_weight": train.sample_weight, "start_from": train.start_from, "time": config.split.time}
    schema, anomalies = schema_gen.outputs["schema"], validator.outputs["anomalies"]
    transform = components.Transform(examples, schema, features=features, anomalies=anomalies, **goal)
    training = transform.outputs["blocks"], transform.outputs["transform_graph"], model, train
    deciding = evaluate.part(DecisionOptions)
    tuners = [components.Tuner(*training, deciding, config.eval_is_free)] if train.tuner.count else []
    tuned = tuners[0].outputs["best_hyperparameters"] if tuners else None
    trainer = components.Trainer(*training, tuned, deciding, config.eval_is_free)
    trained = trainer.outputs["model"]

    blessed = serving_model(config, destination, examples, trained)
    evaluator = components.Evaluator(
        *(examples, trained, evaluate.part(BlessingOptions), blessed.outputs["models"], train.metrics),
        baseline_blessing=blessed.outputs["blessings"],
        split=config.split.rule,
    )
    return [
        *(example_gen, statistics_gen, schema_gen, previous, validator, transform, *tuners, trainer),
        *(components.WeightsExporter(trained), blessed, evaluator),
        components.Pusher(trained, evaluator.outputs["blessing"], destination),
    ]
