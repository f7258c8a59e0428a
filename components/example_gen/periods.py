"""Where eval and test begin in a split by time: at stated moments, or counted back from the newest row."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..records.features import Feature
from ..records.rows import Slots
from ..system.errors import ConfigError, DataError
from ..system.events import Note
from ..tables import names
from ..tables.csv.dates import read_dates
from .options import LENGTH, SECONDS, SplitOptions


def time_feature(options: SplitOptions, slots: Slots) -> Feature:
    feature = slots.by_name[names.require(options.time or "", slots.by_name, "split.time")]
    if feature.type not in ("date", "integer", "float") or feature.shape or feature.is_list:
        raise DataError(
            f"split.time: {feature.name!r} is read as {feature.type}, not as dates or numbers. "
            "Set its type in data.columns."
        )
    return feature


def cutoffs_of(options: SplitOptions, feature: Feature, newest: float) -> dict[str, float]:
    """The first moment of eval and of test, for those that have one."""
    cutoffs, end = {}, float(np.nextafter(newest, np.inf)) if feature.type == "float" else newest + 1
    for name in ("test", "eval"):
        if first := getattr(options, f"{name}_from"):
            end = cutoffs[name] = _moment(first, feature, f"split.{name}_from")
        elif length := getattr(options, f"{name}_last"):
            end = cutoffs[name] = end - _length(length, feature, f"split.{name}_last")
    if len(cutoffs) == 2 and cutoffs["eval"] >= cutoffs["test"]:
        if options.is_rolling:
            raise ConfigError("split.eval_from lies within split.test_last of the newest row. Give an earlier one.")
        raise ConfigError("split.eval_from should come before split.test_from. Swap them.")
    return dict(reversed(cutoffs.items()))


def format_time(feature: Feature, moment: float) -> str:
    """As `split.test_from` takes it."""
    if feature.type == "date":
        return str(np.datetime64(int(moment), "s")).removesuffix("T00:00:00")
    return f"{moment:.15g}"


def rolling_note(options: SplitOptions, feature: Feature, newest: float) -> Note:
    cutoffs: Mapping[str, float] = cutoffs_of(options, feature, newest)
    step = 0 if feature.type == "float" else 1
    lasts = {name: format_time(feature, first - step) for name, first in cutoffs.items()}
    periods = " and ".join(f"{name} begins after {last}" for name, last in lasts.items())
    return Note(f"The newest {feature.name!r} is {format_time(feature, newest)}, so {periods}.")


def _moment(given: str, feature: Feature, key: str) -> float:
    (is_date,), seconds = read_dates(pa.array([given.encode()]), "")
    try:
        if is_date == (feature.type == "date"):
            return float(seconds[0] if is_date else given)
    except ValueError:
        pass
    form = "a date like 2024-01-31" if feature.type == "date" else "a number"
    raise ConfigError(f"{key} should be {form}, as in {feature.name!r}. Got {given!r}.")


def _length(given: str, feature: Feature, key: str) -> float:
    found = LENGTH.fullmatch(given)
    if not found or bool(found["unit"]) != (feature.type == "date"):
        form = (
            "a length like 14d, as it holds dates" if feature.type == "date" else "a plain number, as it holds numbers"
        )
        raise ConfigError(f"{key} is counted in {feature.name!r}, so it should be {form}. Got {given!r}.")
    return float(found["count"]) * SECONDS.get(found["unit"], 1)
