"""Whether this process is a notebook's kernel, and how a failure looks there."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ...components.system.errors import RowmillError
from ...components.system.private.ipython_parts import set_traceback
from ...components.system.wording import visible

INTERRUPTED = "Interrupted. Finished steps are kept for the next run."


def notebook_shell() -> Any:
    """IPython's shell, or None in a script and in a terminal."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """In a notebook, an error whose message says it all is shown without the libraries' frames that it came through."""
    try:
        yield
    except (RowmillError, KeyboardInterrupt) as error:
        if notebook_shell():
            message = f"RowmillError: {error}" if isinstance(error, RowmillError) else INTERRUPTED
            set_traceback(error, [visible(line) for line in (message, *getattr(error, "details", "").splitlines())])
        raise
