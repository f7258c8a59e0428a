"""Reads a name's serving history from the store and from the serving folder.

A push's record is its `PushedModel` artifact, and that of a rollback or a promotion is a context of its own. Either is
written after the version, so a kill may lose it. The serving folder has the last word: a version's marker makes up for
a lost record or a lost store, and a record whose version is gone is not serving.
"""

import os
from collections.abc import Sequence
from typing import Any

from ...components.executors import properties
from ...components.executors.manifests import fingerprint, hashes_below
from ...components.formats.pushed import (
    SAVED_MODEL_FILE,
    PushedVersion,
    find_serving_version,
    list_versions,
    version_folders,
)
from ...components.inference.signatures import SAVED_MODEL_FOLDER
from ...components.storage import files
from .pushes import Push, ServingHistory
from .record import Run, RunSummary, iso_timestamp
from .root import Store, manifest_of, string_property
from .runs import load_run, runs_named

_MANUAL_PUSH_CONTEXT = "rowmill_decision"


def serving_history(
    name: str, store: Store, destination: str | None = None, summaries: Sequence[RunSummary] | None = None
) -> ServingHistory:
    """What this name has served, and what it serves from `destination`: by default the folder it last pushed to.

    `summaries` are those of the store's runs, if the caller has them already.
    """
    named = runs_named(name, store, summaries)
    trained = [run for run in named if "model" in run.paths]
    pushes = recorded_pushes(store, trained)
    if destination:
        folders = [files.absolute(destination)]
    else:
        folders = _likely_destinations(name, store, trained or named, pushes)
    if trained and not _is_mounted(trained[-1].root, folders[-1]):
        return ServingHistory(name, folders[-1], pushes, serving=next(reversed(pushes), None))
    for folder in dict.fromkeys(folders):
        unrecorded = _unrecorded_versions(folder, pushes)
        if unrecorded:
            pushes += _pushes_from_markers(unrecorded, name, trained, store)
    pushes.sort(key=lambda push: push.time)
    if pushes and not destination:
        return _history_in(pushes[-1].destination, name, pushes)
    return _history_in(folders[0], name, pushes)


def serving_history_for_display(
    name: str, store: Store, summaries: Sequence[RunSummary] | None = None
) -> ServingHistory:
    """As `serving_history`, but if the serving folder cannot be read, the recorded pushes and a warning."""
    try:
        return serving_history(name, store, summaries=summaries)
    except Exception as error:  # Each file system has its own.
        why = type(error).__name__
        if isinstance(error, OSError) and error.strerror:
            why = error.strerror
        warning = f"The serving folder of {name} cannot be read here ({why}), so what is serving is not known."
        return ServingHistory(name, "", recorded_pushes(store, runs_named(name, store, summaries)), warning=warning)


def destination_of(run: Run) -> str:
    """The serving folder that the run's config names."""
    return files.absolute(run.setting("export.path") or os.path.join(run.root, run.name, "serving"))


def recorded_pushes(store: Store, runs: Sequence[RunSummary]) -> list[Push]:
    """What the store alone knows of these runs' versions, the oldest first."""
    if not runs:
        return []
    runs_by_id = {run.run_id: run for run in runs}
    pushes = []
    for push in map(Push.parse, store.texts(_MANUAL_PUSH_CONTEXT, _MANUAL_PUSH_CONTEXT).values()):
        if push.run_id not in runs_by_id:
            continue
        if files.is_local(push.folder):
            push.folder = os.path.join(runs_by_id[push.run_id].root, push.folder)
        pushes.append(push)
    seen = {(push.folder, push.model) for push in pushes}
    for artifact in sorted(store.client.get_artifacts_by_type("PushedModel"), key=lambda artifact: artifact.id):
        run = runs_by_id.get(string_property(artifact, "run_id"))
        model = string_property(artifact, properties.SUBJECT)
        if not run or not model:
            continue
        folder = run.paths.get("pushed")
        if folder and (folder, model) not in seen:
            seen.add((folder, model))
            pusher = runs_by_id.get(string_property(artifact, properties.PUSHED_BY), run)
            seconds = artifact.create_time_since_epoch / 1000
            pushes.append(_push_by_pusher(run.name, pusher.run_id, folder, model, seconds))
    return sorted(pushes, key=lambda push: push.time)


def save_manual_pushes(pushes: Sequence[Push], store: Store) -> None:
    """Records the rollbacks and promotions among `pushes` that the store lacks."""
    stored_keys = store.texts(_MANUAL_PUSH_CONTEXT, _MANUAL_PUSH_CONTEXT)
    for push in pushes:
        key = fingerprint([push.run_id, push.time, push.number])
        if push.kind == "push" or key in stored_keys:
            continue
        relative = push.model_copy(update={"folder": push.folder.removeprefix(store.root + "/")})
        store.save_text(_MANUAL_PUSH_CONTEXT, key, _MANUAL_PUSH_CONTEXT, relative.text())


def pushed_models(destination: str) -> list[str]:
    """The content hashes of the models that Pusher will not push there again, the serving one last.

    That one is "" if Rowmill did not push it. There are none if nothing is serving.
    """
    serving = find_serving_version(destination)
    if not serving:
        return []
    models: list[str] = []
    for version in list_versions(destination):
        if version.number > serving.number:
            continue
        if version.decision:
            models += [model for model in version.decision.withdrawn if model not in models]
        models.append(version.model)
    return models


