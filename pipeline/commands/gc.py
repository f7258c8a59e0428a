"""`rowmill gc`: frees the files of old runs, and leaves their records."""

import contextlib
import datetime
import errno
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.wording import format_list
from ..config.dotted_keys import value_at
from ..running import checkpoints, recovery
from ..store import python_inputs, retention, runs
from ..store.record import Run, RunSummary, now
from ..store.root import Store, string_property

_KEEP = 10
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class FreedFolder(TypedDict):
    path: str
    bytes: int


class GcResult(TypedDict):
    dry_run: bool
    runs: list[str]
    kept_runs: list[str]
    freed: list[FreedFolder]
    bytes: int


def free_runs(store: Store, keep: int | None, older_than: str | None, name: str | None, dry_run: bool) -> GcResult:
    """A run is freed only if each rule that is given lets it go."""
    cutoff = _cutoff(older_than) if older_than else None
    everything, own = _listed(store, name, dry_run)
    records = {run.run_id: runs.load_run(run.run_id, store) for run in everything}
    old = {run.run_id: records[run.run_id] for run in _old(own, keep, cutoff)}
    kept = [run for run in records.values() if run.run_id not in old and not run.freed]

    uris = {output["artifact_id"]: output["uri"] for run in old.values() for output in run.outputs.values()}
    uris |= _spans(old.values(), store)
    ended = {run.run_id for run in everything if run.status != "running"}
    needed = (
        _needed(kept, uris)
        | _claimed(records.keys() - ended, store)
        | retention.always_kept(list(records.values()), store)
    )
    needed |= _spans(kept, store).keys()
    artifacts = [one for one in store.artifacts(uris.keys() - needed) if _may_go(one, uris[one.id], store)]
    if not dry_run:
        artifacts = _withdraw(artifacts, ended, store)

    left = [
        folder for folder, owner in checkpoints.folder_owners(store).items() if owner in old and store.holds(folder)
    ]
    doomed = {uris[artifact.id]: _written(artifact, uris[artifact.id]) for artifact in artifacts}
    doomed |= {
        folder: paths
        for folder in left
        if (paths := sorted({*_inside(folder)} & {*checkpoints.checkpoint_files(folder)}))
    }
    doomed |= {path: [path] for path in python_inputs.unneeded_inputs(old.values(), kept, store)}
    freed = _sized(doomed)
    ids = {artifact.id for artifact in artifacts}
    touched = [
        run for run in old.values() if not run.freed or ids & {*retention.artifact_ids(run), *_spans([run], store)}
    ]
    if not dry_run:
        _remove(doomed, {uris[artifact.id]: artifact for artifact in artifacts}, touched, store)
    return {
        "dry_run": dry_run,
        "runs": [run.run_id for run in touched],
        "kept_runs": [run.run_id for run in kept],
        "freed": freed,
        "bytes": sum(folder["bytes"] for folder in freed),
    }


def _listed(store: Store, name: str | None, dry_run: bool) -> tuple[list[RunSummary], list[RunSummary]]:
    """All the runs of the store, and those of them that may be freed."""
    if not runs.stored_summaries(store):
        raise runs.no_runs_error(store)
    if not store.root_id:
        raise ConfigError(f"{store.root} is not a root of this store. Give the root with --root.")
    if not dry_run:
        recovery.prepare_root(store)
    everything = runs.list_runs(store)
    if not (own := [run for run in everything if run.root_id == store.root_id and name in (None, run.name)]):
        raise ConfigError(f"{store.root} holds no run named {name}. `rowmill runs` lists the names.")
    return everything, own


def _inside(folder: str) -> list[str]:
    """The files that lie in `folder` itself, and are not reached through a link."""
    found = files.by_name(folder)
    if not files.is_local(folder):
        return list(found.values())
    real = os.path.join(os.path.realpath(os.path.dirname(folder)), os.path.basename(folder))
    return [path for name, path in found.items() if os.path.realpath(path) == os.path.join(real, name).rstrip("/")]


def _written(artifact: Any, folder: str) -> list[str]:
    """The artifact's files that are as its step wrote them. Any others are somebody's own."""
    listed, found, others = (
        ArtifactManifest.parse(string_property(artifact, properties.MANIFEST)).files,
        list[str](),
        list[str](),
    )
    for path in _inside(folder):
        size, modified, digest = listed.get(path[len(folder) :].lstrip("/"), (-1, 0, ""))
        is_same_size = files.is_file(path) and files.size(path) == size
        is_ours = is_same_size and (files.modified(path) == modified or files.sha256(path) == digest)
        (found if is_ours else others).append(path)
    if others:
        events.warn(f"Kept what was added to or changed in {folder}: {format_list(map(os.path.basename, others), 3)}.")
    return found


