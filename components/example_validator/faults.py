"""The built-in checks: what a broken export does to a span, and weather, weekends and seasons do not.

Each takes a span, the sound spans to hold it to, and for values the other spans near it, which show how much a column
swings. It returns what is wrong, or nothing. `benchmarks/span_checks.py` counts their false alarms and their misses.
"""

import itertools
import math
import re
import statistics
from collections.abc import Sequence

import numpy as np

from ..system.wording import counted, quoted
from ..validation.drift import values_moved
from ..validation.profiles import ColumnProfile, TableProfile

# As shares of the usual: rows, the cells of a column that is always as full, and those of one that is not.
_FEW_ROWS, _FEW_CELLS, _FEW_ERRATIC_CELLS = 1 / 3, 1 / 10, 1 / 50
_LEAST_VALUES, LEAST_SPANS = 10, 4
# A column of the same shape has changed units at this factor; where its swings are unknown; and of any shape.
_FACTOR, _UNSURE_FACTOR, _ANY_SHAPE_FACTOR = 1.45, 2.5, 9.0
_SWINGS, _ERRORS = 6.0, 5.0  # How many usual changes from span to span, and standard errors, a fault is beyond.
_SAME_SHAPE, _REPLACED = 0.2, 0.9
_FIGURES = re.compile(r"[\d\s.,:+\-/%$€£TZeE]*")


def too_few_rows(span: TableProfile, sound: Sequence[TableProfile]) -> str:
    usual = statistics.median(one.rows for one in sound)
    if span.rows >= _FEW_ROWS * usual or (span.rows and usual - span.rows < 3 * math.sqrt(usual)):
        return ""
    return f"there {'is' if span.rows == 1 else 'are'} {counted(span.rows, 'row')}, against a usual {usual:,.0f}"


def went_empty(name: str, span: TableProfile, sound: Sequence[TableProfile]) -> str:
    shares = [one.columns[name].present if name in one.columns else 0.0 for one in sound if one.rows]
    usual = statistics.median(shares or [0])
    if name not in span.columns:
        return f"the column {name!r} is gone" if usual and span.rows else ""
    present = span.columns[name].present
    few = _FEW_CELLS if np.quantile(shares or [0], 0.1) > 0.9 * usual else _FEW_ERRATIC_CELLS
    if present > few * usual or usual * span.rows < (_LEAST_VALUES if usual < 0.99 else 2):
        return ""
    where = f"in all but {present * span.rows:,.0f} of" if present else "in all"
    return f"{name!r} is empty {where} {counted(span.rows, 'row')}, and usually has a value in {usual:.0%}"


def became_text(now: ColumnProfile) -> str:
    """For a column that held numbers or dates. One span's words make it text in all, and only that span is to blame."""
    words = [value for value in now.shares if not _FIGURES.fullmatch(value)]
    return f"{now.name!r} has text such as {quoted(words[0])}, where it had none" if words else ""


def changed_values(now: ColumnProfile, sound: Sequence[ColumnProfile], near: Sequence[ColumnProfile]) -> str:
    """A column passes if it is like that of any one sound span, so an accepted change is not refused again."""
    if now.type in ("date", "time"):
        return ""
    sound, near = ([one for one in side if one.kind == now.kind and one.distinct] for side in (sound, near))
    if not sound or not now.distinct:
        return ""
    if now.kind == "text":
        return _went_constant(now, sound) or _replaced(now, sound)
    return _went_constant(now, sound) or _changed_units(now, sound, near) or _left_its_range(now, sound, near)


def _went_constant(now: ColumnProfile, sound: Sequence[ColumnProfile]) -> str:
    """As when missing cells are filled with 0."""
    if now.distinct > 1 or (len(sound) < LEAST_SPANS and min(one.distinct for one in sound) < _LEAST_VALUES):
        return ""
    commonest = max(max([*one.shares.values(), *one.buckets[2]], default=0) for one in sound)
    if now.count < _LEAST_VALUES or commonest**now.count > 1e-9 or now.present < sound[-1].present / 2:
        return ""
    value = quoted(next(iter(now.shares))) if now.shares else now.spelled(now.median)
    return f"{now.name!r} is {value} in every row, and it used to vary"


