"""Turns pandas' Periods, which are stored as counts of months, days or another unit, into the moments they start."""

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyarrow import types

from .stored import is_list, leaves

# By pandas' names for a unit of a day or less, before and since its version 2.2: NumPy's name.
_CLOCK_UNITS = {"D": "D", "H": "h", "h": "h", "T": "m", "min": "m", "S": "s", "s": "s"}
_CLOCK_UNITS |= {"L": "ms", "ms": "ms", "U": "us", "us": "us", "N": "ns", "ns": "ns"}
_MONTHS_PER_UNIT = {"M": 1, "Q": 3, "A": 12, "Y": 12}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# A multiple, as in 15min, does not change what is counted. Q-NOV and W-FRI name the end of the year or week.
FREQUENCY = re.compile(
    rf"\d*(?P<unit>{'|'.join([*_CLOCK_UNITS, *_MONTHS_PER_UNIT])}|W|B)"
    rf"(?:(?<=[QAY])-(?P<month>{'|'.join(_MONTHS)})|(?<=W)-(?P<weekday>{'|'.join(_WEEKDAYS)}))?"
)
_NOT_A_TIME = np.iinfo(np.int64).min


def period_frequencies(schema: pa.Schema) -> dict[str, str]:
    """The frequency of each column of Periods, or of lists of them, by its dotted name."""
    frequencies = {}
    integers = {name for name, arrow_type in leaves(schema) if types.is_int64(arrow_type)}
    try:  # fastparquet notes Periods only here.
        for column in schema.pandas_metadata["columns"]:
            match = re.fullmatch(r"period\[(.+)\]", column["numpy_type"])
            if match and column["field_name"] in integers:
                frequencies[column["field_name"]] = match[1]
    except (KeyError, TypeError, ValueError):
        pass  # pandas did not write the file.
    return frequencies | dict(_extension_frequencies(schema))


def _extension_frequencies(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[tuple[str, str]]:
    """pyarrow gives the extension as a type if pandas has registered it, and otherwise as a field's metadata."""
    for field in fields:
        name = prefix + field.name
        metadata = field.metadata or {}
        if types.is_struct(field.type):
            yield from _extension_frequencies(field.type, f"{name}.")
        elif is_list(field.type):
            yield from _extension_frequencies([field.type.value_field.with_name(name)])
        elif types.is_dictionary(field.type):
            yield from _extension_frequencies([field.with_type(field.type.value_type)], prefix)
        elif getattr(field.type, "extension_name", "") == "pandas.period":
            yield name, field.type.freq
        elif metadata.get(b"ARROW:extension:name") == b"pandas.period":
            yield name, json.loads(metadata[b"ARROW:extension:metadata"])["freq"]


def period_starts(ordinals: pa.Array, frequency: str) -> pa.Array:
    """Timestamps for plain integers, or for lists of them. pandas' own conversion ends at the years 1677 and 2262."""
    if is_list(ordinals.type):
        bounds = pa.array(ordinals.offsets.to_numpy(), mask=np.append(ordinals.is_null(), False))
        return type(ordinals).from_arrays(bounds, period_starts(ordinals.values, frequency))
    match = FREQUENCY.fullmatch(frequency)
    if not match:
        raise ValueError(f"it holds Periods of the unknown frequency {frequency!r}")
    counts = ordinals.fill_null(_NOT_A_TIME).to_numpy()
    is_missing = counts == _NOT_A_TIME
    starts = _starts(np.where(is_missing, 0, counts), match)
    # Arrow has no unit longer than a second.
    return pa.array(starts.astype(np.promote_types(starts.dtype, "datetime64[s]")), mask=is_missing)


def _starts(counts: np.ndarray, frequency: re.Match[str]) -> np.ndarray:
    """The start of each period, as a datetime64 of any unit."""
    unit = frequency["unit"]
    if unit in _MONTHS_PER_UNIT:  # A fiscal year has the number of the calendar year in which it ends.
        months_early = 11 - _MONTHS.index(frequency["month"] or "DEC")
        return (counts * _MONTHS_PER_UNIT[unit] - months_early).astype("datetime64[M]")
    if unit == "W":  # The week 0 of those that end on a Sunday starts ten days before 1970.
        return (counts * 7 - 10 + _WEEKDAYS.index(frequency["weekday"] or "SUN")).astype("datetime64[D]")
    if unit == "B":
        return np.busday_offset(np.datetime64(0, "D"), counts)
    return counts.astype(f"datetime64[{_CLOCK_UNITS[unit]}]")
