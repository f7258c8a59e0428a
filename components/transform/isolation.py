"""Keeps a step's TensorFlow work off the GPUs.

TensorFlow takes memory on every visible GPU with its first operation and keeps it, and a process cannot show a GPU
again once it has hidden it. So where there are GPUs, the work runs in a process that sees none.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from .. import events
from ..errors import MachineError, RowmillError
from ..gpus import physical_gpus

Result = TypeVar("Result")


def has_gpu() -> bool:
    return bool(physical_gpus())


def without_gpu(function: Callable[..., Result], *arguments: Any) -> Result:
    if not has_gpu():
        return function(*arguments)
    reading, writing = os.pipe()
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    start = f"import sys; sys.path.remove(''); from {__name__} import _serve; _serve({writing})"
    with subprocess.Popen(
        [sys.executable, "-c", start], stdin=subprocess.PIPE, env=environment, pass_fds=[writing]
    ) as child:
        os.close(writing)
        assert child.stdin
        pickle.dump((function, arguments), child.stdin)
        child.stdin.flush()
        with open(reading, "rb") as messages:
            while messages.peek(1):
                kind, content = pickle.load(messages)
                if kind == "event":
                    events.emit(content)
                elif kind == "error":
                    raise content
                else:
                    return content
    raise MachineError(f"The Transform process ended with status {child.returncode}. It may have run out of memory.")


def _serve(descriptor: int) -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    lock = threading.Lock()

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    with open(descriptor, "wb") as messages:

        def send(kind: str, content: Any) -> None:
            with lock:
                pickle.dump((kind, content), messages)
                messages.flush()

        try:
            with events.listening(lambda event: send("event", event)):
                send("result", function(*arguments))
        except (RowmillError, OSError) as error:
            send("error", error)
        except Exception:
            send("error", RuntimeError(traceback.format_exc()))
