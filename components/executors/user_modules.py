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
    """A Python module as it is on disk, or a package that is only a folder."""

    name: str  # Empty for a file that is run by its path.
    path: str  # Of its source, or of the folder of a package that has no `__init__.py`.
    source: bytes
    folders: tuple[str, ...] = ()  # Where a package's modules are.

    @classmethod
    def at(cls, name: str, path: str) -> "SourceModule":
        """Reads the module `name` from the file at `path`."""
        source = Path(path).read_bytes()
        if name and os.path.basename(path) == "__init__.py":
            return cls(name, path, source, (os.path.dirname(path),))
        return cls(name, path, source)

    @property
    def package(self) -> str:
        """The name of its top-level package, or its own if it is in none."""
        return self.name.partition(".")[0]

    @property
    def is_file(self) -> bool:
        """False for a package that has no `__init__.py`."""
        return self.path not in self.folders

    @property
    def sha256(self) -> str:
        """The hash of its source."""
        return hashlib.sha256(self.source).hexdigest()

    @property
    def relative_path(self) -> str:
        """Its source's path within `root`."""
        stem = self.name.replace(".", "/")
        if self.folders:
            return f"{stem}/__init__.py"
        return f"{stem}.py"

    @property
    def root(self) -> str:
        """The folder that holds its top-level package."""
        return str(Path(os.path.abspath(self.path)).parents[self.relative_path.count("/")])


class UserCode:
    """A module, and the user's own modules that it imports, directly or not, inside functions too."""

    def __init__(self, main: SourceModule) -> None:
        self.main = main
        self.modules = {main.name: main}
        self._imports: dict[str, set[str]] = {}  # By module, the names that it imports.
        self._is_library = bool(main.name) and _is_installed(main)
        folders = [main.root]
        waiting = [main]
        while waiting:
            module = waiting.pop()
            folders += _folders_added_by(module)
            self._imports[module.name] = set(_imported_names(module))
            for name in sorted(self._imports[module.name] - self.modules.keys()):
                imported = _find_in_first_folder(name, folders)
                if imported and self._follows(imported):
                    self.modules[name] = imported
                    waiting.append(imported)

    def _follows(self, module: SourceModule) -> bool:
        """Whether an imported module counts as part of this code."""
        if self._is_library:
            return module.package == self.main.package
        return not _is_installed(module)

    @property
    def _other_files(self) -> list[SourceModule]:
        return [module for _, module in sorted(self.modules.items()) if module.is_file and module is not self.main]

    @property
    def imported(self) -> list[SourceModule]:
        """The modules to record besides the main one, sorted by name. An installed package's are not recorded."""
        if self._is_library:
            return []
        return self._other_files

    @property
    def sha256(self) -> str:
        """One hash of all the sources, whatever their folders. If none is imported, it is the main file's hash."""
        hashes = {module.name: module.sha256 for module in self._other_files}
        if not hashes:
            return self.main.sha256
        return fingerprint([self.main.sha256, hashes])

    def activate(self) -> None:
        """Makes `import` give these modules. Python forgets each that it imported from other sources."""
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        deleted = [name for name, module in _FINDER.modules.items() if not os.path.exists(module.path)]
        for name in deleted:
            del _FINDER.modules[name], _FINDER.states[name]
            _forget(name)
        for name, module in self.modules.items():
            if not name:
                continue
            needed = self._needed_by(name)
            state = fingerprint({other.path: other.sha256 for other in needed})
            if name in _FINDER.states:
                is_current = _FINDER.states[name] == state
            else:
                is_current = _was_imported(module, needed)
            if not is_current:
                _forget(name)
            _FINDER.modules[name] = module
            _FINDER.states[name] = state

    def _needed_by(self, name: str) -> list[SourceModule]:
        """The module and all that it imports: it may hold values from any of them."""
        reached = {name}
        waiting = [name]
        while waiting:
            new = (self._imports.get(waiting.pop(), set()) & self.modules.keys()) - reached
            reached |= new
            waiting += new
        return [self.modules[other] for other in reached]


