"""Makes a root fit to write to: after its creation, a move, a copy, or the death of a run."""

import json
import os
from typing import Any

from ...components.executors import properties
from ...components.executors.manifests import fingerprint
from ...components.storage import files
from ...components.system.errors import ConfigError
from ..store import crashes, liveness, runs
from ..store.record import Run
from ..store.root import SQLITE, Store, StorePointer, moved, string_property

# On an execution, as JSON: the folders that it writes, relative to the root.
FOLDERS = "rowmill_folders"


def prepare_root(store: Store) -> None:
    if store.metadata:
        _join(store)
    else:
        os.makedirs(store.root, exist_ok=True)
    marker = store.context(runs.ROOT_CONTEXT, store.root_id or "")
    if (former := string_property(marker, "path")) != store.root:
        if former and store.is_outside:
            _require_moved(store, former)
        if former:
            _relocate(store, former)
        marker.custom_properties["path"].string_value = store.root
        store.put(marker)
    for summary in runs.stored_summaries(store):
        if runs.was_killed(summary, store):
            run = runs.load_run(summary.run_id, store)
            discard_unfinished(run, store)
            runs.save_run(run, store)
            liveness.forget(run.folder)
            crashes.remove_empty_logs(run.folder)


def refuse_second_store(store: Store) -> None:
    """A store numbers the folders, so two would overwrite each other."""
    if store.metadata and files.is_local(store.root) and os.path.exists(store.path(SQLITE)):
        raise ConfigError(f"{store.root} has a store of its own. Choose another root, or remove the metadata section.")


def _join(store: Store) -> None:
    """Ties a root to a store outside it."""
    refuse_second_store(store)
    if path := store.metadata.get("path"):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    known = {
        marker.name: string_property(marker, "path") for marker in store.client.get_contexts_by_type(runs.ROOT_CONTEXT)
    }
    if store.root_id:
        if store.root_id not in known:
            raise ConfigError(
                f"{store.root} belongs to another store, which {StorePointer.FILE} in it names. "
                "Choose another root, or correct the metadata section."
            )
        _keep_tls(store)
        return
    # Two first runs at once arrive at the same id.
    new = fingerprint([store.root, len(known)])[:12]
    store.root_id = next((name for name, path in known.items() if path == store.root), new)
    marker = store.context(runs.ROOT_CONTEXT, store.root_id)
    marker.custom_properties["path"].string_value = store.root
    store.put(marker)
    own = {} if store.is_outside else {"path": os.path.relpath(path or "", store.root)}  # It moves with the root.
    StorePointer(id=store.root_id, metadata=store.metadata | own).save(store.root)


def _keep_tls(store: Store) -> None:
    """Commands that are given the root alone then connect as the last run did. Its host may have been a tunnel."""
    pointed = StorePointer.load(store.root).metadata
    place = {key: value for key, value in pointed.items() if not key.startswith("tls")}
    if (now := place | {key: value for key, value in store.metadata.items() if key.startswith("tls")}) != pointed:
        StorePointer(id=store.root_id, metadata=now).save(store.root)


def _require_moved(store: Store, former: str) -> None:
    """A store knows a root at one path, so it may follow the root only if nothing uses the former path any more."""
    pointers = store.path(StorePointer.FILE), os.path.join(former, StorePointer.FILE)
    is_still_there = files.exists(pointers[1]) and Store(former).root_id == store.root_id
    if is_still_there and not (all(map(files.is_local, pointers)) and os.path.samefile(*pointers)):
        raise ConfigError(
            f"{store.root} is a copy of {former}, and both name the same store. Use the original, "
            f"or delete the {StorePointer.FILE} of the one that you no longer need."
        )
    for run in runs.stored_summaries(store):
        if run.status == "running" and run.root_id == store.root_id and not runs.was_killed(run, store):
            raise ConfigError(
                f"Run {run.run_id} is using this root as {former}. Wait for its end, or mount the root at that path."
            )


def _relocate(store: Store, former: str) -> None:
    """Points the artifacts of the root at `former` at the root as it is now."""
    changed = []
    for artifact in store.client.get_artifacts():
        old = artifact.uri.removesuffix("/value").rsplit("/", 4)[0]  # The rest is name/step/output/execution.
        if old == former:
            artifact.uri = store.root + artifact.uri.removeprefix(old)
            _move_properties(artifact, old, store.root)
            changed.append(artifact)
    store.client.put_artifacts(changed)


def _move_properties(artifact: Any, old: str, new: str) -> None:
    for name, value in artifact.custom_properties.items():
        if value.string_value.startswith(old + "/"):
            value.string_value = new + value.string_value.removeprefix(old)
        elif name != properties.MANIFEST and value.string_value.startswith(("{", "[")):
            value.string_value = moved(value.string_value, old, new)


def discard_unfinished(run: Run, store: Store) -> None:
    """Removes what a run's unfinished step has written. The files go first, as the disk may be full."""
    for execution in runs.executions_of(run.run_id, store):
        if execution.last_known_state in (execution.COMPLETE, execution.CACHED):
            continue
        for folder in map(store.path, json.loads(string_property(execution, FOLDERS) or "[]")):
            if store.holds(folder):
                files.remove(folder)
        if execution.last_known_state in (execution.NEW, execution.RUNNING):
            execution.last_known_state = execution.CANCELED if run.status == "interrupted" else execution.FAILED
            store.client.put_executions([execution])
