"""The TFX resolvers that find what a run is compared with."""

from typing import Any

from tfx.dsl.components.common import resolver

from ...components.executors import properties
from ...components.executors.base import Channels
from ..store import baselines
from ..store.root import text_of


class LatestBlessedModel(resolver.ResolverStrategy):
    """The last blessed model other than the `current` one."""

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        given = _stored(input_dict)
        current = list(map(baselines.content_of, given["current"]))
        return _only(input_dict, "models", baselines.latest_blessed(given["models"], given["blessings"], current))


class PreviousStatistics(resolver.ResolverStrategy):
    """The statistics of the last run whose data passed.

    If that was the same data under the same `max_drift`, it is compared with what it was then, so the step is cached.
    """

    def __init__(self, settings: str) -> None:
        super().__init__()
        self._settings = settings

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        given = _stored(input_dict)
        last = baselines.last_passed(given["anomalies"], store)
        wanted = text_of(last, properties.SUBJECT) if last else ""
        if wanted in map(baselines.content_of, given["current"]):
            is_repeat = text_of(last, properties.SETTINGS) == self._settings
            wanted = text_of(last, properties.COMPARED_WITH) if is_repeat else ""
        return _only(input_dict, "statistics", wanted and baselines.whole_copy(given["statistics"], wanted))


def _stored(given: Channels) -> dict[str, list[Any]]:
    return {key: [artifact.mlmd_artifact for artifact in found] for key, found in given.items()}


def _only(given: Channels, key: str, chosen: Any) -> Channels:
    return {name: [] for name in given} | {key: [one for one in given[key] if chosen and one.id == chosen.id]}
