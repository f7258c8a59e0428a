"""Where eval and test begin in a split by time: at stated times, or counted back from the newest row.

A time is a number: seconds since 1970 for a column of dates, and otherwise the column's own value.
"""

import numpy as np
import pyarrow as pa

from ..records.features import Feature
from ..records.rows import Slots
from ..system.errors import ConfigError, DataError
from ..system.events import Note
from ..tables import names
from ..tables.csv.dates import read_dates
from .options import PERIOD_LENGTH, SplitOptions, parse_duration


def time_feature(options: SplitOptions, slots: Slots) -> Feature:
    """The feature that `split.time` names. Raises an error unless it exists, and holds single dates or numbers."""
    feature = slots.by_name[names.require(options.time or "", slots.by_name, "split.time")]
    if not feature.is_scalar:
        raise DataError(f"split.time: {feature.name!r} holds several values in a row. Choose another column.")
    if feature.type not in ("date", "integer", "float"):
        raise DataError(
            f"split.time: {feature.name!r} is read as {feature.type}, not as dates or numbers. "
            "Set its type in data.columns."
        )
    return feature


def cutoffs_of(options: SplitOptions, feature: Feature, newest: float) -> dict[str, float]:
    """The first time of eval and of test, in that order, for those that have one.

    `newest` is the latest time in the table. It matters only to a period that is given by its length.
    """
    cutoffs = {}
    end = newest + 1  # A period stops just before its end.
    if feature.type == "float":
        end = float(np.nextafter(newest, np.inf))
    periods = (("test", options.test_from, options.test_last), ("eval", options.eval_from, options.eval_last))
    for name, first, length in periods:
        if first:
            cutoffs[name] = _parse_time(first, feature, f"split.{name}_from")
        elif length:
            cutoffs[name] = end - _parse_length(length, feature, f"split.{name}_last")
        else:
            continue
        end = cutoffs[name]
    if len(cutoffs) == 2 and cutoffs["eval"] >= cutoffs["test"]:
        if options.is_rolling:
            raise ConfigError("split.eval_from lies within split.test_last of the newest row. Give an earlier one.")
        raise ConfigError("split.eval_from should come before split.test_from. Swap them.")
    return dict(reversed(cutoffs.items()))


def format_time(feature: Feature, time: float) -> str:
    """A time in this column, written as `split.test_from` takes it."""
    if feature.type == "date":
        return str(np.datetime64(int(time), "s")).removesuffix("T00:00:00")
    return f"{time:.15g}"


def rolling_note(options: SplitOptions, feature: Feature, newest: float) -> Note:
    """A note that says where the periods of a rolling split begin, given the `newest` time in the table."""
    periods = []
    for name, first in cutoffs_of(options, feature, newest).items():
        previous = first
        if feature.type != "float":
            previous = first - 1
        periods.append(f"{name} begins after {format_time(feature, previous)}")
    return Note(f"The newest {feature.name!r} is {format_time(feature, newest)}, so {' and '.join(periods)}.")


def _parse_time(given: str, feature: Feature, key: str) -> float:
    """The time that the setting `key` gives. It must be a date for a column of dates, and otherwise a number."""
    (is_date,), seconds = read_dates(pa.array([given.encode()]), "")
    if feature.type == "date":
        if is_date:
            return float(seconds[0])
        raise ConfigError(f"{key} should be a date like 2024-01-31, as in {feature.name!r}. Got {given!r}.")
    if not is_date:
        try:
            return float(given)
        except ValueError:
            pass
    raise ConfigError(f"{key} should be a number, as in {feature.name!r}. Got {given!r}.")


def _parse_length(given: str, feature: Feature, key: str) -> float:
    """The length that the setting `key` gives. It must have a unit for a column of dates, and otherwise none."""
    if feature.type == "date":
        seconds = parse_duration(given)
        if seconds is not None:
            return seconds
        expected = "a length like 14d, as it holds dates"
    else:
        match = PERIOD_LENGTH.fullmatch(given)
        if match and not match["unit"]:
            return float(match["count"])
        expected = "a plain number, as it holds numbers"
    raise ConfigError(f"{key} is counted in {feature.name!r}, so it should be {expected}. Got {given!r}.")
