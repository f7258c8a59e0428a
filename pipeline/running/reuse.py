"""Whether a run can reuse stored artifacts, and making room for new ones."""

import os
from collections.abc import Sequence
from typing import Any

from ml_metadata.proto import metadata_store_pb2

from ...components.executors import properties
from ...components.storage import files
from ...components.system import events
from ..store.baselines import REPRODUCTION
from ..store.executions import RUN_CONTEXT
from ..store.record import Run
from ..store.root import Store, manifest_of

FREED = "gc freed its earlier output"


def may_reuse(artifacts: Sequence[Any], store: Store) -> bool:
    """False if any lies in another root, or was made by a reproduction."""
    return all(
        artifact.uri.startswith(store.root + "/") and REPRODUCTION not in artifact.custom_properties
        for artifact in artifacts
    )


def why_damaged(artifacts: Sequence[Any]) -> str:
    """Why the artifacts are no longer as they were made, or "" if they are."""
    if any(artifact.state != artifact.LIVE for artifact in artifacts):
        return FREED
    for artifact in artifacts:
        manifest = manifest_of(artifact).verified(artifact.uri)
        if not manifest:
            return f"files of its earlier output were deleted or changed, in {artifact.uri}"
        artifact.custom_properties[properties.MANIFEST].string_value = manifest.text()  # So a copy is hashed once.
    return ""


def claim(artifacts: Sequence[Any], run: Run, store: Store) -> bool:
    """Keeps the artifacts from `gc` while the run lives. False if `gc` has been quicker.

    `gc` marks artifacts and then asks which the live runs have. This does the reverse, so one of the two yields.
    """
    ids = [artifact.id for artifact in artifacts]
    context = store.context(RUN_CONTEXT, run.run_id)
    claims = [metadata_store_pb2.Attribution(artifact_id=artifact_id, context_id=context.id) for artifact_id in ids]
    store.client.put_attributions_and_associations(claims, [])
    return all(current.state == current.LIVE for current in store.artifacts(ids))


def set_aside(folder: str, run: Run) -> None:
    """Moves any files in a new output's `folder` next to it.

    Each store numbers its folders from 1, so another store may have used this one.
    """
    paths = files.by_name(folder)
    if not any(files.size(path) for path in paths.values()):
        return
    aside = f"{folder.removesuffix('/value')}.before-{run.run_id}"
    if files.is_local(folder):
        files.rename(folder, aside)
    else:
        for name, path in paths.items():
            files.rename(path, os.path.join(aside, name).rstrip("/"))
    text = f"{folder} held files that this store does not know. They are now in {aside}"
    events.emit(events.TransientNote(text, warning=True))
