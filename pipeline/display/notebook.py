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
from ...components.system.wording import duration, visible
from ..store import overview
from ..store.record import Run
from .runs import run_summary

_REFRESH_SECONDS, _MOST_NOTES = 0.5, 100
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
        more = len(self.notes) - _MOST_NOTES
        return self.notes if more <= 0 else [*self.notes[:_MOST_NOTES], events.Note(f"The report has {more:,} more.")]


class Board:
    """What is known of the run so far."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._lock, self._began = threading.Lock(), time.monotonic()
        self._action, self._epoch, self._ending = "Starting", "", ""
        self._share: float | None = None
        self.run: Run | None = None

    def hear(self, event: events.Event) -> None:
        with self._lock:
            if isinstance(event, events.Progress):
                self._action, self._share = event.action, event.done / event.total if event.total else None
            elif isinstance(event, events.StepStarted):
                self._steps.append(_Step(event.name))
                self._action, self._share = event.name, None
            elif isinstance(event, events.StepFinished):
                self._steps[-1].outcome = "cached" if event.cached else f"done in {duration(event.seconds)}"
                self._action, self._share, self._epoch = "Running", None, ""
            elif isinstance(event, events.Note):
                self._steps = self._steps or [_Step("Data")]
                self._steps[-1].notes.append(event)
            elif isinstance(event, events.Epoch):
                metrics = ", ".join(f"{name} {value:.4f}" for name, value in event.metrics.items())
                self._epoch = f"after epoch {event.number}{f' of {event.of}' if event.of else ''}: {metrics}"

    def end(self, ending: str) -> None:
        with self._lock:
            self._ending = ending
            if self._steps and not self._steps[-1].outcome and not self.run:
                self._steps[-1].outcome = ending

    def bundle(self, with_summary: bool = True) -> dict[str, str]:
        """By MIME type."""
        with self._lock:
            seconds = f"{time.monotonic() - self._began:.0f} s"
            share = "" if self._share is None else f" {self._share:.0%}"
            status = "" if self._ending else " · ".join(filter(None, [self._action + share, self._epoch, seconds]))
            page = overview.rendered(_PAGE, steps=self._steps, status=status, share=self._share)
            lines = []
            for step in self._steps:
                lines.append(f"{step.name}  {step.outcome}".strip())
                lines += [f"  {'warning: ' * note.warning}{note.text}" for note in step.shown]
        lines += [status] if status else []
        if self.run and with_summary:
            page, lines = page + overview.as_html(self.run), [*lines, *run_summary(self.run)]
        return {"text/plain": "\n".join(map(visible, lines)), "text/html": page}


@contextlib.contextmanager
def in_cell(shell: Any) -> Iterator[Board]:
    """Shows the events within it. Give the board the finished `run`, for the summary."""
    board, finished = Board(), threading.Event()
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
    except BaseException as error:
        board.end("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
        raise
    finally:
        finished.set()
        thread.join()
        publish(board.bundle(), update=True)
