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

UNKNOWN = "unknown"  # In place of a signal's name.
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


@contextlib.contextmanager
def noting_sigterm(folder: str) -> Iterator[None]:
    """Within it SIGTERM leaves its trace at once, for a process that may be killed before Python's handler has run."""
    with contextlib.ExitStack() as stack:
        if files.is_local(folder):
            log = stack.enter_context(files.writer(_log_of(signal.SIGTERM, folder)))
            os.set_blocking(log.fileno(), False)
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(log.fileno()))
        yield


def _terminate(*_: Any) -> None:
    raise Terminated


def _log_signals(folder: str, stack: contextlib.ExitStack) -> None:
    """Has `faulthandler` write into `folder` until `stack` closes. Signals that have a handler are left alone."""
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
    """Removes the logs that `watched` opened in `folder` and that no signal wrote to."""
    paths = [os.path.join(folder, _CRASH_LOG), *(_log_of(number, folder) for number in _SENT)]
    for path in paths:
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
        path = _log_of(number, folder)
        if os.path.isfile(path) and os.path.getsize(path):
            return number.name
    return "SIGKILL"


def note_death(run: Run, signal_name: str) -> None:
    """Sets the `signal`, `status` and `error` of a run that this signal ended.

    A crash is the run's own failure. Any other signal came from outside, and has interrupted it.
    """
    run.signal = signal_name
    run.status = "interrupted"
    where = ""
    if run.unfinished_step:
        where = f" in {run.unfinished_step}"
    cause = f"died of {signal_name}{where}"
    advice = "Run it again: finished steps are kept."
    if signal_name == UNKNOWN:
        cause = f"died{where}, of a signal or with its machine"
    elif signal_name in _CRASHES.values():
        run.status = "failed"
        advice = f"That is a crash in compiled code, and {os.path.join(run.folder, _CRASH_LOG)} shows where."
    elif signal_name == "SIGKILL":
        cause += ", or its machine stopped"
        advice = "The system sends that signal when memory runs out, so check that there is enough, and run again."
    run.error = f"Run {run.run_id} {cause}. {advice}"
