"""Finds a function that the config names as `file.py:function` or `package.module:function`."""

import contextlib
import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ..system.errors import ConfigError
from .user_modules import SourceModule, UserCode, find_module

_MAX_ERROR_CHARACTERS = 400  # Of an exception's text in a message. TensorFlow's can run to pages.


@dataclass(frozen=True)
class UserFunction:
    """A reference to a function of the user's. Creating one opens no file."""

    reference: str  # A module that was restored from a run's record is named as `folder/package.module:function`.
    key: str  # The config key that names it.
    default_name: str = ""  # For a reference with no colon. If this is empty too, the key's last part is the name.

    @property
    def name(self) -> str:
        """The function's name."""
        _, colon, name = self.reference.rpartition(":")
        if colon:
            return name
        return self.default_name or self.key.rpartition(".")[2]

    @property
    def module_name(self) -> str:
        """`package.module`, or empty for a file that is run by its path."""
        if self._location.endswith(".py"):
            return ""
        return os.path.basename(self._location)

    @property
    def path(self) -> str:
        """The file that holds the function. Raises `ConfigError` if there is none."""
        return self._find_module().path

    def code(self) -> UserCode:
        """The file that holds the function, and the user's own modules that it imports, as they are now."""
        return UserCode(self._find_module())

    def sha256(self) -> str:
        """One hash of all of `code`."""
        return self.code().sha256

    def load(self) -> Callable[..., Any]:
        """Runs the file as it is now, unless that was done already, and returns the function. Raises `ConfigError`."""
        code = self.code()
        code.activate()
        with self.explained_errors():
            if code.main.name:
                module = importlib.import_module(code.main.name)
            else:
                module = _execute(code)
        function = getattr(module, self.name, None)
        if not callable(function):
            raise ConfigError(f"{self.key}: {code.main.path} has no function {self.name}. Name it after a colon.")
        return function

    @contextlib.contextmanager
    def explained_errors(self) -> Iterator[None]:
        """Within this, any error becomes a `ConfigError` that names its place in the user's files."""
        try:
            yield
        except Exception as error:
            raise self.as_config_error(error) from None

    def as_config_error(self, error: Exception) -> ConfigError:
        """An error that the function raised, as one line that names the deepest place in the user's files."""
        user_paths = {module.path for module in self.code().modules.values()}
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or self.path, error.lineno))
        place = self.path
        for path, line in frames:
            if path in user_paths and line:
                place = f"{path}, line {line}"
        text = re.sub(r"\x1b\[\d+m", "", str(error))  # Keras colours its messages.
        problem = f"{type(error).__name__}: {text.strip()[:_MAX_ERROR_CHARACTERS]}"
        return ConfigError(f"{place}: {problem} ({self.key}). Fix the function.")

    @property
    def _location(self) -> str:
        """The reference without the function's name."""
        return self.reference.rsplit(":", 1)[0]

    def _find_module(self) -> SourceModule:
        location = self._location
        importlib.invalidate_caches()  # A file may be newer than Python's listing of its folder.
        if self.module_name:
            module = find_module(self.module_name, os.path.dirname(location))
            if module and module.is_file:
                return module
        if not os.path.isfile(location):
            raise ConfigError(f"{self.key}: there is no {location}. Give file.py:function or package.module:function.")
        return SourceModule.at("", location)


def _execute(code: UserCode) -> ModuleType:
    """Runs a file that has no module name, once for each version of its sources."""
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
