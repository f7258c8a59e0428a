"""Whether stored artifacts can serve a run again, and making room for new ones."""

import os
from collections.abc import Sequence
from typing import Any

from ml_metadata.proto import metadata_store_pb2

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest
from ...components.storage import files
from ...components.system import events
from ..store import runs
from ..store.baselines import REPRODUCTION
from ..store.record import Run
from ..store.root import Store, string_property

FREED = "gc freed its earlier output"


def may_serve(artifacts: Sequence[Any], store: Store) -> bool:
    """Those of another root, or of a reproduction, never do."""
    return all(one.uri.startswith(store.root + "/") and REPRODUCTION not in one.custom_properties for one in artifacts)


def damage(artifacts: Sequence[Any]) -> str:
    """Why they are no longer as they were made, if they are not."""
    if any(artifact.state != artifact.LIVE for artifact in artifacts):
        return FREED
    for artifact in artifacts:
        if not (
            manifest := ArtifactManifest.parse(string_property(artifact, properties.MANIFEST)).verified(artifact.uri)
        ):
            return f"files of its earlier output were deleted or changed, in {artifact.uri}"
        artifact.custom_properties[properties.MANIFEST].string_value = manifest.text()  # So a copy is hashed once.
    return ""


def claim(artifacts: Sequence[Any], run: Run, store: Store) -> bool:
    """Keeps them from `gc`, unless it has been quicker.

    `gc` marks artifacts and then asks which the live runs have. This does the reverse, so one of the two yields.
    """
    context = store.context(runs.RUN_CONTEXT, run.run_id)
    claims = [metadata_store_pb2.Attribution(artifact_id=one.id, context_id=context.id) for one in artifacts]
    store.client.put_attributions_and_associations(claims, [])
    return all(again.state == again.LIVE for again in store.artifacts(one.id for one in artifacts))


def set_aside(folder: str, run: Run) -> None:
    """Moves what this store knows nothing of. Each store numbers its folders from 1, so another may have used this."""
    found, aside = files.by_name(folder), f"{folder.removesuffix('/value')}.before-{run.run_id}"
    if any(map(files.size, found.values())):
        for name, path in {"": folder}.items() if files.is_local(folder) else found.items():
            files.rename(path, os.path.join(aside, name).rstrip("/"))
        events.emit(
            events.TransientNote(f"{folder} held files that this store does not know. They are now in {aside}", True)
        )
