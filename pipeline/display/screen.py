"""What a command shows: steps, notes, progress and summaries."""

import contextlib
import functools
import json
import os
import re
import threading
import time
from typing import IO, TYPE_CHECKING, Any

from ...components.system import events
from ...components.system.wording import amount, duration, visible

if TYPE_CHECKING:  # Commands that only print a result start sooner without Rich.
    from rich import progress as bars
    from rich.console import Console

_QUIET_SECONDS, _PLAIN_SECONDS = 0.7, 10.0


def _own_copy(descriptor: int) -> IO[str]:
    """A stream that stays on the screen while the libraries' output is diverted."""
    return open(os.dup(descriptor), "w", buffering=1, errors="replace")


def _shown(line: str) -> str:
    """All text reaches the terminal through here. Paths below the current folder are shown relative to it."""
    here = os.getcwd()
    return visible(line if here == os.sep else re.sub(r"(?<![\w./:~-])" + re.escape(here + os.sep), "", line))


class Screen:
    def __init__(self, as_json: bool = False) -> None:
        self.as_json, self._out, self._errors = as_json, _own_copy(1), _own_copy(2)
        self._lock, self._indent = threading.RLock(), ""
        self._bar: bars.Progress | None = None
        self._action, self._began, self._shown = "", 0.0, 0.0

    @functools.cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._errors, highlight=False, soft_wrap=True)

    def say(self, line: str, style: str = "") -> None:
        from rich.text import Text

        self._console.print(Text(_shown(line), style))

    def summary(self, lines: list[str]) -> None:
        """For a caller whose standard output is its own."""
        self.clear()
        for line in lines:
            self.say(line)

    def result(self, document: Any, lines: list[str]) -> None:
        """Standard output gets this and nothing else."""
        self.clear()
        with contextlib.suppress(BrokenPipeError):  # As with `rowmill runs | head`.
            text = json.dumps(document, indent=2) if self.as_json else "\n".join(map(_shown, lines))
            self._out.write(text + "\n")
            self._out.flush()

    def fail(self, message: str, exit_code: int, status: str = "failed", details: str = "") -> None:
        """`details` has further lines."""
        self.clear()
        for line in (f"error: {message}", *details.splitlines()):
            self.say(line, "red")
        if self.as_json:
            self.result({"status": status, "error": f"{message}\n{details}".rstrip(), "exit_code": exit_code}, [])

    def close(self) -> None:
        self.clear()
        self._out.close()
        self._errors.close()

    def clear(self) -> None:
        with self._lock:
            if self._bar:
                self._bar.stop()
            self._bar, self._action = None, ""

    def show(self, event: events.Event) -> None:
        with self._lock:
            if isinstance(event, events.Progress):
                self._progress(event)
                return
            self.clear()
            if isinstance(event, events.StepStarted):
                self.say(event.name, "bold")
                self._indent = "  "
            elif isinstance(event, events.StepFinished):
                self.say("  cached" if event.cached else f"  done in {duration(event.seconds)}", "green")
            elif isinstance(event, events.Note):
                prefix, style = ("warning: ", "yellow") if event.warning else ("", "")
                self.say(self._indent + prefix + event.text, style)
            elif isinstance(event, events.Epoch):
                metrics = "  ".join(f"{name} {value:.4f}" for name, value in event.metrics.items())
                count = f"{event.number:>{len(str(event.of))}}/{event.of}" if event.of else event.number
                self.say(f"  epoch {count}  {metrics}  {event.rows_per_second:,.0f} rows/s", "dim")

    def _progress(self, event: events.Progress) -> None:
        now = time.monotonic()
        if event.action != self._action:
            self.clear()
            self._action, self._began, self._shown = event.action, now, now
        elapsed, detail = now - self._began, ""
        if event.total:
            if elapsed < _QUIET_SECONDS:  # Short work gets no bar.
                return
            rate = event.done / elapsed
            speed = f"{amount(rate)}/s" if event.unit == "bytes" else f"{rate:,.0f} {event.unit}/s"
            detail = f"{event.done / event.total:.0%}"
            detail += f"  {speed}  {duration((event.total - event.done) / rate)} left" if rate else ""
        if self._console.is_terminal:
            if not self._bar:
                self._bar = _new_bar(self._console)
                self._bar.add_task(self._indent + event.action, total=event.total or None, detail=detail)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], completed=event.done, detail=detail)
        elif now - self._shown >= _PLAIN_SECONDS:
            self._shown = now
            self.say(f"{self._indent}{event.action}  {detail}")


def _new_bar(console: "Console") -> "bars.Progress":
    from rich import progress as bars

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(24), bars.TextColumn("{task.fields[detail]}")
    quiet: Any = {"redirect_stdout": False, "redirect_stderr": False}
    return bars.Progress(*columns, console=console, transient=True, refresh_per_second=4, **quiet)
