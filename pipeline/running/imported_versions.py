"""A version in the serving folder as the Evaluator's baseline, for when the store has no whole artifact of it.

That is so after the store was lost, in a new root with an old `export.path`, and once `gc` has freed the model. As
with TFX's Importer, the artifacts only point at the version's folder. The resolver's execution registers them.
"""

import os
from typing import Any

from tfx.types.artifact import Artifact, ArtifactState
from tfx.types.standard_artifacts import Model, ModelBlessing

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest, fingerprint
from ...components.formats.preprocessing import Preprocessing
from ...components.formats.pushed import PushedVersion
from ..store import serving


def obstacle(version: PushedVersion, name: str, client: Any) -> str:
    """Why a model of `name` may not be compared with this version, or nothing if it may."""
    owner = serving.name_of(version, serving.trained_models(client).get(version.model, []))
    if name and owner not in (None, name):
        return f"{version.folder} belongs to the name {owner}, and this run to {name} (name, export.path)"
    if not Preprocessing.is_in(os.path.join(version.folder, "assets.extra")):
        return f"{version.folder} is not a model that Rowmill exported (export.path)"
    return ""


def model(version: PushedVersion) -> Artifact:
    return _pointing_at(version, Model(), version.model or ArtifactManifest.of(version.folder).content_hash())


def blessing(version: PushedVersion, why_incomparable: str) -> Artifact:
    """It stands for the version's mark, which says what rows the model was trained on."""
    content = fingerprint([version.mark.text() if version.mark else "", why_incomparable])
    artifact = _pointing_at(version, ModelBlessing(), content)
    artifact.set_string_custom_property(properties.WHY_NOT_COMPARABLE, why_incomparable)
    return artifact


def _pointing_at(version: PushedVersion, artifact: Artifact, content: str) -> Artifact:
    artifact.uri = version.folder
    artifact.state = ArtifactState.PUBLISHED
    properties.set_properties(artifact, {properties.IMPORTED: 1, properties.CONTENT_HASH: content})
    return artifact
