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
_own: set[str] = set()  # Their files are never opened here: on NFS that would drop the lock.


@contextlib.contextmanager
def alive(folder: str, patience: float | None = None) -> Iterator[None]:
    """Marks the run in `folder` as alive. With `patience`, it stays so for that many seconds after the block."""
    path = os.path.join(folder, _FILE)
    with contextlib.ExitStack() as stack:
        if may_lock := files.is_local(path) and not patience:
            os.makedirs(folder, exist_ok=True)
        if not (may_lock and stack.enter_context(locks.hold_lock(path))):
            stack.enter_context(_renewed(path, patience or 3 * _RENEWAL_SECONDS))
        _own.add(path)
        try:
            yield
        finally:
            _own.discard(path)


def forget(folder: str) -> None:
    files.remove(os.path.join(folder, _FILE))


def is_alive(folder: str) -> bool:
    path = os.path.join(folder, _FILE)
    if path in _own:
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
