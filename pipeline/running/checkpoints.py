"""Gives a step a folder that outlives a failed attempt, and that no other live run is using.

Each use of a folder is a context named `<step key>/<number>`. The store refuses a second context of the same name, so
of two runs that want one folder, one gets it and the other looks again. That needs no lock and no atomic rename.
"""

import itertools
import os
import re

from ...components.storage import files
from ..store import runs
from ..store.record import Run
from ..store.root import Store, string_property

CONTEXT = "rowmill_checkpoints"
_WRITTEN = re.compile(r"epoch\.npz|trials\.json|\..*")  # The hidden files are drafts of these.


def claim(key: str, run: Run, store: Store) -> str:
    """The run's own earlier folder; or, if it may use the cache, one that a dead run left; or a new one."""
    while True:
        owners = {}
        for number in itertools.count():
            if not (use := store.context(CONTEXT, f"{key}/{number}")).id:
                break
            owners[string_property(use, "folder")] = string_property(use, "run_id")
        if own := [folder for folder, owner in owners.items() if owner == run.run_id]:
            return store.path(own[0])
        left = (
            folder
            for folder, owner in reversed(owners.items())
            if run.cache and files.walk(store.path(folder)) and runs.load_run(owner, store).status != "running"
        )
        folder = next(left, os.path.join(run.name, "checkpoints", f"{key[:16]}-{number}"))
        use.custom_properties["folder"].string_value = folder
        use.custom_properties["run_id"].string_value = run.run_id
        if store.put(use):
            if folder not in owners:
                clear(store.path(folder))  # A store that was deleted may have left it.
            return store.path(folder)


def checkpoint_files(folder: str) -> list[str]:
    """The files that a step put there. Any others are somebody's own."""
    return [path for name, path in files.by_name(folder).items() if _WRITTEN.fullmatch(name)]


def clear(folder: str) -> None:
    ours = checkpoint_files(folder)
    for path in ours if len(ours) < len(files.by_name(folder)) else [folder]:
        files.remove(path)


def folder_owners(store: Store) -> dict[str, str]:
    """The run that last used each folder."""
    uses = sorted(store.client.get_contexts_by_type(CONTEXT), key=lambda use: use.id)
    return {store.path(string_property(use, "folder")): string_property(use, "run_id") for use in uses}
