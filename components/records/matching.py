"""Says which known category a cell is: the same text, or else the only one that is written nearly like it.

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
import pyarrow.compute as pc

from ..system.private.numba_parts import inlined, kernel
from .kernels import readonly_view
from .lookup import build_index, dictionary_encode, find, is_space, look_up
from .rows import Arrays, Rows, binary_buffers, gather_cells

# A match of either pattern is replaced by its groups. RE2, which TensorFlow uses, reads them as Python does.
LEADING_ZEROS = r"^(-?)0+([0-9])"
FINAL_ZEROS = r"([0-9])\.0+$"
_SPACES = " \t\n\r\v\f"
# Unicode's first two planes without the surrogates, and the compatibility ideographs. No other character folds.
_CODE_POINTS = (range(0xD800), range(0xE000, 0x20000), range(0x2F800, 0x2FA20))
# Folding makes a text at most so many times longer: U+FDFA, of 3 bytes, becomes 33.
_MAX_GROWTH = 11
# A longer text is no category that anybody writes in two ways, and the graph folds only the start of a very long cell.
_MAX_KEY_LENGTH = 1000
_MINUS, _POINT, _ZERO, _NINE = b"-.09"
_CAPITAL_A, _CAPITAL_Z = b"AZ"


def _fold_character(character: str) -> str:
    """The character in lower case, in its plain form, and with its accents apart."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())


def loose_key(text: str) -> str:
    """What is left of `text` without letter case, Unicode form, spaces around it, leading zeros and a final `.0`."""
    key = "".join(map(_fold_character, text)).strip(_SPACES)
    key = re.sub(LEADING_ZEROS, r"\1\2", key)
    return re.sub(FINAL_ZEROS, r"\1", key)


def loose_key_arrays(values: Sequence[str]) -> tuple[pa.BinaryArray, np.ndarray]:
    """The keys that only one of the `values` has, and for each that value's index."""
    texts = list(values)
    variant_owners = []
    for index, value in enumerate(values):
        if not value.isascii():
            # Folding one character at a time does not reorder accents, nor know that I is the capital of ı too.
            variants = [value.upper(), unicodedata.normalize("NFC", value), unicodedata.normalize("NFD", value)]
            texts += variants
            variant_owners += [index] * len(variants)
    owners = np.concatenate([np.arange(len(values)), np.array(variant_owners, np.int64)])
    offsets, data = binary_buffers(pa.array(texts, pa.binary()))
    folded = np.empty(_MAX_GROWTH * len(data), np.uint8)
    bounds = np.empty((len(texts), 2), np.int32)
    _write_keys(_folding_table(), offsets, data, folded, bounds)
    keys, codes = dictionary_encode(gather_cells(readonly_view(folded), bounds))

    lengths = pc.utf8_length(keys.cast(pa.string())).to_numpy()
    is_damaged = pc.match_substring(keys, "\ufffd").to_numpy(zero_copy_only=False)  # It stands for any bad bytes.
    is_usable = (lengths > 0) & (lengths <= _MAX_KEY_LENGTH) & ~is_damaged
    indexes = np.empty(len(keys), np.int64)
    indexes[codes] = owners
    is_usable[codes[indexes[codes] != owners]] = False
    return keys.filter(pa.array(is_usable)), indexes[is_usable]


def loose_keys(values: Sequence[str]) -> dict[str, int]:
    """The `loose_key_arrays` as a dict."""
    keys, indexes = loose_key_arrays(values)
    return dict(zip(keys.cast(pa.string()).to_numpy(zero_copy_only=False), indexes.tolist(), strict=True))


@functools.cache
def _all_foldings() -> dict[str, str]:
    """Each character that folding changes, with what it becomes."""
    foldings = {}
    for character in map(chr, itertools.chain(*_CODE_POINTS)):
        if character.casefold() != character or not unicodedata.is_normalized("NFKD", character):
            foldings[character] = _fold_character(character)
    return foldings


