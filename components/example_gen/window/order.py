"""Puts spans in order by the date or number in their names, and finds those that are missing between them."""

import datetime
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...system.errors import DataError

_EPOCH = datetime.date(1970, 1, 1)
YEAR = r"(?:19|20)\d\d"
_YEAR = rf"(?<!\d)(?P<y>{YEAR})"
_END = r"(?!\d)"
# How a name may hold a date, the preferred first. A group's first letter says whether it is the year, month or day.
_DATE_PATTERNS = {
    "ymd": rf"{_YEAR}(?:[-_./](?P<m>\d\d?)[-_./](?P<d>\d\d?){_END}|(?P<mm>\d\d)(?P<dd>\d\d)(?=(\d\d){{0,3}}{_END}))",
    "dmy": rf"(?<!\d)(?P<d>\d\d?)[-_.](?P<m>\d\d?)[-_.]{_YEAR}{_END}",
    "mdy": rf"(?<!\d)(?P<m>\d\d?)[-_.](?P<d>\d\d?)[-_.]{_YEAR}{_END}",
    "ym": rf"{_YEAR}[-_.]?(?P<m>\d\d){_END}",
    "my": rf"(?<!\d)(?P<m>\d\d)[-_.]{_YEAR}{_END}",
}
# Three numbers that may be a date, such as 01-02-26.
_POSSIBLE_DATE = re.compile(r"(?<!\d)\d\d?[-_.]\d\d?[-_.](\d\d|\d{4})(?!\d)")
_REMEDY = "Name the spans like 2026-03-01 or span-9, or put a pattern such as {YYYY}-{MM}-{DD} or {SPAN} in data.path."
# A mistyped year or number could otherwise list millions of missing spans.
_MAX_MISSING = 1000
# Any number of this many digits fits an int64.
_INT64_DIGITS = 18
_SHORTEST_MONTH_DAYS = 28


@dataclass(frozen=True, order=True)
class SpanKey:
    """What spans are sorted by: the date in a span's name, and then its other numbers."""

    day: str  # As `2026-03-01`, or empty.
    numbers: tuple[int, ...] = ()  # Those besides the date, such as an hour.
    digits: str = field(default="", compare=False)  # Those numbers with their leading zeros, if there is a date.
    is_month: bool = field(default=False, compare=False)  # The name has no day, so `day` is the month's first.

    @property
    def number(self) -> int:
        """The `span` property. TFX counts days from 1970. Several numbers are written one after another."""
        numbers = list(self.numbers)
        if self.day:
            numbers.insert(0, (datetime.date.fromisoformat(self.day) - _EPOCH).days)
        first = str(numbers[0])
        rest = self.digits or "".join(f"{number:02d}" for number in numbers[1:])
        return int(first + rest[: max(_INT64_DIGITS - len(first), 0)]) % 2**63


def iso_date(year: str, month: str, day: str) -> str:
    """The date as `2026-03-01`, or empty if there is no such date."""
    try:
        return datetime.date(int(year), int(month), int(day)).isoformat()
    except ValueError:
        return ""


def date_in(name: str) -> str:
    """The date that a name has with its year first, as `2026-03-01`, or empty."""
    key = _date_key(name, _DATE_PATTERNS["ymd"])
    if not key:
        return ""
    return key.day


