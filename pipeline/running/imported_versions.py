"""A version in the serving folder as the Evaluator's baseline, for when the store has no intact artifact of it.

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


def why_not_comparable(version: PushedVersion, name: str, client: Any) -> str:
    """Why a model of the runs called `name` may not be compared with this version, or "" if it may."""
    artifacts = serving.trained_models(client).get(version.model, [])
    owner = serving.name_of_version(version, artifacts)
    if name and owner not in (None, name):
        return f"{version.folder} belongs to the name {owner}, and this run to {name} (name, export.path)"
    if not Preprocessing.is_in(os.path.join(version.folder, "assets.extra")):
        return f"{version.folder} is not a model that Rowmill exported (export.path)"
    return ""


def model_artifact(version: PushedVersion) -> Artifact:
    """A Model that points at the version."""
    content_hash = version.model or ArtifactManifest.of(version.folder).content_hash()
    return _pointing_at(version, Model(), content_hash)


def blessing_artifact(version: PushedVersion, why_not: str) -> Artifact:
    """A ModelBlessing that stands for the version's marker, which says what rows the model was trained on.

    `why_not` is the result of `why_not_comparable`, which the Evaluator reads from it.
    """
    marker_text = ""
    if version.mark:
        marker_text = version.mark.text()
    artifact = _pointing_at(version, ModelBlessing(), fingerprint([marker_text, why_not]))
    artifact.set_string_custom_property(properties.WHY_NOT_COMPARABLE, why_not)
    return artifact


def _pointing_at(version: PushedVersion, artifact: Artifact, content_hash: str) -> Artifact:
    artifact.uri = version.folder
    artifact.state = ArtifactState.PUBLISHED
    properties.set_properties(artifact, {properties.IMPORTED: 1, properties.CONTENT_HASH: content_hash})
    return artifact
