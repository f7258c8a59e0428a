"""The calendar's parts of UTC seconds, in whole-number arithmetic that NumPy and TensorFlow both do."""

from typing import Any

DATE_PARTS = ("month", "week", "day", "weekday", "hour")


def date_part(seconds: Any, part: str) -> Any:
    """`month` and `day` count from 1, `week` from 0 on 1 January, and `weekday` from 0 on Monday."""
    days = seconds // 86400
    if part == "hour":
        return seconds // 3600 % 24
    if part == "weekday":
        return (days + 3) % 7
    in_cycle = (days + 719468) % 146097  # Of 400 years, each starting in March, which puts the leap day last.
    year = (in_cycle - in_cycle // 1460 + in_cycle // 36524 - in_cycle // 146096) // 365
    from_march = in_cycle - _first_of_march(year)
    month = (5 * from_march + 2) // 153
    if part == "month":
        return (month + 2) % 12 + 1
    if part == "day":
        return from_march - (153 * month + 2) // 5 + 1
    return (in_cycle - _first_of_march(year + month // 10 - 1) - 306) // 7


def _first_of_march(year: Any) -> Any:
    return 365 * year + year // 4 - year // 100 + year // 400
