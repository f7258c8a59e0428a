"""The TFX resolvers that find what a run is compared with."""

from typing import Any

from tfx import types
from tfx.dsl.components.common import resolver
from tfx.types.standard_artifacts import ExampleAnomalies, ExampleStatistics, Model, ModelBlessing

from ...components.example_validator.options import ValidationOptions
from ...components.executors import properties
from ...components.executors.base import Channels
from ..config.sections import Config
from ..store import baselines, serving
from ..store.root import text_of


def serving_model(config: Config, destination: str, examples: types.BaseChannel, model: types.BaseChannel) -> Any:
    """The node whose outputs `models` and `blessings` are what the Evaluator compares `model` with."""
    settings = {
        "settings": config.evaluate.gate_settings,
        "destination": destination,
        "has_window": bool(config.data.window),
    }
    earlier = {"models": types.Channel(Model), "blessings": types.Channel(ModelBlessing)}
    return resolver.Resolver(LatestBlessedModel, settings, current=model, examples=examples, **earlier).with_id(
        "LatestBlessedModel"
    )


def previous_statistics(config: Config, destination: str, statistics: types.BaseChannel) -> Any:
    """The node whose output `statistics` is what the ExampleValidator compares with."""
    settings = {"settings": config.evaluate.part(ValidationOptions).limits}
    earlier = {"statistics": types.Channel(ExampleStatistics), "anomalies": types.Channel(ExampleAnomalies)}
    if config.data.window:
        settings["destination"] = destination
        earlier |= {"models": types.Channel(Model), "blessings": types.Channel(ModelBlessing)}
    return resolver.Resolver(PreviousStatistics, settings, current=statistics, **earlier).with_id("PreviousStatistics")


class LatestBlessedModel(resolver.ResolverStrategy):
    """The model that is serving in `destination`, or the latest blessed one if the name has pushed none there."""

    def __init__(self, settings: str = "", destination: str = "", has_window: bool = False) -> None:
        super().__init__()
        self._settings, self._destination, self._has_window = settings, destination, has_window

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        given = _stored(input_dict)
        pushed = serving.pushed_models(self._destination) if self._destination else []
        earlier = baselines.Earlier(given["models"], given["blessings"], pushed)
        current, examples = ("".join(map(baselines.content_of, given.get(key, ()))) for key in ("current", "examples"))
        model, blessing = earlier.rival(current, examples, self._settings, self._has_window)
        return _only(input_dict, models=model, blessings=blessing)


class PreviousStatistics(resolver.ResolverStrategy):
    """The statistics of the last run whose data passed. A window has a `destination`, and gets the serving model's.

    If that was the same data under the same limits, it is compared with what it was then, so the step is cached.
    """

    def __init__(self, settings: str, destination: str = "") -> None:
        super().__init__()
        self._settings, self._destination = settings, destination

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        given = _stored(input_dict)
        current = "".join(map(baselines.content_of, given["current"]))
        if self._destination:
            pushed = serving.pushed_models(self._destination)
            earlier = baselines.Earlier(
                given["models"], given["blessings"], pushed, given["statistics"], given["anomalies"]
            )
            return _only(input_dict, statistics=earlier.window_statistics(current, self._settings))
        last = baselines.last_passed(given["anomalies"], store)
        wanted = text_of(last, properties.SUBJECT) if last else ""
        if wanted and wanted == current:
            is_repeat = text_of(last, properties.SETTINGS) == self._settings
            wanted = text_of(last, properties.COMPARED_WITH) if is_repeat else ""
        return _only(input_dict, statistics=wanted and baselines.whole_copy(given["statistics"], wanted))


def _stored(given: Channels) -> dict[str, list[Any]]:
    return {key: [artifact.mlmd_artifact for artifact in found] for key, found in given.items()}


def _only(given: Channels, **chosen: Any) -> Channels:
    ids = {key: artifact.id for key, artifact in chosen.items() if artifact}
    return {key: [one for one in found if one.id == ids.get(key)] for key, found in given.items()}
