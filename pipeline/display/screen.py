"""What a command shows: steps, notes, progress and summaries."""

import contextlib
import functools
import io
import json
import os
import re
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...components.system import events
from ...components.system.wording import escape_controls, format_bytes, format_duration
from .text import note_text, step_outcome

if TYPE_CHECKING:  # Commands that only print a result start sooner without Rich.
    from rich import progress as bars
    from rich.console import Console

_QUIET_SECONDS = 0.7  # Shorter work gets no bar, which would only flicker.
_PLAIN_SECONDS = 10.0  # Between two lines of progress where there is no terminal, as in a log.


class _LossyFile(io.FileIO):
    """Drops what cannot be written, so that a run or a server outlives the terminal or the pipe that showed it."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


class Screen:
    """Prints a command's events on standard error, and its result on standard output.

    If `quiet`, it prints only errors, refusals and alerts, and a result only as JSON.
    """

    def __init__(self, as_json: bool = False, quiet: bool = False) -> None:
        self.as_json = as_json
        self.quiet = quiet
        # Copies of the descriptors stay on the screen while the libraries' output is diverted.
        self._out = io.TextIOWrapper(io.BufferedWriter(io.FileIO(os.dup(1), "w")), errors="replace")
        self._errors = io.TextIOWrapper(io.BufferedWriter(_LossyFile(os.dup(2), "w")), errors="replace")
        self._lock = threading.RLock()
        self._indent = ""
        self._bar: bars.Progress | None = None
        self._action = ""  # The work whose progress is being shown.
        self._action_started = 0.0
        self._progress_printed = 0.0
        self._folder = os.sep
        with contextlib.suppress(FileNotFoundError):  # Asked once, as a server may outlive its current folder.
            self._folder = os.getcwd()

    def _shown(self, line: str) -> str:
        """All text reaches the terminal through here. Paths below the current folder are shown relative to it."""
        if self._folder != os.sep:
            line = re.sub(r"(?<![\w./:~-])" + re.escape(self._folder + os.sep), "", line)
        return escape_controls(line)

    @functools.cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._errors, highlight=False, soft_wrap=True)

    def say(self, line: str, style: str = "") -> None:
        """Prints a line on standard error."""
        from rich.text import Text

        self._console.print(Text(self._shown(line), style))

    def summary(self, lines: list[str]) -> None:
        """Prints a result on standard error, for a program that needs standard output for itself."""
        self.clear()
        for line in lines:
            self.say(line)

    def result(self, document: Any, lines: list[str]) -> None:
        """Prints the document as JSON, or else the lines. Standard output gets nothing else."""
        self.clear()
        if self.quiet and not self.as_json:
            return
        text = "\n".join(map(self._shown, lines))
        if self.as_json:
            text = json.dumps(document, indent=2)
        with contextlib.suppress(BrokenPipeError):  # As with `rowmill runs | head`.
            self._out.write(text + "\n")
            self._out.flush()

    def refuse(self, lines: Sequence[str]) -> None:
        """Prints the reasons for a refusal on standard error, unless the result's lines have shown them just there."""
        has_shown_lines = not (self.as_json or self.quiet)
        if has_shown_lines and os.path.sameopenfile(self._out.fileno(), self._errors.fileno()):
            return
        for line in lines:
            self.say(line, "red")

    def fail(self, message: str, exit_code: int, status: str = "failed", details: str = "") -> None:
        """Prints an error, with the further lines in `details`. With `as_json` it is also the result."""
        self.clear()
        for line in (f"error: {message}", *details.splitlines()):
            self.say(line, "red")
        if self.as_json:
            self.result({"status": status, "error": f"{message}\n{details}".rstrip(), "exit_code": exit_code}, [])

    def close(self) -> None:
        """Releases the copies of the process's streams."""
        self.clear()
        self._out.close()
        self._errors.close()

    def clear(self) -> None:
        """Removes the progress bar."""
        with self._lock:
            if self._bar:
                self._bar.stop()
            self._bar = None
            self._action = ""

    def show(self, event: events.Event) -> None:
        """Prints one event. Any thread may call it."""
        if self.quiet and not isinstance(event, events.Alert):
            return
        with self._lock:
            if isinstance(event, events.Progress):
                self._progress(event)
                return
            self.clear()
            if isinstance(event, events.StepStarted):
                self.say(event.name, "bold")
                self._indent = "  "
            elif isinstance(event, events.StepFinished):
                self.say(f"  {step_outcome(event)}", "green")
            elif isinstance(event, events.Note):
                self.say(self._indent + note_text(event), "yellow" if event.warning else "")
            elif isinstance(event, events.EpochFinished):
                self.say(_epoch_line(event), "dim")

    def _progress(self, event: events.Progress) -> None:
        now = time.monotonic()
        if event.action != self._action:
            self.clear()
            self._action = event.action
            self._action_started = self._progress_printed = now
        elapsed = now - self._action_started
        if event.total and elapsed < _QUIET_SECONDS:
            return
        detail = _progress_detail(event, elapsed)
        if self._console.is_terminal:
            if not self._bar:
                self._bar = _new_bar(self._console)
                self._bar.add_task(self._indent + event.action, total=event.total or None, detail=detail)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], completed=event.done, detail=detail)
        elif now - self._progress_printed >= _PLAIN_SECONDS:
            self._progress_printed = now
            self.say(f"{self._indent}{event.action}  {detail}")


def _epoch_line(event: events.EpochFinished) -> str:
    metrics = "  ".join(f"{name} {value:.4f}" for name, value in event.metrics.items())
    count = str(event.number)
    if event.of:
        count = f"{count.rjust(len(str(event.of)))}/{event.of}"
    return f"  epoch {count}  {metrics}  {event.rows_per_second:,.0f} rows/s"


def _progress_detail(event: events.Progress, elapsed: float) -> str:
    """The share done, the speed and the time left, as far as they are known."""
    if not event.total and event.done:
        return f"{event.done:,.0f} {event.unit}"
    if not event.total:
        return ""
    share = f"{event.done / event.total:.0%}"
    rate = event.done / elapsed
    if not rate:
        return share
    time_left = f"{format_duration((event.total - event.done) / rate)} left"
    if not event.unit:
        return f"{share}  {time_left}"
    speed = f"{rate:,.0f} {event.unit}/s"
    if event.unit == "bytes":
        speed = f"{format_bytes(rate)}/s"
    return f"{share}  {speed}  {time_left}"


def _new_bar(console: "Console") -> "bars.Progress":
    from rich import progress as bars

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(24), bars.TextColumn("{task.fields[detail]}")
    return bars.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False, redirect_stderr=False
    )
