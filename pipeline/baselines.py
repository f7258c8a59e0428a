"""The resolvers that find what a run is compared with, among the earlier runs of its name."""

from collections.abc import Sequence
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx.dsl.components.common import resolver
from tfx.types.artifact import Artifact

from ..components import manifests, properties
from ..components.example_validator.component import COMPARED_WITH, SETTINGS

Channels = dict[str, list[Artifact]]


def _content(artifact: Artifact) -> str:
    return artifact.get_string_custom_property(manifests.CONTENT_HASH)


def _ordinary(artifacts: Sequence[Artifact]) -> list[Artifact]:
    return [artifact for artifact in artifacts if not artifact.get_int_custom_property("reproduction")]


def _whole(artifacts: Sequence[Artifact], content: str) -> list[Artifact]:
    """The latest artifact with this content whose files are as they were made, if there is one."""
    for artifact in sorted(artifacts, key=lambda artifact: -artifact.id):
        manifest = artifact.get_string_custom_property(manifests.MANIFEST)
        if _content(artifact) == content and manifests.is_intact(artifact.uri, manifest):
            return [artifact]
    return []


class LatestBlessedModel(resolver.ResolverStrategy):
    """The last model to be trained among those that were blessed, other than the `current` one."""

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        blessings = (one for one in _ordinary(input_dict["blessings"]) if one.get_int_custom_property("blessed"))
        blessed = {blessing.get_string_custom_property(properties.SUBJECT) for blessing in blessings}
        blessed -= set(map(_content, input_dict["current"]))
        models = sorted(_ordinary(input_dict["models"]), key=lambda model: -model.id)
        found = (_whole(models, _content(model)) for model in models if _content(model) in blessed)
        return {"current": [], "blessings": [], "models": next(filter(None, found), [])}


class PreviousStatistics(resolver.ResolverStrategy):
    """The statistics of the last run whose data passed.

    If that was the same data under the same `max_drift`, it is compared with what it was then, so the step is cached.
    """

    def __init__(self, settings: str) -> None:
        super().__init__()
        self._settings = settings

    def resolve_artifacts(self, store: Any, input_dict: Channels) -> Channels:
        passed = {
            one.id: one
            for one in _ordinary(input_dict["anomalies"])
            if not one.get_string_custom_property(properties.REFUSAL)
        }
        # An artifact is an output again each time its step is cached.
        events = store.get_events_by_artifact_ids(list(passed)) if passed else []
        outputs = [
            (event.execution_id, event.artifact_id) for event in events if event.type == metadata_store_pb2.Event.OUTPUT
        ]
        wanted = ""
        if outputs:
            last = passed[max(outputs)[1]]
            wanted = last.get_string_custom_property(properties.SUBJECT)
            if wanted in map(_content, input_dict["current"]):
                is_repeat = last.get_string_custom_property(SETTINGS) == self._settings
                wanted = last.get_string_custom_property(COMPARED_WITH) if is_repeat else ""
        return {
            "current": [],
            "anomalies": [],
            "statistics": _whole(input_dict["statistics"], wanted) if wanted else [],
        }
