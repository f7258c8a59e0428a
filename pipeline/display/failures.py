"""The one place where an exception becomes a message and an exit code."""

import contextlib
from collections.abc import Iterator

import typer

from ...components.system import events
from ...components.system.errors import RowmillError
from ...components.system.private.messages import is_disk_full
from .screen import Screen


@contextlib.contextmanager
def on_screen(as_json: bool) -> Iterator[Screen]:
    """Shows a command's events, and turns its exceptions into one line and an exit code."""

    screen = Screen(as_json)
    try:
        with events.listening(screen.show):
            yield screen
    except KeyboardInterrupt:
        screen.fail("Interrupted. Finished steps are kept for the next run.", 130, "interrupted")
        raise typer.Exit(130) from None
    except RowmillError as error:
        screen.fail(f"{error}\n{getattr(error, 'details', '')}".rstrip(), error.exit_code)
        raise typer.Exit(error.exit_code) from None
    except Exception as error:
        if is_disk_full(error):
            screen.fail("The disk is full. Free some space and run again; no half-written file was kept.", 1)
        elif isinstance(error, OSError) and error.filename:
            screen.fail(f"{error.filename}: {error.strerror}. Check the path and its permissions.", 1)
        elif failures := getattr(error, "exception_details", None):  # Of Beam's file systems, by URL.
            url, why = next(iter(failures.items()))
            reason = " ".join(str(why).split())[:200].rstrip(".")
            screen.fail(f"{url}: {reason}. Check the address, the credentials and the network.", 1)
        else:
            last = str(error).strip().splitlines()[-1:] or [""]
            details = f" The details are in {log}" if (log := getattr(error, "log", None)) else ""
            screen.fail(f"{type(error).__name__}: {last[0][:300]}\nThis is a fault in Rowmill.{details}", 1)
        raise typer.Exit(1) from None
