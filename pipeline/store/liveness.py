"""Tells a run that is going from one that was killed, which can leave no word of its end.

A local run holds a lock on a file in its folder, which the system drops when the process ends. Where no lock can span
the run (pods, or a root that is a URL), the file holds a time, which the run keeps moving forward.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from ...components.storage import files, locks
from ...components.storage.atomic import write_atomically

_FILE = "alive"
_RENEWAL_SECONDS = 60
_RENEWALS_OF_GRACE = 3  # A run still counts as alive if a renewal or two fail.
# The files of this process's own runs. They are never opened here, as on NFS that would drop the lock.
_held_here: set[str] = set()


@contextlib.contextmanager
def alive(folder: str, patience: float | None = None) -> Iterator[None]:
    """Marks the run in `folder` as alive. With `patience`, it stays so for that many seconds after the block."""
    path = os.path.join(folder, _FILE)
    with contextlib.ExitStack() as stack:
        is_locked = False
        if files.is_local(path) and not patience:
            os.makedirs(folder, exist_ok=True)
            is_locked = stack.enter_context(locks.hold_lock(path))
        if not is_locked:
            stack.enter_context(_renewed(path, patience or _RENEWALS_OF_GRACE * _RENEWAL_SECONDS))
        _held_here.add(path)
        try:
            yield
        finally:
            _held_here.discard(path)


def forget(folder: str) -> None:
    """Removes the file that marks the run in `folder` as alive, once its record says that it has ended."""
    files.remove(os.path.join(folder, _FILE))


def is_alive(folder: str) -> bool:
    """Whether the run in `folder` still holds its lock, or its time has not yet passed."""
    path = os.path.join(folder, _FILE)
    if path in _held_here:
        return True
    try:
        content = files.read(path)
        if content == locks.LOCKED:
            return not locks.is_abandoned(path) and files.exists(path)
        return time.time() < float(content or 0)
    except (OSError, ValueError):
        return files.exists(path)  # A run that cannot be seen to be dead is left alone.


@contextlib.contextmanager
def _renewed(path: str, seconds: float) -> Iterator[None]:
    """Within it, a thread keeps the time in the file `seconds` ahead of the clock."""

    def renew() -> None:
        write_atomically(path, str(time.time() + seconds).encode())

    def keep_renewing() -> None:
        while not finished.wait(_RENEWAL_SECONDS):
            with contextlib.suppress(Exception):  # Each cloud has its own errors, and the next renewal may pass.
                renew()

    renew()
    finished = threading.Event()
    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