def _replaced(now: ColumnProfile, sound: Sequence[ColumnProfile]) -> str:
    """As when codes take the place of names."""
    if len(sound) < LEAST_SPANS or now.count < _LEAST_VALUES or min(one.distinct for one in sound) < 2:
        return ""
    if any(values_moved(one, now)[0] < _REPLACED for one in sound[::-1]):
        return ""
    if max(values_moved(*pair)[0] for pair in itertools.pairwise(sound)) > 0.5:
        return ""
    return f"{now.name!r} has other values than before: {values_moved(sound[-1], now)[1]}"


def _changed_units(now: ColumnProfile, sound: Sequence[ColumnProfile], near: Sequence[ColumnProfile]) -> str:
    known = [(one, *one.magnitude) for one in sound if one.magnitude]
    if not now.magnitude or not known:
        return ""
    is_stepwise = max(now.distinct, sound[-1].distinct) <= 2  # Such as a rate, or a month.
    if is_stepwise and now.type != "float" and max(abs(now.median), abs(sound[-1].median)) <= 366:
        return ""
    level, error = now.magnitude
    nearest, nearest_level, nearest_error = min(known, key=lambda one: abs(level - one[1]))
    levels = [one.magnitude[0] for one in near if one.magnitude]
    gap = abs(level - nearest_level)
    if gap < max(_ERRORS * math.hypot(error, nearest_error), _SWINGS * _swing(levels)):
        return ""
    usual = statistics.median(own for _, own, _ in known)
    alike = not is_stepwise and any(_misfit(now, one) < _SAME_SHAPE for one, _, _ in known)
    if gap < math.log(_ANY_SHAPE_FACTOR if not alike else _FACTOR if len(levels) >= LEAST_SPANS else _UNSURE_FACTOR):
        return ""
    factor = float(f"{math.exp(min(abs(level - usual), 700)):.2g}")
    return (
        f"{now.name!r} seems to have changed units: its values are about {factor:,g} times "
        f"{'larger' if level > usual else 'smaller'}, {_bulk(now)} and not {_bulk(nearest)}"
    )


def _left_its_range(now: ColumnProfile, sound: Sequence[ColumnProfile], near: Sequence[ColumnProfile]) -> str:
    """As when an offset or a sign changes: Celsius to Fahrenheit, or debits to credits."""
    if len(near) < LEAST_SPANS or min(one.distinct for one in (now, sound[-1])) < _LEAST_VALUES:
        return ""
    low, high = min(one.quantiles[0] for one in sound), max(one.quantiles[-1] for one in sound)
    if now.quantiles[0] <= high and now.quantiles[-1] >= low:
        return ""
    gap = min(abs(now.median - one.median) for one in sound)
    if gap < max(_SWINGS * _swing([one.median for one in near]), (high - low) / 2):
        return ""
    return (
        f"{now.name!r} has left its range, and may have changed units: it is {_bulk(now)}, and was "
        f"{now.spelled(low)} to {now.spelled(high)}"
    )


def _swing(levels: Sequence[float]) -> float:
    """The usual change from one span to the next. Neither a fault nor a lasting change among them alters it."""
    return float(np.median(np.abs(np.diff(levels)))) if len(levels) >= LEAST_SPANS else 0.0


def _misfit(one: ColumnProfile, other: ColumnProfile) -> float:
    """How much two columns differ once each is scaled to the same size. A storm makes delays another shape."""
    ours, theirs = (side.quantiles / (np.abs(side.quantiles).mean() or math.nan) for side in (one, other))
    return float(np.abs(ours - theirs).mean())


def _bulk(column: ColumnProfile) -> str:
    low, high = column.quantiles[[0, -1]] if column.quantiles.any() else (column.low, column.high)
    return column.spelled(low) if low == high else f"mostly {column.spelled(low)} to {column.spelled(high)}"
