"""The one place where an exception becomes a message and an exit code."""

import contextlib
from collections.abc import Iterator

from ...components.system import events
from ...components.system.errors import RowmillError
from ...components.system.private.messages import is_disk_full
from .kernel import INTERRUPTED
from .screen import Screen


@contextlib.contextmanager
def on_screen(as_json: bool, quiet: bool = False) -> Iterator[Screen]:
    """Shows a command's events, and turns its exceptions into one line and an exit code."""
    screen = Screen(as_json, quiet)
    try:
        with events.listening(screen.show):
            yield screen
    except KeyboardInterrupt:
        screen.fail(INTERRUPTED, 130, "interrupted")
        raise SystemExit(130) from None
    except Exception as error:
        exit_code = 1
        if isinstance(error, RowmillError):
            exit_code = error.exit_code
        message, details = _explain(error)
        screen.fail(message, exit_code, details=details)
        raise SystemExit(exit_code) from None


def _explain(error: Exception) -> tuple[str, str]:
    """The error's first line for the user, and any lines that follow it."""
    if isinstance(error, RowmillError):
        return str(error), getattr(error, "details", "")
    if is_disk_full(error):
        return "The disk is full. Free some space and run again; no half-written file was kept.", ""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions.", ""
    errors_by_url = getattr(error, "exception_details", None)  # Beam's file systems set it.
    if errors_by_url:
        url, cause = next(iter(errors_by_url.items()))
        reason = " ".join(str(cause).split())[:200].rstrip(".")
        return f"{url}: {reason}. Check the address, the credentials and the network.", ""
    last_line = str(error).strip().rpartition("\n")[2]
    details = "This is a bug in Rowmill."
    if hasattr(error, "log"):
        details += f" The details are in {error.log}"
    return f"{type(error).__name__}: {last_line[:300]}", details