def span_keys(names: Sequence[str], date_order: str | None = None) -> list[SpanKey]:
    """A key for each name. Raises `DataError` unless the names show one order."""
    for name in names:
        if not _numbers_in(name):
            raise DataError(
                f"{name!r} has no date or number in its name, so it is no span. Move it, or list it in data.skip_spans."
            )
    keys = _keys_by_date(names, date_order) or _keys_by_number(names)
    median_count = sorted(len(key.numbers) for key in keys)[(len(keys) - 1) // 2]
    for name, key in zip(names, keys, strict=True):
        if len(key.numbers) != median_count:
            raise DataError(f"{name!r} is not named like the other spans. Move it, or list it in data.skip_spans.")
    return keys


def _keys_by_date(names: Sequence[str], date_order: str | None) -> list[SpanKey] | None:
    """The keys by the first pattern that finds a date in every name, or None if none does.

    Among span-201012 and span-201013, the first only looks like a month.
    """
    keys_by_order = {}
    for order, pattern in _DATE_PATTERNS.items():
        keys = [_date_key(name, pattern) for name in names]
        if None not in keys:
            keys_by_order[order] = [key for key in keys if key]
    if "ymd" in keys_by_order:
        return keys_by_order["ymd"]
    if "dmy" in keys_by_order and "mdy" in keys_by_order and keys_by_order["dmy"] != keys_by_order["mdy"]:
        if date_order not in ("dmy", "mdy"):
            raise DataError(
                f"The date in the span's name {names[-1]!r} could be day-first or month-first. "
                "Set data.date_order to dmy or mdy, or put a pattern such as {DD}-{MM}-{YYYY} in data.path."
            )
        return keys_by_order[date_order]
    for order, dated_keys in keys_by_order.items():
        # A month alone is weak evidence, so the names must also be otherwise alike.
        if "d" in order or _have_same_letters(names):
            return dated_keys
    return None


def _date_key(name: str, pattern: str) -> SpanKey | None:
    """The key of a name in which `pattern` finds a real date. Numbers after the date come before those in front."""
    match = re.search(pattern, name)
    if not match:
        return None
    fields = {group[0]: digits for group, digits in match.groupdict().items() if digits}
    day = iso_date(fields["y"], fields["m"], fields.get("d", "1"))
    if not day:
        return None
    rest = f"{name[match.end() :]} {name[: match.start()]}"
    padded = "".join(digits.zfill(2) for digits in re.findall(r"[0-9]+", rest))
    return SpanKey(day, _numbers_in(rest), padded, is_month="d" not in fields)


def _keys_by_number(names: Sequence[str]) -> list[SpanKey]:
    """The keys of names that differ only in their numbers."""
    for name in names:
        if not _have_same_letters([names[0], name]):  # Such as 30-Jan-2026 and 01-Feb-2026.
            raise DataError(f"The names {names[0]!r} and {name!r} do not show which span comes first. {_REMEDY}")
    for name in names:
        if _POSSIBLE_DATE.search(name):
            raise DataError(f"The span's name {name!r} seems to hold a date, in an order that is not clear. {_REMEDY}")
    end_in_years = all(re.search(rf"\d\D+{_YEAR}\D*$", name) for name in names)
    keys = []
    for name in names:
        numbers = _numbers_in(name)
        if end_in_years:  # In week-09-2026, the year counts most.
            numbers = tuple(sorted(numbers, key=lambda number: not 1900 <= number < 2100))
        keys.append(SpanKey("", numbers))
    return keys


def _have_same_letters(names: Sequence[str]) -> bool:
    return len({re.sub(r"[\W\d_]+", "", name).casefold() for name in names}) == 1


def _numbers_in(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"[0-9]+", text))


def missing_between(keys: Sequence[SpanKey]) -> list[str]:
    """The days, weeks, months or numbers that the sorted `keys` skip."""
    if not keys[0].day:
        numbers = [key.numbers[-1] for key in keys if key.numbers[:-1] == keys[-1].numbers[:-1]]
        if len(numbers) >= 3 and _smallest_step(numbers) != 1:  # They may be times, and no count.
            return []
        return [str(number) for number in _skipped(numbers, 1)]
    days = sorted({datetime.date.fromisoformat(key.day) for key in keys})
    ordinals = [day.toordinal() for day in days]
    is_monthly = len(days) > 1 and _smallest_step(ordinals) >= _SHORTEST_MONTH_DAYS
    if is_monthly:
        months = _skipped([day.year * 12 + day.month - 1 for day in days], 1)
        return [f"{month // 12}-{month % 12 + 1:02d}" for month in months]
    is_weekly = len({day.weekday() for day in days}) == 1
    step = 7 if is_weekly else 1
    return [datetime.date.fromordinal(ordinal).isoformat() for ordinal in _skipped(ordinals, step)]


def _smallest_step(numbers: Sequence[int]) -> int:
    return min(later - earlier for earlier, later in itertools.pairwise(numbers))


def _skipped(numbers: Sequence[int], step: int) -> list[int]:
    """The first `_MAX_MISSING` numbers that the sorted `numbers` lack, if they should rise by `step`."""
    gaps = (range(earlier + step, later, step) for earlier, later in itertools.pairwise(numbers))
    return list(itertools.islice(itertools.chain.from_iterable(gaps), _MAX_MISSING))
