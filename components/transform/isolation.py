"""Keeps a step's TensorFlow work off the GPUs.

TensorFlow takes memory on every visible GPU with its first operation and keeps it, and a process cannot show a GPU
again once it has hidden it. So where there are GPUs, the work runs in a process that sees none.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import loky  # Python's own pools would run the caller's script again, and cannot set the environment.

from ..system import events
from ..system.errors import MachineError
from ..system.gpus import physical_gpus

Result = TypeVar("Result")
_child_contexts = contextlib.ExitStack()  # They stay open for as long as the child process lives.


def without_gpu(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls the function here if there is no GPU, and else in a child process whose events are passed on."""
    if not physical_gpus():
        return function(*arguments)
    event_queue = loky.backend.get_context().SimpleQueue()
    pool = loky.ProcessPoolExecutor(
        1, initializer=_start_child, initargs=(event_queue,), env={"CUDA_VISIBLE_DEVICES": "-1"}
    )
    try:
        future = pool.submit(function, *arguments)
        future.add_done_callback(lambda _: event_queue.put(None))
        for event in iter(event_queue.get, None):
            events.emit(event)
        return future.result()
    except loky.BrokenProcessPool:
        raise MachineError("The Transform process died. It may have run out of memory.") from None
    finally:
        pool.shutdown(kill_workers=True)


def _start_child(event_queue: Any) -> None:
    """Sends the child's events to the parent, and ends the child if the parent dies."""

    def exit_with_parent(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    threading.Thread(target=exit_with_parent, args=(os.getppid(),), daemon=True).start()
    _child_contexts.enter_context(events.listening(event_queue.put))
