"""Scratch folders that are removed after use, or after a kill."""

import contextlib
import glob
import os
import tempfile
import uuid
from collections.abc import Iterator

from . import locks
from .disk import nearest_existing_path
from .files import is_local, remove

_LOCK = ".lock"


@contextlib.contextmanager
def scratch_folder(parent: str, prefix: str = ".scratch-") -> Iterator[str]:
    """The path for a hidden folder in `parent`, so on the same disk, which is removed afterwards.

    A local one has a lock file beside it. By that, the next one in `parent` clears those that a kill has left.
    """
    folder = os.path.join(parent, prefix + uuid.uuid4().hex[:12])
    with contextlib.ExitStack() as stack:
        if is_local(parent):
            for tries_left in reversed(range(5)):
                try:
                    stack.enter_context(_made(parent or "."))
                    stack.callback(remove, folder + _LOCK)
                    stack.enter_context(locks.hold_lock(os.path.abspath(folder + _LOCK)))
                    break
                except (FileNotFoundError, FileExistsError):  # Whoever made `parent` has just removed it, as empty.
                    if not tries_left:
                        raise
            _clear_abandoned(parent or ".", prefix)
        stack.callback(remove, folder)
        yield folder


@contextlib.contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[str]:
    """A private scratch folder that exists, by default among the system's temporary files."""
    with scratch_folder(parent or tempfile.gettempdir(), "rowmill-") as folder:
        os.mkdir(folder, 0o700)
        yield folder


def _clear_abandoned(parent: str, prefix: str) -> None:
    for name in glob.glob(prefix + "[0-9a-f]" * 12 + _LOCK, root_dir=parent):
        lock = os.path.abspath(os.path.join(parent, name))
        with contextlib.suppress(OSError):  # It may be another user's, or another process may be clearing it too.
            if os.path.isfile(lock) and locks.is_abandoned(lock):
                remove(lock.removesuffix(_LOCK))
                remove(lock)


@contextlib.contextmanager
def _made(folder: str) -> Iterator[None]:
    """Makes a local folder and those above it. Afterwards, any that it made and that are empty go again."""
    folder, existing = os.path.abspath(folder), nearest_existing_path(folder)
    os.makedirs(folder, exist_ok=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            while folder != existing:
                os.rmdir(folder)
                folder = os.path.dirname(folder)