def _sized(doomed: Mapping[str, list[str]]) -> list[FreedFolder]:
    """A window's shards are hard links to its spans' own, so a file's bytes count where its last link goes."""
    gone = Counter[tuple[int, int]]()

    def freed(path: str) -> int:
        if not files.is_local(path):
            return files.size(path)
        found = os.stat(path)
        gone[found.st_dev, found.st_ino] += 1
        return found.st_size * (gone[found.st_dev, found.st_ino] == found.st_nlink)

    return [FreedFolder(path=folder, bytes=sum(map(freed, paths))) for folder, paths in doomed.items()]


def _remove(doomed: Mapping[str, list[str]], artifacts: Mapping[str, Any], touched: list[Run], store: Store) -> None:
    stuck = [folder for folder, paths in doomed.items() if not _emptied(folder, paths)]
    _mark([artifact for folder, artifact in artifacts.items() if folder not in stuck], "DELETED", store)
    for run in touched:
        run.freed = now()
        runs.save_run(run, store)
    if stuck:
        raise PermissionError(errno.EACCES, "It could not be removed", stuck[0])


def _emptied(folder: str, paths: list[str]) -> bool:
    """Removes `paths`, and the folder too unless it holds other files. Returns whether they are gone."""
    with contextlib.suppress(OSError):
        if set(_inside(folder)) <= set(paths):
            files.remove(folder)
        for path in set(paths) & set(_inside(folder)):
            files.remove(path)
    return not set(paths) & set(_inside(folder))


def _cutoff(age: str) -> datetime.datetime:
    if not (found := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) *([smhdw])", age)):
        raise ConfigError(f"--older-than {age}: give a number and one of s, m, h, d and w, such as 30d.")
    return datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(**{_UNITS[found[2]]: float(found[1])})


def _old(own: Sequence[RunSummary], keep: int | None, cutoff: datetime.datetime | None) -> list[RunSummary]:
    """A reproduction does not count, so that checking a run does not push it out."""
    keep = (0 if cutoff else _KEEP) if keep is None else keep
    newer: dict[str, int] = {}
    old = []
    for run in reversed(own):
        is_aged = not cutoff or datetime.datetime.fromisoformat(run.finished or run.started) < cutoff
        if newer.get(run.name, 0) >= keep and is_aged and run.status != "running":
            old.append(run)
        newer[run.name] = newer.get(run.name, 0) + (not run.reproduction_of)
    return old[::-1]


def _needed(kept: Sequence[Run], uris: Mapping[int, str]) -> set[int]:
    """What kept runs have among their outputs, and any artifact that holds a file which they read."""
    read = {file["path"] for run in kept for file in run.inputs}
    read |= {file["reference"] for run in kept for file in run.attached.values()}
    read |= {path for run in kept if (path := run.config.get("data", {}).get("path"))}
    shared = {one for run in kept for one in retention.artifact_ids(run)}
    return shared | {one for one, uri in uris.items() if any(f"{path}/".startswith(uri + "/") for path in read)}


def _claimed(run_ids: Iterable[str], store: Store) -> set[int]:
    """The artifacts that these runs have read or made so far."""
    contexts = (store.context(runs.RUN_CONTEXT, run_id) for run_id in run_ids)
    return {artifact.id for context in contexts for artifact in store.client.get_artifacts_by_context(context.id)}


def _spans(records: Iterable[Run], store: Store) -> dict[int, str]:
    """The folders of the spans' own artifacts that these runs made or used, by id. A run that failed has some too."""
    contexts = (store.context(runs.RUN_CONTEXT, run.run_id) for run in records if value_at(run.config, "data.window"))
    artifacts = (one for context in contexts for one in store.client.get_artifacts_by_context(context.id))
    return {one.id: one.uri for one in artifacts if properties.SPAN_NAME in one.custom_properties}


def _may_go(artifact: Any, folder: str, store: Store) -> bool:
    """A PushedModel artifact holds a copy of what was pushed, wherever that went."""
    is_pushed = "pushed" in artifact.custom_properties and artifact.custom_properties["pushed"].int_value
    return artifact.state != artifact.DELETED and store.holds(folder) and not is_pushed


def _mark(artifacts: list[Any], state: str, store: Store) -> None:
    for artifact in artifacts:
        artifact.state = getattr(artifact, state)
    store.client.put_artifacts(artifacts)


def _withdraw(artifacts: list[Any], ended: set[str], store: Store) -> list[Any]:
    """Takes artifacts out of the cache, except those claimed by a run that had not `ended` when they were chosen."""
    _mark(artifacts, "MARKED_FOR_DELETION", store)
    claimed = _claimed({run.run_id for run in runs.list_runs(store)} - ended, store)
    _mark([artifact for artifact in artifacts if artifact.id in claimed], "LIVE", store)
    return [artifact for artifact in artifacts if artifact.id not in claimed]
