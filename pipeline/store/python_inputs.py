"""The frames and the notebooks' functions that a root keeps, each in a file named by its content."""

import os
import re
from collections.abc import Callable, Iterable
from typing import BinaryIO

from ...components.storage import files, permissions
from ...components.storage.scratch import scratch_folder
from ..config.dotted_keys import flatten_keys
from .record import Run
from .root import Store

FOLDER = "given"
_DIGITS = 20


def store_input(write: Callable[[BinaryIO], object], suffix: str, name: str, store: Store) -> str:
    """The path of what `write` writes, among the files of the history `name`.

    A frame does not say who may read it, so only its owner can read its file, and a root that is made for it.
    """
    data = [permissions.NO_FILE] if suffix == ".parquet" else []
    permissions.make_folder(store.root, data)
    with scratch_folder(folder := store.path(name, FOLDER)) as scratch:
        with files.writer(draft := os.path.join(scratch, "draft")) as file:
            permissions.restrict(draft, data)
            write(file)
        path = os.path.join(folder, files.sha256(draft)[:_DIGITS] + suffix)
        if not _is_intact(path):  # Otherwise it stays untouched, as another run may be reading it.
            files.rename(draft, path)
    return path


def unneeded_inputs(freed: Iterable[Run], kept: Iterable[Run], store: Store) -> list[str]:
    """The stored files that only `freed` runs name. One that somebody has changed is theirs, and is left out."""
    return [path for path in sorted(_named(freed, store) - _named(kept, store)) if _is_intact(path)]


def _named(runs: Iterable[Run], store: Store) -> set[str]:
    stored = re.escape(store.root) + rf"/\w[^/]*/{FOLDER}/[0-9a-f]{{{_DIGITS}}}\.(?:parquet|py)"
    values = [value for run in runs for value in (*flatten_keys(run.config).values(), *(f["path"] for f in run.inputs))]
    return {found[1] for value in values if (found := re.fullmatch(rf"({stored})(:\w+)?", str(value)))}


def _is_intact(path: str) -> bool:
    return files.is_file(path) and os.path.basename(path).startswith(files.sha256(path)[:_DIGITS])
