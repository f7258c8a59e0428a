"""A run in a notebook: one output that shows the steps as they go, and then the summary."""

import contextlib
import contextvars
import functools
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...components.system import events
from ...components.system.wording import escape_controls
from ..store.notebook_html import render_notebook_html
from ..store.record import Run
from .runs import run_summary
from .text import note_text, step_outcome

_REFRESH_SECONDS = 0.5  # The clock in the status line then never skips a second.
_MOST_NOTES = 100  # For each step. A very wide table has thousands, which would bloat the notebook.
_PAGE = """\
{% for step in steps %}
<details{{ " open" if step.notes else "" }}><summary><b>{{ step.name }}</b> {{ step.outcome }}</summary>
{% for note in step.shown %}
<div style="margin-left:1.5em">{% if note.warning %}<b>warning:</b> {% endif %}{{ note.text }}</div>
{% endfor %}
</details>
{% endfor %}
{% if status %}
<div><progress{% if share is not none %} value="{{ share }}"{% endif %}></progress> {{ status }}</div>
{% endif %}
"""


@dataclass
class _Step:
    name: str
    outcome: str = ""
    notes: list[events.Note] = field(default_factory=list)

    @property
    def shown(self) -> list[events.Note]:
        hidden = len(self.notes) - _MOST_NOTES
        if hidden <= 0:
            return self.notes
        return [*self.notes[:_MOST_NOTES], events.Note(f"The report has {hidden:,} more.")]


class Board:
    """The progress of a run, gathered from its events. One thread may record while another renders."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._steps: list[_Step] = []
        self._action = "Starting"
        self._share: float | None = None  # Of the action that is done, if that is known.
        self._epoch = ""
        self._ending = ""
        self.run: Run | None = None

    def hear(self, event: events.Event) -> None:
        """Records one event."""
        with self._lock:
            if isinstance(event, events.Progress):
                self._begin(event.action)
                if event.total:
                    self._share = event.done / event.total
            elif isinstance(event, events.StepStarted):
                self._steps.append(_Step(event.name))
                self._begin(event.name)
            elif isinstance(event, events.StepFinished):
                self._steps[-1].outcome = step_outcome(event)
                self._begin("Running")
                self._epoch = ""
            elif isinstance(event, events.Note):
                self._steps = self._steps or [_Step("Data")]
                self._steps[-1].notes.append(event)
            elif isinstance(event, events.EpochFinished):
                metrics = ", ".join(f"{name} {value:.4f}" for name, value in event.metrics.items())
                count = str(event.number)
                if event.of:
                    count += f" of {event.of}"
                self._epoch = f"after epoch {count}: {metrics}"

    def _begin(self, action: str) -> None:
        self._action = action
        self._share = None

    def end(self, ending: str) -> None:
        """Removes the status line. `ending` becomes the outcome of a step that did not finish."""
        with self._lock:
            self._ending = ending
            if self._steps and not self._steps[-1].outcome and not self.run:
                self._steps[-1].outcome = ending

    def bundle(self, with_summary: bool = True) -> dict[str, str]:
        """The output as text and as HTML, by MIME type."""
        with self._lock:
            status = self._status()
            page = render_notebook_html(_PAGE, steps=self._steps, status=status, share=self._share)
            lines = []
            for step in self._steps:
                lines.append(f"{step.name}  {step.outcome}".strip())
                lines += [f"  {note_text(note)}" for note in step.shown]
        if status:
            lines.append(status)
        if self.run and with_summary:
            page += self.run._repr_html_()
            lines += run_summary(self.run)
        return {"text/plain": "\n".join(map(escape_controls, lines)), "text/html": page}

    def _status(self) -> str:
        if self._ending:
            return ""
        parts = [self._action]
        if self._share is not None:
            parts[0] += f" {self._share:.0%}"
        if self._epoch:
            parts.append(self._epoch)
        parts.append(f"{time.monotonic() - self._started:.0f} s")
        return " · ".join(parts)


@contextlib.contextmanager
def in_cell(shell: Any) -> Iterator[Board]:
    """Shows the events within it. Give the board the finished `run`, for the summary."""
    board = Board()
    finished = threading.Event()
    # Taken now, as all else that is displayed during a run goes to its log.
    publish = functools.partial(shell.display_pub.publish, transient={"display_id": uuid.uuid4().hex})
    publish(board.bundle())

    def keep_moving() -> None:
        while not finished.wait(_REFRESH_SECONDS):
            publish(board.bundle(), update=True)

    def drop_repeated_summary(cell: Any) -> None:
        shell.events.unregister("post_run_cell", drop_repeated_summary)
        if cell and cell.result is board.run:  # The cell ends in the call, so the notebook has shown the run itself.
            publish(board.bundle(with_summary=False), update=True)

    # The kernel knows by the context which cell an output belongs to.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(keep_moving,), daemon=True)
    thread.start()
    try:
        with events.listening(board.hear):
            yield board
        board.end("finished")
        shell.events.register("post_run_cell", drop_repeated_summary)
    except KeyboardInterrupt:
        board.end("interrupted")
        raise
    except BaseException:
        board.end("failed")
        raise
    finally:
        finished.set()
        thread.join()
        publish(board.bundle(), update=True)
