"""Numbers and columns as the terminal shows them."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...components.system import events
from ...components.system.wording import escape_controls, format_duration
from ..config.dotted_keys import format_value


def note_text(note: events.Note) -> str:
    """A note's text, marked if it is a warning."""
    if note.warning:
        return f"warning: {note.text}"
    return note.text


def step_outcome(event: events.StepFinished) -> str:
    """Either `cached`, or how long the step took."""
    if event.cached:
        return "cached"
    return f"done in {format_duration(event.seconds)}"


def rows_line(rows: dict[str, int], rejected: int) -> str:
    """The rows of each split, as in `800 train, 100 eval, 3 rejected`. A lone split is not named."""
    if len(rows) == 1:
        parts = [f"{count:,}" for count in rows.values()]
    else:
        parts = [f"{count:,} {split}" for split, count in rows.items()]
    if rejected:
        parts.append(f"{rejected:,} rejected")
    return ", ".join(parts)


def aligned(rows: Iterable[Sequence[object]], indent: str = "  ") -> list[str]:
    """The rows as lines, with their columns under each other."""
    table = [[escape_controls(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in itertools.zip_longest(*table, fillvalue="")]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def change_lines(changes: Mapping[str, Sequence[Any]]) -> list[str]:
    """A line `key  old → new` for each pair of values."""
    return aligned((key, format_value(old), "→", format_value(new)) for key, (old, new) in changes.items())
