"""What a run is compared with, among the artifacts of its name. The resolvers choose by this, and `gc` keeps by it.

Artifacts are ML Metadata's, and refer to each other by content hash.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...components.executors import properties
from .root import is_artifact_intact, string_property

REPRODUCTION = "reproduction"  # A custom property of an artifact that a reproduction has made.
ADDED = "added"  # A custom property of an artifact that one of the user's own steps has made.


class ComparedModel(NamedTuple):
    """The Model that the Evaluator compares a new one with, and its ModelBlessing. Either may be None."""

    model: Any
    blessing: Any


def content_hash_of(artifact: Any) -> str:
    """The hash of an artifact's content, or "" if it has none."""
    return string_property(artifact, properties.CONTENT_HASH)


def is_blessed(blessing: Any) -> bool:
    """Whether a ModelBlessing or an InfraBlessing says yes."""
    return "blessed" in blessing.custom_properties and blessing.custom_properties["blessed"].int_value == 1


def intact_copy(artifacts: Sequence[Any], content_hash: str) -> Any:
    """The latest artifact with this content whose files are as they were made. None if there is none, or no hash."""
    if not content_hash:
        return None
    for artifact in _ordinary(artifacts):
        if content_hash_of(artifact) == content_hash and is_artifact_intact(artifact, artifact.uri):
            return artifact
    return None


def _never(blessing: Any) -> bool:
    return False


def latest_blessed(
    models: Sequence[Any], blessings: Sequence[Any], is_overruled: Callable[[Any], bool] = _never
) -> Any:
    """The last model to be trained among those with a blessing that no later step overruled, or None."""
    blessed = [blessing for blessing in _ordinary(blessings) if is_blessed(blessing)]
    for model in _ordinary(models):
        content_hash = content_hash_of(model)
        of_model = [blessing for blessing in blessed if string_property(blessing, properties.SUBJECT) == content_hash]
        if all(is_overruled(blessing) for blessing in of_model):
            continue
        copy = intact_copy(models, content_hash)
        if copy:
            return copy
    return None


def last_passed(anomalies: Sequence[Any], client: Any) -> Any:
    """The anomalies of the last run whose data passed, or None. A cache hit makes them an output again."""
    passed = {}
    for artifact in _ordinary(anomalies):
        if not string_property(artifact, properties.GATE_FAILURES):
            passed[artifact.id] = artifact
    if not passed:
        return None
    outputs = [event for event in client.get_events_by_artifact_ids(list(passed)) if event.type == event.OUTPUT]
    if not outputs:
        return None
    last = max(outputs, key=lambda event: (event.execution_id, event.artifact_id))
    return passed[last.artifact_id]


