"""Formats names, cells, counts, sizes and times for messages."""

import difflib
import re
from collections.abc import Iterable

# Control characters other than the tab, line ends, and the marks that reverse the text around them.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """`text` as one line that is safe to print to a terminal: an escape becomes `\\x1b`, and a line break `\\n`."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_controls_in_lines(text: str) -> str:
    """Like `escape_controls`, but keeps the line breaks."""
    return "\n".join(escape_controls(line) for line in text.split("\n"))


def close_match(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that is most like `name`, ignoring case, or None if none reaches difflib's default similarity.

    A shared prefix counts as similarity, so give `rename` and the keys of its section, not `data.rename`.
    """
    by_folded_name: dict[str, str] = {}
    for candidate in candidates:
        by_folded_name.setdefault(candidate.casefold(), candidate)
    matches = difflib.get_close_matches(name.casefold(), by_folded_name, n=1)
    if not matches:
        return None
    return by_folded_name[matches[0]]


def did_you_mean(name: str, candidates: Iterable[str], quote: bool = False) -> str:
    """` Did you mean x?`, with its leading space, for the `close_match` x. Empty if there is none."""
    match = close_match(name, candidates)
    if match is None:
        return ""
    if quote:
        return f" Did you mean {match!r}?"
    return f" Did you mean {match}?"


def format_list(names: Iterable[object], most: int = 8) -> str:
    """`a, b, c and 4 more`, with at most `most` names written out."""
    words = [str(name) for name in names]
    text = ", ".join(words[:most])
    if len(words) > most:
        text += f" and {len(words) - most:,} more"
    return text


def clipped(text: str, most: int = 80) -> str:
    """The text, cut to `most` characters with an ellipsis if it is longer."""
    if len(text) <= most:
        return text
    return text[: most - 1] + "…"


def quoted(cell: str | bytes, most: int = 40) -> str:
    """A cell in quotes, cut after `most` characters, with control characters escaped."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if len(cell) > most:
        cell = cell[:most] + "…"
    return repr(cell)


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def format_number(value: float | None) -> str:
    """`0.1235`, `12,346` from 10,000 on, `1.23e-05` where four decimals would show one digit at most, or `none`."""
    if value is None:
        return "none"
    if abs(value) >= 1e4:
        return f"{value:,.0f}"
    if 0 < abs(value) < 1e-3:
        return f"{value:.3g}"
    return f"{value:,.4f}"


def format_bytes(count: float) -> str:
    """`1.5 GB`, in powers of 1,000."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:.0f} bytes"


def format_duration(seconds: float) -> str:
    """`4.2 s`, `3 min 5 s` or `2 h 10 min`."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {seconds} s"
    return f"{minutes // 60} h {minutes % 60} min"
