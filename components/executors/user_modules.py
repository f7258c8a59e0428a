"""Finds the user's own modules that a file imports, and makes Python import them as they are on disk.

Installed libraries are not followed, except the one that holds the function itself.
"""

import ast
import contextlib
import hashlib
import importlib.metadata
import importlib.util
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from typing import Any

from .manifests import fingerprint

_STARTED = time.time()  # A module that the caller imported counts as edited only if its file is younger than this.


@dataclass(frozen=True)
class SourceModule:
    name: str  # Empty for a file that is run by its path.
    path: str  # Of its source, or of the folder of a package that has no `__init__.py`.
    source: bytes
    folders: tuple[str, ...] = ()  # Where a package's modules are.

    @classmethod
    def at(cls, name: str, path: str) -> "SourceModule":
        is_package = bool(name) and os.path.basename(path) == "__init__.py"
        return cls(name, path, Path(path).read_bytes(), (os.path.dirname(path),) if is_package else ())

    @property
    def package(self) -> str:
        """The top-level one."""
        return self.name.partition(".")[0]

    @property
    def is_file(self) -> bool:
        return self.path not in self.folders

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    @property
    def relative_path(self) -> str:
        """From the folder that holds its top-level package."""
        return self.name.replace(".", "/") + ("/__init__.py" if self.folders else ".py")

    @property
    def root(self) -> str:
        """The folder that holds its top-level package."""
        return str(Path(os.path.abspath(self.path)).parents[self.relative_path.count("/")])


class UserCode:
    """A module, and the user's own modules that it imports, directly or not, inside functions too."""

    def __init__(self, main: SourceModule) -> None:
        self.main = main
        self.modules = {main.name: main}
        self._imports: dict[str, set[str]] = {}
        self._is_library = bool(main.name) and _is_installed(main)
        folders = [main.root]
        waiting = [main]
        while waiting:
            module = waiting.pop()
            folders += _folders_added_by(module)
            self._imports[module.name] = set(_imported_names(module))
            for name in sorted(self._imports[module.name] - self.modules.keys()):
                imported = next(filter(None, (find_module(name, folder) for folder in folders)), None)
                if imported and self._follows(imported):
                    self.modules[name] = imported
                    waiting.append(imported)

    def _follows(self, module: SourceModule) -> bool:
        if self._is_library:
            return module.package == self.main.package
        return not _is_installed(module)

    @property
    def _other_files(self) -> list[SourceModule]:
        return [module for _, module in sorted(self.modules.items()) if module.is_file and module is not self.main]

    @property
    def imported(self) -> list[SourceModule]:
        """The files to record besides the main one, by name. An installed package's are not recorded."""
        return [] if self._is_library else self._other_files

    @property
    def sha256(self) -> str:
        """Of all the sources, wherever they lie. With no imported ones, it is the main file's own."""
        hashes = {module.name: module.sha256 for module in self._other_files}
        return fingerprint([self.main.sha256, hashes]) if hashes else self.main.sha256

    def activate(self) -> None:
        """Makes `import` give these modules. Python forgets each that it imported from other sources."""
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        for name in [name for name, module in _FINDER.modules.items() if not os.path.exists(module.path)]:
            del _FINDER.modules[name], _FINDER.states[name]
            _forget(name)
        for name, module in self.modules.items():
            if not name:
                continue
            needed = self._needed_by(name)
            state = fingerprint({other.path: other.sha256 for other in needed})
            is_current = _FINDER.states[name] == state if name in _FINDER.states else _was_imported(module, needed)
            if not is_current:
                _forget(name)
            _FINDER.modules[name], _FINDER.states[name] = module, state

    def _needed_by(self, name: str) -> list[SourceModule]:
        """The module and all that it imports: it may hold values from any of them."""
        reached, waiting = {name}, [name]
        while waiting:
            new = (self._imports.get(waiting.pop(), set()) & self.modules.keys()) - reached
            reached |= new
            waiting += new
        return [self.modules[other] for other in reached]


def find_module(name: str, folder: str | None = None) -> SourceModule | None:
    """The source that has this name, without running any. `folder` goes before Python's path, but for libraries."""
    parent, _, last = name.rpartition(".")
    if parent:
        package = find_module(parent, folder)
        return _in_folders(name, last, package.folders) if package else None
    spec = _spec_on_path(name)
    if spec and spec.origin and not spec.origin.endswith(".py"):  # Built in, or compiled.
        return None
    on_path = _module_of(spec) if spec else None
    beside = _in_folders(name, name, (folder,)) if folder else None
    if not beside or (on_path and _is_installed(on_path)):
        return on_path
    if beside.is_file or not on_path:
        return beside
    if on_path.is_file:
        return on_path
    return SourceModule(name, beside.path, b"", beside.folders + on_path.folders)


def _module_of(spec: ModuleSpec) -> SourceModule | None:
    if spec.origin:
        return SourceModule.at(spec.name, spec.origin) if os.path.isfile(spec.origin) else None
    folders = tuple(spec.submodule_search_locations or ())
    return SourceModule(spec.name, folders[0], b"", folders) if folders else None


