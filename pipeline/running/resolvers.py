"""The TFX resolvers that find what a run is compared with. `comparisons.py` has their rules."""

import dataclasses
from typing import Any

from tfx import types
from tfx.dsl.components.common import resolver
from tfx.types import standard_artifacts
from tfx.types.artifact import ArtifactState

from ...components.executors.base import Channels
from ..config.sections import Config
from ..store.root import Store
from . import comparisons
from .reuse import StoredChannels


class _Strategy(resolver.ResolverStrategy):
    """Its arguments are the fields of `ResolverSettings`."""

    EARLIER: tuple[str, ...]  # The keys of `EARLIER_TYPES` that it reads.

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self._settings = comparisons.ResolverSettings(**arguments)

    @classmethod
    def node(cls, config: Config, store: Store, **channels: types.BaseChannel) -> Any:
        """The graph's node for this strategy, which gets these `channels` of the present run too."""
        settings = comparisons.ResolverSettings.of(cls.__name__, config, store)
        for key in cls.EARLIER:
            channels[key] = types.Channel(_artifact_class(key))
        return resolver.Resolver(cls, dataclasses.asdict(settings), **channels).with_id(cls.__name__)

    def choose(self, channels: StoredChannels, client: Any) -> StoredChannels:
        raise NotImplementedError

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        """`input_dict` with only the chosen artifacts. The resolver's execution registers any that are new."""
        stored = {key: [artifact.mlmd_artifact for artifact in channel] for key, channel in input_dict.items()}
        resolved: Channels = {key: [] for key in input_dict}
        for key, (chosen,) in self.choose(stored, store).items():
            resolved[key] = [artifact for artifact in input_dict[key] if artifact.id == chosen.id]
            if not chosen.id:
                imported = _artifact_class(key)()
                imported.mlmd_artifact.MergeFrom(chosen)
                imported.state = ArtifactState.PUBLISHED
                resolved[key] = [imported]
        return resolved


class LatestBlessedModel(_Strategy):
    """Its outputs `models` and `blessings` are what the Evaluator compares the model `current` with."""

    EARLIER = ("models", "blessings")

    def choose(self, channels: StoredChannels, client: Any) -> StoredChannels:
        return comparisons.serving_model(channels, self._settings, client)


class PreviousStatistics(_Strategy):
    """Its output `statistics` is what the ExampleValidator compares the statistics `current` with."""

    EARLIER = ("statistics", "anomalies", "models", "blessings")

    def choose(self, channels: StoredChannels, client: Any) -> StoredChannels:
        return comparisons.previous_statistics(channels, self._settings, client)


def _artifact_class(key: str) -> Any:
    return getattr(standard_artifacts, comparisons.EARLIER_TYPES[key])
