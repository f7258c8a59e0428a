"""Holds Ctrl-C back until training can act on it. Raised inside Keras or TensorFlow, it is sometimes swallowed."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Gives a function that calls the handler of a signal that is due. A second signal calls it at once."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers: dict[int, Any] = {number: signal.getsignal(number) for number in numbers}
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}
    due: list[int] = []

    def check() -> None:
        if due:
            handlers[due[0]](due[0], None)
            due.clear()  # Only if the handler returns: an interrupt that was swallowed must be raised again.

    def defer(number: int, _frame: Any) -> None:
        check()
        due.append(number)

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield check
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    check()
