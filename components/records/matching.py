"""Says which known category a cell is: the same text, or else the only one that is spelled nearly like it.

Two texts are nearly alike if they have the same `loose_key`. The rule is here in Python and as a kernel, in
preprocessing/matching.py as TensorFlow operations, and in the weights' programs.
tests/unit/test_matching.py compares them.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from ..system.private.numba_parts import inlined, kernel
from .lookup import build_index, find, is_space, look_up
from .rows import Arrays, binary_buffers

# Each is replaced by its groups. RE2, which TensorFlow uses, reads them as Python does.
LEADING_ZEROS = r"^(-?)0+([0-9])"
FINAL_ZEROS = r"([0-9])\.0+$"
_SPACES = " \t\n\r\v\f"
# Unicode's first two planes without the surrogates, and the compatibility ideographs. No other character folds.
_CODE_POINTS = (range(0xD800), range(0xE000, 0x20000), range(0x2F800, 0x2FA20))
# Folding makes a text at most so many times longer: U+FDFA, of 3 bytes, becomes 33.
_MOST_GROWTH = 11
# A longer text is no category that anybody respells, and the graph folds only the start of a very long cell.
_LONGEST_KEY = 1000
_MINUS, _POINT, _ZERO, _NINE = b"-.09"
_CAPITAL_A, _CAPITAL_Z = b"AZ"


def folded(character: str) -> str:
    """The character in lower case, in its plain form, and with its accents apart."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())


def loose_key(text: str) -> str:
    """What is left of `text` without letter case, Unicode form, spaces around it, leading zeros and a final `.0`."""
    key = text.lower() if text.isascii() else "".join(map(folded, text))
    key = key.strip(_SPACES)
    if "0" not in key:
        return key
    key = re.sub(LEADING_ZEROS, r"\1\2", key)
    return re.sub(FINAL_ZEROS, r"\1", key)


def loose_keys(values: Sequence[str]) -> dict[str, int]:
    """Each key that only one of the `values` has, with that value's index."""
    indexes: dict[str, int] = {}
    ambiguous = {""}
    for index, value in enumerate(values):
        for key in map(loose_key, _forms(value)):
            is_damaged = "\ufffd" in key  # It stands for any bytes that are no UTF-8.
            if indexes.setdefault(key, index) != index or is_damaged or len(key) > _LONGEST_KEY:
                ambiguous.add(key)
    return {key: index for key, index in indexes.items() if key not in ambiguous}


def _forms(value: str) -> list[str]:
    """Folding one character at a time does not reorder accents, and does not know that I is the capital of ı too."""
    if value.isascii():
        return [value]
    return [value, value.upper(), unicodedata.normalize("NFC", value), unicodedata.normalize("NFD", value)]


@functools.cache
def _all_foldings() -> dict[str, str]:
    characters = map(chr, itertools.chain(*_CODE_POINTS))
    pairs = ((character, folded(character)) for character in characters)
    return {character: replacement for character, replacement in pairs if replacement != character}


def foldings_for(alphabet: Iterable[str]) -> dict[str, str]:
    """What each character folds to, of those that can be in a cell whose key has only the `alphabet`'s."""
    allowed = {*alphabet, *_SPACES, ".", "0"}
    changed = {character: parts for character, parts in _all_foldings().items() if allowed.issuperset(parts)}
    return {character: character for character in sorted(allowed)} | changed


class KnownValues:
    """The values of a text category. With `is_loose` false, only the same text matches."""

    def __init__(self, values: Sequence[str], is_loose: bool) -> None:
        self._exact = build_index(["", *values])
        keys = loose_keys(values) if is_loose else {}
        self._keys = build_index(list(keys))
        self._numbers = 1 + np.array(list(keys.values()), np.int32)

    def find(self, cells: pa.BinaryArray) -> np.ndarray:
        """For each cell: 1 + the index of its value, 0 if it is blank, or -1 if it is unknown."""
        numbers = look_up(cells, self._exact)
        if not len(self._numbers) or numbers.min(initial=0) >= 0:
            return numbers
        offsets, data = binary_buffers(cells)
        key = np.empty(_MOST_GROWTH * int(np.diff(offsets).max()), np.uint8)
        _find_loosely(self._keys, self._numbers, _folding_table(), offsets, data, key, numbers)
        return numbers


@functools.cache
def _folding_table() -> tuple[Arrays, np.ndarray, np.ndarray]:
    """An index of the characters that fold, and the offsets and bytes of what they fold to."""
    foldings = _all_foldings()
    return build_index(list(foldings)), *binary_buffers(pa.array(list(foldings.values()), pa.binary()))


@inlined
def _fold(table: Arrays, data: np.ndarray, start: int, end: int, key: np.ndarray) -> int:
    """Writes `data[start:end]` to `key` with each character folded, and returns the length."""
    characters, offsets, replacements = table
    length = 0
    while start < end:
        byte = np.int64(data[start])
        if byte < 0x80:
            key[length] = byte + 32 if _CAPITAL_A <= byte <= _CAPITAL_Z else byte
            length += 1
            start += 1
            continue
        stop = start + 1
        while stop < end and 0x80 <= data[stop] < 0xC0:  # These bytes continue a character.
            stop += 1
        number = find(characters, data, start, stop)
        if number < 0:
            for at in range(start, stop):
                key[length] = data[at]
                length += 1
        else:
            for at in range(offsets[number], offsets[number + 1]):
                key[length] = replacements[at]
                length += 1
        start = stop
    return length


@inlined
def _trim(key: np.ndarray, end: int) -> tuple[int, int]:
    """The start and the end of `key[:end]` without spaces and needless zeros. A minus is moved up to the digits."""
    start = 0
    while start < end and is_space(key[start]):
        start += 1
    while start < end and is_space(key[end - 1]):
        end -= 1
    digit = start + 1 if start < end and key[start] == _MINUS else start
    while digit + 1 < end and key[digit] == _ZERO and _ZERO <= key[digit + 1] <= _NINE:
        key[digit] = key[start]
        digit += 1
        start += 1
    point = end - 1
    while point > start and key[point] == _ZERO:
        point -= 1
    if start < point < end - 1 and key[point] == _POINT and _ZERO <= key[point - 1] <= _NINE:
        end = point
    return start, end


@kernel
def _find_loosely(
    keys: Arrays,
    key_numbers: np.ndarray,
    table: Arrays,
    offsets: np.ndarray,
    data: np.ndarray,
    key: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Replaces each -1 in `numbers` whose cell has one of the `keys`. `key` is room for a cell's."""
    for cell in range(len(numbers)):
        if numbers[cell] >= 0:
            continue
        length = _fold(table, data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]), key)
        start, end = _trim(key, length)
        place = find(keys, key, start, end)
        if place >= 0:
            numbers[cell] = key_numbers[place]
