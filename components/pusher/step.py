"""The whole Pusher step: copies a SavedModel into a folder of numbered versions, once."""

import errno
import os

from ..formats.pushed import Pushed
from ..system import files

_GRAPH = "saved_model.pb"


def pushed_versions(destination: str) -> dict[int, str]:
    """Each version's number, with its model's hash if Rowmill pushed it and it is whole."""
    found = files.by_name(destination)
    numbers = {name.partition("/")[0] for name in found if "/" in name and name.partition("/")[0].isdecimal()}
    return {int(number): pushed_hash(os.path.join(destination, number)) for number in numbers}


def pushed_hash(folder: str) -> str:
    try:
        mark = Pushed.load(folder)
        is_whole = all(files.size(os.path.join(folder, name)) == size for name, size in mark.sizes.items())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return ""
    return mark.model if is_whole and files.exists(os.path.join(folder, _GRAPH)) else ""


def copy_model(source: str, target: str) -> None:
    """The graph goes last: without it, no loader takes the folder for a model."""
    for name, path in sorted(files.by_name(source).items(), key=lambda file: file[0] == _GRAPH):
        files.copy(path, os.path.join(target, name))


def push(source: str, model_hash: str, destination: str) -> tuple[int, bool]:
    """Returns the version that holds the model, and whether it is new. A local version appears whole or not at all."""
    sizes = {name: files.size(path) for name, path in files.by_name(source).items()}
    while True:
        versions = pushed_versions(destination)
        if same := [number for number, found in versions.items() if found == model_hash]:
            return max(same), False
        target = os.path.join(destination, str(number := max(versions, default=0) + 1))
        with files.scratch(destination) as scratch:
            draft = scratch if files.is_local(destination) else target
            Pushed(model=model_hash, sizes=sizes).save(draft)
            copy_model(source, draft)
            try:
                if draft != target:
                    os.rename(draft, target)
                return number, True
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST) or not files.walk(target):
                    raise  # Otherwise another run has just taken this number.
