"""The events by which a step reports its guesses, its warnings and its progress to any listeners."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .wording import escape_controls


@dataclass(frozen=True)
class Note:
    """A guess or a fact to show. Notes are stored with a step, and shown again when it is cached."""

    text: str
    warning: bool = False


class TransientNote(Note):
    """A note on this attempt, such as that it resumed. It says nothing of the output, so it is not stored with it."""


class Alert(Note):
    """A warning that an unattended run has not gone as usual. Unlike other notes, `--quiet` shows it."""


@dataclass(frozen=True)
class Progress:
    """How much of a long piece of work is done."""

    action: str  # What the display calls the work.
    done: float
    total: float
    unit: str  # "bytes" or "rows"


@dataclass(frozen=True)
class EpochFinished:
    """One epoch of training has ended."""

    number: int
    of: int  # How many epochs there can be.
    metrics: dict[str, float]
    rows_per_second: float


@dataclass(frozen=True)
class ColumnsFound:
    """The features that a conversion is about to write. A listener may refuse them, by raising."""

    names: list[str]


@dataclass(frozen=True)
class StepStarted:
    """The runner has begun a step."""

    name: str


@dataclass(frozen=True)
class StepFinished:
    """A step has ended without an error."""

    name: str
    seconds: float
    cached: bool  # Its outputs were reused, and it did not run.


Event = Note | Progress | EpochFinished | ColumnsFound | StepStarted | StepFinished
_listeners: list[Callable[[Event], None]] = []
_log = logging.getLogger("rowmill")


@contextlib.contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    """Sends the events of every thread in this process to `listener`."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextlib.contextmanager
def gathered_notes() -> Iterator[list[Note]]:
    """Gives a list to which every note is added. Other listeners still get the notes."""
    notes: list[Note] = []

    def gather(event: Event) -> None:
        if isinstance(event, Note):
            notes.append(event)

    with listening(gather):
        yield notes


@contextlib.contextmanager
def withheld_notes() -> Iterator[list[Note]]:
    """Like `gathered_notes`, but the earlier listeners do not get the notes. They still get other events."""
    others = list(_listeners)
    notes: list[Note] = []

    def withhold(event: Event) -> None:
        if isinstance(event, Note):
            notes.append(event)
            return
        for listener in others:
            listener(event)

    _listeners[:] = [withhold]
    try:
        yield notes
    finally:
        _listeners[:] = others


def emit(event: Event) -> None:
    """Sends an event to every listener. If there is none, a note is logged."""
    if isinstance(event, Note) and not _listeners:  # In someone else's pipeline, the log is the only screen.
        if event.warning:
            _log.warning(escape_controls(event.text))
        else:
            _log.info(escape_controls(event.text))
    for listener in list(_listeners):
        listener(event)


def note(text: str) -> None:
    """Shows a guess or a fact."""
    emit(Note(text))


def warn(text: str) -> None:
    """Shows a warning."""
    emit(Note(text, warning=True))


def alert(text: str) -> None:
    """Shows a warning, even with `--quiet`."""
    emit(Alert(text, warning=True))
