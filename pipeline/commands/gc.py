"""`rowmill gc`: frees the files of old runs, and if asked old pushed versions. Every record stays."""

import contextlib
import datetime
import errno
import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from ...components.example_gen.options import parse_duration
from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest
from ...components.storage import files, ownership
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.wording import format_list
from ..running import checkpoints, recovery
from ..store import python_inputs, retention, runs
from ..store.executions import RUN_CONTEXT
from ..store.old_versions import OldVersions, VersionRules, find_old_versions
from ..store.record import Run, RunSummary, now
from ..store.root import Store, string_property
from ..store.tags import tags_by_run

_DEFAULT_KEEP = 10  # Runs of each name, when neither --keep nor --older-than is given.


class FreedFolder(TypedDict):
    path: str
    bytes: int


class GcResult(TypedDict):
    dry_run: bool
    runs: list[str]
    kept_runs: list[str]
    versions: list[str]  # The folders of the pushed versions among `freed`.
    freed: list[FreedFolder]
    bytes: int


def free_runs(
    store: Store,
    keep: int | None,
    older_than: str | None,
    name: str | None,
    dry_run: bool,
    keep_versions: int | None = None,
) -> GcResult:
    """Deletes the files that only old runs need, and reports them. With `dry_run` it only reports.

    A run is old if it has no tag and meets every rule that is given: it is not among the newest `keep` of its name, it
    is `older_than` an age such as `30d`, and it has the `name`. Pushed versions go only with `keep_versions`.
    """
    cutoff = None
    if older_than is not None:  # An empty one, as from an unset variable, must not count as no limit.
        cutoff = _parse_cutoff(older_than)
    if not runs.stored_summaries(store):
        raise runs.no_runs_error(store)
    if not store.root_id:
        raise ConfigError(f"{store.root} is not a root of this store. Give the root with --root.")
    if not dry_run:
        recovery.prepare_root(store)

    summaries = runs.list_runs(store)
    records = {run.run_id: runs.load_run(run.run_id, store) for run in summaries}
    candidates = [run for run in summaries if run.root_id == store.root_id and name in (None, run.name)]
    if not candidates:
        raise ConfigError(f"{store.root} holds no run named {name}. `rowmill runs` lists the names.")
    tags = tags_by_run(store)
    old_ids = [run_id for run_id in _old_run_ids(candidates, keep, cutoff) if run_id not in tags]
    old = [records[run_id] for run_id in old_ids]
    kept = [run for run in records.values() if run.run_id in tags or not (run.run_id in old_ids or run.freed)]
    ended_ids = {run.run_id for run in summaries if run.status != "running"}

    pushed = OldVersions()
    if keep_versions is not None:
        tagged = [run for run in kept if run.run_id in tags and "model" in run.outputs]
        tagged_models = {run.outputs["model"]["content_hash"] for run in tagged}
        rules = VersionRules(keep_versions, cutoff, tagged_models, _paths_read_by(kept))
        pushed = find_old_versions(candidates, rules, store)

    needed_ids = _artifacts_used_by(records.keys() - ended_ids, store)
    needed_ids |= retention.always_kept(list(records.values()), store)
    needed_ids |= retention.pushed_copies(store, except_models=pushed.models)
    artifacts = _unneeded_artifacts(old, kept, needed_ids, store)
    if not dry_run:
        artifacts = _withdraw_from_cache(artifacts, ended_ids, store)

    to_delete = {folder: _unchanged_files(artifact, folder) for folder, artifact in artifacts}
    to_delete |= _checkpoint_files(old_ids, store)
    to_delete |= {path: [path] for path in python_inputs.unneeded_inputs(old, kept, store)}
    freed = _measure(to_delete | {version.folder: files.walk(version.folder) for version in pushed.versions})
    affected = _affected_runs(old, {artifact.id for _, artifact in artifacts}, store)
    if not dry_run:
        _delete(to_delete, dict(artifacts), affected, store)
        for version in pushed.versions:
            version.delete()
    return {
        "dry_run": dry_run,
        "runs": [run.run_id for run in affected],
        "kept_runs": [run.run_id for run in kept],
        "versions": [version.folder for version in pushed.versions],
        "freed": freed,
        "bytes": sum(folder["bytes"] for folder in freed),
    }


