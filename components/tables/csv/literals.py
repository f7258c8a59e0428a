"""The words that tables use for missing values and booleans, and a quick look at whether a cell is a value."""

import re

import numpy as np
import pyarrow as pa

from ...records.kernels import readonly_view
from ...records.rows import binary_buffers
from ...system.private.numba_parts import inlined, kernel

# In a column of numbers, dates or booleans, in any letter case.
TYPED_MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "(null)", "none", "nil", "missing"),
    *("?", "-", "--", "---", "–", "—", ".", "..", "#n/a", "#na", "\\n", "<na>", "0000-00-00", "0000-00-00 00:00:00"),
)
# In a column of text, exactly as spelled here: None, Nan and - are real categories too often.
TEXT_MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A", "\\N", "<NA>")

TRUE, FALSE = ("true", "wahr", "vrai", "verdadero"), ("false", "falsch", "faux", "falso")
# Only in a column declared boolean: undeclared, these words keep their own spelling as text or numbers.
ALSO_TRUE, ALSO_FALSE = ("1", "1.0", "yes", "y", "t", "on"), ("0", "0.0", "no", "n", "f", "off")

UNIT_SIGN = re.compile(r"R?\$|[€£¥₹₩₽%]")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_VALUE = re.compile(
    rf"[-+−(]?\s?({UNIT_SIGN.pattern})?\s?[-−]?(\d[\d.,'’\s]*|[.,]\d+)(e[-+]?\d+)?\s?({UNIT_SIGN.pattern})?[-)]?|[-+]?inf(inity)?"
    rf"|(\d+[-/.]\d+[-/.]\d+|([a-z]+,? )?(\d+[-/ ]?{_MONTH}[-/ ,]*\d+|{_MONTH} \d+[a-z]*,? \d+))"
    rf"([t, :]+\d[-+\d:., a-z]*)?"
    rf"|\d+:\d\d[\d:.]*( ?[ap]m)?|{'|'.join(TRUE + FALSE)}",
    re.IGNORECASE,
)


def looks_like_value(cell: str) -> bool:
    """Whether a cell seems to be a number, date, time or boolean. Good enough to tell a header from data."""
    return len(cell) < 60 and _VALUE.fullmatch(cell) is not None


@inlined
def trim_cell(data: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """The bounds of a cell without the spaces, tabs, NULs and no-break spaces around it."""
    while start < end:
        if 32 < data[start] < 128 and 32 < data[end - 1] < 128:
            break
        if data[start] == 32 or data[start] == 9:
            start += 1
        elif data[end - 1] == 32 or data[end - 1] == 9 or data[end - 1] == 0:
            end -= 1
        elif end - start > 1 and data[start] == 0xC2 and data[start + 1] == 0xA0:
            start += 2
        elif end - start > 1 and data[end - 2] == 0xC2 and data[end - 1] == 0xA0:
            end -= 2
        else:
            break
    return start, end


@kernel
def _match(
    offsets: np.ndarray,
    data: np.ndarray,
    word_offsets: np.ndarray,
    words: np.ndarray,
    lengths: np.ndarray,
    fold: np.ndarray,
    out: np.ndarray,
) -> None:
    for cell in range(len(out)):
        start, end = trim_cell(data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]))
        size, found = end - start, False
        if lengths[fold[data[start]] if size else 0] >> min(size, 62) & 1:
            for word in range(len(word_offsets) - 1):
                first = word_offsets[word]
                if word_offsets[word + 1] - first == size:
                    same = 0
                    while same < size and fold[data[start + same]] == words[first + same]:
                        same += 1
                    found |= same == size
        out[cell] = found


_AS_WRITTEN, _LOWER = readonly_view(bytes(range(256))), readonly_view(bytes(range(256)).lower())


def is_among(cells: pa.BinaryArray, words: tuple[str, ...], any_case: bool) -> np.ndarray:
    """Which cells, without their padding, are one of `words`."""
    spelled = [word.strip().encode().lower() if any_case else word.strip().encode() for word in words]
    lengths = np.zeros(256, np.int64)  # By first byte, a bit for each length that a word has.
    for word in spelled:
        lengths[word[0] if word else 0] |= 1 << min(len(word), 62)
    word_offsets, out = np.cumsum([0, *map(len, spelled)]), np.empty(len(cells), bool)
    _match(
        *binary_buffers(cells),
        word_offsets,
        readonly_view(b"".join(spelled)),
        lengths,
        _LOWER if any_case else _AS_WRITTEN,
        out,
    )
    return out
