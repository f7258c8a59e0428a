"""Puts spans in order by the date or number in their names, and finds those that are missing between them."""

import datetime
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...system.errors import DataError

_EPOCH = datetime.date(1970, 1, 1)
_YEAR = r"(?<!\d)(?P<y>(?:19|20)\d\d)"
_END = r"(?!\d)"
_LAYOUTS = {
    "ymd": rf"{_YEAR}(?:[-_./](?P<m>\d\d?)[-_./](?P<d>\d\d?){_END}|(?P<mm>\d\d)(?P<dd>\d\d)(?=(\d\d){{0,3}}{_END}))",
    "dmy": rf"(?<!\d)(?P<d>\d\d?)[-_.](?P<m>\d\d?)[-_.]{_YEAR}{_END}",
    "mdy": rf"(?<!\d)(?P<m>\d\d?)[-_.](?P<d>\d\d?)[-_.]{_YEAR}{_END}",
    "ym": rf"{_YEAR}[-_.]?(?P<m>\d\d){_END}",
    "my": rf"(?<!\d)(?P<m>\d\d)[-_.]{_YEAR}{_END}",
}
_REMEDY = "Name the spans like 2026-03-01 or span-9, or put a pattern such as {YYYY}-{MM}-{DD} or {SPAN} in data.path."
_MOST_MISSING = 1000


@dataclass(frozen=True, order=True)
class SpanKey:
    day: str  # As `2026-03-01`, or empty.
    numbers: tuple[int, ...] = ()  # Those besides the date, such as an hour.
    digits: str = field(default="", compare=False)  # Those numbers with their leading zeros, if there is a date.

    @property
    def number(self) -> int:
        """The `span` property. TFX counts days from 1970. Several numbers are written one after another."""
        days = [(datetime.date.fromisoformat(self.day) - _EPOCH).days] if self.day else []
        first, *more = *days, *self.numbers
        digits = self.digits or "".join(f"{one:02d}" for one in more)
        return int(str(first) + digits[: max(18 - len(str(first)), 0)]) % 2**63


def day_of(year: str, month: str, day: str) -> str:
    """Empty if there is no such date."""
    try:
        return datetime.date(int(year), int(month), int(day)).isoformat()
    except ValueError:
        return ""


def span_keys(names: Sequence[str], date_order: str | None = None) -> list[SpanKey]:
    """Raises `DataError` unless the names show one order."""
    if odd := next((name for name in names if not _numbers(name)), None):
        raise DataError(
            f"{odd!r} has no date or number in its name, so it is no span. Move it, or list it in data.skip_spans."
        )
    places = _by_date(names, date_order) or _by_number(names)
    usual = sorted(len(place.numbers) for place in places)[(len(places) - 1) // 2]
    for name, place in zip(names, places, strict=True):
        if len(place.numbers) != usual:
            raise DataError(f"{name!r} is not named like the other spans. Move it, or list it in data.skip_spans.")
    return places


def _by_date(names: Sequence[str], date_order: str | None) -> list[SpanKey] | None:
    read = {layout: [_dated(name, pattern) for name in names] for layout, pattern in _LAYOUTS.items()}
    fitting = {layout: [*filter(None, own)] for layout, own in read.items() if None not in own}
    if "ymd" not in fitting and {"dmy", "mdy"} <= fitting.keys() and fitting["dmy"] != fitting["mdy"]:
        if date_order not in ("dmy", "mdy"):
            raise DataError(
                f"The date in the span's name {names[-1]!r} could be day-first or month-first. "
                "Set data.date_order to dmy or mdy, or put a pattern such as {DD}-{MM}-{YYYY} in data.path."
            )
        return fitting[date_order]
    # Among span-201012 and span-201013, the first only looks like a month.
    return next((own for layout, own in fitting.items() if len(layout) == 3 or _are_alike(names)), None)


def _dated(name: str, pattern: str) -> SpanKey | None:
    if not (found := re.search(pattern, name)):
        return None
    parts = {letters[0]: digits for letters, digits in found.groupdict().items() if digits}
    day = day_of(parts["y"], parts["m"], parts.get("d", "1"))
    rest = f"{name[found.end() :]} {name[: found.start()]}"
    return SpanKey(day, _numbers(rest), "".join(one.zfill(2) for one in re.findall(r"[0-9]+", rest))) if day else None


def _by_number(names: Sequence[str]) -> list[SpanKey]:
    if not _are_alike(names):  # Such as 30-Jan-2026 and 01-Feb-2026.
        other = next(name for name in names if not _are_alike([names[0], name]))
        raise DataError(f"The names {names[0]!r} and {other!r} do not show which span comes first. {_REMEDY}")
    if odd := next((name for name in names if re.search(r"(?<!\d)\d\d?[-_.]\d\d?[-_.](\d\d|\d{4})(?!\d)", name)), None):
        raise DataError(f"The span's name {odd!r} seems to hold a date, in an order that is not clear. {_REMEDY}")
    # In week-09-2026, the year counts most.
    years_first = (sorted(_numbers(name), key=lambda number: not 1900 <= number < 2100) for name in names)
    has_year = all(re.search(rf"\d\D+{_YEAR}\D*$", name) for name in names)
    return [SpanKey("", tuple(own)) for own in (years_first if has_year else map(_numbers, names))]


def _are_alike(names: Sequence[str]) -> bool:
    return len({re.sub(r"[\W\d_]+", "", name).casefold() for name in names}) == 1


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"[0-9]+", text))


def missing_between(places: Sequence[SpanKey]) -> list[str]:
    """The days, weeks, months or numbers that the sorted `places` skip."""
    if not places[0].day:
        numbers = [place.numbers[-1] for place in places if place.numbers[:-1] == places[-1].numbers[:-1]]
        is_count = len(numbers) < 3 or _least_gap(numbers) == 1  # Others may be times.
        return list(map(str, _skipped(numbers, 1))) if is_count else []
    days = sorted({datetime.date.fromisoformat(place.day) for place in places})
    ordinals = [day.toordinal() for day in days]
    if len(days) > 1 and _least_gap(ordinals) >= 28:
        months = _skipped([day.year * 12 + day.month - 1 for day in days], 1)
        return [f"{month // 12}-{month % 12 + 1:02d}" for month in months]
    step = 7 if len({day.weekday() for day in days}) == 1 else 1
    return [datetime.date.fromordinal(day).isoformat() for day in _skipped(ordinals, step)]


def _least_gap(numbers: Sequence[int]) -> int:
    return min(later - earlier for earlier, later in itertools.pairwise(numbers))


def _skipped(numbers: Sequence[int], step: int) -> list[int]:
    gaps = (range(earlier + step, later, step) for earlier, later in itertools.pairwise(numbers))
    return list(itertools.islice(itertools.chain.from_iterable(gaps), _MOST_MISSING))
