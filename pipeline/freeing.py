"""`rowmill gc`: frees the files of old runs, and leaves their records."""

import datetime
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..components import files, properties
from ..components.errors import ConfigError, counted
from . import checkpoints, recovery, runs
from .runs import Summary
from .screen import aligned
from .store import Store, text_of

_KEEP = 10
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def free_runs(
    store: Store, keep: int | None, older_than: str | None, name: str | None, dry_run: bool
) -> dict[str, Any]:
    """Returns what `--json` prints. A run is freed only if each rule that is given lets it go."""
    cutoff = _cutoff(older_than) if older_than else None
    if not runs.stored_summaries(store):
        raise runs.no_run(store)
    if not store.root_id:
        raise ConfigError(f"{store.root} is not a root of this store. Give the root with --root.")
    if not dry_run:
        recovery.prepare(store)
    everything = runs.summaries(store)
    own = [run for run in everything if run.root_id == store.root_id and name in (None, run.name)]
    if not own:
        raise ConfigError(f"{store.root} holds no run named {name}. `rowmill runs` lists the names.")
    old = {run.run_id: runs.load_run(run.run_id, store) for run in _old(own, keep, cutoff)}
    kept = [runs.load_run(run.run_id, store) for run in everything if run.run_id not in old and not run.freed]
    uris = {output["artifact_id"]: output["uri"] for run in old.values() for output in run.outputs.values()}
    needed = _needed(kept, uris) | _in_use(everything, store) | _baselines(everything, store)
    artifacts = [
        artifact
        for artifact in _by_id(store, uris.keys() - needed)
        if artifact.state != artifact.DELETED and store.holds(uris[artifact.id]) and not _is_pushed(artifact)
    ]
    if not dry_run:
        artifacts = _withdraw(artifacts, {run.run_id for run in everything if run.status != "running"}, store)
    left = [folder for folder, owner in checkpoints.owners(store).items() if owner in old and store.holds(folder)]
    sizes = {folder: _size(folder) for folder in (*(uris[artifact.id] for artifact in artifacts), *left)}
    sizes = {folder: size for folder, size in sizes.items() if size or folder not in left}
    freed = {artifact.id for artifact in artifacts}
    touched = [
        run for run in old.values() if not run.freed or freed & {one["artifact_id"] for one in run.outputs.values()}
    ]
    if not dry_run:
        for folder in sizes:
            files.remove(folder)
        _mark([artifact for artifact in artifacts if not files.walk(uris[artifact.id])], "DELETED", store)
        for run in touched:
            run.freed = runs.now()
            runs.save_run(run, store)
        if stuck := next((folder for folder in sizes if files.walk(folder)), None):
            raise PermissionError(13, "It could not be removed", stuck)
    return {
        "dry_run": dry_run,
        "runs": [run.run_id for run in touched],
        "kept_runs": [run.run_id for run in kept],
        "freed": [{"path": folder, "bytes": size} for folder, size in sizes.items()],
        "bytes": sum(sizes.values()),
    }


def _cutoff(age: str) -> datetime.datetime:
    if not (found := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) *([smhdw])", age)):
        raise ConfigError(f"--older-than {age}: give a number and one of s, m, h, d and w, such as 30d.")
    return datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(**{_UNITS[found[2]]: float(found[1])})


def _old(own: Sequence[Summary], keep: int | None, cutoff: datetime.datetime | None) -> list[Summary]:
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


def _needed(kept: Sequence[runs.Run], uris: Mapping[int, str]) -> set[int]:
    """What kept runs have among their outputs, and any artifact that holds a file which they read."""
    read = {file["path"] for run in kept for file in run.inputs}
    read |= {file["reference"] for run in kept for file in run.attached.values()}
    read |= {path for run in kept if (path := run.config.get("data", {}).get("path"))}
    shared = {output["artifact_id"] for run in kept for output in run.outputs.values()}
    return shared | {one for one, uri in uris.items() if any(f"{path}/".startswith(uri + "/") for path in read)}


def _in_use(everything: Sequence[Summary], store: Store) -> set[int]:
    live = (store.context(runs.CONTEXT, run.run_id) for run in everything if run.status == "running")
    return {artifact.id for context in live for artifact in store.client.get_artifacts_by_context(context.id)}


def _baselines(everything: Sequence[Summary], store: Store) -> set[int]:
    """What the next run of each name is compared with: the last blessed model, and the last statistics that passed.

    If the last blessed run took its model from the cache, the last one to be trained is another, and both are kept.
    """
    needed: set[int] = set()
    newest: dict[tuple[str, str], int] = {}
    for summary in (summary for summary in reversed(everything) if not summary.reproduction_of):
        outputs = runs.load_run(summary.run_id, store).outputs
        for gate, judged in (("blessing", ("model", "weights")), ("anomalies", ("statistics", "schema"))):
            if gate not in outputs:
                continue
            order = outputs["model"]["artifact_id"] if gate == "blessing" else 0
            if order <= newest.get((summary.name, gate), -1):
                continue
            (verdict,) = _by_id(store, [outputs[gate]["artifact_id"]])
            if not text_of(verdict, properties.REFUSAL) and (
                gate != "blessing" or verdict.custom_properties["blessed"].int_value
            ):
                newest[summary.name, gate] = order
                needed |= {outputs[key]["artifact_id"] for key in (gate, *judged) if key in outputs}
    return needed


def _is_pushed(artifact: Any) -> bool:
    """A PushedModel artifact holds a copy of what was pushed, wherever that went."""
    return "pushed" in artifact.custom_properties and bool(artifact.custom_properties["pushed"].int_value)


def _by_id(store: Store, ids: Iterable[int]) -> list[Any]:
    return store.client.get_artifacts_by_id(listed) if (listed := sorted(ids)) else []


def _mark(artifacts: list[Any], state: str, store: Store) -> None:
    for artifact in artifacts:
        artifact.state = getattr(artifact, state)
    store.client.put_artifacts(artifacts)


def _withdraw(artifacts: list[Any], ended: set[str], store: Store) -> list[Any]:
    """Takes artifacts out of the cache, except those claimed by a run that had not `ended` when they were chosen."""
    _mark(artifacts, "MARKED_FOR_DELETION", store)
    since = [store.context(runs.CONTEXT, run.run_id) for run in runs.summaries(store) if run.run_id not in ended]
    claimed = {artifact.id for context in since for artifact in store.client.get_artifacts_by_context(context.id)}
    _mark([artifact for artifact in artifacts if artifact.id in claimed], "LIVE", store)
    return [artifact for artifact in artifacts if artifact.id not in claimed]


def _size(folder: str) -> int:
    return sum(files.size(path) for path in files.walk(folder) if not os.path.islink(path))


def freeing_lines(found: Mapping[str, Any]) -> list[str]:
    kept = f"{counted(len(found['kept_runs']), 'run')} kept"
    if not found["freed"]:
        return [f"Nothing to free; {kept}."]
    verb = "Would free" if found["dry_run"] else "Freed"
    rows = [(files.amount(folder["bytes"]), folder["path"]) for folder in found["freed"]]
    return [*aligned(rows), f"{verb} {files.amount(found['bytes'])} of {counted(len(found['runs']), 'run')}; {kept}."]
