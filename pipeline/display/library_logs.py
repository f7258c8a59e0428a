"""Sends what libraries print, from Python or from C++, to a log file."""

import codecs
import contextlib
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from ...components.storage import files
from ...components.system.errors import RowmillError
from ...components.system.wording import escape_controls_in_lines
from .kernel import notebook_shell


@contextlib.contextmanager
def diverted(path: str, echo: bool = False) -> Iterator[None]:
    """Points this process's standard output and error at the file `path`. `echo` copies the file to standard error.

    An unexpected exception is logged, and leaves with the innermost log's path as its `log` attribute.
    """
    with _appendable(path) as local, _diverted(local, echo):
        try:
            yield
        except Exception as error:
            if not isinstance(error, RowmillError) and not hasattr(error, "log"):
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
            text = local.read()
            if files.exists(path):
                text = files.read(path) + text
            files.write(path, text)


@contextlib.contextmanager
def _diverted(path: str, echo: bool) -> Iterator[None]:
    """`diverted`, for a local file. It works on the descriptors, so that compiled code is diverted too."""
    _flush()
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(open(path, "ab", buffering=0))
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        for descriptor, original in originals.items():
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            os.dup2(log.fileno(), descriptor)
        screen = stack.enter_context(open(originals[2], "w", buffering=1, encoding="utf-8", closefd=False))
        show: Callable[[str], object] = screen.write
        shell = notebook_shell()
        if shell:
            show = sys.stderr.write
            stack.enter_context(_kernel_diverted(shell))
        if echo:
            finished = threading.Event()
            follower = threading.Thread(target=_follow, args=(path, log.tell(), show, finished), daemon=True)
            follower.start()
            stack.callback(follower.join)
            stack.callback(finished.set)
        stack.callback(_flush)
        yield


@contextlib.contextmanager
def _kernel_diverted(shell: Any) -> Iterator[None]:
    """A kernel's outputs bypass the descriptors. Its streams stay in place, as logging's handlers hold on to them."""

    def write(text: str) -> int:
        with contextlib.suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
        return len(text)

    def publish(data: dict[str, Any], *_: Any, **__: Any) -> None:  # Beam displays a script, and Keras its tables.
        if "text/plain" in data:
            write(data["text/plain"] + "\n")

    with contextlib.ExitStack() as stack:
        for owner, method in ((sys.stdout, write), (sys.stderr, write), (shell.display_pub, publish)):
            stack.callback(setattr, owner, method.__name__, getattr(owner, method.__name__))
            setattr(owner, method.__name__, method)
        yield


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()


def _follow(path: str, start: int, show: Callable[[str], object], finished: threading.Event) -> None:
    """Shows what is added to a file from the offset `start` on, as `tail -f` does, until `finished` is set."""
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    with open(path, "rb") as log:
        log.seek(start)
        is_final = False
        while not is_final:
            is_final = finished.wait(0.1)
            show(escape_controls_in_lines(decoder.decode(log.read(), is_final)))


@contextlib.contextmanager
def logged(verbose: bool) -> Iterator[None]:
    """Diverts to a temporary file, for commands with no run folder. It is kept only if there is a bug to report."""
    descriptor, path = tempfile.mkstemp(".log", "rowmill-")
    os.close(descriptor)
    try:
        with diverted(path, verbose):
            yield
    except BaseException as error:
        if getattr(error, "log", None) != path:
            os.remove(path)
        raise
    os.remove(path)


def quiet_in_kernel() -> contextlib.AbstractContextManager[None]:
    """In a notebook, drops what libraries print. A script's streams are its own."""
    if notebook_shell():
        return logged(verbose=False)
    return contextlib.nullcontext()
