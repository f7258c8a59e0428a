"""How old a window's newest span is, for `data.max_age`."""

import calendar
import datetime
import itertools

from ...storage import files
from ..options import SECONDS, DataOptions, parse_duration
from .listing import ListedSpan, list_window

_DAY = SECONDS["d"]
_LONGEST_MONTH_DAYS = 31
# A proposal follows this many of the latest dates, which is enough to show weekends.
_RECENT_DATES = 30
# This quantile of the gaps between them counts as usual. Longer ones are outages.
_USUAL_GAP_QUANTILE = 0.9


def why_too_old(data: DataOptions, now: float) -> str:
    """Why `data.max_age` refuses the window at the Unix time `now`. Empty if it does not.

    With `data.until` the user has asked for an earlier window, which may be of any age.
    """
    max_age = parse_duration(data.max_age or "")
    if not max_age or data.until:
        return ""
    span = list_window(data).spans[-1]
    age = now - _newest_moment(span, now)
    if age <= max_age:
        return ""
    return (
        f"The newest span, {span.name}, is {_format_age(age)} old, and data.max_age is {data.max_age}. "
        f"Check whatever writes to {data.path}, or raise data.max_age."
    )


def propose_max_age(data: DataOptions) -> str | None:
    """The longest usual gap between the spans' dates, and half the shortest for a late delivery. None without dates."""
    spans = list_window(data.model_copy(update={"window": "all"})).spans
    if not spans[-1].key.day:
        return None
    dates = sorted({datetime.date.fromisoformat(span.key.day) for span in spans})[-_RECENT_DATES:]
    gaps = sorted((later - earlier).days for earlier, later in itertools.pairwise(dates))
    if not gaps:
        gaps = [_LONGEST_MONTH_DAYS if spans[-1].key.is_month else 1]
    usual_gap = gaps[int(_USUAL_GAP_QUANTILE * len(gaps))]
    hours = 24 * usual_gap + 12 * gaps[0]
    if usual_gap < 7:
        return f"{hours}h"
    return f"{hours // 24}d"


def _newest_moment(span: ListedSpan, now: float) -> float:
    """The Unix time up to which the span has data: the end, in UTC, of the day or month in its name.

    Where the name leaves that open, it is when the span was last written.
    """
    if not span.key.day:
        return max(map(files.modified, span.files))
    first_day = datetime.date.fromisoformat(span.key.day)
    start = calendar.timegm(first_day.timetuple())
    days = 1
    if span.key.is_month:
        _, days = calendar.monthrange(first_day.year, first_day.month)
    end = start + days * _DAY
    may_name_an_hour = bool(span.key.numbers)
    is_in_future = start > now + _DAY  # In every time zone. A mistyped year must not keep a dead feed young.
    if may_name_an_hour or is_in_future:
        return min(end, max(map(files.modified, span.files)))
    return end


def _format_age(seconds: float) -> str:
    """In the largest unit of which there are at least three."""
    for unit, word in (("d", "days"), ("h", "hours"), ("m", "minutes")):
        if seconds >= 3 * SECONDS[unit]:
            return f"{seconds / SECONDS[unit]:,.1f} {word}"
    return f"{seconds:.0f} seconds"
