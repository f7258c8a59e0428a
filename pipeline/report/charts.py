"""The geometry of charts. Places are percentages of the plot, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .wording import cell, plain

Point = Sequence[float]
_MOST_LINE_POINTS = 600


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]
    is_log: bool = False

    @classmethod
    def over(cls, title: str, values: Iterable[float], whole: bool = False, may_log: bool = False) -> "Axis":
        """An axis with round ends that holds all `values`. With `whole`, its ticks are integers."""
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        if may_log and low > 0 and high > 100 * low:
            first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
            powers = [10.0**power for power in range(first, last + 1, (last - first) // 6 + 1)]
            ticks = [(power, plain(power)) for power in powers]
            return cls(f"{title} (log scale)", 10.0**first, 10.0**last, ticks, is_log=True)
        if high - low <= 1e-9 * abs(high):
            margin = 1 if whole else abs(high) / 10 or 1
            low, high = low - margin, high + margin
        unit = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 5.001 >= high - low)
        step = max(step, 1) if whole else step
        marks = [at * step for at in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
        return cls(title, marks[0], marks[-1], list(zip(marks, _tick_labels(marks, step), strict=True)))

    @classmethod
    def of_column(cls, title: str, values: Sequence[float], kind: str) -> "Axis":
        """Dates and times are spelled as such."""
        if kind not in ("date", "time"):
            return cls.over(title, values, whole=kind in ("integer", "boolean"), may_log=True)
        low, high = min(values), max(values)
        spelled = "time" if high - low < 86_400 else kind
        marks = [low + (high - low) * at / 2 for at in range(3)]
        margin = (high - low) / 12
        return cls(title, low - margin, high + margin, [(mark, cell(mark, spelled)) for mark in marks])

    def place(self, value: float) -> float:
        low, high, value = (math.log(one) if self.is_log else one for one in (self.low, self.high, value))
        return round(100 * (value - low) / (high - low), 2)


def _tick_labels(marks: Sequence[float], step: float) -> list[str]:
    largest = max(map(abs, marks))
    digits = math.floor(math.log10(largest)) - math.floor(math.log10(step)) + 2
    for suffix, scale in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if 1e4 <= largest < 1e12 and largest >= scale and step >= scale / 100:
            return [plain(mark / scale, digits) + suffix if mark else "0" for mark in marks]
    return [plain(mark, digits) for mark in marks]


@dataclass(frozen=True)
class Mark:
    style: str  # Classes of the style sheet.
    path: str
    legend: str = ""


@dataclass
class Plot:
    title: str
    x: Axis
    y: Axis
    caption: str = ""
    marks: list[Mark] = field(default_factory=list)

    def _places(self, points: Iterable[Point]) -> list[str]:
        finite = (point for point in points if math.isfinite(point[0]) and math.isfinite(point[1]))
        return [f"{self.x.place(x):g} {100 - self.y.place(y):.4g}" for x, y in finite]

    def line(self, style: str, points: Sequence[Point], legend: str = "") -> None:
        if places := self._places(_thinned(points)):
            self.marks.append(Mark(f"line {style}", "M" + "L".join(places), legend))
        if len(places) == 1:
            self.dots(f"large {style}", points)

    def dots(self, style: str, points: Sequence[Point], legend: str = "") -> None:
        """Dots are spread over several paths, as only separate paths darken where they overlap."""
        places = self._places(points)
        for start in range(min(len(places), 8)):
            path = "".join(f"M{place}h0" for place in places[start::8])
            self.marks.append(Mark(f"dots {style}", path, "" if start else legend))

    def bars(self, bins: Iterable[tuple[float, float, float]]) -> None:
        """Each bin is its two ends and its height."""
        outlines = (self._places([(low, 0), (low, top), (high, top), (high, 0)]) for low, high, top in bins if top)
        self.marks.append(Mark("bins", "".join("M" + "L".join(corners) + "z" for corners in outlines)))


def _thinned(points: Sequence[Point]) -> Sequence[Point]:
    """Keeps both ends, and the lowest and highest point of each stretch."""
    if len(points) <= _MOST_LINE_POINTS:
        return points
    size, kept = math.ceil(2 * len(points) / _MOST_LINE_POINTS), {0, len(points) - 1}
    for start in range(0, len(points), size):
        stretch = range(start, min(start + size, len(points)))
        kept |= {choose(stretch, key=lambda at: points[at][1]) for choose in (min, max)}
    return [points[at] for at in sorted(kept)]


@dataclass(frozen=True)
class Scale:
    """For the bars in a table's column, which start at zero and may go either way."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "Scale":
        finite = [0.0, *(value for value in values if value is not None and math.isfinite(value))]
        return cls(min(finite), max(finite) if max(finite) > min(finite) else 1.0)

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 1) if math.isfinite(value) else 0.0

    def bar(self, value: float) -> tuple[float, float]:
        """Its left end and its width."""
        left, right = sorted((self.place(0), self.place(value)))
        return left, round(right - left, 1)
