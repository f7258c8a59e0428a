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
_HASH_DIGITS = 20  # Of the sha256 in a file's name.


def store_input(write: Callable[[BinaryIO], object], suffix: str, name: str, store: Store) -> str:
    """Keeps what `write` writes among the files of the runs called `name`, and returns its path.

    A frame does not say who may read it, so only its owner can read its file, and a root that is made for it.
    """
    data_paths = []
    if suffix == ".parquet":
        data_paths.append(permissions.NO_FILE)
    permissions.make_folder(store.root, data_paths)
    folder = store.path(name, FOLDER)
    with scratch_folder(folder) as scratch:
        draft = os.path.join(scratch, "draft")
        with files.writer(draft) as file:
            permissions.restrict(draft, data_paths)
            write(file)
        path = os.path.join(folder, files.sha256(draft)[:_HASH_DIGITS] + suffix)
        if not _is_intact(path):  # Otherwise it stays untouched, as another run may be reading it.
            files.rename(draft, path)
    return path


def unneeded_inputs(freed: Iterable[Run], kept: Iterable[Run], store: Store) -> list[str]:
    """The stored files that only `freed` runs name. One that somebody has changed is theirs, and is left out."""
    paths = _inputs_named_by(freed, store) - _inputs_named_by(kept, store)
    return [path for path in sorted(paths) if _is_intact(path)]


def _inputs_named_by(runs: Iterable[Run], store: Store) -> set[str]:
    """The stored files that these runs' configs or inputs name, as a path or as `path:function`."""
    stored_file = re.escape(store.root) + rf"/\w[^/]*/{FOLDER}/[0-9a-f]{{{_HASH_DIGITS}}}\.(?:parquet|py)"
    paths = set()
    for run in runs:
        input_paths = [file["path"] for file in run.inputs]
        for value in (*flatten_keys(run.config).values(), *input_paths):
            match = re.fullmatch(rf"({stored_file})(:\w+)?", str(value))
            if match:
                paths.add(match[1])
    return paths


def _is_intact(path: str) -> bool:
    return files.is_file(path) and os.path.basename(path).startswith(files.sha256(path)[:_HASH_DIGITS])
