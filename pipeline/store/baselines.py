"""What a run is compared with, among the artifacts of its name. The resolvers choose by this, and `gc` keeps by it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...components.executors import properties
from .root import is_artifact_intact, string_property

# Custom properties of an artifact that a reproduction, or one of the user's own steps, has made.
REPRODUCTION, ADDED = "reproduction", "added"


def content_of(artifact: Any) -> str:
    return string_property(artifact, properties.CONTENT_HASH)


def _ordinary(artifacts: Sequence[Any]) -> list[Any]:
    """Those that Rowmill's own steps made in an ordinary run, the latest first."""
    marks = {REPRODUCTION, ADDED, properties.IMPORTED}
    unmarked = (artifact for artifact in artifacts if marks.isdisjoint(artifact.custom_properties))
    return sorted(unmarked, key=lambda artifact: -artifact.id)


def whole_copy(artifacts: Sequence[Any], content: str) -> Any:
    """The latest artifact with this content whose files are as they were made, or None."""
    return next(
        (one for one in _ordinary(artifacts) if content_of(one) == content and is_artifact_intact(one, one.uri)), None
    )


def is_blessed(blessing: Any) -> bool:
    return "blessed" in blessing.custom_properties and blessing.custom_properties["blessed"].int_value == 1


def _never(blessing: Any) -> bool:
    return False


def latest_blessed(models: Sequence[Any], blessings: Sequence[Any], was_stopped: Callable[[Any], bool] = _never) -> Any:
    """The last model to be trained among those with a blessing that no later step overruled, or None."""
    blessed = list(filter(is_blessed, _ordinary(blessings)))
    for model in _ordinary(models):
        content = content_of(model)
        verdicts = (blessing for blessing in blessed if string_property(blessing, properties.SUBJECT) == content)
        if not all(map(was_stopped, verdicts)) and (copy := whole_copy(models, content)):
            return copy
    return None


def last_passed(anomalies: Sequence[Any], client: Any) -> Any:
    """The anomalies of the last run whose data passed, or None. A cache hit makes them an output again."""
    passed = {one.id: one for one in _ordinary(anomalies) if not string_property(one, properties.GATE_FAILURES)}
    links = client.get_events_by_artifact_ids(list(passed)) if passed else []
    outputs = [(link.execution_id, link.artifact_id) for link in links if link.type == link.OUTPUT]
    return passed[max(outputs)[1]] if outputs else None


def _having(artifacts: Sequence[Any], **wanted: str) -> list[Any]:
    """Those with these custom properties, the latest first."""
    return [
        one
        for one in _ordinary(artifacts)
        if all(string_property(one, name) == value for name, value in wanted.items())
    ]


@dataclass(frozen=True)
class EarlierArtifacts:
    """The artifacts of one name. `pushed` has the hashes of the models in its serving folder, the serving one last."""

    models: Sequence[Any]
    blessings: Sequence[Any]
    pushed: Sequence[str]
    statistics: Sequence[Any] = ()
    anomalies: Sequence[Any] = ()
    was_stopped: Callable[[Any], bool] = _never  # Whether the run of a blessing was stopped by a later step.

    def serving(self) -> str:
        """The content hash of the serving model, or of the latest blessed one if the serving folder has none."""
        if self.pushed:
            return self.pushed[-1]
        model = latest_blessed(self.models, self.blessings, self.was_stopped)
        return content_of(model) if model else ""

    def has_made(self, model: str) -> bool:
        return bool(model) and any(content_of(artifact) == model for artifact in _ordinary(self.models))

    def blessing_of(self, model: str) -> Any:
        """The verdict that a model serves by, or None. That of a promoted model is a refusal."""
        own = _having(self.blessings, subject=model) if model else []
        return next(filter(is_blessed, own), own[0] if own else None)

    def former_rival(self, model: str, examples: str, settings: str, has_window: bool) -> tuple[Any, Any] | None:
        """For a run that is repeated, the Model and the ModelBlessing that it was compared with. Either may be None.

        With those the step is cached. That is allowed only where no push can come of it: for the serving model, and
        with a window for any past day's. Otherwise, or if they are gone, this is None.
        """
        if model != self.serving() and not (has_window and model in self.pushed):
            return None
        for then in filter(is_blessed, _having(self.blessings, subject=model, examples=examples, settings=settings)):
            model_hash, blessing_hash = (
                string_property(then, properties.COMPARED_WITH),
                string_property(then, properties.BASELINE_HISTORY),
            )
            rival = whole_copy(self.models, model_hash) if model_hash else None
            blessing = whole_copy(self.blessings, blessing_hash) if blessing_hash else None
            if (rival or not model_hash) and (blessing or not blessing_hash):
                return rival, blessing
        return None

    def rival(self) -> tuple[Any, Any]:
        """The serving Model and its ModelBlessing. Either is None if the store has no whole one."""
        if not (serving := self.serving()):
            return None, None
        blessing = self.blessing_of(serving)
        return whole_copy(self.models, serving), blessing if blessing and is_artifact_intact(
            blessing, blessing.uri
        ) else None

    def sound_statistics(self) -> Any:
        """The statistics of the serving model's data. If they were freed, those of the latest blessed model's."""
        standing = (one for one in _ordinary(self.blessings) if is_blessed(one) and not self.was_stopped(one))
        blessings = filter(None, itertools.chain([self.blessing_of(self.serving())], standing))
        examples = filter(None, (string_property(one, properties.EXAMPLES) for one in blessings))
        checked = (one for content in examples for one in _having(self.anomalies, examples=content)[:1])
        return next(
            filter(None, (whole_copy(self.statistics, string_property(one, properties.SUBJECT)) for one in checked)),
            None,
        )

    def baseline_statistics(self, current: str, settings: str) -> Any:
        """What data with the statistics `current` is compared with. If it was blessed, that is what it was then."""
        blessed = {string_property(one, properties.EXAMPLES) for one in _ordinary(self.blessings) if is_blessed(one)}
        for then in _having(self.anomalies, subject=current, settings=settings, refusal=""):
            if string_property(then, properties.EXAMPLES) in blessed:
                if not (wanted := string_property(then, properties.COMPARED_WITH)):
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
