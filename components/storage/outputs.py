"""The files and folders that a user names as outputs. Each is checked before the work starts."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection
from dataclasses import dataclass

from ..system.errors import ConfigError
from . import files, ownership, permissions
from .atomic import atomic_writer
from .disk import nearest_existing_path
from .ownership import FileProof

_HEAD_BYTES = 4096  # `HashedTextFile.start` must match within these.


def check_folder(folder: str, remedy: str) -> None:
    """Raises `ConfigError`, ending in `remedy`, if no file could be made in a local folder. It need not exist yet."""
    if not files.is_local(folder):
        return
    existing = nearest_existing_path(folder)
    if not os.path.exists(existing):
        raise ConfigError(f"{existing} is a link to nothing. {remedy}")
    if not os.path.isdir(existing):
        raise ConfigError(f"{existing} is a file. {remedy}")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise ConfigError(f"{existing} is not writable. {remedy}")


def check_new(path: str, flag: str) -> None:
    """Raises `ConfigError` unless `path` is free. It is for a file that is made to be edited, so is never replaced."""
    if os.path.lexists(path) or files.exists(path):
        raise ConfigError(f"{path} exists. Remove it, or give another file with {flag}.")
    if not os.path.basename(path):
        raise ConfigError(f"{path or '.'} is a folder. Give a file with {flag}.")
    check_folder(os.path.dirname(path), f"Give another file with {flag}.")


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe or a device such as a terminal, which is written to and never replaced."""
    return os.path.exists(path) and stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)


@dataclass(frozen=True)
class HashedTextFile:
    """A kind of text file that ends in a comment with its own hash, which proves that nobody has edited it."""

    noun: str  # What messages call one.
    example: str  # A file name to suggest.
    start: bytes  # A regular expression for the start of one, so that no other file is read whole.
    comment: bytes  # With `%s` for the hash.

    def with_hash(self, content: bytes) -> bytes:
        """`content`, followed by the comment with its hash."""
        return content + self.comment % hashlib.sha256(content).hexdigest().encode()

    def without_hash(self, content: bytes) -> bytes:
        """`content` without any such comment."""
        any_comment = re.escape(self.comment).replace(b"%s", b"[0-9a-f]{64}")
        return re.sub(any_comment, b"", content)

    def check(self, path: str) -> None:
        """Raises `ConfigError` if `write` could not or may not write to `path`."""
        if os.path.isdir(path) or not os.path.basename(path):
            raise ConfigError(f"{path or '.'} is a folder. Give -o a file, such as {os.path.join(path, self.example)}.")
        if is_stream(path):
            return
        if not ownership.is_replaceable(path, self._read_proofs):
            raise ownership.not_replaceable_error(path, f"a {self.noun}", "Give -o another file, or remove this one.")
        check_folder(os.path.dirname(files.resolve_links(path)), "Give -o another file.")

    def write(self, path: str, content: bytes, data: Collection[str] = ()) -> None:
        """Writes `content` with its hash. A link, a pipe or a device stays what it is.

        A file is replaced whole or not at all. It keeps its mode, but is no more readable than the files of `data`.
        """
        self.check(path)
        if is_stream(path):
            files.write(path, self.with_hash(content))
            return
        target = files.resolve_links(path)
        with atomic_writer(target) as file:
            if os.path.exists(target):
                shutil.copymode(target, file.name)
            if files.is_local(target):
                permissions.restrict(file.name, data)
            file.write(self.with_hash(content))

    def _read_proofs(self, path: str) -> list[FileProof]:
        """Describes the file as `write` would have made it from the same text. After an edit, the two differ."""
        if not re.match(self.start, files.read(path, 0, _HEAD_BYTES), re.DOTALL):
            return []
        expected = self.with_hash(self.without_hash(files.read(path)))
        return [FileProof(sha256=hashlib.sha256(expected).hexdigest())]
