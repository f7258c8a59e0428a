"""`rowmill rollback` and `rowmill promote`: push a run's model as the next version, so that TF Serving follows."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest, hashes_below
from ...components.formats.pushed import (
    WEIGHTS_FOLDER,
    ManualPush,
    PushedVersion,
    PushMarker,
    list_versions,
    read_training_history,
)
from ...components.inference.signatures import SAVED_MODEL_FOLDER
from ...components.pusher.step import copy_model, push_again
from ...components.storage import files, outputs
from ...components.storage.scratch import temporary_folder
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ..config.references import KEYWORDS, matching_ids, qualify_reference, split_reference
from ..running import folder_permissions, recovery
from ..store import lookup, serving
from ..store.model_runs import warn_unless_blessed
from ..store.pushed_runs import pushed_record
from ..store.pushes import Push, PushFields, ServingHistory
from ..store.record import Run, now
from ..store.root import Store, manifest_of, string_property
from ..store.runs import stored_summaries

ManualPushKind = Literal["rollback", "promotion"]
Root = str | os.PathLike[str] | None
_MAX_REASON_CHARACTERS = 1000  # The reason is stored in the version's marker, which every run reads.


class ManualPushResult(TypedDict):
    """What `rollback` and `promote` return."""

    serving: PushFields
    replaced: PushFields | None
    changed: bool  # False if that model was serving already.
    warnings: list[str]


@dataclass(frozen=True)
class _ChosenModel:
    """The model to serve, and the history that it joins."""

    history: ServingHistory
    content_hash: str
    run_id: str
    run: Run | None  # None if only the serving folder knows the model.

    @classmethod
    def of_push(cls, push: Push, history: ServingHistory, store: Store) -> "_ChosenModel":
        return cls(history, push.model, push.run_id, lookup.run_of_push(push, store))

    def versions(self) -> list[PushedVersion]:
        """The complete versions that hold the model, in any folder that it was pushed to."""
        destinations = [self.history.destination]
        destinations += [push.destination for push in self.history.pushes if push.model == self.content_hash]
        versions = []
        for destination in dict.fromkeys(destinations):
            versions += list_versions(destination)
        return [version for version in versions if version.model == self.content_hash and version.is_whole()]


def rollback(
    run: str | Run | None = None, root: Root = None, reason: str = "", name: str | None = None
) -> ManualPushResult:
    """Serves the model of `run` again, by default the one that served before. Raises `RowmillError`."""
    return _push_run("rollback", run, root, reason, name)


def promote(run: str | Run, root: Root = None, reason: str = "", name: str | None = None) -> ManualPushResult:
    """Serves the model of `run`, even if a gate has refused it. Raises `RowmillError`."""
    return _push_run("promotion", run, root, reason, name)


def _push_run(
    kind: ManualPushKind, run: str | Run | None, root: Root, reason: str, name: str | None
) -> ManualPushResult:
    if isinstance(run, Run):
        return push_manually(kind, run.run_id, Store(root or run.root), reason, name)
    return push_manually(kind, run, Store(root), reason, name)


def push_manually(
    kind: ManualPushKind,
    reference: str | None,
    store: Store,
    reason: str,
    name: str | None,
    destination: str | None = None,
) -> ManualPushResult:
    """Pushes the model of the RUN `reference` as the next version. Without one, the model that served before.

    `destination` is the serving folder, if it is not the one that `name` last pushed to. The store may have no runs.
    """
    if len(reason) > _MAX_REASON_CHARACTERS:
        raise ConfigError(f"The reason has {len(reason):,} characters. Shorten it to {_MAX_REASON_CHARACTERS:,}.")
    reason = reason.encode(errors="backslashreplace").decode()  # An argument may be in any encoding.
    has_runs = bool(stored_summaries(store))
    if has_runs and not store.root_id:
        raise ConfigError(
            f"{store.root} is not a root of this store. Give the root with --root, on a machine that can write to it."
        )
    if has_runs:
        recovery.prepare_root(store)
    with events.gathered_notes() as notes:
        chosen = _choose_model(kind, reference, name, destination, store)
        history = chosen.history
        outputs.check_folder(history.destination, "Give another folder with --set export.path=DIR.")
        if has_runs:
            serving.save_manual_pushes(history.pushes, store)
        if history.warning:
            events.warn(history.warning)
        version, is_new = _push(kind, chosen, reason, store)
        if is_new:
            push = Push.of_manual(version, history.name)
            if has_runs:
                serving.save_manual_pushes([push], store)
        else:
            push = serving.serving_history(history.name, store, history.destination).require_serving()
    replaced = None
    if is_new and history.serving:
        replaced = history.serving.fields(is_serving=False)
    warnings = [note.text for note in notes if note.warning]
    return ManualPushResult(serving=push.fields(is_serving=True), replaced=replaced, changed=is_new, warnings=warnings)


def _choose_model(
    kind: ManualPushKind, reference: str | None, name: str | None, folder: str | None, store: Store
) -> _ChosenModel:
    if reference is not None:
        reference = qualify_reference(reference, name)
        return _model_without_run(reference, folder, store) or _model_of_run(kind, reference, folder, store)
    history = serving.serving_history(lookup.serving_name(name, folder, store), store, folder)
    if history.previous:
        return _ChosenModel.of_push(history.previous, history, store)
    problem = f"No other model of {history.name} is left that served from {history.destination}"
    if history.serving:
        problem += f" before version {history.serving.number}"
    advice = history.warning or "Name a run: `rowmill runs` lists them."
    raise ConfigError(f"{problem}. {advice}")


def _model_without_run(reference: str, folder: str | None, store: Store) -> _ChosenModel | None:
    """The pushed model of a run that the store lacks, if `reference` stands for that run's id and no other."""
    name, word = split_reference(reference)
    if word in KEYWORDS or lookup.matching_runs(word, store, stored_summaries(store)):
        return None
    with contextlib.suppress(ConfigError):  # The search among the runs, which follows, gives the better message.
        history = serving.serving_history(lookup.serving_name(name, folder, store), store, folder)
        pushes = {push.run_id: push for push in history.pushes}
        run_ids = matching_ids(word, pushes)
        if len(run_ids) == 1:
            return _ChosenModel.of_push(pushes[run_ids[0]], history, store)
    return None


