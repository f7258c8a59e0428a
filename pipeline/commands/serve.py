"""Finds what `rowmill serve` is to serve."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...components.formats.pushed import SAVED_MODEL_FILE, PushedVersion, version_folders
from ...components.storage import files
from ...components.system.errors import ConfigError

if TYPE_CHECKING:
    from ..store.root import Store


@dataclass(frozen=True)
class ServeTarget:
    """One SavedModel, or a serving folder to follow."""

    name: str  # In TF Serving's paths.
    folder: str
    follows: bool
    number: int | None = None  # Of the one SavedModel, as is the next.
    run_id: str | None = None
    run_ids: Mapping[str, str] = field(default_factory=dict)  # By model, for the versions whose marks do not say.


def find_target(
    given: str | None, name: str | None, store: Callable[[], "Store"], pushed_to: str | None = None
) -> ServeTarget:
    """`given` is a RUN, or a folder, for which no store is opened. With neither, `pushed_to` is followed."""
    if given and ("/" in given or (os.path.isdir(given) and (version_folders(given) or _is_model(given)))):
        return _in_folder(files.absolute(os.path.expanduser(given)).rstrip("/"), name)
    from ..store import runs

    opened = store()
    if not given:
        history = runs.serving_history(runs.serving_name(name, pushed_to, opened), opened, pushed_to)
        return ServeTarget(
            history.name, history.destination, True, run_ids={one.model: one.run_id for one in history.pushes}
        )
    run = runs.find_model_run(runs.qualify_reference(given, name), opened.root, opened.metadata)
    numbers = [push["version"] for push in runs.serving_history_for_display(run.name, opened).versions_of_run(run)]
    return ServeTarget(run.name, run.paths["model"], False, max(numbers, default=None), run.run_id)


def _is_model(folder: str) -> bool:
    return files.exists(os.path.join(folder, SAVED_MODEL_FILE))


def _in_folder(folder: str, name: str | None) -> ServeTarget:
    if not files.exists(folder):
        raise ConfigError(f"There is no folder {folder}. Give a RUN, or a folder of numbered versions.")
    is_version = _is_model(folder) and os.path.basename(folder).isdecimal()
    parts = [part for part in folder.split("/")[: -1 if is_version else None] if part not in ("", "serving")]
    name = name or (parts or ["model"])[-1]
    if is_version:
        return ServeTarget(name, folder, False, (version := PushedVersion.at(folder)).number, version.run_id)
    return ServeTarget(name, folder, not _is_model(folder))