@dataclass(frozen=True)
class EarlierArtifacts:
    """The artifacts of one name."""

    models: Sequence[Any]
    blessings: Sequence[Any]
    pushed: Sequence[str]  # The hashes of the models in its serving folder, the serving one last.
    statistics: Sequence[Any] = ()
    anomalies: Sequence[Any] = ()
    is_overruled: Callable[[Any], bool] = _never  # Whether a later step stopped the run of a blessing.

    def serving_hash(self) -> str:
        """The hash of the serving model, or of the latest blessed one if the serving folder has none, or ""."""
        if self.pushed:
            return self.pushed[-1]
        model = latest_blessed(self.models, self.blessings, self.is_overruled)
        if not model:
            return ""
        return content_hash_of(model)

    def has_trained(self, model_hash: str) -> bool:
        """Whether an ordinary run of this name made that model, freed or not."""
        return bool(model_hash) and any(content_hash_of(model) == model_hash for model in _ordinary(self.models))

    def blessing_of(self, model_hash: str) -> Any:
        """The latest ModelBlessing that says yes to a model, or else its latest at all, as for a promoted one."""
        if not model_hash:
            return None
        blessings = _having(self.blessings, subject=model_hash)
        blessed = [blessing for blessing in blessings if is_blessed(blessing)]
        return next(iter(blessed or blessings), None)

    def serving_model(self) -> ComparedModel:
        """The serving Model and its ModelBlessing. Either is None if the store has no intact one."""
        model_hash = self.serving_hash()
        blessing = self.blessing_of(model_hash)
        if blessing and not is_artifact_intact(blessing, blessing.uri):
            blessing = None
        return ComparedModel(intact_copy(self.models, model_hash), blessing)

    def former_comparison(
        self, model_hash: str, examples_hash: str, settings: str, has_window: bool
    ) -> ComparedModel | None:
        """For a run that is repeated, what its model was compared with when it was blessed.

        With the same inputs the Evaluator is cached. That is allowed only where no push can come of it: for the serving
        model, and with a window for any past day's. Otherwise, or if those artifacts are gone, this is None.
        """
        is_past_day = has_window and model_hash in self.pushed
        if model_hash != self.serving_hash() and not is_past_day:
            return None
        for former in _having(self.blessings, subject=model_hash, examples=examples_hash, settings=settings):
            if not is_blessed(former):
                continue
            compared_hash = string_property(former, properties.COMPARED_WITH)
            blessing_hash = string_property(former, properties.BASELINE_HISTORY)
            model = intact_copy(self.models, compared_hash)
            blessing = intact_copy(self.blessings, blessing_hash)
            is_gone = (compared_hash and not model) or (blessing_hash and not blessing)
            if not is_gone:
                return ComparedModel(model, blessing)
        return None

    def serving_statistics(self) -> Any:
        """The statistics of the serving model's data. If they were freed, the latest blessed model's, or None."""
        for blessing in self._blessings_by_preference():
            examples_hash = string_property(blessing, properties.EXAMPLES)
            anomalies = _having(self.anomalies, examples=examples_hash)
            if not examples_hash or not anomalies:
                continue
            statistics = intact_copy(self.statistics, string_property(anomalies[0], properties.SUBJECT))
            if statistics:
                return statistics
        return None

    def _blessings_by_preference(self) -> Iterator[Any]:
        """The serving model's, and then all that say yes and were not overruled, the latest first."""
        serving = self.blessing_of(self.serving_hash())
        if serving:
            yield serving
        for blessing in _ordinary(self.blessings):
            if is_blessed(blessing) and not self.is_overruled(blessing):
                yield blessing

    def baseline_statistics(self, statistics_hash: str, settings: str) -> Any:
        """The statistics that data with `statistics_hash` is compared with, or None.

        If a model was blessed on that data under the same `settings`, they are what it was compared with then.
        """
        blessed = [blessing for blessing in _ordinary(self.blessings) if is_blessed(blessing)]
        blessed_examples = {string_property(blessing, properties.EXAMPLES) for blessing in blessed}
        for former in _having(self.anomalies, subject=statistics_hash, settings=settings, refusal=""):
            if string_property(former, properties.EXAMPLES) not in blessed_examples:
                continue
            compared_hash = string_property(former, properties.COMPARED_WITH)
            if not compared_hash:
                return None
            statistics = intact_copy(self.statistics, compared_hash)
            if statistics:
                return statistics
        return self.serving_statistics()

    def needed(self) -> set[int]:
        """The ids of what the next run is compared with, and of the blessings that a rollback would bring back."""
        serving_hash = self.serving_hash()
        artifacts = [intact_copy(self.models, serving_hash)]
        artifacts += [self.blessing_of(model_hash) for model_hash in {serving_hash, *self.pushed}]
        statistics = self.serving_statistics()
        if statistics:
            artifacts.append(statistics)
            artifacts += _having(self.anomalies, subject=content_hash_of(statistics))[:1]
        return {artifact.id for artifact in artifacts if artifact}


def _ordinary(artifacts: Sequence[Any]) -> list[Any]:
    """The artifacts that Rowmill's own steps made in a run that was no reproduction, the latest first."""
    marks = {REPRODUCTION, ADDED, properties.IMPORTED}
    unmarked = [artifact for artifact in artifacts if marks.isdisjoint(artifact.custom_properties)]
    return sorted(unmarked, key=lambda artifact: -artifact.id)


def _having(artifacts: Sequence[Any], **wanted: str) -> list[Any]:
    """The ordinary artifacts whose custom properties have these values, the latest first."""
    matches = []
    for artifact in _ordinary(artifacts):
        if all(string_property(artifact, name) == value for name, value in wanted.items()):
            matches.append(artifact)
    return matches