def trained_models(client: Any) -> dict[str, list[Any]]:
    """The Model artifacts that steps have made, freed or not, by content hash."""
    models: dict[str, list[Any]] = {}
    for artifact in client.get_artifacts_by_type("Model"):
        content_hash = string_property(artifact, properties.CONTENT_HASH)
        if content_hash and properties.IMPORTED not in artifact.custom_properties:
            models.setdefault(content_hash, []).append(artifact)
    return models


def export_hashes(artifacts: Sequence[Any]) -> list[dict[str, str]]:
    """For each of these Model artifacts that lists any, the hashes of its SavedModel's files, by name."""
    exports = [hashes_below(SAVED_MODEL_FOLDER, manifest_of(artifact).hashes) for artifact in artifacts]
    return [hashes for hashes in exports if hashes]


def name_of_version(version: PushedVersion, artifacts: Sequence[Any]) -> str | None:
    """The name that a version belongs to, by its marker or else by its model's `artifacts`. None if neither says."""
    if version.name or not artifacts:
        return version.name
    _root, name, _step, _output, _execution = artifacts[0].uri.rsplit("/", 4)
    return name


def _likely_destinations(name: str, store: Store, runs: Sequence[RunSummary], pushes: Sequence[Push]) -> list[str]:
    """The serving folder that the last of `runs` was configured with, and then that of the last of `pushes`, if any."""
    folders = [store.path(name, "serving")]
    if runs:
        folders = [destination_of(load_run(runs[-1].run_id, store))]
    if pushes:
        folders.append(pushes[-1].destination)
    return folders


def _is_mounted(root: str, destination: str) -> bool:
    """False if neither folder is to be seen here. A cluster's store may be read from a machine without its volume."""
    if not files.is_local(root) or not files.is_local(destination):
        return True
    return os.path.exists(root) or os.path.exists(destination)


def _history_in(destination: str, name: str, pushes: list[Push]) -> ServingHistory:
    """The history of `pushes`, with what the folder `destination` is serving now."""
    history = ServingHistory(name, destination, pushes)
    version = find_serving_version(destination)
    serving_number = 0
    if version:
        serving_number = version.number
        history.serving = _push_of_version(version, pushes)
    highest_number = max(version_folders(destination), default=0)
    if highest_number > serving_number:
        history.warning = (
            f"{os.path.join(destination, str(highest_number))} is not whole, and TF Serving cannot load it. "
            "Unless a push is going on, remove it."
        )
    elif version and not history.serving:
        history.warning = f"{version.folder} is serving, and no run of {name} in this root pushed it."
        if version.name:
            history.warning += f" It belongs to the name {version.name}."
    return history


def _push_of_version(version: PushedVersion, pushes: Sequence[Push]) -> Push | None:
    """The one of `pushes` that wrote the version as it is now. A deleted version's number may have been used again."""
    for push in pushes:
        if push.folder != version.folder or push.model != version.model:
            continue
        if version.decision and push.time == version.decision.time:
            return push
        if not version.decision and push.kind == "push":
            return push
    return None


def _unrecorded_versions(destination: str, pushes: Sequence[Push]) -> list[PushedVersion]:
    """The complete versions that have a marker, and are none of `pushes`."""
    recorded = {push.folder for push in pushes}
    versions = [PushedVersion.at(folder) for folder in version_folders(destination).values() if folder not in recorded]
    serving = find_serving_version(destination)
    if serving and serving.folder in recorded and not _push_of_version(serving, pushes):  # Its number was used before.
        versions.append(serving)
    return [version for version in versions if version.mark and version.is_whole()]


def _pushes_from_markers(
    versions: Sequence[PushedVersion], name: str, runs: Sequence[RunSummary], store: Store
) -> list[Push]:
    """The pushes that these versions' markers describe, without those of other names. `runs` are those of `name`."""
    models = {}
    if store.exists:
        models = trained_models(store.client)
    pushes = []
    for version in versions:
        artifacts = models.get(version.model, [])
        run_id = _id_of_training_run(artifacts, runs)
        if not run_id and name_of_version(version, artifacts) not in (None, name):
            continue
        if version.decision:
            pushes.append(Push.of_manual(version, name))
            continue
        if any(run.run_id == version.run_id for run in runs):
            run_id = version.run_id
        seconds = files.modified(os.path.join(version.folder, SAVED_MODEL_FILE))
        pushes.append(_push_by_pusher(name, run_id or version.run_id or "", version.folder, version.model, seconds))
    return pushes


def _push_by_pusher(name: str, run_id: str, folder: str, model: str, seconds: float) -> Push:
    number = int(os.path.basename(folder))
    time = iso_timestamp(seconds)
    return Push(kind="push", name=name, number=number, folder=folder, model=model, run_id=run_id, time=time)


def _id_of_training_run(artifacts: Sequence[Any], runs: Sequence[RunSummary]) -> str | None:
    """The run that made one of these Model artifacts. One that did not end comes first: it may have died pushing."""
    artifact_paths = [os.path.join(artifact.uri, SAVED_MODEL_FOLDER) for artifact in artifacts]
    matches = []
    for run in runs:
        # Only the part below the root is compared: a run's path follows a moved root before the artifact's does.
        below_root = run.paths.get("model", "").removeprefix(run.root)
        if below_root and any(path.endswith(below_root) for path in artifact_paths):
            matches.append(run)
    if not matches:
        return None
    unfinished = [run for run in matches if run.status not in ("succeeded", "rejected")]
    return (unfinished or matches)[0].run_id