def _model_of_run(kind: ManualPushKind, reference: str, folder: str | None, store: Store) -> _ChosenModel:
    """The model of a run in the store. A rollback takes only one that has served or was blessed."""
    run = lookup.find_run(reference, store, fits=lambda run: not run.reproduction_of)
    if run.reproduction:
        raise ConfigError(f"Run {run.run_id} is a reproduction. Give its original, {run.reproduction['of']}.")
    if run.root_id != store.root_id:
        raise ConfigError(f"Run {run.run_id} belongs to another root. Give that with --root {run.root}.")
    if "model" not in run.outputs:
        remedy = " ".join(run.reasons) or "Give another run."
        raise ConfigError(f"Run {run.run_id} made no model: its status is {run.status}. {remedy}")
    content_hash = run.outputs["model"]["content_hash"]
    history = serving.serving_history(run.name, store, folder)
    has_later_push = any(push.time > run.started for push in history.pushes)
    if kind == "promotion" and not folder and not has_later_push:  # The run's config then says where to push.
        history = serving.serving_history(run.name, store, serving.destination_of(run))
    has_served = any(push.model == content_hash for push in history.pushes)
    was_blessed = run.status == "succeeded" and run.evaluation.get("blessed")
    if kind == "rollback" and not has_served and not was_blessed:
        raise ConfigError(
            f"The model of run {run.run_id} has never served, and was not blessed. "
            f"`rowmill promote {run.run_id}` serves it all the same."
        )
    warn_unless_blessed(run)
    return _ChosenModel(history, content_hash, run.run_id, run)


def _push(kind: ManualPushKind, chosen: _ChosenModel, reason: str, store: Store) -> tuple[PushedVersion, bool]:
    """The version that serves the model afterwards, and whether it is new."""
    destination = chosen.history.destination
    with temporary_folder() as scratch:
        export_hashes = []
        if chosen.run:
            source = os.path.join(scratch, "model")
            export_hashes = _copy_intact_model(chosen, chosen.run, source, store)
            if os.path.exists(chosen.run.folder):  # It is as closed as the data was.
                folder_permissions.make_serving_folder(destination, [chosen.run.folder])
        else:
            versions = chosen.versions()
            if not versions:
                raise DataError(f"No whole version of run {chosen.run_id} is left. Name another run.")
            source = versions[-1].folder
        withdrawn = _withdrawn(kind, chosen.content_hash, chosen.history)
        manual_push = ManualPush(kind=kind, run_id=chosen.run_id, time=now(), reason=reason, withdrawn=withdrawn)
        weights = _intact_weights(chosen, store)
        return push_again(source, _new_marker(chosen, manual_push), destination, export_hashes, weights)


