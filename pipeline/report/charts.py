"""The geometry of charts. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .wording import format_cell, format_trimmed

Point = Sequence[float]

# A line with more points than this is thinned. It is about the width of a plot in pixels.
_MAX_LINE_POINTS = 600
# An axis has about this many steps between its ticks, so that their labels fit.
_TICK_STEPS = 5
# Values whose largest is over this many times the smallest may get a log scale.
LOG_SCALE_RATIO = 100
# Dots are spread over this many paths, as only separate paths darken where they overlap.
_DOT_PATHS = 8
_SECONDS_IN_DAY = 86_400


@dataclass(frozen=True)
class Axis:
    """The range of a plot in one direction."""

    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]  # Each with its label.
    is_log: bool = False

    @classmethod
    def over(cls, title: str, values: Iterable[float], whole: bool = False, may_log: bool = False) -> "Axis":
        """An axis with round ends that holds all the finite `values`. With `whole`, its ticks are integers."""
        finite = [value for value in values if math.isfinite(value)]
        low = min(finite, default=0.0)
        high = max(finite, default=0.0)
        if may_log and low > 0 and high > LOG_SCALE_RATIO * low:
            return cls._logarithmic(title, low, high)
        if high - low <= 1e-9 * abs(high):  # A single value gets some room around it.
            margin = 1.0
            if high and not whole:
                margin = abs(high) / 10
            low -= margin
            high += margin
        step = _round_step(high - low)
        if whole:
            step = max(step, 1)
        first = math.floor(low / step + 1e-9)
        last = math.ceil(high / step - 1e-9)
        ticks = [index * step for index in range(first, last + 1)]
        return cls(title, ticks[0], ticks[-1], list(zip(ticks, _tick_labels(ticks, step), strict=True)))

    @classmethod
    def _logarithmic(cls, title: str, low: float, high: float) -> "Axis":
        first = math.floor(math.log10(low))
        last = math.ceil(math.log10(high))
        step = (last - first) // (_TICK_STEPS + 1) + 1
        ticks = [10.0**exponent for exponent in range(first, last + 1, step)]
        labelled = [(tick, format_trimmed(tick)) for tick in ticks]
        return cls(f"{title} (log scale)", 10.0**first, 10.0**last, labelled, is_log=True)

    @classmethod
    def of_column(cls, title: str, values: Sequence[float], column_type: str) -> "Axis":
        """An axis for a column's values. Dates and times, which are in seconds, are labelled as such."""
        if column_type not in ("date", "time"):
            return cls.over(title, values, whole=column_type in ("integer", "boolean"), may_log=True)
        low = min(values)
        high = max(values)
        if high - low < _SECONDS_IN_DAY:
            column_type = "time"
        ticks = [(tick, format_cell(tick, column_type)) for tick in (low, (low + high) / 2, high)]
        margin = (high - low) / 12
        return cls(title, low - margin, high + margin, ticks)

    def position(self, value: float) -> float:
        """Where `value` lies, from 0 at the low end to 100 at the high one."""
        if self.is_log:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(100 * share, 2)


def _round_step(width: float) -> float:
    """The least of 1, 2 or 5 times a power of ten that covers `width` in `_TICK_STEPS` steps, but for rounding."""
    unit = 10.0 ** math.floor(math.log10(width / _TICK_STEPS))
    steps = (unit * factor for factor in (1, 2, 5, 10, 20))
    return next(step for step in steps if step * (_TICK_STEPS + 0.001) >= width)


def _tick_labels(ticks: Sequence[float], step: float) -> list[str]:
    """With enough digits to tell the ticks apart, and with `k`, `M` or `B` for large round numbers."""
    largest = max(abs(tick) for tick in ticks)
    digits = math.floor(math.log10(largest)) - math.floor(math.log10(step)) + 2
    for suffix, scale in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if 1e4 <= largest < 1e12 and largest >= scale and step >= scale / 100:
            return [format_trimmed(tick / scale, digits) + suffix if tick else "0" for tick in ticks]
    return [format_trimmed(tick, digits) for tick in ticks]


@dataclass(frozen=True)
class PlotMark:
    """One SVG path of a plot."""

    style: str  # Classes of the style sheet.
    path: str
    legend: str = ""


@dataclass
class Plot:
    """A chart, as the macro `chart` of drawing.html draws it. Points that are not finite are left out."""

    title: str
    x: Axis
    y: Axis
    caption: str = ""
    marks: list[PlotMark] = field(default_factory=list)

    def _coordinates(self, points: Iterable[Point]) -> list[str]:
        """Each point as a path has it, with y running down."""
        finite = [(x, y) for x, y in points if math.isfinite(x) and math.isfinite(y)]
        return [f"{self.x.position(x):g} {100 - self.y.position(y):.4g}" for x, y in finite]

    def line(self, style: str, points: Sequence[Point], legend: str = "") -> None:
        coordinates = self._coordinates(_thinned(points))
        if coordinates:
            self.marks.append(PlotMark(f"line {style}", "M" + "L".join(coordinates), legend))
        if len(coordinates) == 1:  # A line of one point would not show.
            self.dots(f"large {style}", points)

    def dots(self, style: str, points: Sequence[Point], legend: str = "") -> None:
        coordinates = self._coordinates(points)
        for start in range(min(len(coordinates), _DOT_PATHS)):
            path = "".join(f"M{point}h0" for point in coordinates[start::_DOT_PATHS])
            self.marks.append(PlotMark(f"dots {style}", path, legend))
            legend = ""  # Only the first path has it.

    def bars(self, bins: Iterable[tuple[float, float, float]]) -> None:
        """Each bin is its two ends and its height."""
        path = ""
        for low, high, height in bins:
            if height:
                corners = self._coordinates([(low, 0), (low, height), (high, height), (high, 0)])
                path += "M" + "L".join(corners) + "z"
        self.marks.append(PlotMark("bins", path))


def _thinned(points: Sequence[Point]) -> Sequence[Point]:
    """Keeps both ends, and the lowest and highest point of each stretch."""
    if len(points) <= _MAX_LINE_POINTS:
        return points
    stretch_size = math.ceil(2 * len(points) / _MAX_LINE_POINTS)
    kept = {0, len(points) - 1}
    for start in range(0, len(points), stretch_size):
        stretch = range(start, min(start + stretch_size, len(points)))
        kept.add(min(stretch, key=lambda index: points[index][1]))
        kept.add(max(stretch, key=lambda index: points[index][1]))
    return [points[index] for index in sorted(kept)]


@dataclass(frozen=True)
class BarScale:
    """The range of the bars in a table's column, which start at zero and may go either way."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "BarScale":
        """The scale that holds zero and all the finite `values`."""
        finite = [value for value in values if value is not None and math.isfinite(value)]
        if not any(finite):
            return cls(0.0, 1.0)
        return cls(min(0.0, *finite), max(0.0, *finite))

    def position(self, value: float) -> float:
        """Where `value` lies, from 0 to 100."""
        if not math.isfinite(value):
            return 0.0
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    def bar(self, value: float) -> tuple[float, float]:
        """The left end and the width of the bar for `value`."""
        left, right = sorted((self.position(0), self.position(value)))
        return left, round(right - left, 1)
