"""Sends what libraries print, from Python or from C++, to a log file."""

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Iterator

from ..components.errors import RowmillError


@contextlib.contextmanager
def diverted(path: str, echo: bool = False) -> Iterator[None]:
    """Points this process's standard output and error at the file `path`. `echo` copies the file to standard error.

    An unexpected exception is logged, and leaves with the log's path as its `log` attribute.
    """
    os.makedirs(os.path.dirname(path), exist_ok=True)
    _flush()
    saved, finished = [os.dup(1), os.dup(2)], threading.Event()
    follower = threading.Thread(target=_follow, args=(path, saved[1], finished), daemon=True)
    with open(path, "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if echo:
        follower.start()
    try:
        yield
    except Exception as error:
        if not isinstance(error, RowmillError):
            with contextlib.suppress(OSError):
                os.write(2, traceback.format_exc().encode(errors="replace"))
            error.log = path  # type: ignore[attr-defined]
        raise
    finally:
        _flush()
        finished.set()
        if echo:
            follower.join()
        for descriptor, original in enumerate(saved, 1):
            os.dup2(original, descriptor)
            os.close(original)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()


def _follow(path: str, screen: int, finished: threading.Event) -> None:
    with open(path, "rb") as log, open(screen, "wb", closefd=False) as out:
        last = False
        while not last:
            last = finished.wait(0.1)
            out.write(log.read())
            out.flush()
