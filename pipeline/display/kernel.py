"""Whether this process is a notebook's kernel, and how a failure looks there."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ...components.system.errors import RowmillError
from ...components.system.private.ipython_parts import set_traceback
from ...components.system.wording import escape_controls

INTERRUPTED = "Interrupted. Finished steps are kept for the next run."


def notebook_shell() -> Any:
    """IPython's shell, or None in a script and in a terminal."""
    if "IPython" not in sys.modules:
        return None
    shell = sys.modules["IPython"].get_ipython()
    if not hasattr(shell, "kernel"):
        return None
    return shell


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """In a notebook, an error whose message says it all is shown without the libraries' frames that it came through."""
    try:
        yield
    except (RowmillError, KeyboardInterrupt) as error:
        if notebook_shell():
            lines = [INTERRUPTED]
            if isinstance(error, RowmillError):
                lines = [f"RowmillError: {error}", *getattr(error, "details", "").splitlines()]
            set_traceback(error, [escape_controls(line) for line in lines])
        raise
