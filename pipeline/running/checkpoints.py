"""Gives a step a folder that outlives a failed attempt, and that no other live run is using.

Each use of a folder is a context named `<step key>/<number>`. The store refuses a second context of the same name, so
of two runs that want one folder, one gets it and the other looks again. That needs no lock and no atomic rename.
"""

import os
import re
from collections.abc import Mapping

from ...components.storage import files
from ..store.record import Run
from ..store.root import Store, string_property
from ..store.runs import load_run

CONTEXT = "rowmill_checkpoints"
# The hidden files are drafts of the first two. `function/` is given to `train.function`, for its checkpoints alone.
_CHECKPOINT_FILE = re.compile(r"epoch\.npz|trials\.json|\..*|function/.*")
_KEY_DIGITS = 16  # Of the step's key in a folder's name.


def claim(key: str, run: Run, store: Store) -> str:
    """The folder for the step with this cache `key`: the run's own earlier one, one that a dead run left, or a new one.

    A run without the cache takes over no other run's.
    """
    while True:
        owners: dict[str, str] = {}  # By folder, relative to the root: the id of the run that used it last.
        number = 0
        use = store.context(CONTEXT, f"{key}/{number}")
        while use.id:
            owners[string_property(use, "folder")] = string_property(use, "run_id")
            number += 1
            use = store.context(CONTEXT, f"{key}/{number}")
        for folder, owner in owners.items():
            if owner == run.run_id:
                return store.path(folder)
        folder = os.path.join(run.name, "checkpoints", f"{key[:_KEY_DIGITS]}-{number}")
        if run.cache:
            folder = _abandoned_folder(owners, store) or folder
        use.custom_properties["folder"].string_value = folder
        use.custom_properties["run_id"].string_value = run.run_id
        if store.put(use):
            if folder not in owners:
                clear(store.path(folder))  # A store that was deleted may have left it.
            return store.path(folder)


def checkpoint_files(folder: str) -> list[str]:
    """The paths of the files that a step put in `folder`. Any others are the user's."""
    return [path for name, path in files.by_name(folder).items() if _CHECKPOINT_FILE.fullmatch(name)]


def clear(folder: str) -> None:
    """Removes the checkpoints in `folder`, and the folder too unless it holds other files."""
    paths = checkpoint_files(folder)
    if len(paths) >= len(files.by_name(folder)):
        files.remove(folder)
        return
    for path in paths:
        files.remove(path)


def folder_owners(store: Store) -> dict[str, str]:
    """By the path of each folder, the id of the run that used it last."""
    uses = sorted(store.client.get_contexts_by_type(CONTEXT), key=lambda use: use.id)
    return {store.path(string_property(use, "folder")): string_property(use, "run_id") for use in uses}


def _abandoned_folder(owners: Mapping[str, str], store: Store) -> str | None:
    """The latest folder that has files, and whose run is no longer going."""
    for folder, owner in reversed(list(owners.items())):
        # Read now and not at the start: the owner may have begun, ended or died since.
        if files.walk(store.path(folder)) and load_run(owner, store).status != "running":
            return folder
    return None