def find_module(name: str, folder: str | None = None) -> SourceModule | None:
    """The source of the module with this dotted name, or None. Nothing is run.

    A module in `folder` wins over one on Python's path, unless that one is an installed library.
    """
    parent, _, last = name.rpartition(".")
    if parent:
        package = find_module(parent, folder)
        if not package:
            return None
        return _find_in_folders(name, last, package.folders)

    on_path = None
    spec = _spec_on_path(name)
    if spec:
        if spec.origin and not spec.origin.endswith(".py"):  # Built in, or compiled.
            return None
        on_path = _module_of(spec)
    in_folder = None
    if folder:
        in_folder = _find_in_folders(name, name, (folder,))

    if not in_folder or (on_path and _is_installed(on_path)):
        return on_path
    if in_folder.is_file or not on_path:
        return in_folder
    if on_path.is_file:
        return on_path
    return SourceModule(name, in_folder.path, b"", in_folder.folders + on_path.folders)  # One namespace package.


def _find_in_first_folder(name: str, folders: list[str]) -> SourceModule | None:
    for folder in folders:
        module = find_module(name, folder)
        if module:
            return module
    return None


def _module_of(spec: ModuleSpec) -> SourceModule | None:
    if not spec.origin:
        return _namespace_package(spec.name, tuple(spec.submodule_search_locations or ()))
    if os.path.isfile(spec.origin):
        return SourceModule.at(spec.name, spec.origin)
    return None


def _find_in_folders(name: str, stem: str, folders: tuple[str, ...]) -> SourceModule | None:
    """The module `name`, whose file or folder is called `stem`, as Python would find it in `folders`."""
    places = [os.path.join(folder, stem) for folder in folders]
    for place in places:
        for path in (os.path.join(place, "__init__.py"), f"{place}.py"):
            if os.path.isfile(path):
                return SourceModule.at(name, path)
    return _namespace_package(name, tuple(place for place in places if os.path.isdir(place)))


def _namespace_package(name: str, folders: tuple[str, ...]) -> SourceModule | None:
    if not folders:
        return None
    return SourceModule(name, folders[0], b"", folders)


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
    """Whether an installer put the top-level `package` in `folder`."""
    if folder.name in ("site-packages", "dist-packages"):
        return True
    for library in importlib.metadata.distributions(path=[str(folder)]):
        installed_files = (library.read_text("RECORD") or "").splitlines()
        if any(line.startswith((f"{package}/", f"{package}.")) for line in installed_files):
            return True
    return False


def _folders_added_by(module: SourceModule) -> list[str]:
    """The folders that the module's top-level statements put on `sys.path`.

    To find out, it runs those statements and the assignments before them. Of imports, it runs the standard library's.
    """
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
            is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
            if _changes_path(statement) or is_assignment or _is_standard_import(statement):
                with contextlib.suppress(Exception):  # It needs a statement that was left out.
                    exec(compile(ast.Module([statement], []), module.path, "exec"), namespace)
        return [os.path.abspath(folder) for folder in sys.path if folder not in original]
    finally:
        sys.path = original


def _changes_path(statement: ast.stmt) -> bool:
    return not isinstance(statement, ast.FunctionDef | ast.ClassDef) and "sys.path" in ast.unparse(statement)


def _is_standard_import(statement: ast.stmt) -> bool:
    """Whether it imports from the standard library."""
    if isinstance(statement, ast.ImportFrom) and statement.level:
        return False
    names = _names_in(statement, "")
    return bool(names) and all(name.partition(".")[0] in sys.stdlib_module_names for name in names)


def _imported_names(module: SourceModule) -> Iterator[str]:
    """The dotted names that the module imports, and the packages above each, which run first.

    `from a import b` yields `a.b` even if `b` is a function. Its own package is included, and names may repeat.
    """
    is_package = bool(module.folders)
    package = module.name
    if not is_package:
        package = module.name.rpartition(".")[0]
    names = [package]
    with contextlib.suppress(SyntaxError, ValueError):  # Running it will say what is wrong.
        for node in ast.walk(ast.parse(module.source)):
            with contextlib.suppress(ImportError):  # A relative import outside a package.
                names += _names_in(node, package)
    for name in names:
        parts = name.split(".")
        if all(part.isidentifier() for part in parts):
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _names_in(node: ast.AST, package: str) -> list[str]:
    """The dotted names that one node imports, if any. A relative import starts from `package`."""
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
    """Makes the next import of a module run its source again."""
    forgotten = sys.modules.pop(name, None)
    parent, _, last = name.rpartition(".")
    if forgotten and getattr(sys.modules.get(parent), last, None) is forgotten:
        delattr(sys.modules[parent], last)


class _Loader(SourceFileLoader):
    """Loads a module without its `.pyc` file, which hides an edit that keeps the size and comes within a second."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Finds the activated modules. It stays in `sys.meta_path`, as a function may import one much later."""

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
