"""Finds a function that the config names as `file.py:function` or `package.module:function`."""

import importlib
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ..system.errors import ConfigError
from .user_modules import SourceModule, UserCode, find_module


@dataclass(frozen=True)
class UserFunction:
    reference: str  # A module that was restored from a run's record is named as `folder/package.module:function`.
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
    def module_name(self) -> str:
        """Empty for a file that is run by its path."""
        place = self._parts[0]
        return "" if place.endswith(".py") else os.path.basename(place)

    @property
    def path(self) -> str:
        return self._module().path

    def _module(self) -> SourceModule:
        place = self._parts[0]
        importlib.invalidate_caches()  # A file may be newer than Python's listing of its folder.
        module = find_module(self.module_name, os.path.dirname(place)) if self.module_name else None
        if module and module.is_file:
            return module
        if not os.path.isfile(place):
            raise ConfigError(f"{self.key}: there is no {place}. Give file.py:function or package.module:function.")
        return SourceModule.at("", place)

    def code(self) -> UserCode:
        """The file that holds the function, and the user's own modules that it imports, as they are now."""
        return UserCode(self._module())

    def sha256(self) -> str:
        return self.code().sha256

    def load(self) -> Callable[..., Any]:
        code = self.code()
        code.activate()
        try:
            module = importlib.import_module(code.main.name) if code.main.name else _execute(code)
        except Exception as error:
            raise self.as_config_error(error) from None
        function = getattr(module, self.name, None)
        if not callable(function):
            raise ConfigError(f"{self.key}: {code.main.path} has no function {self.name}. Name it after a colon.")
        return function

    def as_config_error(self, error: Exception) -> ConfigError:
        """The error as one line that points into the user's files."""
        paths = {module.path for module in self.code().modules.values()}
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or self.path, error.lineno))
        lines = [f"{path}, line {line}" for path, line in places if path in paths and line]
        where = lines[-1] if lines else self.path
        what = f"{type(error).__name__}: {str(error).strip()[:400]}"
        return ConfigError(f"{where}: {what} ({self.key}). Mend the function.")


def _execute(code: UserCode) -> ModuleType:
    name = f"rowmill_user_{code.sha256[:16]}"
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)  # TFX's `@component` looks for it there as it runs.
        try:
            sys.modules[name].__file__ = code.main.path
            exec(compile(code.main.source, code.main.path, "exec"), sys.modules[name].__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    sys.modules[name].__file__ = code.main.path  # The same sources may have been run from a folder that is gone.
    return sys.modules[name]
