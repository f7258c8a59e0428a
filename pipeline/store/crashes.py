"""Which signal a run died of. A dying process cannot update its record, so it leaves a traceback in the run's folder.

`faulthandler` writes those from C, and the signal then acts as it would have. Only SIGKILL leaves nothing.
"""

import contextlib
import faulthandler
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from ...components.storage import files
from .record import Run

UNKNOWN = "unknown"
_CRASH_LOG = "crash.log"
# By the first word of `faulthandler`'s description, in the line "Fatal Python error: Segmentation fault".
_CRASHES = {"Segmentation": "SIGSEGV", "Aborted": "SIGABRT", "Bus": "SIGBUS", "Illegal": "SIGILL", "Floating": "SIGFPE"}
# Sent by a scheduler, a closed terminal, Ctrl-\, a limit on CPU time and a debugger. Their tracebacks do not name the
# signal, so each has a file of its own.
_SENT = (
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGXCPU,
    signal.SIGTRAP,
)


class Terminated(KeyboardInterrupt):
    """SIGTERM, in a process that treats it like Ctrl-C."""


@contextlib.contextmanager
def watched(folder: str) -> Iterator[None]:
    """Within it, a signal that ends the process leaves its trace in the run's `folder`, if that is on a disk."""
    with contextlib.ExitStack() as stack:
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGTERM) is signal.default_int_handler:
            signal.signal(signal.SIGTERM, _terminate)
            stack.callback(signal.signal, signal.SIGTERM, signal.default_int_handler)
        if files.is_local(folder):
            stack.callback(remove_empty_logs, folder)
            _log_signals(folder, stack)
        yield


def _terminate(*_: Any) -> None:
    raise Terminated


def _log_signals(folder: str, stack: contextlib.ExitStack) -> None:
    crash_log = stack.enter_context(files.writer(os.path.join(folder, _CRASH_LOG)))
    if faulthandler.is_enabled() and sys.__stderr__:
        stack.callback(faulthandler.enable, sys.__stderr__)
    else:
        stack.callback(faulthandler.disable)
    faulthandler.enable(crash_log)
    for number in _SENT:
        if signal.getsignal(number) is signal.SIG_DFL:
            log = stack.enter_context(files.writer(_log_of(number, folder)))
            faulthandler.register(number, log, chain=True)
            stack.callback(faulthandler.unregister, number)


def _log_of(number: signal.Signals, folder: str) -> str:
    return os.path.join(folder, f"{number.name}.log")


def remove_empty_logs(folder: str) -> None:
    for path in (os.path.join(folder, _CRASH_LOG), *(_log_of(number, folder) for number in _SENT)):
        if os.path.isfile(path) and not os.path.getsize(path):
            files.remove(path)


def signal_in(folder: str) -> str:
    """The name of the signal that ended the process of the dead run in `folder`, or `UNKNOWN` if none watched."""
    try:
        with open(os.path.join(folder, _CRASH_LOG), errors="replace") as log:
            crash = re.search(r"Fatal Python error: ([A-Za-z]+)", log.read())
    except OSError:
        return UNKNOWN
    if crash:
        return _CRASHES.get(crash[1], UNKNOWN)
    for number in _SENT:
        if os.path.isfile(path := _log_of(number, folder)) and os.path.getsize(path):
            return number.name
    return "SIGKILL"


def status_after(name: str) -> str:
    """A crash is the run's own failure. Any other signal came from outside."""
    return "failed" if name in _CRASHES.values() else "interrupted"


def note_death(run: Run, name: str) -> None:
    """Records in `run` that the signal of this name ended it."""
    run.signal, run.status = name, status_after(name)
    where = f" in {run.unfinished_step}" if run.unfinished_step else ""
    cause = f"died of {name}{where}"
    if name == UNKNOWN:
        cause = f"died{where}, of a signal or with its machine"
    if run.status == "failed":
        advice = f"That is a crash in compiled code, and {os.path.join(run.folder, _CRASH_LOG)} shows where."
    elif name == "SIGKILL":
        cause += ", or its machine stopped"
        advice = "The system sends that signal when memory runs out, so check that there is enough, and run again."
    else:
        advice = "Run it again: finished steps are kept."
    run.error = f"Run {run.run_id} {cause}. {advice}"