def _in_folders(name: str, stem: str, folders: tuple[str, ...]) -> SourceModule | None:
    places = [os.path.join(folder, stem) for folder in folders]
    for place in places:
        for path in (os.path.join(place, "__init__.py"), f"{place}.py"):
            if os.path.isfile(path):
                return SourceModule.at(name, path)
    namespace = tuple(filter(os.path.isdir, places))
    return SourceModule(name, namespace[0], b"", namespace) if namespace else None


def _spec_on_path(name: str) -> ModuleSpec | None:
    """Where Python would find a top-level module, had it imported none."""
    for finder in sys.meta_path:
        if finder is not _FINDER and hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, None)
            if spec:
                return spec
    return None


def _is_installed(module: SourceModule) -> bool:
    """Whether it is part of Python, of Rowmill, or of a library that an installer has put in place."""
    if module.package in ("rowmill", "__main__") or module.package in sys.stdlib_module_names:
        return True
    roots = [Path(module.root)]
    if not module.is_file:
        roots = [Path(folder).parents[module.name.count(".")] for folder in module.folders]
    return any(_was_installed_in(root, module.package) for root in roots)


def _was_installed_in(folder: Path, package: str) -> bool:
    if folder.name in ("site-packages", "dist-packages"):
        return True
    libraries = importlib.metadata.distributions(path=[str(folder)])
    records = (library.read_text("RECORD") or "" for library in libraries)
    return any(line.startswith((f"{package}/", f"{package}.")) for record in records for line in record.splitlines())


def _folders_added_by(module: SourceModule) -> list[str]:
    """Those that its first lines put on `sys.path`. Of its imports, only the standard library's are run."""
    if b"sys.path" not in module.source:
        return []
    statements: list[ast.stmt] = []
    with contextlib.suppress(SyntaxError, ValueError):  # Running it will say what is wrong.
        statements = ast.parse(module.source).body
    while statements and not _changes_path(statements[-1]):
        statements.pop()
    original = sys.path
    sys.path = list(original)
    namespace = {"__file__": module.path, "__name__": module.name}
    try:
        for statement in statements:
            if _changes_path(statement) or isinstance(statement, ast.Assign | ast.AnnAssign) or _is_standard(statement):
                with contextlib.suppress(Exception):  # It needs a statement that was left out.
                    exec(compile(ast.Module([statement], []), module.path, "exec"), namespace)
        return [os.path.abspath(folder) for folder in sys.path if folder not in original]
    finally:
        sys.path = original


def _changes_path(statement: ast.stmt) -> bool:
    return not isinstance(statement, ast.FunctionDef | ast.ClassDef) and "sys.path" in ast.unparse(statement)


def _is_standard(statement: ast.stmt) -> bool:
    """Whether it imports from the standard library."""
    if isinstance(statement, ast.ImportFrom) and statement.level:
        return False
    names = _names_in(statement, "")
    return bool(names) and all(name.partition(".")[0] in sys.stdlib_module_names for name in names)


def _imported_names(module: SourceModule) -> Iterator[str]:
    """Each with its packages, which run first. A name that is imported from a module may be no module itself."""
    package = module.name if module.folders else module.name.rpartition(".")[0]
    names = [package]
    with contextlib.suppress(SyntaxError, ValueError):  # Running it will say what is wrong.
        for node in ast.walk(ast.parse(module.source)):
            with contextlib.suppress(ImportError):  # A relative import outside a package.
                names += _names_in(node, package)
    for name in filter(None, names):
        parts = name.split(".")
        if all(part.isidentifier() for part in parts):
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _names_in(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        return [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
        literals = [argument.value for argument in node.args[:1] if isinstance(argument, ast.Constant)]
        return [importlib.util.resolve_name(str(literal), package) for literal in literals]
    return []


def _was_imported(module: SourceModule, needed: list[SourceModule]) -> bool:
    """Whether what the caller has imported under the module's name, if anything, came from these sources."""
    path = getattr(sys.modules.get(module.name), "__file__", None) or module.path
    if os.path.realpath(path) != os.path.realpath(module.path):
        return False
    return all(os.path.getmtime(other.path) <= _STARTED for other in needed if other.is_file)


def _forget(name: str) -> None:
    forgotten = sys.modules.pop(name, None)
    parent, _, last = name.rpartition(".")
    if forgotten and getattr(sys.modules.get(parent), last, None) is forgotten:
        delattr(sys.modules[parent], last)


class _Loader(SourceFileLoader):
    """Uses no `.pyc` file, which hides an edit that keeps the size and comes within a second."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Stays in `sys.meta_path`, as a function may import a module long after it was loaded."""

    def __init__(self) -> None:
        self.modules: dict[str, SourceModule] = {}
        self.states: dict[str, str] = {}  # The hash of each module's sources, and of those that it imports.

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> ModuleSpec | None:
        module = self.modules.get(name)
        if not module or not os.path.exists(module.path):
            return None
        if module.is_file:
            return importlib.util.spec_from_file_location(name, module.path, loader=_Loader(name, module.path))
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(module.folders)
        return spec


_FINDER = _Finder()
