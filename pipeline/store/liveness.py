"""Tells a run that is going from one that was killed, which can leave no word of its end.

A local run holds a lock on a file in its folder, which the system drops when the process ends. Where no lock can span
the run (pods, or a root that is a URL), the file holds a time, which the run keeps moving forward.
"""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator

from ...components.system import files

_FILE, _LOCKED = "alive", b"locked"
_RENEWAL_SECONDS = 60
_own: set[str] = set()  # On NFS, closing any descriptor of a file drops the process's lock on it.


@contextlib.contextmanager
def alive(folder: str, patience: float | None = None) -> Iterator[None]:
    """Marks the run in `folder` as alive. With `patience`, it stays so for that many seconds after the block."""
    path = os.path.join(folder, _FILE)
    with contextlib.ExitStack() as stack:
        if patience or not (files.is_local(path) and _lock(path, stack)):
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
        with files.reader(path) as file:
            if (content := file.read()) != _LOCKED:
                return time.time() < float(content or 0)
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (OSError, ValueError):
        return files.exists(path)  # A run that cannot be seen to be dead is left alone.
    return False


def _lock(path: str, stack: contextlib.ExitStack) -> bool:
    file = stack.enter_context(files.writer(path))
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError:  # Some network file systems have no locks.
        return False
    file.write(_LOCKED)
    file.flush()
    return True


@contextlib.contextmanager
def _renewed(path: str, seconds: float) -> Iterator[None]:
    def renew() -> None:
        files.replace(path, str(time.time() + seconds).encode())

    def keep_renewing() -> None:
        while not finished.wait(_RENEWAL_SECONDS):
            with contextlib.suppress(OSError):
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
