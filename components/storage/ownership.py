"""The one rule for "did Rowmill write this file", and so for what it may delete or replace.

Each kind of output stores its proof where it has room for one:

- a report or a compiled pipeline in a comment at its end (storage/outputs.py);
- a conversion in its table.json (example_gen/output.py);
- predictions in an extended attribute or a hidden file (pipeline/commands/predict/receipts.py);
- an artifact in its manifest (executors/manifests.py).

Those modules only read their proofs, as `FileProof`s. The decision is made here.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..system.errors import ConfigError
from . import files


@dataclass(frozen=True)
class FileProof:
    """What Rowmill recorded of a file as it wrote it. A field that is None was not recorded, and is not compared."""

    size: int | None = None
    sha256: str | None = None
    modified: float | None = None  # If the file still has this time, it is not hashed again.

    def matches(self, path: str, present_time: float | None = None) -> bool:
        """Whether an existing file is as recorded. Giving its `present_time` of modification saves a request."""
        if self.size is not None and files.size(path) != self.size:
            return False
        if self.modified is not None:
            if present_time is None:
                present_time = files.modified(path)
            if present_time == self.modified:
                return True
        return self.sha256 is None or files.sha256(path) == self.sha256


def is_as_written(path: str, proofs: Iterable[FileProof]) -> bool:
    """Whether `path` is a regular file that matches one of the proofs. Only such a file may be deleted."""
    return files.is_file(path) and any(proof.matches(path) for proof in proofs)


def is_replaceable(path: str, read_proofs: Callable[[str], Iterable[FileProof]]) -> bool:
    """Whether writing to `path` would lose nothing of the user's. `read_proofs` is given the path of a regular file.

    That is so if nothing is there, if the file is empty, as one from `mktemp` is, or if it is as Rowmill wrote it.
    """
    if not files.is_file(path):
        return not os.path.exists(path)
    return files.size(path) == 0 or is_as_written(path, read_proofs(path))


def not_replaceable_error(path: str, description: str, remedy: str) -> ConfigError:
    """The error for a file that may not be replaced. `description` names the output, such as `a page`."""
    return ConfigError(f"{path} exists, and is not {description} as Rowmill wrote it. {remedy}")


def lies_inside(folder: str, name: str) -> bool:
    """Whether `name` is reached from `folder` without a link. What a link leads to is never a folder's own file."""
    expected = os.path.join(files.resolve_links(folder), name).rstrip("/")
    return files.resolve_links(os.path.join(folder, name)) == expected
