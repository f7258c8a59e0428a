"""What a step tells whoever is watching: its guesses, its warnings and how far it has come."""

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


@dataclass(frozen=True)
class Progress:
    action: str
    done: float
    total: float
    unit: str  # "bytes" or "rows"


@dataclass(frozen=True)
class EpochFinished:
    number: int
    of: int
    metrics: dict[str, float]
    rows_per_second: float


@dataclass(frozen=True)
class ColumnsFound:
    """The features that a conversion is about to write. A listener may refuse them, by raising."""

    names: list[str]


@dataclass(frozen=True)
class StepStarted:
    name: str


@dataclass(frozen=True)
class StepFinished:
    name: str
    seconds: float
    cached: bool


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
    notes: list[Note] = []
    with listening(lambda event: notes.append(event) if isinstance(event, Note) else None):
        yield notes


@contextlib.contextmanager
def withheld_notes() -> Iterator[list[Note]]:
    """Gathers notes that nobody else hears. Other events pass."""
    others, notes = _listeners[:], list[Note]()

    def sort(event: Event) -> None:
        if isinstance(event, Note):
            notes.append(event)
            return
        for listener in others:
            listener(event)

    _listeners[:] = [sort]
    try:
        yield notes
    finally:
        _listeners[:] = others


def emit(event: Event) -> None:
    if isinstance(event, Note) and not _listeners:  # In someone else's pipeline, the log is the only screen.
        _log.log(logging.WARNING if event.warning else logging.INFO, escape_controls(event.text))
    for listener in list(_listeners):
        listener(event)


def note(text: str) -> None:
    emit(Note(text))


def warn(text: str) -> None:
    emit(Note(text, warning=True))
