"""Which of Rowmill's files and which libraries a step may run, as its imports say."""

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
    files: dict[str, str]  # Each one's SHA-256, by its path within `rowmill.components`.
    libraries: frozenset[str]  # The top-level names of all else that they import.

    @property
    def sha256(self) -> str:
        return fingerprint(self.files)


def find_step_code(module: str) -> StepCode:
    """Follows every import, those inside functions too."""
    hashes, libraries, waiting = {}, set(), [module]
    while waiting:
        if not (name := waiting.pop()).startswith(_PACKAGE + "."):
            libraries.add(name.partition(".")[0])
            continue
        stem = name.removeprefix(_PACKAGE + ".").replace(".", "/")
        for path in (f"{stem}.py", f"{stem}/__init__.py"):
            if path not in hashes and (_FOLDER / path).is_file():
                hashes[path], imported = _read(path)
                waiting += imported
        waiting.append(name.rpartition(".")[0])  # Its package runs first. An imported name may also be no module.
    return StepCode(hashes, frozenset(libraries))


@functools.cache  # A process keeps the code that it has loaded, whatever becomes of the files.
def _read(path: str) -> tuple[str, list[str]]:
    source, package, names = (_FOLDER / path).read_bytes(), ".".join([_PACKAGE, *path.split("/")[:-1]]), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return hashlib.sha256(source).hexdigest(), names