# Which runs are old


def _parse_cutoff(age: str) -> datetime.datetime:
    """The time that lies `age`, such as `30d`, before now."""
    seconds = parse_duration(age)
    if seconds is None:
        raise ConfigError(f"--older-than {age}: give a number and one of s, m, h, d and w, such as 30d.")
    return datetime.datetime.fromtimestamp(max(time.time() - seconds, 0), datetime.timezone.utc)


def _old_run_ids(candidates: Sequence[RunSummary], keep: int | None, cutoff: datetime.datetime | None) -> list[str]:
    """The ended runs that are before `cutoff` and have at least `keep` newer ones of their name, the oldest first."""
    if keep is None:
        keep = 0 if cutoff else _DEFAULT_KEEP
    newer_runs: Counter[str] = Counter()
    old_ids = []
    for run in reversed(candidates):
        is_old_enough = not cutoff or datetime.datetime.fromisoformat(run.finished or run.started) < cutoff
        if newer_runs[run.name] >= keep and is_old_enough and run.status != "running":
            old_ids.append(run.run_id)
        if not run.reproduction_of:  # So that checking a run does not push it out.
            newer_runs[run.name] += 1
    return old_ids[::-1]


def _affected_runs(old: Sequence[Run], deleted_ids: set[int], store: Store) -> list[Run]:
    """The old runs that are freed for the first time, or that lose one more artifact."""
    affected = []
    for run in old:
        if not run.freed or deleted_ids & {*retention.artifact_ids(run), *_span_folders([run], store)}:
            affected.append(run)
    return affected


# Which artifacts can go


def _unneeded_artifacts(
    old: Sequence[Run], kept: Sequence[Run], needed_ids: set[int], store: Store
) -> list[tuple[str, Any]]:
    """The artifacts of `old` runs, each after its folder, that no `kept` run needs and that are not in `needed_ids`."""
    folders = {output["artifact_id"]: output["uri"] for run in old for output in run.outputs.values()}
    folders |= _span_folders(old, store)

    unneeded_ids = folders.keys() - needed_ids - _span_folders(kept, store).keys()
    for run in kept:
        unneeded_ids -= set(retention.artifact_ids(run))
    read_paths = _paths_read_by(kept)
    for artifact_id, folder in folders.items():
        if any(f"{path}/".startswith(f"{folder}/") for path in read_paths):
            unneeded_ids.discard(artifact_id)

    artifacts = [artifact for artifact in store.artifacts(unneeded_ids) if artifact.state != artifact.DELETED]
    return [(folders[artifact.id], artifact) for artifact in artifacts if store.holds(folders[artifact.id])]


def _paths_read_by(records: Sequence[Run]) -> set[str]:
    """The runs' data and attached files. They may lie in another run's artifact."""
    paths: set[str] = set()
    for run in records:
        paths.update(file["path"] for file in run.inputs)
        paths.update(file["reference"] for file in run.attached.values())
        if run.setting("data.path"):
            paths.add(run.setting("data.path"))
    return paths


def _run_artifacts(run_id: str, store: Store) -> list[Any]:
    """The artifacts that a run has read or made so far."""
    return store.client.get_artifacts_by_context(store.context(RUN_CONTEXT, run_id).id)


def _artifacts_used_by(run_ids: Iterable[str], store: Store) -> set[int]:
    return {artifact.id for run_id in run_ids for artifact in _run_artifacts(run_id, store)}


def _span_folders(records: Iterable[Run], store: Store) -> dict[int, str]:
    """By artifact id, the folders of the cached spans that these runs made or used. A run that failed has some too."""
    folders = {}
    for run in records:
        if not run.setting("data.window"):
            continue
        for artifact in _run_artifacts(run.run_id, store):
            if properties.SPAN_NAME in artifact.custom_properties:
                folders[artifact.id] = artifact.uri
    return folders


