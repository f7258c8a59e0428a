"""Rarer formats of numbers and dates, such as `1.2M`, `1h 05m` and `2024年1月`. `ColumnFormat.form` names one.

Arrow's regular expressions rewrite a batch's distinct cells, so that the readers of plain numbers and dates take them.
A column with no such format costs nothing.
"""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import ColumnFormat
from .literals import UNIT_SIGN
from .numbers import read_numbers

_GAP = "[ \t\u00a0\u202f]*"
_SIGN = f"{_GAP}(?:{UNIT_SIGN.pattern})?{_GAP}"
_ACCOUNTING_ZERO = f"^{_SIGN}[-–]{_SIGN}$"  # A dash, with or without a currency's sign.


def _accounting_zeros() -> tuple[str, ...]:
    """The cells that `_ACCOUNTING_ZERO` matches, with up to five spaces. They are quicker to look for as words."""
    zeros = []
    for dash in "-–":
        zeros.append(dash)
        for sign, spaces in itertools.product(("R$", *"$€£¥₹₩₽"), range(6)):
            gap = " " * spaces
            zeros += [sign + gap + dash, dash + gap + sign]
    return tuple(zeros)


ACCOUNTING_ZEROS = _accounting_zeros()
# For each power of ten, the suffixes that stand for it.
SCALE_SUFFIXES = {
    3: ("k", "K", "Tsd"),
    6: ("m", "M", "mn", "MM", "Mio", "million"),
    9: ("b", "B", "bn", "Bn", "Mrd", "billion"),
    12: ("T", "tn", "trillion"),
}
_YEAR = r"((?:1[6-9]|2[01])\d\d)"
_MONTH = r"(\d\d?)"
_NAME = r"([A-Za-z]{3,9})\.?"  # Of a month.
FLAGS = "[bcdefnprsuz]{1,3}"  # Eurostat's, such as p for provisional.
_FROM_FULL_WIDTH = [(chr(ord(plain) + 0xFEE0), plain) for plain in "0123456789.,+-%/:"]

# For each format, patterns and their replacements, which apply one after another.
_REWRITES = {
    "wide": _FROM_FULL_WIDTH,  # １２３
    "accounting": [(_ACCOUNTING_ZERO, "0")],
    "flagged": [(rf"(\d) {FLAGS}$", r"\1")],  # 7.1 p
    "whole": [(r"^( *-?\d+)\.0 *$", r"\1")],  # 123456789.0, as pandas writes integers that have gaps.
    "compact": [  # 20240131, with any hour, minute and second.
        (r"^ *((?:19|20)\d\d)(\d\d)(\d\d)T?((?:\d\d){0,3}) *$", r"\1-\2-\3T\4000000"),
        (r"T(\d\d)(\d\d)(\d\d)\d*$", r" \1:\2:\3"),
    ],
    "scaled": [(rf"(\d){_GAP}(?:{'|'.join(words)})\b\.?", rf"\1e{power}") for power, words in SCALE_SUFFIXES.items()],
    "months": [  # 2024-01, Jan 2024, 2024M01
        (rf"^ *{_YEAR}(?:M|\. ?)(\d\d)\.? *$", r"\1-\2-01"),
        (rf"^ *{_YEAR}\.1 *$", r"\1-10-01"),  # As a number, October has lost its zero.
        (rf"^ *{_YEAR}(?:[-/]|\. | *[年년] *){_MONTH} *[月월.]? *$", r"\1-\2-01"),
        (rf"^ *{_MONTH}[-/.]{_YEAR} *$", r"\2-\1-01"),
        (rf"^ *{_NAME}[-/, ]*{_YEAR} *$", r"1 \1 \2"),
        (rf"^ *{_YEAR}[-/ ]{_NAME} *$", r"1 \2 \1"),
        (rf"^ *{_NAME}(?:-| ?')(\d\d) *$", r"1 \1 \2"),
    ],
    "marked": [  # 2024年1月2日 午後3時05分
        *_FROM_FULL_WIDTH,
        (r" *(?:[(（][^\x00-\x7f][)）]|星期.|.曜日|.요일)", ""),  # The day of the week.
        (rf"^ *(\d{{4}}) *[年년.] *{_MONTH} *[月월.] *{_MONTH} *[日일号.]? *", r"\1-\2-\3 "),
        (r"^ *(\d\d?\. ?\d\d?\. ?\d{4})\.", r"\1"),
        (r"\b(\d) *([分분秒초])", r"0\1\2"),
        (r" *[時时시] *(\d\d) *[分분]", r":\1"),
        (r" *(\d\d) *[秒초]", r":\1"),
        (r"(?:午前|上午|오전) *([\d:]+)", r"\1 AM"),
        (r"(?:午後|下午|오후) *([\d:]+)", r"\1 PM"),
        (r"(?i)([ap])\. ?m\.", r"\1m"),
    ],
}
_AS_TEXT = "set its type to text in data.columns."
# For some formats, a pattern and a note that quotes the first cell which matches it.
FORMAT_NOTES = {
    "accounting": (_ACCOUNTING_ZERO, "{cell} is a spreadsheet's 0. If it means missing, list it in data.missing."),
    "scaled": ("[A-Za-z]", "suffixes as in {cell} mean thousands, millions or billions. If not, " + _AS_TEXT),
    "unit": ("", "the unit of cells like {cell} is dropped. To keep it, " + _AS_TEXT),
    "flagged": ("[a-z]", "flags as in {cell} are dropped. To keep them, " + _AS_TEXT),
    "m:ss": ("", "durations like {cell} are read as seconds (data.duration)."),
    "months": ("", "{cell} is read as the first day of that month. To keep it as a category, " + _AS_TEXT),
}
UNIX_TICKS = {"unix_s": 1, "unix_ms": 10**3, "unix_us": 10**6, "unix_ns": 10**9}  # In a second.
NUMERIC_DATE_FORMATS = ("compact", *UNIX_TICKS)  # Only for a column that is declared a date.

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_WORDS = {"d": "d|days?", "h": "h|hrs?|hours?", "m": "m|mins?|minutes?", "s": "s|secs?|seconds?"}
_AMOUNT = r"-?\d+(?:[.,]\d+)?"
_SIXTIETHS = r"[0-5]\d(?:[.,]\d+)?"
_MINUS = r"(?:(?P<minus>[-−])|\+)?"
# Days before a clock have their own sign: Python writes minus an hour as "-1 day, 23:00:00".
_DAYS = rf"(?:(?P<days>-?\d+) days?,? )?{_MINUS}"
# In turn: 1:05:30, 1h 5m 30s, 1h05, and ISO 8601's PT1H5M.
_ANY_DURATION = (
    rf"{_DAYS}(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>{_SIXTIETHS})",
    _MINUS + "".join(rf"(?:(?P<{part}>{_AMOUNT}) ?(?:{words})[, ]*)?" for part, words in _WORDS.items()),
    rf"{_MINUS}(?P<h>\d+)h(?P<m>[0-5]\d)",
    rf"{_MINUS}P(?:(?P<d>-?\d+)D)?(?:T"
    + "".join(rf"(?:(?P<{part}>{_AMOUNT}){part.upper()})?" for part in "hms")
    + ")?",
)
# The patterns of each format of durations. The two differ in what they make of 24:13.
DURATIONS = {
    "m:ss": (rf"{_MINUS}(?P<m>\d+):(?P<s>{_SIXTIETHS})", *_ANY_DURATION),
    "h:mm": (rf"{_DAYS}(?P<h>\d+):(?P<m>[0-5]\d)", *_ANY_DURATION),
}


