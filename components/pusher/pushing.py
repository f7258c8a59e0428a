"""Copies a SavedModel into a folder of numbered versions, once."""

import errno
import json
import os
import shutil

from .. import files

VERSION = 1
_MARK, _GRAPH = "assets.extra/pushed.json", "saved_model.pb"


def pushed_versions(destination: str) -> dict[int, str]:
    """Each version's number, with its model's hash if Rowmill pushed it and it is whole."""
    found = {path[len(destination) :].lstrip("/") for path in files.walk(destination)}
    numbers = {name.partition("/")[0] for name in found if "/" in name and name.partition("/")[0].isdecimal()}
    return {int(number): pushed_hash(os.path.join(destination, number)) for number in numbers}


def pushed_hash(folder: str) -> str:
    try:
        mark = files.read_json(os.path.join(folder, _MARK), VERSION)
        is_whole = all(files.size(os.path.join(folder, name)) == size for name, size in mark.get("sizes", {}).items())
    except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError):
        return ""
    return mark["model"] if is_whole and files.exists(os.path.join(folder, _GRAPH)) else ""


def _sizes(folder: str) -> dict[str, int]:
    return {path[len(folder) :].lstrip("/"): files.size(path) for path in files.walk(folder)}


def copy_model(source: str, target: str) -> None:
    """The graph goes last: without it, no loader takes the folder for a model."""
    for path in sorted(files.walk(source), key=lambda path: path.endswith(_GRAPH)):
        with files.reader(path) as old, files.writer(os.path.join(target, path[len(source) :].lstrip("/"))) as new:
            shutil.copyfileobj(old, new)


def push(source: str, model_hash: str, destination: str) -> tuple[int, bool]:
    """Returns the version that holds the model, and whether it is new. A local version appears whole or not at all."""
    while True:
        versions = pushed_versions(destination)
        if same := [number for number, found in versions.items() if found == model_hash]:
            return max(same), False
        target = os.path.join(destination, str(number := max(versions, default=0) + 1))
        with files.scratch(destination) as scratch:
            draft = scratch if files.is_local(destination) else target
            files.write_json(os.path.join(draft, _MARK), VERSION, {"model": model_hash, "sizes": _sizes(source)})
            copy_model(source, draft)
            try:
                if draft != target:
                    os.rename(draft, target)
                return number, True
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST) or not files.walk(target):
                    raise  # Otherwise another run has just taken this number.
