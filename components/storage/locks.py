"""Lock files, which tell whether the process that made them lives: the system drops a lock when its process ends."""

import contextlib
import fcntl
from collections.abc import Iterator

LOCKED = b"locked"  # Written once the lock is held, so a file that lacks it proves nothing.
_own: set[str] = set()  # On NFS, closing any descriptor of a file drops the process's lock on it.


@contextlib.contextmanager
def hold_lock(path: str) -> Iterator[bool]:
    """Makes the local file and locks it. False on the network file systems that have no locks."""
    _own.add(path)
    try:
        with open(path, "wb", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                is_locked = True
            except OSError:
                is_locked = False
            file.write(LOCKED * is_locked)
            yield is_locked
    finally:
        _own.discard(path)


def is_abandoned(path: str) -> bool:
    """Whether a process held this lock and has let go of it. False if that cannot be seen."""
    if path in _own:
        return False
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return file.read(len(LOCKED) + 1) == LOCKED
    except OSError:
        return False
