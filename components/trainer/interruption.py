"""Holds Ctrl-C back until training can act on it. Raised inside Keras or TensorFlow, it is sometimes swallowed."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Gives a function that raises `KeyboardInterrupt` if one is due. A second Ctrl-C raises it at once."""
    is_due = False

    def check() -> None:
        if is_due:
            raise KeyboardInterrupt

    def note(*_: Any) -> None:
        nonlocal is_due
        check()
        is_due = True

    allowed = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    numbers = [one for one in allowed if signal.getsignal(one) is signal.default_int_handler]
    for number in numbers:
        signal.signal(number, note)
    try:
        yield check
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    check()
