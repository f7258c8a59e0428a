"""Makes a root fit to write to: after its creation, a move, a copy, or the death of a run."""

import contextlib
import json
import os
from collections.abc import Sequence
from typing import Any

from ...components.executors import properties
from ...components.executors.manifests import fingerprint
from ...components.pusher.step import finish_killed_pushes
from ...components.storage import files
from ...components.system.errors import ConfigError, RowmillError
from ..config.metadata import MetadataOptions
from ..store import crashes, liveness, runs, serving
from ..store.executions import executions_of, has_succeeded
from ..store.record import Run, RunSummary
from ..store.root import SQLITE_FILE, Store, StorePointer, move_paths, string_property

# A custom property of an execution, as JSON: the folders that it writes, relative to the root.
FOLDERS = "rowmill_folders"
_ROOT_CONTEXT = "rowmill_root"  # One for each root, named by its id, which holds the root's last known `path`.
_ROOT_ID_DIGITS = 12


def prepare_root(store: Store, summaries: Sequence[RunSummary] | None = None) -> None:
    """Ties the root to its store, follows a move of the root, and cleans up after runs that were killed.

    `summaries` are those of all the store's runs, if the caller has them already.
    """
    if store.metadata:
        _join_store(store, store.metadata)
    else:
        os.makedirs(store.root, exist_ok=True)
    if summaries is None:
        summaries = runs.stored_summaries(store)
    root_context = store.context(_ROOT_CONTEXT, store.root_id or "")
    former_path = string_property(root_context, "path")
    if former_path != store.root:
        if former_path and store.is_outside:
            _require_moved(store, former_path, summaries)
        if former_path:
            _relocate_artifacts(store, former_path)
        root_context.custom_properties["path"].string_value = store.root
        store.put(root_context)
    for summary in summaries:
        if runs.was_killed(summary, store):
            run = runs.load_run(summary.run_id, store)
            discard_unfinished(run, store)
            runs.save_run(run, store)
            liveness.forget(run.folder)
            crashes.remove_empty_logs(run.folder)


def refuse_second_store(store: Store) -> None:
    """Refuses an outside store for a root that has its own. Each numbers the folders, so they would collide."""
    if store.metadata and files.is_local(store.root) and os.path.exists(store.path(SQLITE_FILE)):
        raise ConfigError(f"{store.root} has a store of its own. Choose another root, or remove the metadata section.")


def discard_unfinished(run: Run, store: Store) -> None:
    """Removes what a run's unfinished step has written, and ends its execution.

    The files go first, as the disk may be full. A version that it has begun in a bucket may be completed instead.
    """
    if run.unfinished_step == "Pusher":
        with contextlib.suppress(OSError, RowmillError):  # The next push tries again, and `runs` warns until then.
            finish_killed_pushes(serving.destination_of(run))
    for execution in executions_of(run.run_id, store):
        if has_succeeded(execution):
            continue
        for relative_folder in json.loads(string_property(execution, FOLDERS) or "[]"):
            folder = store.path(relative_folder)
            if store.holds(folder):
                files.remove(folder)
        if execution.last_known_state not in (execution.NEW, execution.RUNNING):
            continue
        if run.status == "interrupted":
            execution.last_known_state = execution.CANCELED
        else:
            execution.last_known_state = execution.FAILED
        store.client.put_executions([execution])


def _join_store(store: Store, metadata: MetadataOptions) -> None:
    """Gives the root an id in the store that `metadata` names, and a pointer to it, unless it has them."""
    refuse_second_store(store)
    if metadata.path:
        os.makedirs(os.path.dirname(metadata.path), exist_ok=True)
    contexts = store.client.get_contexts_by_type(_ROOT_CONTEXT)
    root_paths = {context.name: string_property(context, "path") for context in contexts}  # By id.
    if store.root_id:
        if store.root_id not in root_paths:
            raise ConfigError(
                f"{store.root} belongs to another store, which {StorePointer.FILE} in it names. "
                "Choose another root, or correct the metadata section."
            )
        _save_tls_settings(store, metadata)
        return
    new_id = fingerprint([store.root, len(root_paths)])[:_ROOT_ID_DIGITS]  # Two first runs at once get the same.
    store.root_id = next((root_id for root_id, path in root_paths.items() if path == store.root), new_id)
    root_context = store.context(_ROOT_CONTEXT, store.root_id)
    root_context.custom_properties["path"].string_value = store.root
    store.put(root_context)
    pointer = StorePointer(id=store.root_id, metadata=metadata.stated)
    if metadata.path and not store.is_outside:  # It moves with the root.
        pointer.metadata["path"] = os.path.relpath(metadata.path, store.root)
    pointer.save(store.root)


def _save_tls_settings(store: Store, metadata: MetadataOptions) -> None:
    """Puts the TLS keys in the root's pointer, so that commands that get only the root connect as the last run did.

    The other keys stay as they are, as this run's host may be a tunnel.
    """
    stored = StorePointer.load(store.root).metadata
    updated = {key: value for key, value in stored.items() if not key.startswith("tls")}
    updated |= {key: value for key, value in metadata.stated.items() if key.startswith("tls")}
    if updated != stored:
        StorePointer(id=store.root_id, metadata=updated).save(store.root)


def _require_moved(store: Store, former_path: str, summaries: Sequence[RunSummary]) -> None:
    """Refuses a root whose former path is still in use. A store knows a root at only one path."""
    pointer = store.path(StorePointer.FILE)
    former_pointer = os.path.join(former_path, StorePointer.FILE)
    is_still_there = files.exists(former_pointer) and Store(former_path).root_id == store.root_id
    if is_still_there and not _is_same_file(pointer, former_pointer):
        raise ConfigError(
            f"{store.root} is a copy of {former_path}, and both name the same store. Use the original, "
            f"or delete the {StorePointer.FILE} of the one that you no longer need."
        )
    for run in summaries:
        if run.status == "running" and run.root_id == store.root_id and not runs.was_killed(run, store):
            raise ConfigError(
                f"Run {run.run_id} is using this root as {former_path}. "
                "Wait for its end, or mount the root at that path."
            )


def _is_same_file(first: str, second: str) -> bool:
    return files.is_local(first) and files.is_local(second) and os.path.samefile(first, second)


def _relocate_artifacts(store: Store, former_path: str) -> None:
    """Points the artifacts of the root at `former_path` at the root as it is now."""
    moved = []
    for artifact in store.client.get_artifacts():
        root = artifact.uri.removesuffix("/value").rsplit("/", 4)[0]  # The rest is name/step/output/execution.
        if root == former_path:
            artifact.uri = store.root + artifact.uri.removeprefix(former_path)
            _move_properties(artifact, former_path, store.root)
            moved.append(artifact)
    store.client.put_artifacts(moved)


def _move_properties(artifact: Any, old_root: str, new_root: str) -> None:
    """Moves the paths in an artifact's custom properties, whether one is a path or JSON that holds some."""
    for name, value in artifact.custom_properties.items():
        if value.string_value.startswith(old_root + "/"):
            value.string_value = new_root + value.string_value.removeprefix(old_root)
        elif name != properties.MANIFEST and value.string_value.startswith(("{", "[")):
            value.string_value = move_paths(value.string_value, old_root, new_root)