def foldings_for(alphabet: Iterable[str]) -> dict[str, str]:
    """What each character folds to, for every character of any cell whose key is written in the `alphabet`."""
    allowed = {*alphabet, *_SPACES, ".", "0"}
    changed = {character: parts for character, parts in _all_foldings().items() if allowed.issuperset(parts)}
    return {character: character for character in sorted(allowed)} | changed


class KnownValues:
    """The values of a text category. With `is_loose` false, only the same text matches."""

    def __init__(self, values: Sequence[str], is_loose: bool) -> None:
        self._exact = build_index(["", *values])
        keys, indexes = loose_key_arrays(values if is_loose else [])
        self._keys = build_index(keys)
        self._numbers = (1 + indexes).astype(np.int32)

    def find(self, cells: pa.BinaryArray) -> np.ndarray:
        """For each cell: 1 + the index of its value, 0 if it is blank, or -1 if it is unknown."""
        numbers = look_up(cells, self._exact)
        if not len(self._numbers) or numbers.min(initial=0) >= 0:
            return numbers
        offsets, data = binary_buffers(cells)
        key_buffer = np.empty(_MAX_GROWTH * int(np.diff(offsets).max()), np.uint8)
        _find_loosely(self._keys, self._numbers, _folding_table(), offsets, data, key_buffer, numbers)
        return numbers

    def find_in(self, rows: Rows, slot: int) -> np.ndarray:
        """As `find`, for one text slot of a batch, with 0 for a missing cell. The batch keeps the result."""
        if (self, slot) not in rows.found:
            rows.found[self, slot] = self.find(rows.text(slot)) * rows.has_text[slot]
        return rows.found[self, slot]


@functools.cache
def _folding_table() -> tuple[Arrays, np.ndarray, np.ndarray]:
    """An index of the characters that fold, and the offsets and bytes of what they fold to."""
    foldings = _all_foldings()
    return build_index(list(foldings)), *binary_buffers(pa.array(list(foldings.values()), pa.binary()))


@inlined
def _fold(table: Arrays, data: np.ndarray, start: int, end: int, key: np.ndarray) -> int:
    """Writes `data[start:end]` to `key` with each character folded by the `_folding_table`, and returns the length."""
    characters, offsets, replacements = table
    length = 0
    while start < end:
        byte = np.int64(data[start])
        if byte < 0x80:
            if _CAPITAL_A <= byte <= _CAPITAL_Z:
                byte += 32  # To lower case.
            key[length] = byte
            length += 1
            start += 1
            continue
        stop = start + 1
        while stop < end and 0x80 <= data[stop] < 0xC0:  # These bytes continue a character.
            stop += 1
        number = find(characters, data, start, stop)
        if number < 0:
            for position in range(start, stop):
                key[length] = data[position]
                length += 1
        else:
            for position in range(offsets[number], offsets[number + 1]):
                key[length] = replacements[position]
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
    digit = start
    if start < end and key[start] == _MINUS:
        digit += 1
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
def _write_keys(table: Arrays, offsets: np.ndarray, data: np.ndarray, out: np.ndarray, bounds: np.ndarray) -> None:
    """Writes each cell's loose key to `out`, and its start and end there to `bounds`."""
    position = 0
    for cell in range(len(bounds)):
        length = _fold(table, data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]), out[position:])
        start, end = _trim(out[position:], length)
        bounds[cell, 0] = position + start
        bounds[cell, 1] = position + end
        position += length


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
    """For each cell whose number is -1 and whose loose key is in the index `keys`, puts that key's in `numbers`.

    `table` is the `_folding_table`, `offsets` and `data` are the cells, and `key` is room for one cell's key.
    """
    for cell in range(len(numbers)):
        if numbers[cell] >= 0:
            continue
        length = _fold(table, data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]), key)
        start, end = _trim(key, length)
        place = find(keys, key, start, end)
        if place >= 0:
            numbers[cell] = key_numbers[place]