def _withdraw_from_cache(artifacts: list[tuple[str, Any]], ended_ids: set[str], store: Store) -> list[tuple[str, Any]]:
    """Stops new runs from reusing the artifacts, and returns those that can still be deleted.

    A run that is not among `ended_ids` may have taken one since they were chosen. That one is put back.
    """
    _set_state([artifact for _, artifact in artifacts], "MARKED_FOR_DELETION", store)
    taken_ids = _artifacts_used_by({run.run_id for run in runs.list_runs(store)} - ended_ids, store)
    _set_state([artifact for _, artifact in artifacts if artifact.id in taken_ids], "LIVE", store)
    return [(folder, artifact) for folder, artifact in artifacts if artifact.id not in taken_ids]


def _set_state(artifacts: list[Any], state: str, store: Store) -> None:
    for artifact in artifacts:
        artifact.state = getattr(artifact, state)
    store.client.put_artifacts(artifacts)


# Which files can go


def _files_inside(folder: str) -> dict[str, str]:
    """The paths, by name, of the files below `folder` that are not reached through a link."""
    if os.path.islink(folder):
        return {}
    return {name: path for name, path in files.by_name(folder).items() if ownership.lies_inside(folder, name)}


def _unchanged_files(artifact: Any, folder: str) -> list[str]:
    """The paths of the artifact's files that are as its step wrote them. It warns of any others."""
    manifest = ArtifactManifest.parse(string_property(artifact, properties.MANIFEST))
    unchanged = []
    other_names = []
    for name, path in _files_inside(folder).items():
        if ownership.is_as_written(path, manifest.proofs(name)):
            unchanged.append(path)
        else:
            other_names.append(os.path.basename(path))
    if other_names:
        events.warn(f"Kept what was added to or changed in {folder}: {format_list(other_names, 3)}.")
    return unchanged


def _checkpoint_files(old_ids: Sequence[str], store: Store) -> dict[str, list[str]]:
    """By folder, the paths of the checkpoints that the old runs left."""
    by_folder = {}
    for folder, run_id in checkpoints.folder_owners(store).items():
        if run_id not in old_ids or not store.holds(folder):
            continue
        paths = set(_files_inside(folder).values()).intersection(checkpoints.checkpoint_files(folder))
        if paths:
            by_folder[folder] = sorted(paths)
    return by_folder


def _measure(to_delete: Mapping[str, list[str]]) -> list[FreedFolder]:
    """The bytes that deleting each folder's files frees.

    A window's shards are hard links to its spans' shards, so a file's bytes count where its last link is deleted.
    """
    deleted_links: Counter[tuple[int, int]] = Counter()

    def freed_bytes(path: str) -> int:
        if not files.is_local(path):
            return files.size(path)
        status = os.stat(path)
        inode = (status.st_dev, status.st_ino)
        deleted_links[inode] += 1
        if deleted_links[inode] != status.st_nlink:
            return 0
        return status.st_size

    return [FreedFolder(path=folder, bytes=sum(map(freed_bytes, paths))) for folder, paths in to_delete.items()]


def _delete(
    to_delete: Mapping[str, list[str]], artifacts: Mapping[str, Any], affected: list[Run], store: Store
) -> None:
    """Deletes each folder's files, and records that in the `artifacts`, by folder, and in the `affected` runs."""
    failed_folders = []
    for folder, paths in to_delete.items():
        if not _delete_from(folder, set(paths)):
            failed_folders.append(folder)
    _set_state([artifact for folder, artifact in artifacts.items() if folder not in failed_folders], "DELETED", store)
    for run in affected:
        run.freed = now()
        runs.save_run(run, store)
    if failed_folders:
        raise PermissionError(errno.EACCES, "It could not be removed", failed_folders[0])


def _delete_from(folder: str, paths: set[str]) -> bool:
    """Deletes `paths`, and the folder too unless it holds other files. Returns whether they are gone."""
    with contextlib.suppress(OSError):
        if paths.issuperset(_files_inside(folder).values()):
            files.remove(folder)
        for path in paths.intersection(_files_inside(folder).values()):
            files.remove(path)
    return paths.isdisjoint(_files_inside(folder).values())
