"""The decoder's fast path, for records that have short single values in one common order.

It reads each record's entries for as long as they are as expected, and decode.py reads the rest. Going feature by
feature through many records at once is several times as fast as going record by record. Its loops multiply by a
boolean and use `&` for `and`, so that they have no branches to mispredict.
"""

from typing import Any

import numpy as np

from ..system.private.numba_parts import bits_float, inlined, kernel, load8
from .framing import FOOTER, HEADER
from .rows import Arrays, Slots
from .wire import (
    BYTES,
    FIELD_1_TAG,
    FIELDS,
    FLOAT,
    INT64,
    MAX_SHORT_BYTES,
    SHORT_OVERHEAD,
    next_field,
    scalar_templates,
)

_TILE = 64  # Records that are read together, while they stay in the processor's cache.
_MAX_OVERREAD = 160  # How far past a record's end the loops may look, in bytes.
_MAX_ENTRY_BYTES = MAX_SHORT_BYTES + SHORT_OVERHEAD
_SKIPPED = -1  # In place of the slot of a feature that is not wanted.
_NAN_BITS = np.uint64(0x7FC00000)  # A float32 NaN.
_ALL_BITS = ~np.uint64(0)
_CONTINUATION_BITS = np.uint64(0x8080808080808080)


def expected_layout(record: bytes, wanted: Slots, may_skip: bool) -> Arrays:
    """The entries that `decode_prefixes` is to expect: those that `record` starts with, as far as it can read them.

    Returns two arrays with a row for each entry. The first has its kind, its slot and its name's length. The second
    has its template (see `scalar_templates`) as 8-byte words: the first word and what each byte of value adds to that,
    the same two for the last word, and then the words after the first. `may_skip` allows features that are not wanted.
    """
    entries = _leading_entries(record, wanted, may_skip)
    table = np.array(list(entries.values()), np.int64).reshape(-1, 3)
    templates = scalar_templates(list(entries), table[:, 0])
    last_word_starts = table[:, 2, None, None] + SHORT_OVERHEAD - 8
    last_bytes = np.take_along_axis(templates, last_word_starts + np.arange(8), axis=2)
    last_words = np.ascontiguousarray(last_bytes).view("<u8")[:, :, 0]
    words = templates.view("<u8")
    return table, np.ascontiguousarray(np.hstack([words[:, :, 0], last_words, words[:, 0, 1:]]))


def _leading_entries(record: bytes, wanted: Slots, may_skip: bool) -> dict[bytes, tuple[int, int, int]]:
    """The kind, the slot and the name's length of the short entries that a record starts with, by name.

    It is a guess that needs no validation, as `decode_prefixes` compares every byte.
    """
    features = {name.encode(): feature for name, feature in wanted.by_name.items()}
    entries: dict[bytes, tuple[int, int, int]] = {}
    # The entries follow the tag and the length of the Features message.
    if len(record) <= 2 + 127:
        position = 2
    elif len(record) <= 3 + 16383:
        position = 3
    else:
        position = 4
    while True:
        entry = record[position : position + _MAX_ENTRY_BYTES]
        if len(entry) <= SHORT_OVERHEAD:
            return entries
        entry_size = 2 + entry[1]
        name_length = entry[3]
        if entry_size > _MAX_ENTRY_BYTES or name_length + SHORT_OVERHEAD >= len(entry):
            return entries
        name = entry[4 : 4 + name_length]
        kind = entry[6 + name_length] >> 3 & 3
        feature = features.get(name)
        if feature:
            is_readable = feature.size == 1 and not feature.is_list and FIELDS[feature.kind] == kind
            slot = wanted[feature.name].start
        else:
            is_readable = may_skip
            slot = _SKIPPED
        if name in entries or not is_readable:
            return entries
        entries[name] = (kind, slot, name_length)
        position += entry_size


