"""The files that a user asks for by name. Each is checked before the work, and replaces only what Rowmill wrote."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection
from dataclasses import dataclass

from ..system.errors import ConfigError
from . import files, permissions
from .atomic import atomic_writer
from .disk import nearest_existing_path

_HEAD_BYTES = 4096


def check_folder(folder: str, remedy: str) -> None:
    """Refuses a local folder in which no file could be made. It need not exist yet."""
    if not files.is_local(folder):
        return
    existing = nearest_existing_path(folder)
    if not os.path.isdir(existing):
        raise ConfigError(f"{existing} is a {'file' if os.path.exists(existing) else 'link to nothing'}. {remedy}")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise ConfigError(f"{existing} is not writable. {remedy}")


def check_new(path: str, flag: str) -> None:
    """For a file that is made to be edited, and so is never replaced."""
    if os.path.lexists(path) or files.exists(path):
        raise ConfigError(f"{path} exists. Remove it, or give another file with {flag}.")
    if not os.path.basename(path):
        raise ConfigError(f"{path or '.'} is a folder. Give a file with {flag}.")
    check_folder(os.path.dirname(path), f"Give another file with {flag}.")


@dataclass(frozen=True)
class HashedTextFile:
    """A kind of text file that ends in a comment with its own hash, which proves that nobody has edited it."""

    noun: str
    example: str  # A name for one.
    start: bytes  # A pattern that fits the start of one, so that no other file is read whole.
    comment: bytes  # With `%s` for the hash.

    def with_hash(self, content: bytes) -> bytes:
        return content + self.comment % hashlib.sha256(content).hexdigest().encode()

    def without_hash(self, content: bytes) -> bytes:
        return re.sub(re.escape(self.comment).replace(b"%s", b"[0-9a-f]{64}"), b"", content)

    def _is_ours(self, path: str) -> bool:
        if not re.match(self.start, files.read(path, 0, _HEAD_BYTES), re.DOTALL):
            return False
        content = files.read(path)
        return self.with_hash(self.without_hash(content)) == content

    def check(self, path: str) -> None:
        if os.path.isdir(path) or not os.path.basename(path):
            raise ConfigError(f"{path or '.'} is a folder. Give -o a file, such as {os.path.join(path, self.example)}.")
        if _is_stream(path):
            return
        is_taken = os.path.exists(path) or files.is_file(path)
        if is_taken and not (files.is_file(path) and (not files.size(path) or self._is_ours(path))):
            raise ConfigError(
                f"{path} is not a {self.noun} as Rowmill wrote it, and the {self.noun} would replace it. "
                "Give -o another file, or remove this one."
            )
        check_folder(os.path.dirname(_followed(path)), "Give -o another file.")

    def write(self, path: str, content: bytes, data: Collection[str] = ()) -> None:
        """A link, a pipe or a device stays what it is. A file is replaced whole or not at all.

        It keeps its mode, but is no more readable than the files of `data`.
        """
        self.check(path)
        if _is_stream(path):
            files.write(path, self.with_hash(content))
            return
        with atomic_writer(target := _followed(path)) as file:
            if os.path.exists(target):
                shutil.copymode(target, file.name)
            if files.is_local(target):
                permissions.restrict(file.name, data)
            file.write(self.with_hash(content))


def _is_stream(path: str) -> bool:
    return os.path.exists(path) and stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)


def _followed(path: str) -> str:
    return os.path.realpath(path) if files.is_local(path) else path
