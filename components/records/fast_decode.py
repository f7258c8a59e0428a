"""Reads the start of each record as far as it is usual: short single values, in one order. It is a shortcut.

Going feature by feature through many records at once is several times as fast as going record by record.
"""

from typing import Any

import numpy as np

from ..system.private.numba_parts import bits_float, inlined, kernel, load8
from .framing import FOOTER, HEADER
from .rows import Arrays, Slots
from .wire import BYTES, FIELDS, FLOAT, INT64, SHORT, next_field, scalar_templates

_TILE, _REACH = 64, 160  # The second is how far past a record's end it may look.
_UNWANTED, _NAN = -1, np.uint64(0x7FC00000)
_ALL, _HIGH = ~np.uint64(0), np.uint64(0x8080808080808080)


def expected_layout(record: bytes, wanted: Slots, may_skip: bool) -> Arrays:
    """What `decode_prefixes` is to expect, going by one record.

    For each feature that is its kind, its slot and its name's length; and the first and the last word of its template,
    each with what a byte of value adds, and then the words between.
    """
    plan, at = dict[bytes, tuple[int, int, int]](), 2 + (len(record) > 129) + (len(record) > 16386)
    by_name = {name.encode(): feature for name, feature in wanted.by_name.items()}
    while len(entry := record[at : at + SHORT + 10]) > 10 and entry[1] <= SHORT + 8 and entry[3] + 10 < len(entry):
        name, kind = entry[4 : 4 + entry[3]], entry[6 + entry[3]] >> 3 & 3
        if feature := by_name.get(name):
            is_usual = feature.size == 1 and not feature.is_list and FIELDS[feature.kind] == kind
        if name in plan or not (is_usual if feature else may_skip):
            break
        plan[name], at = (kind, wanted[feature.name].start if feature else _UNWANTED, len(name)), at + 2 + entry[1]
    table = np.array(list(plan.values()), np.int64).reshape(-1, 3)
    templates = scalar_templates(list(plan), table[:, 0])
    lasts = np.take_along_axis(templates, table[:, 2, None, None] + 2 + np.arange(8), axis=2)
    words = templates.view("<u8")
    return table, np.ascontiguousarray(
        np.hstack([words[:, :, 0], np.ascontiguousarray(lasts).view("<u8")[:, :, 0], words[:, 0, 1:]])
    )


@inlined
def _varint(word: np.uint64, size: int) -> tuple[int, bool]:
    """The value in the first `size` bytes of `word`, and whether they are exactly one varint."""
    mask = _ALL >> np.uint64(64 - 8 * size & 63)
    is_whole = (np.uint64(size - 1) < np.uint64(8)) & (word & mask & _HIGH == mask >> np.uint64(8) & _HIGH)
    word &= mask & ~_HIGH
    word = word & np.uint64(0x007F007F007F007F) | (word & np.uint64(0x7F007F007F007F00)) >> np.uint64(1)
    word = word & np.uint64(0x00003FFF00003FFF) | (word & np.uint64(0x3FFF00003FFF0000)) >> np.uint64(2)
    return np.int64(word & np.uint64(0xFFFFFFF) | (word >> np.uint64(32)) << np.uint64(28)), is_whole


@inlined
def _starts_entry(data: np.ndarray, at: int, stop: int, head: int, size: int, edges: Any, words: np.ndarray) -> bool:
    """Whether the `head` bytes at `at` are as expected before a value of `size` bytes, and that ends by `stop`."""
    differs = load8(data, at) ^ edges[0] + edges[1] * np.uint64(size)
    differs |= load8(data, at + head - 8) ^ edges[2] + edges[3] * np.uint64(size)
    word = 1
    while 8 * word + 8 < head and not differs:  # The middle of a long name.
        beyond = np.uint64(8 * max(8 * word + 16 - head, 0))  # The bits that the last word has too.
        differs, word = (load8(data, at + 8 * word) ^ words[np.uint64(3 + word)]) << beyond, word + 1
    return (not differs) & (at + head + size <= stop) & (head + size <= SHORT + 10)


@kernel
def decode_prefixes(data: np.ndarray, frames: Arrays, order: Arrays, batch: Arrays, cursors: np.ndarray) -> None:
    """Leaves in `cursors`, which has the shape (2, records), where each record's first unread entry starts."""
    (starts, ends), (plan, templates), (floats, ints, has_int, spans, has_text) = frames, order, batch
    for tile in range(0, len(starts), _TILE):
        first, last = np.uint64(tile), np.uint64(min(tile + _TILE, len(starts)))
        while last > first and ends[last - np.uint64(1)] + _REACH > len(data):
            last -= np.uint64(1)
        for row in range(first, last):
            tag, at, stop = next_field(data, starts[row] + HEADER, ends[row] - FOOTER)
            cursors[0, row], cursors[1, row] = at * (tag == 0x0A), stop * (tag == 0x0A)
        for entry in range(np.uint64(len(plan))):
            kind, slot, head = plan[entry, 0] * (plan[entry, 1] >= 0), np.uint64(plan[entry, 1]), plan[entry, 2] + 10
            words, places, stops = templates[entry], cursors[0], cursors[1]
            edges = words[0], words[1], words[2], words[3]
            if kind == FLOAT:
                values = floats[slot]
                for row in range(first, last):
                    fits = _starts_entry(data, places[row], stops[row], head, 4, edges, words)
                    values[row] = bits_float(load8(data, places[row] + head) if fits else _NAN)
                    places[row] += (head + 4) * fits
                continue
            for row in range(first, last):
                at, size = places[row], np.int64(data[np.uint64(places[row] + head - 1)])
                fits = _starts_entry(data, at, stops[row], head, size, edges, words)
                if kind == INT64:
                    value, is_whole = _varint(load8(data, at + head), size)
                    fits &= is_whole
                    ints[slot, row], has_int[slot, row] = value * fits, fits
                elif kind == BYTES:
                    spans[slot, row, 0], spans[slot, row, 1] = at + head, at + head + size * fits
                    has_text[slot, row] = fits
                places[row] = at + (head + size) * fits
