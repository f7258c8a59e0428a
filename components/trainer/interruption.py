"""Holds Ctrl-C back until training can act on it. Raised inside Keras or TensorFlow, it is sometimes swallowed."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Holds SIGINT and SIGTERM back, and gives a function that runs the handler of a signal that has arrived.

    A second signal runs it at once. Outside the main thread nothing is held back.
    """
    handlers: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if callable(signal.getsignal(signal_number)):
                handlers[signal_number] = signal.getsignal(signal_number)
    pending: list[int] = []

    def check() -> None:
        if pending:
            handlers[pending[0]](pending[0], None)
            pending.clear()  # Only if the handler returns: an interrupt that was swallowed must be raised again.

    def defer(number: int, _frame: Any) -> None:
        check()
        pending.append(number)

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield check
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    check()
