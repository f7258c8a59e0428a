"""`rowmill rollback` and `rowmill promote`: push a run's model as the next version, so that TF Serving follows."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest
from ...components.formats.pushed import ManualPush, PushedVersion, PushMarker, list_versions, read_training_history
from ...components.inference.signatures import SAVED_MODEL_FOLDER
from ...components.pusher.step import copy_model, push_again
from ...components.storage import files, outputs
from ...components.storage.scratch import temporary_folder
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ..running import folder_permissions, recovery
from ..store import runs, serving
from ..store.record import Run, now
from ..store.root import Store, string_property
from ..store.serving import Push, PushFields, ServingHistory

ManualPushKind = Literal["rollback", "promotion"]
Root = str | os.PathLike[str] | None
_MOST_REASON = 1000


class ManualPushResult(TypedDict):
    serving: PushFields
    replaced: PushFields | None
    changed: bool  # False if that model was serving already.
    warnings: list[str]


@dataclass(frozen=True)
class _Choice:
    """The model to serve, and the history that it joins."""

    history: ServingHistory
    model: str  # Its content hash.
    run_id: str
    run: Run | None  # None if only the serving folder knows the model.

    @classmethod
    def of_push(cls, push: Push, history: ServingHistory, store: Store) -> "_Choice":
        return cls(history, push.model, push.run_id, runs.run_of(push, store))

    def versions(self) -> list[PushedVersion]:
        """The whole versions that hold the model, in any folder that it was pushed to."""
        pushes = [push for push in self.history.pushes if push.model == self.model]
        destinations = dict.fromkeys([self.history.destination, *(push.destination for push in pushes)])
        every = (version for destination in destinations for version in list_versions(destination))
        return [version for version in every if version.model == self.model and version.is_whole()]


def rollback(
    run: str | Run | None = None, root: Root = None, reason: str = "", name: str | None = None
) -> ManualPushResult:
    """Serves the model of `run` again, by default the one that served before. Raises `RowmillError`."""
    return push_manually("rollback", run.run_id if isinstance(run, Run) else run, _store(run, root), reason, name)


def promote(run: str | Run, root: Root = None, reason: str = "", name: str | None = None) -> ManualPushResult:
    """Serves the model of `run`, even if a gate has refused it. Raises `RowmillError`."""
    return push_manually("promotion", run.run_id if isinstance(run, Run) else run, _store(run, root), reason, name)


def _store(run: str | Run | None, root: Root) -> Store:
    return Store(root or (run.root if isinstance(run, Run) else None))


def push_manually(
    kind: ManualPushKind, given: str | None, store: Store, reason: str, name: str | None, destination: str | None = None
) -> ManualPushResult:
    """`destination` is the serving folder, if it is not the one that the name last pushed to."""
    if len(reason) > _MOST_REASON:
        raise ConfigError(f"The reason has {len(reason):,} characters. Shorten it to {_MOST_REASON:,}.")
    reason = reason.encode(errors="backslashreplace").decode()  # An argument may be in any encoding.
    has_runs = bool(runs.stored_summaries(store))
    if has_runs:
        if not store.root_id:
            raise ConfigError(
                f"{store.root} is not a root of this store. "
                "Give the root with --root, on a machine that can write to it."
            )
        recovery.prepare_root(store)
    with events.gathered_notes() as notes, temporary_folder() as scratch:
        choice = _chosen(kind, given, name, destination, store)
        history = choice.history
        outputs.check_folder(history.destination, "Give another folder with --set export.path=DIR.")
        if has_runs:
            serving.save_decisions(history.pushes, store)
        if history.doubt:
            events.warn(history.doubt)
        source, exports = _fetch(choice, os.path.join(scratch, "model"), store)
        if choice.run:
            _warn_of_lost_weights(choice.run)
            folder_permissions.make_serving_folder(
                history.destination, list(filter(os.path.exists, [choice.run.folder]))
            )
        withdrawn = _withdrawn(kind, choice.model, history)
        decision = ManualPush(kind=kind, run_id=choice.run_id, time=now(), reason=reason, withdrawn=withdrawn)
        version, is_new = push_again(source, _mark(choice, decision), history.destination, exports)
        if is_new:
            push = Push.decided(version, history.name)
            if has_runs:
                serving.save_decisions([push], store)
        else:
            push = runs.serving_push(runs.serving_history(history.name, store, history.destination))
    return {
        "serving": push.fields(is_serving=True),
        "replaced": history.serving.fields(is_serving=False) if is_new and history.serving else None,
        "changed": is_new,
        "warnings": [note.text for note in notes if note.warning],
    }


def _chosen(kind: ManualPushKind, given: str | None, name: str | None, folder: str | None, store: Store) -> _Choice:
    if given is not None:
        return _in_folder_only(runs.qualify_reference(given, name), folder, store) or _of_run(
            kind, given, name, folder, store
        )
    history = runs.serving_history(runs.serving_name(name, folder, store), store, folder)
    if not history.previous:
        since = f" before version {history.serving.number}" if history.serving else ""
        raise ConfigError(
            f"No other model of {history.name} is left that served from {history.destination}{since}. "
            + (history.doubt or "Name a run: `rowmill runs` lists them.")
        )
    return _Choice.of_push(history.previous, history, store)


def _in_folder_only(given: str, folder: str | None, store: Store) -> _Choice | None:
    """The version of a run that the store lacks, if `given` starts its id and no other."""
    name, start = runs.split_reference(given)
    if start in ("latest", *runs.ROLES) or any(run.run_id.startswith(start) for run in runs.stored_summaries(store)):
        return None
    with contextlib.suppress(ConfigError):  # The search among the runs words the error.
        history = runs.serving_history(runs.serving_name(name, folder, store), store, folder)
        pushes = [push for push in history.pushes if push.run_id.startswith(start)]
        if len({push.run_id for push in pushes}) == 1:
            return _Choice.of_push(pushes[-1], history, store)
    return None


def _of_run(kind: ManualPushKind, given: str, name: str | None, folder: str | None, store: Store) -> _Choice:
    run = runs.find_run(runs.qualify_reference(given, name), store, lambda run: not run.reproduction_of)
    if run.reproduction:
        raise ConfigError(f"Run {run.run_id} is a reproduction. Give its original, {run.reproduction['of']}.")
    if run.root_id != store.root_id:
        raise ConfigError(f"Run {run.run_id} belongs to another root. Give that with --root {run.root}.")
    if "model" not in run.outputs:
        remedy = " ".join(run.reasons) or "Give another run."
        raise ConfigError(f"Run {run.run_id} made no model: its status is {run.status}. {remedy}")
    history = runs.serving_history(run.name, store, folder)
    if kind == "promotion" and not folder and not any(push.time > run.started for push in history.pushes):
        history = runs.serving_history(run.name, store, serving.destination_of(run))  # Its config is the latest word.
    has_served = any(push.model == run.outputs["model"]["content_hash"] for push in history.pushes)
    if kind == "rollback" and not (has_served or (run.status == "succeeded" and run.evaluation.get("blessed"))):
        raise ConfigError(
            f"The model of run {run.run_id} has never served, and was not blessed. "
            f"`rowmill promote {run.run_id}` serves it all the same."
        )
    runs.warn_unless_blessed(run)
    return _Choice(history, run.outputs["model"]["content_hash"], run.run_id, run)


def _withdrawn(kind: ManualPushKind, model: str, history: ServingHistory) -> list[str]:
    """The serving model; and for a rollback, all that came after the one that it goes back to."""
    standing = [push.model for push in history.standing()]
    if kind == "rollback" and model in standing:
        return standing[standing.index(model) + 1 :]
    return [history.serving.model] if history.serving and history.serving.model != model else []


def _mark(choice: _Choice, decision: ManualPush) -> PushMarker:
    """The new version's. What the run cannot tell is taken from the model's earlier versions."""
    mark = PushMarker(model=choice.model, decision=decision)
    if run := choice.run:
        mark.name = run.name
        if "blessing" in run.outputs:
            mark.experience = read_training_history(run.outputs["blessing"]["uri"])
    for earlier in filter(None, (version.mark for version in choice.versions())):
        mark.name = mark.name or earlier.name
        mark.experience = mark.experience or earlier.experience
    return mark


def _copies(choice: _Choice, artifacts: list[Any], store: Store) -> Iterator[str]:
    """The folders that may hold the SavedModel. `gc` frees only the first kind."""
    yield from (os.path.join(artifact.uri, SAVED_MODEL_FOLDER) for artifact in artifacts)
    pushed = store.client.get_artifacts_by_type("PushedModel")
    yield from (artifact.uri for artifact in pushed if string_property(artifact, properties.SUBJECT) == choice.model)
    yield from (version.folder for version in choice.versions())


def _served_hashes(artifact: Any) -> dict[str, str]:
    hashes = ArtifactManifest.parse(string_property(artifact, properties.MANIFEST)).hashes
    return {
        name.removeprefix(f"{SAVED_MODEL_FOLDER}/"): one
        for name, one in hashes.items()
        if name.startswith(f"{SAVED_MODEL_FOLDER}/")
    }


def _fetch(choice: _Choice, target: str, store: Store) -> tuple[str, list[dict[str, str]]]:
    """A folder with the SavedModel to push, and the files' hashes of each export of it that the store knows.

    A run's model is copied to `target`, from wherever it still has the bytes that a Trainer wrote.
    """
    if not (run := choice.run):
        if not (holding := choice.versions()):
            raise DataError(f"No whole version of run {choice.run_id} is left. Name another run.")
        return holding[-1].folder, []
    artifacts = serving.trained_models(store.client).get(choice.model, [])
    exports = list(filter(None, map(_served_hashes, artifacts)))
    for folder in _copies(choice, artifacts, store):
        copy_model(folder, target)
        if ArtifactManifest.of(target).hashes in exports:
            return target, exports
        files.remove(target)
    raise DataError(
        f"The model of run {run.run_id} was {'freed' if run.freed else 'deleted or changed'}, and no whole copy is "
        f"left. `rowmill reproduce {run.run_id}` makes it again."
    )


def _warn_of_lost_weights(run: Run) -> None:
    if "weights" in run.paths and not files.exists(run.paths["weights"]):
        events.warn(
            f"The weights of run {run.run_id} are gone. If train.start_from needs them, "
            f"`rowmill reproduce {run.run_id}` makes them again."
        )
