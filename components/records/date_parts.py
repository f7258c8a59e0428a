"""The calendar's parts of UTC seconds, in whole-number arithmetic that NumPy and TensorFlow both do."""

from typing import Any

DATE_PARTS = ("month", "week", "day", "weekday", "hour")

# The calendar repeats every 400 years. Here its years start in March, which puts the leap day last.
_DAYS_IN_CYCLE = 146097
_DAYS_BEFORE_1970 = 719468  # From 1 March of the year 0.
_DAYS_FROM_MARCH_TO_JANUARY = 306


def date_part(seconds: Any, part: str) -> Any:
    """One of the `DATE_PARTS` of an array or a tensor of integer seconds since 1970, with the same shape.

    `month` and `day` count from 1, `week` from 0 on 1 January, and `weekday` from 0 on Monday.
    """
    days = seconds // 86400
    if part == "hour":
        return seconds // 3600 % 24
    if part == "weekday":
        return (days + 3) % 7  # 1970 began on a Thursday.
    day_of_cycle = (days + _DAYS_BEFORE_1970) % _DAYS_IN_CYCLE
    without_leap_days = day_of_cycle - day_of_cycle // 1460 + day_of_cycle // 36524 - day_of_cycle // 146096
    year = without_leap_days // 365
    days_from_march = day_of_cycle - _first_of_march(year)
    months_from_march = (5 * days_from_march + 2) // 153  # Every 5 months have 153 days.
    if part == "month":
        return (months_from_march + 2) % 12 + 1
    if part == "day":
        return days_from_march - (153 * months_from_march + 2) // 5 + 1
    march_before_january = _first_of_march(year + months_from_march // 10 - 1)
    return (day_of_cycle - march_before_january - _DAYS_FROM_MARCH_TO_JANUARY) // 7


def _first_of_march(year: Any) -> Any:
    """The day of the cycle on which its `year` starts."""
    return 365 * year + year // 4 - year // 100 + year // 400
