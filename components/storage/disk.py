"""Questions about the local disk."""

import os
import shutil

from ..system.errors import MachineError
from ..system.wording import format_bytes
from .files import is_local


def nearest_existing_path(path: str) -> str:
    """`path` if it exists, or the nearest folder above it that does."""
    path = os.path.abspath(path)
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return path


def require_space(folder: str, needed: float, purpose: str, remedy: str) -> None:
    """Refuses work that will not fit on the disk that holds `folder`."""
    if not is_local(folder):
        return
    existing = nearest_existing_path(folder)
    free = shutil.disk_usage(existing).free
    if needed > free:
        raise MachineError(
            f"{purpose} needs about {format_bytes(needed)}, and {existing} has {format_bytes(free)} free. {remedy}"
        )
