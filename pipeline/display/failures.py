"""The one place where an exception becomes a message and an exit code."""

import contextlib
from collections.abc import Iterator

from ...components.system import events
from ...components.system.errors import RowmillError
from ...components.system.private.messages import is_disk_full
from .kernel import INTERRUPTED
from .screen import Screen


@contextlib.contextmanager
def on_screen(as_json: bool) -> Iterator[Screen]:
    """Shows a command's events, and turns its exceptions into one line and an exit code."""
    screen = Screen(as_json)
    try:
        with events.listening(screen.show):
            yield screen
    except KeyboardInterrupt:
        screen.fail(INTERRUPTED, 130, "interrupted")
        raise SystemExit(130) from None
    except Exception as error:
        exit_code, (message, details) = error.exit_code if isinstance(error, RowmillError) else 1, _explained(error)
        screen.fail(message, exit_code, details=details)
        raise SystemExit(exit_code) from None


def _explained(error: Exception) -> tuple[str, str]:
    """One line, and any that follow it."""
    if isinstance(error, RowmillError):
        return str(error), getattr(error, "details", "")
    if is_disk_full(error):
        return "The disk is full. Free some space and run again; no half-written file was kept.", ""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions.", ""
    if failures := getattr(error, "exception_details", None):  # Of Beam's file systems, by URL.
        url, why = next(iter(failures.items()))
        reason = " ".join(str(why).split())[:200].rstrip(".")
        return f"{url}: {reason}. Check the address, the credentials and the network.", ""
    last = str(error).strip().rpartition("\n")[2]
    details = f" The details are in {log}" if (log := getattr(error, "log", None)) else ""
    return f"{type(error).__name__}: {last[:300]}", f"This is a fault in Rowmill.{details}"
