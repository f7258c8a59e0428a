"""Rarer ways to write numbers and dates, such as `1.2M`, `1h 05m` and `2024年1月`.

Arrow's regular expressions spell a batch's distinct cells again, so that the readers of plain numbers and dates take
them. A column with no form costs nothing.
"""

import re
from functools import reduce

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from .literals import UNIT_SIGN
from .numbers import read_numbers

_GAP = "[ \t\u00a0\u202f]*"
_SIGN = f"{_GAP}(?:{UNIT_SIGN.pattern})?{_GAP}"
DASH = f"^{_SIGN}[-–]{_SIGN}$"
# The same as words, which are quicker to look for.
DASHES = tuple(
    dash.join(pair)
    for dash in "-–"
    for sign in ("", "R$", *"$€£¥₹₩₽")
    for gap in (" " * count for count in range(6 if sign else 1))
    for pair in ((sign + gap, ""), ("", gap + sign))
)
SCALES = {
    3: ("k", "K", "Tsd"),
    6: ("m", "M", "mn", "MM", "Mio", "million"),
    9: ("b", "B", "bn", "Bn", "Mrd", "billion"),
    12: ("T", "tn", "trillion"),
}
_YEAR, _MONTH, _NAME = r"((?:1[6-9]|2[01])\d\d)", r"(\d\d?)", r"([A-Za-z]{3,9})\.?"

# For each form, patterns and their replacements, which apply one after another.
_NARROW = [(chr(ord(plain) + 0xFEE0), plain) for plain in "0123456789.,+-%/:"]  # From the full-width forms.
_REWRITES = {
    "wide": _NARROW,
    "accounting": [(DASH, "0")],
    "scaled": [(rf"(\d){_GAP}(?:{'|'.join(words)})\b\.?", rf"\1e{power}") for power, words in SCALES.items()],
    "months": [
        (rf"^ *{_YEAR}(?:M|\. ?)(\d\d)\.? *$", r"\1-\2-01"),
        (rf"^ *{_YEAR}\.1 *$", r"\1-10-01"),  # As a number, October has lost its zero.
        (rf"^ *{_YEAR}(?:[-/]|\. | *[年년] *){_MONTH} *[月월.]? *$", r"\1-\2-01"),
        (rf"^ *{_MONTH}[-/.]{_YEAR} *$", r"\2-\1-01"),
        (rf"^ *{_NAME}[-/, ]*{_YEAR} *$", r"1 \1 \2"),
        (rf"^ *{_YEAR}[-/ ]{_NAME} *$", r"1 \2 \1"),
        (rf"^ *{_NAME}(?:-| ?')(\d\d) *$", r"1 \1 \2"),
    ],
    "marked": [
        *_NARROW,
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
DATE_FORMS = ("months", "marked")

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_WORDS = {"d": "d|days?", "h": "h|hrs?|hours?", "m": "m|mins?|minutes?", "s": "s|secs?|seconds?"}
_AMOUNT, _SIXTIETHS, _DAYS = r"\d+(?:[.,]\d+)?", r"[0-5]\d(?:[.,]\d+)?", r"(?:(?P<d>\d+) days?,? )?"
_ANY_DURATION = (
    rf"{_DAYS}(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>{_SIXTIETHS})",
    "".join(rf"(?:(?P<{part}>{_AMOUNT}) ?(?:{words})[, ]*)?" for part, words in _WORDS.items()),
    r"(?P<h>\d+)h(?P<m>[0-5]\d)",
    r"P(?:(?P<d>\d+)D)?(?:T" + "".join(rf"(?:(?P<{part}>{_AMOUNT}){part.upper()})?" for part in "hms") + ")?",
)
# The two differ in what they make of 24:13.
DURATIONS = {
    "m:ss": (rf"(?P<m>\d+):(?P<s>{_SIXTIETHS})", *_ANY_DURATION),
    "h:mm": (rf"{_DAYS}(?P<h>\d+):(?P<m>[0-5]\d)", *_ANY_DURATION),
}


def singular(unit: str) -> str:
    """What `day` and `days` share. `ms` is not `m`."""
    word = unit.removesuffix(".")
    return word.removesuffix("s") if len(word) > 2 else word


def plain(cells: pa.BinaryArray, column: ColumnFormat) -> pa.BinaryArray:
    """The cells without the column's form. Those that are not in that form stay as they are."""
    if not column.form or not len(cells):
        return cells
    import pyarrow.compute as pc

    encoded = cells.dictionary_encode()
    texts = encoded.dictionary.view(pa.string())
    if column.form in DURATIONS:
        texts = reduce(lambda own, pattern: _in_seconds(own, pattern, column.decimal), DURATIONS[column.form], texts)
    elif column.form == "unit":
        word = rf"{_GAP}{re.escape(singular(column.unit))}s?\.?{_GAP}"
        texts = pc.replace_substring_regex(texts, rf"^(-?){word}([-\d])|(\d){word}$", r"\1\2\3")
    for pattern, replacement in _REWRITES.get(column.form, ()):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts.view(pa.binary()).take(encoded.indices)


def _in_seconds(texts: pa.StringArray, pattern: str, decimal: str) -> pa.StringArray:
    import pyarrow.compute as pc

    found = pc.extract_regex(texts, f"^ *(?P<minus>-?){pattern} *$")
    if found.null_count == len(found):
        return texts
    parts = {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}
    seconds, has_part = np.zeros(len(texts)), np.zeros(len(texts), bool)
    for name in (name for name in _SECONDS if name in parts):
        seconds += _SECONDS[name] * read_numbers(pc.replace_substring(parts[name], ",", "."), ".").floats
        has_part |= pc.binary_length(parts[name]).to_numpy() > 0
    seconds[pc.binary_length(parts["minus"]).to_numpy() > 0] *= -1
    spelled = pc.replace_substring(pa.array(seconds.round(9)).cast(pa.string()), ".", decimal or ".")
    return pc.if_else(pa.array(has_part), spelled, texts)
