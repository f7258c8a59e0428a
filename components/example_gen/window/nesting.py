"""Finds the day, week or month that nested folders name together, such as `year=2026/month=3/day=1` or `2026/03/01`."""

import re
from collections.abc import Sequence

from ...tables.folders.partitions import PARTITION_FOLDER, time_unit
from .order import YEAR, date_in, iso_date

# What a folder that is a bare number counts, by the unit of the folder above it.
_NEXT_UNIT = {"year": "month", "month": "day"}


def period_of(folders: Sequence[str]) -> tuple[str, list[int]]:
    """The shortest period, down to a day, that nested folders name from the top, and the indexes of those folders.

    Its name is such as `2026-03-01`, `dt=2026-03-01`, `2026-03` or `2026-week-9`. Both are empty if they name no year.
    Partitions by anything else may lie above and between them. Any other folder ends the search.
    """
    counts: dict[str, str] = {}  # By unit.
    levels: list[int] = []
    for level, folder in enumerate(folders):
        day = date_in(folder)
        if day and _lies_in(day, counts):  # Its own name may have an hour too.
            return folder, [*levels, level]
        named = _counts_in(folder, next(reversed(counts), ""))
        if named.keys() - counts.keys():
            counts |= named
            levels.append(level)
        elif not PARTITION_FOLDER.fullmatch(folder):
            break
        if {"year", "month", "day"} <= counts.keys():
            break
    if "year" not in counts:
        return "", []
    name = _period_name(counts) or "/".join(folders[level] for level in levels)
    return name, levels


def _lies_in(day: str, counts: dict[str, str]) -> bool:
    """Whether a date agrees with the folders above it. The date on which a month was exported does not."""
    year, month, _ = day.split("-")
    return counts.get("year", year) == year and int(counts.get("month", month)) == int(month)


def _counts_in(folder: str, unit_above: str) -> dict[str, str]:
    """What one folder's name says of the year, quarter, month, week or day."""
    key, _, value = folder.rpartition("=")
    unit = time_unit(key)
    month = re.fullmatch(rf"({YEAR})-?(0[1-9]|1[0-2])", value)
    if month and unit in (None, "month") and (unit or "-" in value):
        return {"year": month[1], "month": month[2]}
    if not key and not unit_above:
        unit = "year"
    elif not key:
        unit = _NEXT_UNIT.get(unit_above)
    if unit == "year" and re.fullmatch(YEAR, value):
        return {unit: value}
    if unit in ("quarter", "month", "week", "day") and re.fullmatch("[QW]?[0-9]{1,3}", value):
        return {unit: value.lstrip("QW")}
    return {}


def _period_name(counts: dict[str, str]) -> str:
    """Empty for a day or a month that does not exist."""
    year = counts["year"]
    if "month" in counts and "day" in counts:
        return iso_date(year, counts["month"], counts["day"])
    for unit in ("day", "week"):
        if unit in counts and "month" not in counts:
            return f"{year}-{unit}-{int(counts[unit])}"
    if "month" in counts:
        return iso_date(year, counts["month"], "1")[:7]
    if "quarter" in counts:
        return f"{year}-quarter-{int(counts['quarter'])}"
    return year
