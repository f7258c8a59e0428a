"""Finds a function that the config names as `file.py:function` or `package.module:function`."""

import hashlib
import importlib.util
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ..system.errors import ConfigError

_imported: dict[str, str] = {}  # The hash of each module's file when it was last run.
_SINCE = time.time()  # A module that the caller imported counts as edited only if its file is younger than this.


def _run(path: str, module: ModuleType) -> None:
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), module.__dict__)


@dataclass(frozen=True)
class UserFunction:
    reference: str
    key: str  # The config key that names it.
    default_name: str = ""  # Or else the key's last part.

    @property
    def _parts(self) -> tuple[str, str]:
        module, colon, function = self.reference.rpartition(":")
        return (module, function) if colon else (self.reference, self.default_name or self.key.rpartition(".")[2])

    @property
    def name(self) -> str:
        return self._parts[1]

    @property
    def path(self) -> str:
        module = self._parts[0]
        try:
            spec = None if module.endswith(".py") else importlib.util.find_spec(module)
        except (ImportError, ValueError):
            spec = None
        path = spec.origin if spec and spec.origin else module
        if not os.path.isfile(path):
            raise ConfigError(f"{self.key}: there is no {module}. Give file.py:function or package.module:function.")
        return path

    def sha256(self) -> str:
        """Of the file that holds the function, and not of what that imports."""
        with open(self.path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest()

    def load(self) -> Callable[..., Any]:
        name, function = self._parts
        path = self.path
        try:
            module = self._execute(path) if name.endswith(".py") else self._import(name, path)
        except Exception as error:
            raise self.blame(error) from None
        if not callable(found := getattr(module, function, None)):
            raise ConfigError(f"{self.key}: {path} has no function {function}. Name it after a colon.")
        return found

    def _import(self, name: str, path: str) -> ModuleType:
        """Python keeps a module as it was first imported, while the cache and the record go by the file as it is."""
        digest = self.sha256()
        if name not in sys.modules:
            importlib.import_module(name)
        elif _imported[name] != digest if name in _imported else os.path.getmtime(path) > _SINCE:
            _run(path, sys.modules[name])
        _imported[name] = digest
        return sys.modules[name]

    def _execute(self, path: str) -> ModuleType:
        name = f"rowmill_user_{self.sha256()[:16]}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)  # TFX's `@component` looks for it there as it runs.
            module.__file__ = path
            try:
                _run(path, module)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    def blame(self, error: Exception) -> ConfigError:
        """The error as one line that points into the user's file."""
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        where = f"{self.path}, line {line}" if line else self.path
        what = f"{type(error).__name__}: {str(error).strip()[:400]}"
        return ConfigError(f"{where}: {what} ({self.key}). Mend the function.")
