"""What a run is compared with, among the artifacts of its name. The resolvers choose by this, and `gc` keeps by it."""

from collections.abc import Sequence
from dataclasses import dataclass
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


def latest_blessed(models: Sequence[Any], blessings: Sequence[Any]) -> Any:
    """The last model to be trained among those that were blessed, or None."""
    blessed = {text_of(one, properties.SUBJECT) for one in _ordinary(blessings) if is_blessed(one)}
    copies = (whole_copy(models, content_of(one)) for one in _ordinary(models) if content_of(one) in blessed)
    return next(filter(None, copies), None)


def last_passed(anomalies: Sequence[Any], client: Any) -> Any:
    """The anomalies of the last run whose data passed, or None. A cache hit makes them an output again."""
    passed = {one.id: one for one in _ordinary(anomalies) if not text_of(one, properties.REFUSAL)}
    links = client.get_events_by_artifact_ids(list(passed)) if passed else []
    outputs = [(link.execution_id, link.artifact_id) for link in links if link.type == link.OUTPUT]
    return passed[max(outputs)[1]] if outputs else None


def _having(artifacts: Sequence[Any], **wanted: str) -> list[Any]:
    """Those with these custom properties, the latest first."""
    return [one for one in _ordinary(artifacts) if all(text_of(one, name) == value for name, value in wanted.items())]


@dataclass(frozen=True)
class Earlier:
    """The artifacts of one name. `pushed` has the hashes of the models in its serving folder, the serving one last."""

    models: Sequence[Any]
    blessings: Sequence[Any]
    pushed: Sequence[str]
    statistics: Sequence[Any] = ()
    anomalies: Sequence[Any] = ()

    def serving(self) -> str:
        """The content hash of the serving model, or of the latest blessed one if the name has pushed none."""
        own = {*map(content_of, self.models), *(text_of(one, properties.SUBJECT) for one in self.blessings)} - {""}
        if pushed := [model for model in self.pushed if model in own]:
            return pushed[-1]
        return content_of(model) if (model := latest_blessed(self.models, self.blessings)) else ""

    def blessing_of(self, model: str) -> Any:
        """The verdict that a model serves by, or None. That of a promoted model is a refusal."""
        own = _having(self.blessings, subject=model) if model else []
        return next(filter(is_blessed, own), own[0] if own else None)

    def rival(self, model: str, examples: str, settings: str, has_window: bool) -> tuple[Any, Any]:
        """The Model that `model` is compared with, and its ModelBlessing. Either may be None.

        A run that is repeated is compared with what it was then, so the step is cached. That holds only where no push
        can come of it: for the serving model, and with a window for any past day's.
        """
        serving = self.serving()
        if model == serving or (has_window and model in self.pushed):
            for then in filter(
                is_blessed, _having(self.blessings, subject=model, examples=examples, settings=settings)
            ):
                wanted, record = (text_of(then, name) for name in (properties.COMPARED_WITH, properties.EXPERIENCE))
                found = wanted and whole_copy(self.models, wanted), record and whole_copy(self.blessings, record)
                if None not in found:
                    return found[0] or None, found[1] or None
        return (whole_copy(self.models, serving) if serving else None), self.blessing_of(serving)

    def sound_statistics(self) -> Any:
        """The statistics of the serving model's window. If they were freed, those of the latest blessed model's."""
        blessings = filter(None, [self.blessing_of(self.serving()), *filter(is_blessed, _ordinary(self.blessings))])
        examples = filter(None, (text_of(one, properties.EXAMPLES) for one in blessings))
        checked = (one for content in examples for one in _having(self.anomalies, examples=content)[:1])
        return next(
            filter(None, (whole_copy(self.statistics, text_of(one, properties.SUBJECT)) for one in checked)), None
        )

    def window_statistics(self, current: str, settings: str) -> Any:
        """What a window with the statistics `current` is compared with. If it was blessed, that is what it was then."""
        blessed = {text_of(one, properties.EXAMPLES) for one in _ordinary(self.blessings) if is_blessed(one)}
        for then in _having(self.anomalies, subject=current, settings=settings, refusal=""):
            if text_of(then, properties.EXAMPLES) in blessed:
                if not (wanted := text_of(then, properties.COMPARED_WITH)):
                    return None
                if found := whole_copy(self.statistics, wanted):
                    return found
        return self.sound_statistics()

    def needed(self) -> set[int]:
        """The ids of what the next run is compared with, and of the blessings that a rollback would bring back."""
        serving, statistics = self.serving(), self.sound_statistics()
        found = [whole_copy(self.models, serving), statistics, *map(self.blessing_of, {serving, *self.pushed})]
        found += _having(self.anomalies, subject=content_of(statistics))[:1] if statistics else []
        return {artifact.id for artifact in found if artifact}
