"""The TFX graph. Building it opens no data."""

import graphlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tfx.dsl.components.base.base_component import BaseComponent
from tfx.orchestration.pipeline import Pipeline
from tfx.types.standard_artifacts import PushedModel

from ... import components
from ...components.evaluator.options import BlessingOptions
from ...components.example_validator.options import ValidationOptions
from ...components.metrics.decisions import DecisionOptions
from ...components.system.errors import ConfigError
from ...components.system.private.tfx_parts import upstream_of
from ..config.sections import Config
from ..config.steps import EXTEND, STEPS, step_named
from ..store.root import Store
from .comparisons import serving_folder
from .extension import added_nodes
from .resolvers import LatestBlessedModel, PreviousStatistics


@dataclass(frozen=True)
class PipelineGraph:
    """A TFX pipeline, with the order in which Rowmill runs its nodes."""

    pipeline: Pipeline
    nodes: dict[str, Any]  # By name, in the order in which they run.
    gates: set[str]  # The user's steps that Pusher waits for.

    def is_step(self, name: str) -> bool:
        """False for a resolver or an importer, which only points at artifacts."""
        return isinstance(self.nodes[name], BaseComponent)

    def parameters(self, name: str) -> dict[str, Any]:
        """The execution properties that a built-in step is launched with. A resolver has none."""
        if not self.is_step(name):
            return {}
        return {key: value for key, value in self.nodes[name].exec_properties.items() if value is not None}


def create_pipeline(config: Config, root: str | os.PathLike[str] | None = None, until: str | None = None) -> Pipeline:
    """The graph as a `tfx.dsl.Pipeline`, ending at the step `until`. Any TFX runner can run it."""
    store = Store(root, config.metadata)
    store.require_tls()  # A stock runner logs in by itself.
    pipeline = build_graph(config, store, until).pipeline
    if store.file:  # A stock runner does not make its folder.
        os.makedirs(os.path.dirname(store.file), exist_ok=True)
    return pipeline


def build_graph(config: Config, store: Store, until: str | None = None, pushes: bool = True) -> PipelineGraph:
    """The graph up to the step `until`. Without `pushes` it has no step that pushes a model, nor any after one.

    It writes nothing, so the root may be one that only a cluster has.
    """
    config.check_runnable()
    built_in = {node.id: node for node in _built_in_nodes(config, store)}
    added = added_nodes(config, built_in)
    nodes = built_in | added
    upstream = upstream_of(list(nodes.values()))
    ancestors = _ancestors(upstream)

    order = _run_order(list(nodes), upstream)
    if until:
        last = step_named(until, [*STEPS, *added])
        if last not in nodes:  # There may be no Tuner.
            last = "Transform"
        order = order[: order.index(last) + 1]
    dropped = set()
    if not pushes:
        dropped = {name for name, node in nodes.items() if _pushes_a_model(node)}
    elif not config.export.push:
        dropped = {"Pusher"}
    kept = {name: nodes[name] for name in order if dropped.isdisjoint({name, *ancestors[name]})}
    for node in kept.values():
        for downstream in list(node.downstream_nodes):
            if downstream.id not in kept:
                node.remove_downstream_node(downstream)

    pipeline = Pipeline(
        pipeline_name=config.resolved_name,
        pipeline_root=store.path(config.resolved_name),
        components=list(kept.values()),
        metadata_connection_config=store.connection_config(),
        beam_pipeline_args=config.beam.arguments(),
        enable_cache=False,  # TFX's own cache does not see content or code; `launcher.py` has one that does.
    )
    return PipelineGraph(pipeline, kept, gates=ancestors["Pusher"] - set(built_in))


def _pushes_a_model(node: Any) -> bool:
    return any(channel.type_name == PushedModel.TYPE_NAME for channel in node.outputs.values())


