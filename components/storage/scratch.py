"""Scratch folders, which are removed after use. One that a killed process left is removed by the next."""

import contextlib
import glob
import os
import tempfile
import uuid
from collections.abc import Iterator

from . import locks
from .disk import nearest_existing_path
from .files import is_local, remove

_LOCK_SUFFIX = ".lock"
_ID_DIGITS = 12  # Of the random, hexadecimal end of a folder's name. Abandoned folders are recognised by it.
_LOCK_ATTEMPTS = 5  # Each failure takes a lost race with another process.


@contextlib.contextmanager
def scratch_folder(parent: str, prefix: str = ".scratch-") -> Iterator[str]:
    """Gives the path of a hidden folder in `parent`, and removes it afterwards. The folder is not created.

    A local one has a lock file beside it, by which later calls tell whether its process was killed.
    """
    folder = os.path.join(parent, prefix + uuid.uuid4().hex[:_ID_DIGITS])
    with contextlib.ExitStack() as stack:
        if is_local(parent):
            _lock_in(parent or ".", folder + _LOCK_SUFFIX, stack)
            _remove_abandoned(parent or ".", prefix)
        stack.callback(remove, folder)
        yield folder


@contextlib.contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[str]:
    """Creates a local scratch folder that only its owner can read, by default among the system's temporary files."""
    with scratch_folder(parent or tempfile.gettempdir(), "rowmill-") as folder:
        os.mkdir(folder, 0o700)
        yield folder


def _lock_in(parent: str, lock: str, stack: contextlib.ExitStack) -> None:
    """Creates `parent` and the lock file in it, and holds the lock until `stack` closes."""
    for attempts_left in reversed(range(_LOCK_ATTEMPTS)):
        try:
            stack.enter_context(_create_for_now(parent))
            stack.callback(remove, lock)
            stack.enter_context(locks.hold_lock(os.path.abspath(lock)))
            return
        except (FileNotFoundError, FileExistsError):  # Whoever made `parent` has just removed it, as it was empty.
            if not attempts_left:
                raise


def _remove_abandoned(parent: str, prefix: str) -> None:
    for name in glob.glob(prefix + "[0-9a-f]" * _ID_DIGITS + _LOCK_SUFFIX, root_dir=parent):
        lock = os.path.abspath(os.path.join(parent, name))
        with contextlib.suppress(OSError):  # It may be another user's, or another process may be removing it too.
            if os.path.isfile(lock) and locks.is_abandoned(lock):
                remove(lock.removesuffix(_LOCK_SUFFIX))
                remove(lock)


@contextlib.contextmanager
def _create_for_now(folder: str) -> Iterator[None]:
    """Creates a local folder and those above it. Afterwards it removes those that it created and that are empty."""
    folder = os.path.abspath(folder)
    existing = nearest_existing_path(folder)
    os.makedirs(folder, exist_ok=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            while folder != existing:
                os.rmdir(folder)
                folder = os.path.dirname(folder)
