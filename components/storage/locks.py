"""Lock files, which tell whether the process that made them lives: the system drops a lock when its process ends."""

import contextlib
import fcntl
from collections.abc import Iterator

LOCKED = b"locked"  # Written once the lock is held, so a file that lacks it proves nothing.
# This process's locks are never opened a second time: on NFS, closing any descriptor of a file drops the lock on it.
_held_paths: set[str] = set()


@contextlib.contextmanager
def hold_lock(path: str) -> Iterator[bool]:
    """Creates a local file and locks it. Gives False on a network file system that has no locks."""
    _held_paths.add(path)
    try:
        with open(path, "wb", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                is_locked = True
            except OSError:
                is_locked = False
            if is_locked:
                file.write(LOCKED)
            yield is_locked
    finally:
        _held_paths.discard(path)


def is_abandoned(path: str) -> bool:
    """Whether a process held this lock and has let go of it. False if that cannot be seen."""
    if path in _held_paths:
        return False
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return file.read(len(LOCKED) + 1) == LOCKED
    except OSError:
        return False