@inlined
def _parse_varint(word: np.uint64, size: int) -> tuple[int, bool]:
    """The value in the first `size` bytes of `word`, and whether they are exactly one varint of 1 to 8 bytes."""
    mask = _ALL_BITS >> np.uint64(64 - 8 * size & 63)
    has_valid_size = np.uint64(size - 1) < np.uint64(8)
    ends_at_last_byte = word & mask & _CONTINUATION_BITS == mask >> np.uint64(8) & _CONTINUATION_BITS
    word &= mask & ~_CONTINUATION_BITS
    # Each step closes the gaps between pairs of groups: of 7 bits, then of 14, then of 28.
    word = word & np.uint64(0x007F007F007F007F) | (word & np.uint64(0x7F007F007F007F00)) >> np.uint64(1)
    word = word & np.uint64(0x00003FFF00003FFF) | (word & np.uint64(0x3FFF00003FFF0000)) >> np.uint64(2)
    word = word & np.uint64(0xFFFFFFF) | (word >> np.uint64(32)) << np.uint64(28)
    return np.int64(word), has_valid_size & ends_at_last_byte


@inlined
def _matches_entry(
    data: np.ndarray, start: int, stop: int, prefix_size: int, size: int, outer_words: Any, words: np.ndarray
) -> bool:
    """Whether the expected entry is at `start`, with a value of `size` bytes that ends by `stop`.

    `words` is the entry's template from `expected_layout`, and `outer_words` a tuple of its first four words.
    """
    first_word, first_step, last_word, last_step = outer_words
    difference = load8(data, start) ^ (first_word + first_step * np.uint64(size))
    difference |= load8(data, start + prefix_size - 8) ^ (last_word + last_step * np.uint64(size))
    index = 1
    while 8 * index + 8 < prefix_size and not difference:  # The middle of a long name.
        bits_in_last_word = np.uint64(8 * max(8 * index + 16 - prefix_size, 0))
        difference = (load8(data, start + 8 * index) ^ words[np.uint64(3 + index)]) << bits_in_last_word
        index += 1
    return (not difference) & (start + prefix_size + size <= stop) & (prefix_size + size <= _MAX_ENTRY_BYTES)


@kernel
def decode_prefixes(data: np.ndarray, frames: Arrays, layout: Arrays, batch: Arrays, cursors: np.ndarray) -> None:
    """Reads into `batch` the entries of each record that follow the `layout` from `expected_layout`.

    `frames` has the starts and the ends of the frames in `data`. `cursors` has the shape (2, records) and comes as
    zeros. It is left with where each record's unread entries start and stop, or zeros for a record that was not read.
    """
    starts, ends = frames
    entries, templates = layout
    floats, ints, has_int, text_bounds, has_text = batch
    positions = cursors[0]
    stops = cursors[1]
    for tile in range(0, len(starts), _TILE):
        first = np.uint64(tile)
        last = np.uint64(min(tile + _TILE, len(starts)))
        while last > first and ends[last - np.uint64(1)] + _MAX_OVERREAD > len(data):
            last -= np.uint64(1)
        for row in range(first, last):
            tag, start, stop = next_field(data, starts[row] + HEADER, ends[row] - FOOTER)
            positions[row] = start * (tag == FIELD_1_TAG)
            stops[row] = stop * (tag == FIELD_1_TAG)
        for entry in range(np.uint64(len(entries))):
            kind = entries[entry, 0] * (entries[entry, 1] != _SKIPPED)  # Of kind 0, nothing is stored.
            slot = np.uint64(entries[entry, 1])
            prefix_size = entries[entry, 2] + SHORT_OVERHEAD
            words = templates[entry]
            outer_words = (words[0], words[1], words[2], words[3])
            if kind == FLOAT:
                values = floats[slot]
                for row in range(first, last):
                    matches = _matches_entry(data, positions[row], stops[row], prefix_size, 4, outer_words, words)
                    values[row] = bits_float(load8(data, positions[row] + prefix_size) if matches else _NAN_BITS)
                    positions[row] += (prefix_size + 4) * matches
                continue
            for row in range(first, last):
                start = positions[row]
                value_start = start + prefix_size
                size = np.int64(data[np.uint64(value_start - 1)])
                matches = _matches_entry(data, start, stops[row], prefix_size, size, outer_words, words)
                if kind == INT64:
                    value, is_one_varint = _parse_varint(load8(data, value_start), size)
                    matches &= is_one_varint
                    ints[slot, row] = value * matches
                    has_int[slot, row] = matches
                elif kind == BYTES:
                    text_bounds[slot, row, 0] = value_start
                    text_bounds[slot, row, 1] = value_start + size * matches
                    has_text[slot, row] = matches
                positions[row] = start + (prefix_size + size) * matches
