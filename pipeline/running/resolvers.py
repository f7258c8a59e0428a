"""The TFX resolvers that find what a run is compared with.

They read the store and the serving folder when their node runs, and not when the run starts. A rollback or another
run's push may come in between, and a stock TFX runner has no start of Rowmill's to hand them anything.
"""

import functools
from typing import Any

from tfx import types
from tfx.dsl.components.common import resolver
from tfx.types.standard_artifacts import ExampleAnomalies, ExampleStatistics, Model, ModelBlessing

from ...components.example_validator.options import ValidationOptions
from ...components.executors import properties
from ...components.executors.base import Channels
from ...components.formats.pushed import find_serving_version
from ..config.sections import Config
from ..store import baselines
from ..store.root import string_property
from ..store.runs import is_blessing_overruled
from ..store.serving import pushed_models
from . import imported_versions


def serving_model_node(config: Config, destination: str, examples: types.BaseChannel, model: types.BaseChannel) -> Any:
    """The node whose outputs `models` and `blessings` are what the Evaluator compares `model` with."""
    arguments = {
        "settings": config.evaluate.gate_settings,
        "destination": destination,
        "name": config.resolved_name,
        "has_window": bool(config.data.window),
    }
    node = resolver.Resolver(
        LatestBlessedModel,
        arguments,
        current=model,
        examples=examples,
        models=types.Channel(Model),
        blessings=types.Channel(ModelBlessing),
    )
    return node.with_id("LatestBlessedModel")


def previous_statistics_node(config: Config, destination: str, statistics: types.BaseChannel) -> Any:
    """The node whose output `statistics` is what the ExampleValidator compares with."""
    arguments = {
        "settings": config.evaluate.part(ValidationOptions).limits,
        "destination": destination,
        "has_window": bool(config.data.window),
    }
    node = resolver.Resolver(
        PreviousStatistics,
        arguments,
        current=statistics,
        statistics=types.Channel(ExampleStatistics),
        anomalies=types.Channel(ExampleAnomalies),
        models=types.Channel(Model),
        blessings=types.Channel(ModelBlessing),
    )
    return node.with_id("PreviousStatistics")


class LatestBlessedModel(resolver.ResolverStrategy):
    """The model that is serving in `destination`, whether or not the store has it. With none, the latest blessed."""

    def __init__(self, settings: str = "", destination: str = "", has_window: bool = False, name: str = "") -> None:
        super().__init__()
        self._settings = settings
        self._destination = destination
        self._has_window = has_window
        self._name = name

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        """`input_dict` with at most one artifact in `models` and in `blessings`, and none in the other channels."""
        earlier = _earlier_artifacts(input_dict, self._destination, store)
        model_hash = _channel_hash(input_dict, "current")
        examples_hash = _channel_hash(input_dict, "examples")
        former = earlier.former_comparison(model_hash, examples_hash, self._settings, self._has_window)
        model, blessing = former or earlier.serving_model()
        resolved = _keep_only(input_dict, models=model, blessings=blessing)
        if former or not self._destination:
            return resolved
        version = find_serving_version(self._destination)
        if not version:
            return resolved
        why_not = ""
        if not earlier.has_trained(version.model):
            why_not = imported_versions.why_not_comparable(version, self._name, store)
        if not model and not why_not:
            resolved["models"] = [imported_versions.model_artifact(version)]
        if not blessing or why_not:
            resolved["blessings"] = [imported_versions.blessing_artifact(version, why_not)]
        return resolved


class PreviousStatistics(resolver.ResolverStrategy):
    """The statistics of the serving model's data. Without a window, failing those, of the last run whose data passed.

    If that was the same data under the same limits, it is compared with what it was then, so the step is cached.
    """

    def __init__(self, settings: str, destination: str = "", has_window: bool = False) -> None:
        super().__init__()
        self._settings = settings
        self._destination = destination
        self._has_window = has_window

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        """`input_dict` with at most one artifact in `statistics`, and none in the other channels."""
        earlier = _earlier_artifacts(input_dict, self._destination, store)
        current_hash = _channel_hash(input_dict, "current")
        if self._has_window or earlier.serving_statistics():
            statistics = earlier.baseline_statistics(current_hash, self._settings)
        else:
            last_anomalies = baselines.last_passed(earlier.anomalies, store)
            statistics = baselines.intact_copy(earlier.statistics, self._hash_to_compare(last_anomalies, current_hash))
        return _keep_only(input_dict, statistics=statistics)

    def _hash_to_compare(self, last_anomalies: Any, current_hash: str) -> str:
        """The hash of the statistics to compare with, given the anomalies of the last data that passed, or ""."""
        if not last_anomalies:
            return ""
        last_hash = string_property(last_anomalies, properties.SUBJECT)
        if not last_hash or last_hash != current_hash:
            return last_hash
        if string_property(last_anomalies, properties.SETTINGS) == self._settings:
            return string_property(last_anomalies, properties.COMPARED_WITH)
        return ""


def _earlier_artifacts(channels: Channels, destination: str, client: Any) -> baselines.EarlierArtifacts:
    pushed = []
    if destination:
        pushed = pushed_models(destination)
    return baselines.EarlierArtifacts(
        models=_mlmd_artifacts(channels, "models"),
        blessings=_mlmd_artifacts(channels, "blessings"),
        pushed=pushed,
        statistics=_mlmd_artifacts(channels, "statistics"),
        anomalies=_mlmd_artifacts(channels, "anomalies"),
        is_overruled=functools.partial(is_blessing_overruled, client=client),
    )


def _mlmd_artifacts(channels: Channels, key: str) -> list[Any]:
    return [artifact.mlmd_artifact for artifact in channels.get(key, ())]


def _channel_hash(channels: Channels, key: str) -> str:
    """The content hash of the channel's one artifact, or "" if it has none."""
    return "".join(baselines.content_hash_of(artifact) for artifact in _mlmd_artifacts(channels, key))


def _keep_only(channels: Channels, **chosen: Any) -> Channels:
    """`channels` with only the artifact that is `chosen` for each key. Any other channel becomes empty."""
    chosen_ids = {key: artifact.id for key, artifact in chosen.items() if artifact}
    kept = {}
    for key, artifacts in channels.items():
        kept[key] = [artifact for artifact in artifacts if artifact.id == chosen_ids.get(key)]
    return kept
