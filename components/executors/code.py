"""Finds the files of Rowmill and the libraries that a step may run, by following its imports."""

import ast
import functools
import hashlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path

from .manifests import fingerprint

_FOLDER = Path(__file__).parents[1]
_PACKAGE = __name__.rsplit(".", 2)[0]


@dataclass(frozen=True)
class StepCode:
    """The code that is part of a step's cache key."""

    files: dict[str, str]  # Each file's SHA-256, by its path within `rowmill.components`.
    libraries: frozenset[str]  # The top-level names of all else that they import.

    @property
    def sha256(self) -> str:
        """One hash of all the files."""
        return fingerprint(self.files)


def find_step_code(module: str) -> StepCode:
    """All that the module with this dotted name imports, directly or not, inside functions too. Nothing is run."""
    hashes = {}
    libraries = set()
    pending = [module]
    while pending:
        name = pending.pop()
        if not name.startswith(_PACKAGE + "."):
            libraries.add(name.partition(".")[0])
            continue
        stem = name.removeprefix(_PACKAGE + ".").replace(".", "/")
        for path in (f"{stem}.py", f"{stem}/__init__.py"):
            if path not in hashes and (_FOLDER / path).is_file():
                hashes[path], imported = _hash_and_imports(path)
                pending += imported
        pending.append(name.rpartition(".")[0])  # Its package runs first. An imported name may also be no module.
    return StepCode(hashes, frozenset(libraries))


@functools.cache  # A process keeps the code that it has loaded, whatever becomes of the files.
def _hash_and_imports(path: str) -> tuple[str, list[str]]:
    """A file's SHA-256, and the absolute dotted name of everything that it imports."""
    source = (_FOLDER / path).read_bytes()
    package = ".".join([_PACKAGE, *path.split("/")[:-1]])
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return hashlib.sha256(source).hexdigest(), names
