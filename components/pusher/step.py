"""The whole Pusher step: copies a SavedModel into a folder of numbered versions, once."""

import functools
import os
from collections.abc import Callable, Sequence

from ..formats.pushed import GRAPH, ManualPush, Pushed, Version, served, version_folders, versions
from ..system import files
from .publishing import publish


def model_files(folder: str) -> dict[str, str]:
    """Those of a SavedModel by name, without a version's mark. The graph is last: no loader starts without it."""
    found = sorted(files.by_name(folder).items(), key=lambda file: file[0] == GRAPH)
    return {name: path for name, path in found if name != Pushed.FILE}


def copy_model(source: str, target: str) -> None:
    for name, path in model_files(source).items():
        files.copy(path, os.path.join(target, name))


def push(source: str, model_hash: str, destination: str, run_id: str = "") -> tuple[int | None, bool]:
    """Returns the version that holds the model, and whether it is new.

    There is none if a person has taken the model out of service and its version has since been deleted.
    """

    def earlier() -> Version | None:
        """The latest version that holds the model or, failing that, that withdrew it."""
        found = versions(destination)[::-1]
        holding = (one for one in found if one.model == model_hash and one.is_whole())
        withdrawing = (one for one in found if one.decision and model_hash in one.decision.withdrawn)
        return next(holding, None) or next(withdrawing, None)

    version, is_new = _add(source, Pushed(model=model_hash, run_id=run_id or None), destination, earlier)
    return version.number if version.model == model_hash else None, is_new


def push_again(
    source: str, model_hash: str, destination: str, decision: ManualPush, sound: Sequence[dict[str, str]] = ()
) -> tuple[Version, bool]:
    """Makes the model the highest version, unless it is that already. Returns that version, and whether it is new.

    `sound` has the files' hashes of each export of the model. A version with the right sizes may yet be damaged.
    """

    def highest() -> Version | None:
        version = served(destination)
        is_highest = version and version.model == model_hash and version.number == max(version_folders(destination))
        if version and is_highest and sound:
            return (
                version
                if {name: files.sha256(path) for name, path in model_files(version.folder).items()} in sound
                else None
            )
        return version if is_highest else None

    return _add(source, Pushed(model=model_hash, decision=decision), destination, highest)


def _add(source: str, mark: Pushed, destination: str, enough: Callable[[], Version | None]) -> tuple[Version, bool]:
    """Adds a version unless there is one that is `enough`, which is asked again whenever another push comes between."""
    with files.scratch(destination) as scratch:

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
                return Version(number, os.path.join(destination, str(number)), mark), True
