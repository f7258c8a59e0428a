"""Finds what `rowmill serve` is to serve."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...components.formats.pushed import SAVED_MODEL_FILE, PushedVersion, version_folders
from ...components.storage import files
from ...components.system.errors import ConfigError
from ..config.references import is_path, qualify_reference

if TYPE_CHECKING:
    from ..store.root import Store


@dataclass(frozen=True)
class ServeTarget:
    """One SavedModel, or a serving folder to follow."""

    name: str  # The model's, in TF Serving's paths.
    folder: str
    follows: bool  # Whether `folder` is a serving folder, whose new versions are loaded as they come.
    number: int | None = None  # The version of the one SavedModel.
    run_id: str | None = None  # The run that made the one SavedModel.
    run_ids: Mapping[tuple[int, str], str] = field(default_factory=dict)  # The store's, by version and model hash.

    def run_id_of(self, version: PushedVersion) -> str | None:
        """The run that `rowmill runs` names for a version. Not every marker names that one, or any."""
        return self.run_ids.get((version.number, version.model)) or version.run_id


def find_target(
    given: str | None, name: str | None, open_store: Callable[[], "Store"], pushed_to: str | None = None
) -> ServeTarget:
    """What to serve for `given`, which is a RUN or a folder. For a path, no store is opened.

    Without it, the serving folder `pushed_to` is followed, by default the one that `name` last pushed to.
    """
    from ..store.lookup import refuse_folder_that_is_tag, serving_name
    from ..store.model_runs import find_model_run
    from ..store.serving import serving_history, serving_history_for_display

    if given and is_path(given, _holds_versions):
        refuse_folder_that_is_tag(given, open_store)
        return _target_in_folder(files.absolute(os.path.expanduser(given)).rstrip("/"), name)
    store = open_store()
    if not given:
        history = serving_history(serving_name(name, pushed_to, store), store, pushed_to)
        pushes = [push for push in history.pushes if push.destination == history.destination]
        run_ids = {(push.number, push.model): push.run_id for push in pushes}
        return ServeTarget(history.name, history.destination, follows=True, run_ids=run_ids)
    run = find_model_run(qualify_reference(given, name), store.root, store.metadata)
    versions = serving_history_for_display(run.name, store).versions_of_run(run)
    number = max((version["version"] for version in versions), default=None)
    return ServeTarget(run.name, run.paths["model"], follows=False, number=number, run_id=run.run_id)


def _holds_versions(folder: str) -> bool:
    return bool(version_folders(folder)) or _is_saved_model(folder)


def _is_saved_model(folder: str) -> bool:
    return files.exists(os.path.join(folder, SAVED_MODEL_FILE))


def _target_in_folder(folder: str, name: str | None) -> ServeTarget:
    if not files.exists(folder):
        raise ConfigError(f"There is no folder {folder}. Give a RUN, or a folder of numbered versions.")
    is_saved_model = _is_saved_model(folder)
    if is_saved_model and os.path.basename(folder).isdecimal():
        version = PushedVersion.at(folder)
        name = name or _name_from_path(os.path.dirname(folder))
        return ServeTarget(name, folder, follows=False, number=version.number, run_id=version.run_id)
    return ServeTarget(name or _name_from_path(folder), folder, follows=not is_saved_model)


def _name_from_path(folder: str) -> str:
    """The last part of the path other than `serving`."""
    for part in reversed(folder.split("/")):
        if part not in ("", "serving"):
            return part
    return "model"