def _ancestors(upstream: dict[str, set[str]]) -> dict[str, set[str]]:
    """By name, all the nodes that each waits for, directly or not. Raises `ConfigError` for a cycle."""
    ancestors: dict[str, set[str]] = {}
    try:
        for name in graphlib.TopologicalSorter(upstream).static_order():
            ancestors[name] = upstream[name].union(*(ancestors[parent] for parent in upstream[name]))
    except graphlib.CycleError as error:
        cycle = " → ".join(error.args[1])
        raise ConfigError(f"{EXTEND}: these steps wait for each other: {cycle}. Remove a link.") from None
    return ancestors


def _run_order(names: list[str], upstream: Mapping[str, set[str]]) -> list[str]:
    """`names` in their order, but each after all that it waits for. A user's step therefore runs as late as it can."""
    order: list[str] = []

    def add(name: str) -> None:
        if name in order:
            return
        for other in names:
            if other in upstream[name]:
                add(other)
        order.append(name)

    for name in names:
        add(name)
    return order


def _built_in_nodes(config: Config, store: Store) -> list[Any]:
    """Rowmill's own steps and resolvers, wired together, in their usual order."""
    features = config.features_for_training
    train = config.train
    evaluate = config.evaluate
    destination = serving_folder(config, store)

    example_gen = components.ExampleGen(
        config.data_for_training, config.split, features.exclude, _columns_kept_apart(config)
    )
    examples = example_gen.outputs["examples"]
    statistics_gen = components.StatisticsGen(examples)
    statistics = statistics_gen.outputs["statistics"]
    schema_gen = components.SchemaGen(statistics)

    previous_statistics = PreviousStatistics.node(config, store, current=statistics)
    unchecked_columns = [*features.exclude, *config.data.drop]
    if config.split.time:
        unchecked_columns.append(config.split.time)
    validator = components.ExampleValidator(
        examples,
        statistics,
        evaluate.part(ValidationOptions),
        previous_statistics.outputs["statistics"],
        unchecked_columns,
    )
    transform = components.Transform(
        examples,
        schema_gen.outputs["schema"],
        features=features,
        anomalies=validator.outputs["anomalies"],
        label=config.data.labels,
        task=config.task_for_training,
        classes=config.model.classes,
        sample_weight=train.sample_weight,
        start_from=train.start_from,
        time=config.split.time,
        power=config.tweedie_power,
        offset=config.model.offset,
    )
    nodes: list[Any] = [example_gen, statistics_gen, schema_gen, previous_statistics, validator, transform]

    blocks = transform.outputs["blocks"]
    transform_graph = transform.outputs["transform_graph"]
    decision = evaluate.part(DecisionOptions)
    hyperparameters = None
    if train.tuner.count:
        tuner = components.Tuner(blocks, transform_graph, config.model, train, decision, config.eval_is_free)
        hyperparameters = tuner.outputs["best_hyperparameters"]
        nodes.append(tuner)
    trainer = components.Trainer(
        blocks, transform_graph, config.model, train, hyperparameters, decision, config.eval_is_free
    )
    model = trainer.outputs["model"]

    serving_model = LatestBlessedModel.node(config, store, current=model, examples=examples)
    evaluator = components.Evaluator(
        examples,
        model,
        evaluate.part(BlessingOptions),
        serving_model.outputs["models"],
        train.metrics,
        baseline_blessing=serving_model.outputs["blessings"],
        split=config.split.rule,
    )
    weights_exporter = components.WeightsExporter(model)
    pusher = components.Pusher(model, evaluator.outputs["blessing"], destination, weights_exporter.outputs["weights"])
    return [*nodes, trainer, weights_exporter, serving_model, evaluator, pusher]


def _columns_kept_apart(config: Config) -> list[str]:
    """The columns that later steps use by name, which ExampleGen must therefore not pack into a vector."""
    columns = list(config.features.columns)
    # Only numbered columns are packed unasked, so listing others converts nothing again.
    columns += [name for name in config.features.include if re.search(r"\d", name)]
    for name in (config.train.sample_weight, config.evaluate.weight, config.model.offset):
        if name:
            columns.append(name)
    columns += config.evaluate.slices or ()
    columns += config.evaluate.key or ()
    return columns
