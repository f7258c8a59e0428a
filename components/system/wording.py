"""How messages spell names, cells, counts, sizes and times."""

import difflib
import re
from collections.abc import Iterable

# Controls but the tab, the ends of lines, and the marks that would reverse the text around them.
_UNSEEN = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """As one line that a terminal shows and does not obey: an escape becomes `\\x1b`, and a line break `\\n`."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def escape_controls_in_lines(text: str) -> str:
    return "\n".join(map(escape_controls, text.split("\n")))


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that is most like `name`."""
    return max(valid, key=lambda other: difflib.SequenceMatcher(None, name.casefold(), other.casefold()).ratio())


def format_list(names: Iterable[object], most: int = 8) -> str:
    """`a, b, c and 4 more`."""
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def quoted(cell: str | bytes, most: int = 40) -> str:
    """A cell as a message shows it: short, with control characters escaped."""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
    return repr(text if len(text) <= most else text[:most] + "…")


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: float | None) -> str:
    return "none" if value is None else f"{value:,.{0 if abs(value) >= 1e4 else 4}f}"


def format_bytes(count: float) -> str:
    """`1.5 GB`."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:.0f} bytes"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
