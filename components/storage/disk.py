"""Finds the local disk that a path would be on, and checks its free space."""

import os
import shutil

from ..system.errors import MachineError
from ..system.wording import format_bytes
from .files import is_local


def nearest_existing_path(path: str) -> str:
    """The absolute `path` if it exists, or else the nearest path above it that does."""
    path = os.path.abspath(path)
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return path


def free_bytes(folder: str) -> int | None:
    """The free space on the disk that `folder` is or would be on. None for a bucket."""
    if not is_local(folder):
        return None
    return shutil.disk_usage(nearest_existing_path(folder)).free


def require_space(folder: str, needed: float, purpose: str, remedy: str) -> None:
    """Raises `MachineError` unless `needed` bytes are free on the disk of `folder`. A bucket always has room.

    `purpose` is the subject of the message's first sentence, and `remedy` is its second sentence.
    """
    free = free_bytes(folder)
    if free is not None and needed > free:
        existing = nearest_existing_path(folder)
        raise MachineError(
            f"{purpose} needs about {format_bytes(needed)}, and {existing} has {format_bytes(free)} free. {remedy}"
        )
