"""The TFX resolvers that find what a run is compared with."""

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
from ..store import baselines, runs, serving
from ..store.root import string_property
from . import imported_versions


def serving_model(config: Config, destination: str, examples: types.BaseChannel, model: types.BaseChannel) -> Any:
    """The node whose outputs `models` and `blessings` are what the Evaluator compares `model` with."""
    settings = {
        "settings": config.evaluate.gate_settings,
        "destination": destination,
        "name": config.history,
        "has_window": bool(config.data.window),
    }
    earlier = {"models": types.Channel(Model), "blessings": types.Channel(ModelBlessing)}
    return resolver.Resolver(LatestBlessedModel, settings, current=model, examples=examples, **earlier).with_id(
        "LatestBlessedModel"
    )


def previous_statistics(config: Config, destination: str, statistics: types.BaseChannel) -> Any:
    """The node whose output `statistics` is what the ExampleValidator compares with."""
    settings = {
        "settings": config.evaluate.part(ValidationOptions).limits,
        "destination": destination,
        "has_window": bool(config.data.window),
    }
    kinds = {
        "statistics": ExampleStatistics,
        "anomalies": ExampleAnomalies,
        "models": Model,
        "blessings": ModelBlessing,
    }
    earlier = {key: types.Channel(kind) for key, kind in kinds.items()}
    return resolver.Resolver(PreviousStatistics, settings, current=statistics, **earlier).with_id("PreviousStatistics")


class LatestBlessedModel(resolver.ResolverStrategy):
    """The model that is serving in `destination`, whether or not the store has it. With none, the latest blessed."""

    def __init__(self, settings: str = "", destination: str = "", has_window: bool = False, name: str = "") -> None:
        super().__init__()
        self._settings, self._destination, self._has_window, self._name = settings, destination, has_window, name

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        given = _stored(input_dict)
        earlier = _earlier(given, self._destination, store)
        current, examples = ("".join(map(baselines.content_of, given.get(key, ()))) for key in ("current", "examples"))
        former = earlier.former_rival(current, examples, self._settings, self._has_window)
        model, blessing = former or earlier.rival()
        resolved = _only(input_dict, models=model, blessings=blessing)
        version = find_serving_version(self._destination) if self._destination else None
        if former or not version:
            return resolved
        obstacle = "" if earlier.has_made(version.model) else imported_versions.obstacle(version, self._name, store)
        if not model and not obstacle:
            resolved["models"] = [imported_versions.model(version)]
        if not blessing or obstacle:
            resolved["blessings"] = [imported_versions.blessing(version, obstacle)]
        return resolved


class PreviousStatistics(resolver.ResolverStrategy):
    """The statistics of the serving model's data. Without a window, failing those, of the last run whose data passed.

    If that was the same data under the same limits, it is compared with what it was then, so the step is cached.
    """

    def __init__(self, settings: str, destination: str = "", has_window: bool = False) -> None:
        super().__init__()
        self._settings, self._destination, self._has_window = settings, destination, has_window

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        given = _stored(input_dict)
        current = "".join(map(baselines.content_of, given["current"]))
        earlier = _earlier(given, self._destination, store)
        if self._has_window or earlier.sound_statistics():
            return _only(input_dict, statistics=earlier.baseline_statistics(current, self._settings))
        last = baselines.last_passed(given["anomalies"], store)
        wanted = string_property(last, properties.SUBJECT) if last else ""
        if wanted and wanted == current:
            is_repeat = string_property(last, properties.SETTINGS) == self._settings
            wanted = string_property(last, properties.COMPARED_WITH) if is_repeat else ""
        return _only(input_dict, statistics=wanted and baselines.whole_copy(given["statistics"], wanted))


def _earlier(given: dict[str, list[Any]], destination: str, client: Any) -> baselines.EarlierArtifacts:
    return baselines.EarlierArtifacts(
        models=given["models"],
        blessings=given["blessings"],
        pushed=serving.pushed_models(destination) if destination else [],
        statistics=given.get("statistics", ()),
        anomalies=given.get("anomalies", ()),
        was_stopped=functools.partial(runs.was_stopped, client=client),
    )


def _stored(given: Channels) -> dict[str, list[Any]]:
    return {key: [artifact.mlmd_artifact for artifact in found] for key, found in given.items()}


def _only(given: Channels, **chosen: Any) -> Channels:
    ids = {key: artifact.id for key, artifact in chosen.items() if artifact}
    return {key: [one for one in found if one.id == ids.get(key)] for key, found in given.items()}
