"""Sends what libraries print, from Python or from C++, to a log file."""

import codecs
import contextlib
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator

from ...components.system import files
from ...components.system.errors import RowmillError
from ...components.system.wording import visible_lines


@contextlib.contextmanager
def diverted(path: str, echo: bool = False) -> Iterator[None]:
    """Points this process's standard output and error at the file `path`. `echo` copies the file to standard error.

    An unexpected exception is logged, and leaves with the log's path as its `log` attribute.
    """
    with _appendable(path) as local, _diverted(local, echo):
        try:
            yield
        except Exception as error:
            if not isinstance(error, RowmillError):
                with contextlib.suppress(OSError):
                    os.write(2, traceback.format_exc().encode(errors="replace"))
                error.log = path  # type: ignore[attr-defined]
            raise


@contextlib.contextmanager
def _appendable(path: str) -> Iterator[str]:
    """`path`, or for a URL a local file that is added to it afterwards."""
    if files.is_local(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="rowmill-", suffix=".log") as local:
        try:
            yield local.name
        finally:
            files.write(path, (files.read(path) if files.exists(path) else b"") + local.read())


@contextlib.contextmanager
def _diverted(path: str, echo: bool) -> Iterator[None]:
    _flush()
    saved, finished = [os.dup(1), os.dup(2)], threading.Event()
    with open(path, "ab") as log:
        follower = threading.Thread(target=_follow, args=(path, log.tell(), saved[1], finished), daemon=True)
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if echo:
        follower.start()
    try:
        yield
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


def _follow(path: str, start: int, screen: int, finished: threading.Event) -> None:
    with open(path, "rb") as log, open(screen, "wb", closefd=False) as out:
        log.seek(start)
        last, decode = False, codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        while not last:
            last = finished.wait(0.1)
            out.write(visible_lines(decode(log.read(), last)).encode())
            out.flush()


@contextlib.contextmanager
def logged(verbose: bool) -> Iterator[None]:
    """For commands with no run folder: the log is kept only if there is a fault of ours to report."""
    descriptor, path = tempfile.mkstemp(".log", "rowmill-")
    os.close(descriptor)
    try:
        with diverted(path, verbose):
            yield
    except BaseException as error:
        if not hasattr(error, "log"):
            os.remove(path)
        raise
    os.remove(path)
