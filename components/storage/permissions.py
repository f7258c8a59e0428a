"""Keeps what Rowmill writes no more readable than the data that it was made from.

The data is given as its files' paths. One that is no local file, such as a URL, counts as readable by its owner alone.
Permissions are only ever taken away, and never from an output in a bucket, which has its own.
"""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from ..system.errors import ConfigError
from . import files

# Stands among the paths for rows that come from no file: those of a frame, or of a database server.
NO_FILE = "memory://"
# Where Linux keeps an access control list. With one, the group's bits no longer say what the group may do.
_ACL = "system.posix_acl_access"


def restrict(output: str, data: Collection[str]) -> bool:
    """Closes an existing file or folder to those who cannot read all of `data`. Returns whether its mode changed."""
    if not files.is_local(output):
        return False
    output = os.path.realpath(output)
    status = os.stat(output)
    group: int | None = status.st_gid
    if _has_acl(output):
        group = None
    mode = stat.S_IMODE(status.st_mode)
    closed = mode & ~_forbidden_bits(output, group, data)
    if closed == mode:
        return False
    try:
        os.chmod(output, closed)
    except PermissionError:
        raise ConfigError(
            f"{output} is open to users who cannot read the data, and only its owner can close it. "
            f"Have them run `chmod {closed:o}` on it, or write somewhere else."
        ) from None
    return True


def make_folder(folder: str, data: Collection[str]) -> bool:
    """Makes a restricted folder for outputs, and returns whether it did.

    It leaves alone one that exists, and leaves it to the writer to make one for data that everybody can read.
    """
    if not files.is_local(folder) or os.path.lexists(folder):
        return False
    if not _forbidden_bits(os.path.realpath(folder), None, data):
        return False
    os.makedirs(folder, exist_ok=True)
    restrict(folder, data)
    return True


def _forbidden_bits(output: str, group: int | None, data: Collection[str]) -> int:
    """The mode bits that `output` may not have. `group` is its group's id, or None if that says nothing of access."""
    if not all(files.is_local(path) and os.path.exists(path) for path in data):
        return stat.S_IRWXG | stat.S_IRWXO
    forbidden = 0
    for path in set(_guarding_paths(output, data)):
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            admits_group = status.st_mode & stat.S_IXGRP
            admits_others = status.st_mode & stat.S_IXOTH
        else:
            admits_group = status.st_mode & stat.S_IRGRP
            admits_others = status.st_mode & stat.S_IROTH
        if admits_group and admits_others:
            continue
        forbidden |= stat.S_IRWXO
        if not admits_group or status.st_gid != group or _has_acl(path):
            forbidden |= stat.S_IRWXG
    return forbidden


def _guarding_paths(output: str, data: Collection[str]) -> Iterator[str]:
    """The data's files and the folders above them, except folders above `output` too, which guard both alike."""
    shared = set(Path(output).parents)
    for path in map(os.path.realpath, data):
        yield path
        yield from (str(folder) for folder in Path(path).parents if folder not in shared)


def _has_acl(path: str) -> bool:
    try:
        return _ACL in os.listxattr(path)
    except (AttributeError, OSError):  # The system, or this disk, has no extended attributes.
        return False
