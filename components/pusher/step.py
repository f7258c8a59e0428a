"""The whole Pusher step: copies a SavedModel into a folder of numbered versions, once."""

import functools
import os
from collections.abc import Callable, Sequence

from ..formats.pushed import (
    SAVED_MODEL_FILE,
    PushedVersion,
    PushMarker,
    find_serving_version,
    list_versions,
    version_folders,
)
from ..storage import files
from ..storage.scratch import scratch_folder
from .publishing import publish


def model_files(folder: str) -> dict[str, str]:
    """Those of a SavedModel by name, without a version's mark. The graph is last: no loader starts without it."""
    found = sorted(files.by_name(folder).items(), key=lambda file: file[0] == SAVED_MODEL_FILE)
    return {name: path for name, path in found if name != PushMarker.FILE}


def copy_model(source: str, target: str) -> None:
    for name, path in model_files(source).items():
        files.copy(path, os.path.join(target, name))


def push(
    source: str, mark: PushMarker, destination: str, yields_to: Callable[[PushedVersion], object] | None = None
) -> tuple[int | None, bool]:
    """Returns the version that holds the mark's model, and whether it is new.

    There is none if the model `yields_to` the version that is serving, or if a person has taken it out of service and
    its version has since been deleted.
    """

    def obviating() -> PushedVersion | None:
        """The latest version that holds the model, or that withdrew it, or that it yields to."""
        latest_first = list_versions(destination)[::-1]
        for version in latest_first:
            if version.model == mark.model and version.is_whole():
                return version
        for version in latest_first:
            if version.decision and mark.model in version.decision.withdrawn:
                return version
        serving = next((version for version in latest_first if version.is_whole()), None)
        return serving if serving and yields_to and yields_to(serving) else None

    version, is_new = _add(source, mark, destination, obviating)
    if version.model != mark.model:
        return None, False
    return version.number, is_new


def push_again(
    source: str, mark: PushMarker, destination: str, exports: Sequence[dict[str, str]] = ()
) -> tuple[PushedVersion, bool]:
    """Makes the model the highest version, unless it is that already. Returns that version, and whether it is new.

    `exports` has the files' hashes of each export of the model. A version with the right sizes may yet be damaged.
    """

    def highest() -> PushedVersion | None:
        version = find_serving_version(destination)
        if not version or version.model != mark.model or version.number != max(version_folders(destination)):
            return None
        if exports and {name: files.sha256(path) for name, path in model_files(version.folder).items()} not in exports:
            return None
        return version

    return _add(source, mark, destination, highest)


def _add(
    source: str, mark: PushMarker, destination: str, enough: Callable[[], PushedVersion | None]
) -> tuple[PushedVersion, bool]:
    """Adds a version unless there is one that is `enough`, which is asked again whenever another push comes between."""
    with scratch_folder(destination) as scratch:

        @functools.cache
        def draft() -> str:
            mark.sizes = {name: files.size(path) for name, path in model_files(source).items()}
            mark.save(scratch)
            copy_model(source, scratch)
            return scratch

        while True:
            last = max(version_folders(destination), default=0)
            if version := enough():
                return version, False
            if number := publish(draft(), destination, last):
                return PushedVersion(number, os.path.join(destination, str(number)), mark), True
