"""What a run is compared with, among the artifacts of its name. The resolvers choose by this, and `gc` keeps by it."""

from collections.abc import Collection, Sequence
from typing import Any

from ...components.executors import properties
from .root import is_whole, text_of

# Custom properties of an artifact that a reproduction, or one of the user's own steps, has made.
REPRODUCTION, ADDED = "reproduction", "added"


def content_of(artifact: Any) -> str:
    return text_of(artifact, properties.CONTENT_HASH)


def _ordinary(artifacts: Sequence[Any]) -> list[Any]:
    """The latest first."""
    own = (one for one in artifacts if REPRODUCTION not in one.custom_properties and ADDED not in one.custom_properties)
    return sorted(own, key=lambda artifact: -artifact.id)


def whole_copy(artifacts: Sequence[Any], content: str) -> Any:
    """The latest artifact with this content whose files are as they were made, or None."""
    return next((one for one in _ordinary(artifacts) if content_of(one) == content and is_whole(one, one.uri)), None)


def is_blessed(blessing: Any) -> bool:
    return "blessed" in blessing.custom_properties and blessing.custom_properties["blessed"].int_value == 1


def latest_blessed(models: Sequence[Any], blessings: Sequence[Any], other_than: Collection[str] = ()) -> Any:
    """The last model to be trained among those that were blessed, or None."""
    blessed = {text_of(one, properties.SUBJECT) for one in _ordinary(blessings) if is_blessed(one)} - set(other_than)
    copies = (whole_copy(models, content_of(one)) for one in _ordinary(models) if content_of(one) in blessed)
    return next(filter(None, copies), None)


def last_passed(anomalies: Sequence[Any], client: Any) -> Any:
    """The anomalies of the last run whose data passed, or None. A cache hit makes them an output again."""
    passed = {one.id: one for one in _ordinary(anomalies) if not text_of(one, properties.REFUSAL)}
    links = client.get_events_by_artifact_ids(list(passed)) if passed else []
    outputs = [(link.execution_id, link.artifact_id) for link in links if link.type == link.OUTPUT]
    return passed[max(outputs)[1]] if outputs else None
