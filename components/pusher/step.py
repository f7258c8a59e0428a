"""The whole Pusher step: copies a SavedModel and its weights into a folder of numbered versions, once."""

import os
from collections.abc import Callable, Mapping, Sequence

from ..formats.pushed import (
    SAVED_MODEL_FILE,
    WEIGHTS_FOLDER,
    PushedVersion,
    PushMarker,
    find_serving_version,
    list_versions,
    version_folders,
)
from ..storage import files
from ..storage.scratch import scratch_folder
from .publishing import finish_killed_pushes as finish_killed_pushes
from .publishing import publish


def _model_files(folder: str) -> dict[str, str]:
    """A SavedModel's paths by name, without what a version adds. The graph is last: no loader starts without it."""
    paths = files.by_name(folder)
    names = sorted(paths, key=lambda name: name == SAVED_MODEL_FILE)
    added = (PushMarker.FILE, f"{WEIGHTS_FOLDER}/")
    return {name: paths[name] for name in names if not name.startswith(added)}


def copy_model(source: str, target: str) -> None:
    """Copies the SavedModel in the folder `source`, without its marker and its weights if it is a pushed version."""
    for name, path in _model_files(source).items():
        files.copy(path, os.path.join(target, name))


def push(
    source: str,
    marker: PushMarker,
    destination: str,
    yields_to: Callable[[PushedVersion], object] | None = None,
    weights: Mapping[str, str] | None = None,
) -> tuple[int | None, bool]:
    """Pushes the SavedModel in `source`. Returns the number of the version that holds it, and whether that is new.

    There is none if `yields_to` is true for the version that is serving, or if a person has taken the model out of
    service and its version has since been deleted. `weights` has the paths of the exported weights' files, by name.
    """

    def find_blocking_version() -> PushedVersion | None:
        """The latest version that holds the model, or that withdrew it, or that it yields to."""
        latest_first = list_versions(destination)[::-1]
        for version in latest_first:
            if version.model == marker.model and version.is_whole():
                return version
        for version in latest_first:
            if version.decision and marker.model in version.decision.withdrawn:
                return version
        serving = next((version for version in latest_first if version.is_whole()), None)
        if serving and yields_to and yields_to(serving):
            return serving
        return None

    version, is_new = _add_version(source, marker, destination, find_blocking_version, weights or {})
    if version.model != marker.model:
        return None, False
    return version.number, is_new


def push_again(
    source: str,
    marker: PushMarker,
    destination: str,
    export_hashes: Sequence[dict[str, str]] = (),
    weights: Mapping[str, str] | None = None,
) -> tuple[PushedVersion, bool]:
    """For rollback and promote: makes the model the highest version, unless an intact copy is that already.

    A copy is intact if its files' SHA-256, by name, equal one of `export_hashes`: a model that was trained twice has
    two exports. With none given, only the files' sizes are checked. Returns the version, and whether it is new.
    """

    def find_intact_highest() -> PushedVersion | None:
        version = find_serving_version(destination)
        if not version or version.model != marker.model or version.number != max(version_folders(destination)):
            return None
        if export_hashes:
            hashes = {name: files.sha256(path) for name, path in _model_files(version.folder).items()}
            if hashes not in export_hashes:
                return None
        return version

    return _add_version(source, marker, destination, find_intact_highest, weights or {})


def _add_version(
    source: str,
    marker: PushMarker,
    destination: str,
    find_blocking: Callable[[], PushedVersion | None],
    weights: Mapping[str, str],
) -> tuple[PushedVersion, bool]:
    """Adds a version, unless `find_blocking` gives one. Returns either of the two, and whether it is the new one.

    `find_blocking` is called again whenever another push gets in the way.
    """
    finish_killed_pushes(destination)
    with scratch_folder(destination) as draft:
        is_drafted = False
        while True:
            last = max(version_folders(destination), default=0)
            blocking = find_blocking()
            if blocking:
                return blocking, False
            if not is_drafted:
                _write_draft(source, weights, marker, draft)
                is_drafted = True
            number = publish(draft, destination, last)
            if number:
                return PushedVersion(number, os.path.join(destination, str(number)), marker), True


def _write_draft(source: str, weights: Mapping[str, str], marker: PushMarker, draft: str) -> None:
    """Fills the folder `draft` with a whole version, and lists its files in the `marker`."""
    model = _model_files(source)
    paths = {f"{WEIGHTS_FOLDER}/{name}": path for name, path in weights.items()} | model
    marker.sizes = {name: files.size(path) for name, path in model.items()}

    def copy_and_hash(name: str) -> str:
        files.copy(paths[name], os.path.join(draft, name))
        return files.sha256(paths[name])

    marker.hashes = dict(zip(paths, files.parallel_map(copy_and_hash, list(paths), draft), strict=True))
    marker.save(draft)