def singular(unit: str) -> str:
    """The unit without a final point or a plural's s: `days` gives `day`. `ms` stays, as it is not `m`."""
    word = unit.removesuffix(".")
    if len(word) > 2:
        return word.removesuffix("s")
    return word


def rewrite_plainly(cells: pa.BinaryArray, column: ColumnFormat) -> pa.BinaryArray:
    """The cells as plain numbers or dates. Those that are not in the column's format stay as they are."""
    if not column.form or column.form in UNIX_TICKS or not len(cells):
        return cells
    encoded = cells.dictionary_encode()
    texts = encoded.dictionary.view(pa.string())
    for pattern in DURATIONS.get(column.form, ()):
        texts = _durations_to_seconds(texts, pattern, column.decimal)
    if column.form == "unit":
        unit = rf"{_GAP}{re.escape(singular(column.unit))}s?\.?{_GAP}"
        texts = pc.replace_substring_regex(texts, rf"^(-?){unit}([-\d])|(\d){unit}$", r"\1\2\3")
    for pattern, replacement in _REWRITES.get(column.form, ()):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts.view(pa.binary()).take(encoded.indices)


def _durations_to_seconds(texts: pa.StringArray, pattern: str, decimal: str) -> pa.StringArray:
    """Replaces each text that matches `pattern`, with its number of seconds.

    The group `minus` makes all of the groups d, h, m and s negative, but not the group `days`.
    """
    matches = pc.extract_regex(texts, f"^ *{pattern} *$")
    if matches.null_count == len(matches):
        return texts
    groups = {field.name: group.fill_null("") for field, group in zip(matches.type, matches.flatten(), strict=True)}
    seconds = np.zeros(len(texts))
    is_duration = np.zeros(len(texts), bool)
    is_negative = pc.binary_length(groups["minus"]).to_numpy() > 0
    for name, unit_seconds in (*_SECONDS.items(), ("days", _SECONDS["d"])):
        if name not in groups:
            continue
        amounts = read_numbers(pc.replace_substring(groups[name], ",", "."), ".").floats
        if name != "days":
            amounts[is_negative] = -np.abs(amounts[is_negative])
        seconds += unit_seconds * amounts
        is_duration |= pc.binary_length(groups[name]).to_numpy() > 0
    written = pc.replace_substring(pa.array(seconds.round(9)).cast(pa.string()), ".", decimal or ".")
    return pc.if_else(pa.array(is_duration), written, texts)
