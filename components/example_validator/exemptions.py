"""Which columns move by their nature, so that their drift means nothing."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from ..tables.identifiers import is_named_as_id, is_named_as_number, words_of
from .profiles import Column

# The greatest value of each part of the calendar.
_CALENDAR = {"year": 2200, "quarter": 4, "month": 12, "week": 53, "weekday": 7, "day": 31, "hour": 24}
_CALENDAR |= {"dayofweek": 7, "dow": 7, "dayofyear": 366, "doy": 366}
_COUNTED = {"per", "last", "next", "prev", "previous", "past", "this"}
_LEAST_ROWS, _LEAST_SPANS = 30, 3


def moves_by_nature(sides: Sequence[Column], rows: int) -> bool:
    """Whether this is a date, a part of the calendar or an id.

    `sides` is the column in successive sets of rows, of which the last is judged and has `rows` rows.
    """
    now, earlier = sides[-1], [one for one in sides[:-1] if one.count]
    if now.type == "date":
        return True
    if now.type not in ("integer", "text"):
        return False
    if is_named_as_id(now.name) or _is_calendar(earlier[-1] if earlier else now):
        return True
    if not now.buckets.size or not all(one.buckets.size for one in earlier):
        return False
    lows, highs, shares = now.buckets
    width = highs[-1] - lows[0] + 1
    if now.count >= _LEAST_ROWS and (highs - lows + 1 >= 0.95 * shares * now.count).all():  # No value need repeat.
        return is_named_as_number(now.name) or width < 1.05 * rows or _counts_up(earlier)
    return _counts_up(earlier)


def _is_calendar(column: Column) -> bool:
    """Like `month`, `order_year` or `day_of_week`, and unlike `hours_per_week` or `spend_30_day`."""
    words = words_of(column.name)
    if not words or words[-1] not in _CALENDAR or _COUNTED & {*words} or re.search(r"\d", column.name):
        return False
    if column.kind == "text":
        return column.distinct <= 31
    return bool(np.abs(column.buckets[:2]).max(initial=0) <= _CALENDAR[words[-1]])


def _counts_up(spans: Sequence[Column]) -> bool:
    rises = (low.quantiles[-1] < high.quantiles[0] for low, high in itertools.pairwise(spans))
    return len(spans) >= _LEAST_SPANS and all(rises)
