"""What the two resolvers choose for a run to be compared with. Artifacts are ML Metadata's, so this needs no TFX.

They read the store and the serving folder when their node runs, and not when the run starts. A rollback or another
run's push may come in between, and a stock TFX runner has no start of Rowmill's to hand them anything.
"""

import functools
import os
from dataclasses import dataclass
from typing import Any

from ml_metadata.proto import metadata_store_pb2

from ...components.example_validator.options import ValidationOptions
from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest, fingerprint
from ...components.formats.preprocessing import Preprocessing
from ...components.formats.pushed import PushedVersion, find_serving_version
from ...components.storage import files
from ..config.sections import Config
from ..store import baselines, serving
from ..store.root import Store, string_property
from ..store.runs import is_blessing_overruled
from .context import RunContext
from .reuse import StoredChannels

_PIPELINE_CONTEXT = "pipeline"  # TFX's own type for the context of a name.
# The channels that hold all the name's artifacts of a type.
EARLIER_TYPES = {
    "models": "Model",
    "blessings": "ModelBlessing",
    "statistics": "ExampleStatistics",
    "anomalies": "ExampleAnomalies",
}


@dataclass(frozen=True)
class ResolverSettings:
    """What a resolver needs of the config. A compiled pipeline holds these as its arguments."""

    settings: str = ""  # Of the gates that use its choice.
    destination: str = ""  # The serving folder.
    has_window: bool = False
    name: str = ""

    @classmethod
    def of(cls, node: str, config: Config, store: Store) -> "ResolverSettings":
        """Those of the resolver called `node`."""
        settings = config.evaluate.gate_settings
        if node == "PreviousStatistics":
            settings = config.evaluate.part(ValidationOptions).limits
        return cls(settings, serving_folder(config, store), bool(config.data.window), config.resolved_name)


def serving_folder(config: Config, store: Store) -> str:
    """Where a run with this config pushes."""
    return files.absolute(config.export.path or store.path(config.resolved_name, "serving"))


def resolve(node: str, context: RunContext) -> StoredChannels:
    """What the resolver called `node` would choose now, given the outputs in the run's record. It changes nothing."""
    store = context.store
    pipeline = store.client.get_context_by_type_and_name(_PIPELINE_CONTEXT, context.run.name)
    live = [stored for stored in store.client.get_artifacts_by_context(pipeline.id) if stored.state == stored.LIVE]
    channels = {key: [stored for stored in live if stored.type == kind] for key, kind in EARLIER_TYPES.items()}

    def output(key: str) -> list[Any]:
        return store.artifacts([context.run.outputs[key]["artifact_id"]])

    settings = ResolverSettings.of(node, context.config, store)
    if node == "PreviousStatistics":
        channels["current"] = output("statistics")
        return previous_statistics(channels, settings, store.client)
    channels |= {"current": output("model"), "examples": output("examples")}
    return serving_model(channels, settings, store.client)


def serving_model(channels: StoredChannels, given: ResolverSettings, client: Any) -> StoredChannels:
    """As `models` and `blessings`, the model that is serving, or with none the latest blessed.

    The store may have no intact artifact of it: after it was lost, in a new root with an old `export.path`, or once
    `gc` has freed the model. The artifacts are then new ones with no id, which point at the version's folder.
    """
    earlier = _earlier_artifacts(channels, given.destination, client)
    model_hash = _content_hash(channels["current"])
    examples_hash = _content_hash(channels["examples"])
    former = earlier.former_comparison(model_hash, examples_hash, given.settings, given.has_window)
    model, blessing = former or earlier.serving_model()
    version = None
    if given.destination and not former:
        version = find_serving_version(given.destination)
    if version:
        why_not = ""
        if not earlier.has_trained(version.model):
            why_not = _why_not_comparable(version, given.name, client)
        if not model and not why_not:
            model = _pointing_at(version, version.model or ArtifactManifest.of(version.folder).content_hash())
        if not blessing or why_not:
            blessing = _imported_blessing(version, why_not)
    return _as_channels(models=model, blessings=blessing)


def previous_statistics(channels: StoredChannels, given: ResolverSettings, client: Any) -> StoredChannels:
    """As `statistics`, those of the serving model's data. Without a window, failing those, of the last that passed.

    If that was the same data under the same limits, it is compared with what it was then, so the step is cached.
    """
    earlier = _earlier_artifacts(channels, given.destination, client)
    current_hash = _content_hash(channels["current"])
    if given.has_window or earlier.serving_statistics():
        return _as_channels(statistics=earlier.baseline_statistics(current_hash, given.settings))
    anomalies = baselines.last_passed(earlier.anomalies, client)
    if not anomalies:
        return _as_channels(statistics=None)
    compared_hash = string_property(anomalies, properties.SUBJECT)
    if compared_hash == current_hash:
        compared_hash = ""
        if string_property(anomalies, properties.SETTINGS) == given.settings:
            compared_hash = string_property(anomalies, properties.COMPARED_WITH)
    return _as_channels(statistics=baselines.intact_copy(earlier.statistics, compared_hash))


def _earlier_artifacts(channels: StoredChannels, destination: str, client: Any) -> baselines.EarlierArtifacts:
    pushed = []
    if destination:
        pushed = serving.pushed_models(destination)
    return baselines.EarlierArtifacts(
        **{key: channels.get(key, []) for key in EARLIER_TYPES},
        pushed=pushed,
        is_overruled=functools.partial(is_blessing_overruled, client=client),
    )


def _content_hash(channel: list[Any]) -> str:
    """That of the channel's one artifact, or "" if it has none."""
    return "".join(map(baselines.content_hash_of, channel))


def _as_channels(**chosen: Any) -> StoredChannels:
    return {key: [artifact] for key, artifact in chosen.items() if artifact}


def _why_not_comparable(version: PushedVersion, name: str, client: Any) -> str:
    """Why a model of the runs called `name` may not be compared with this version, or "" if it may."""
    artifacts = serving.trained_models(client).get(version.model, [])
    owner = serving.name_of_version(version, artifacts)
    if name and owner not in (None, name):
        return f"{version.folder} belongs to the name {owner}, and this run to {name} (name, export.path)"
    if not Preprocessing.is_in(os.path.join(version.folder, "assets.extra")):
        return f"{version.folder} is not a model that Rowmill exported (export.path)"
    return ""


def _imported_blessing(version: PushedVersion, why_not: str) -> Any:
    """It stands for the version's marker, which says what rows the model was trained on."""
    marker_text = ""
    if version.mark:
        marker_text = version.mark.text()
    blessing = _pointing_at(version, fingerprint([marker_text, why_not]))
    blessing.custom_properties[properties.WHY_NOT_COMPARABLE].string_value = why_not
    return blessing


def _pointing_at(version: PushedVersion, content_hash: str) -> Any:
    artifact = metadata_store_pb2.Artifact(uri=version.folder)
    artifact.custom_properties[properties.IMPORTED].int_value = 1
    artifact.custom_properties[properties.CONTENT_HASH].string_value = content_hash
    return artifact