def _withdrawn(kind: ManualPushKind, model_hash: str, history: ServingHistory) -> list[str]:
    """The models that the push takes out of service: the serving one, or for a rollback all since its target."""
    stack = [push.model for push in history.rollback_stack()]
    if kind == "rollback" and model_hash in stack:
        return stack[stack.index(model_hash) + 1 :]
    if history.serving and history.serving.model != model_hash:
        return [history.serving.model]
    return []


def _new_marker(chosen: _ChosenModel, manual_push: ManualPush) -> PushMarker:
    """The new version's marker. What the run cannot tell is taken from the model's earlier versions."""
    marker = PushMarker(model=chosen.content_hash, decision=manual_push)
    if chosen.run:
        marker.name = chosen.run.name
        marker.record = pushed_record(chosen.run)
        if "blessing" in chosen.run.outputs:
            marker.experience = read_training_history(chosen.run.outputs["blessing"]["uri"])
    for version in chosen.versions():
        if version.mark:
            marker.name = marker.name or version.mark.name
            marker.experience = marker.experience or version.mark.experience
            marker.record = marker.record or version.mark.record
    return marker


def _copy_intact_model(chosen: _ChosenModel, run: Run, target: str, store: Store) -> list[dict[str, str]]:
    """Copies the SavedModel to `target`, from wherever it still has the bytes that a Trainer wrote.

    Returns the files' hashes, by name, of each export of the model that the store knows.
    """
    artifacts = serving.trained_models(store.client).get(chosen.content_hash, [])
    export_hashes = serving.export_hashes(artifacts)
    for folder in _possible_copies(chosen, artifacts, store):
        copy_model(folder, target)
        if ArtifactManifest.of(target).hashes in export_hashes:
            return export_hashes
        files.remove(target)
    fate = "deleted or changed"
    if run.freed:
        fate = "freed"
    raise DataError(
        f"The model of run {run.run_id} was {fate}, and no whole copy is left. "
        f"`rowmill reproduce {run.run_id}` makes it again."
    )


def _possible_copies(chosen: _ChosenModel, artifacts: list[Any], store: Store) -> Iterator[str]:
    """The folders that may hold the SavedModel: the Trainer's, which `gc` frees, the Pusher's, and the versions."""
    for artifact in artifacts:
        yield os.path.join(artifact.uri, SAVED_MODEL_FOLDER)
    for artifact in store.client.get_artifacts_by_type("PushedModel"):
        if string_property(artifact, properties.SUBJECT) == chosen.content_hash:
            yield artifact.uri
    for version in chosen.versions():
        yield version.folder


def _intact_weights(chosen: _ChosenModel, store: Store) -> dict[str, str]:
    """The paths, by name, of the files of the model's weights, from wherever they are all as they were exported."""
    for folder, hashes in _possible_weights(chosen, store):
        paths = {name: path for name, path in files.by_name(folder).items() if name in hashes}
        if paths and {name: files.sha256(path) for name, path in paths.items()} == hashes:
            return paths
    if chosen.run and "weights" in chosen.run.paths:
        events.warn(
            f"The weights of run {chosen.run_id} are gone, so this version has none. If train.start_from needs them, "
            f"`rowmill reproduce {chosen.run_id}` makes them again."
        )
    return {}


def _possible_weights(chosen: _ChosenModel, store: Store) -> Iterator[tuple[str, dict[str, str]]]:
    """The folders that may hold the weights, each with its files' hashes: WeightsExporter's, and the versions'."""
    if chosen.run and "weights" in chosen.run.outputs:
        for artifact in store.client.get_artifacts_by_type("RowmillWeightsCsv"):
            if string_property(artifact, properties.CONTENT_HASH) == chosen.run.outputs["weights"]["content_hash"]:
                yield artifact.uri, manifest_of(artifact).hashes
    for version in chosen.versions():
        if version.mark:
            yield os.path.join(version.folder, WEIGHTS_FOLDER), hashes_below(WEIGHTS_FOLDER, version.mark.hashes)
