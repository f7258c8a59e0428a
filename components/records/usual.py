"""Reads the start of each record as far as it is usual: short single values, in one order. It is a shortcut.

Going feature by feature through many records at once is several times as fast as going record by record.
"""

import numpy as np

from ..system.private.numba_parts import bits_float, inlined, kernel, load8
from .framing import FOOTER, HEADER
from .rows import Arrays, Slots
from .wire import BYTES, FIELDS, FLOAT, INT64, SHORT, next_field, scalar_templates

_TILE, _REACH = 64, 160  # The second is how far past a record's end it may look.
_UNWANTED, _NAN = -1, np.uint64(0x7FC00000)
_ALL, _HIGH = ~np.uint64(0), np.uint64(0x8080808080808080)


def usual_order(record: bytes, wanted: Slots, may_skip: bool) -> Arrays:
    """What `read_usual` is to expect, going by one record: each feature's kind, slot and name length, and template."""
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
    return table, scalar_templates(list(plan), table[:, 0])


@inlined
def _varint(word: np.uint64, size: int) -> tuple[int, bool]:
    """The value in the first `size` bytes of `word`, and whether they are exactly one varint."""
    mask = _ALL >> np.uint64(64 - 8 * size & 63)
    is_whole = (np.uint64(size - 1) < np.uint64(8)) & (word & mask & _HIGH == mask >> np.uint64(8) & _HIGH)
    word &= mask & ~_HIGH
    word = word & np.uint64(0x007F007F007F007F) | (word & np.uint64(0x7F007F007F007F00)) >> np.uint64(1)
    word = word & np.uint64(0x00003FFF00003FFF) | (word & np.uint64(0x3FFF00003FFF0000)) >> np.uint64(2)
    return np.int64(word & np.uint64(0xFFFFFFF) | (word >> np.uint64(32)) << np.uint64(28)), is_whole


@kernel
def read_usual(data: np.ndarray, frames: Arrays, order: Arrays, batch: Arrays, cursors: np.ndarray) -> None:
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
            template, words, rest = templates[entry], np.uint64(head - 1 >> 3), _ALL >> np.uint64(-8 * head & 63)
            for row in range(first, last):
                at = cursors[0, row]
                size, differs = np.int64(data[np.uint64(at + head - 1)]), np.uint64(0)
                for word in range(words + np.uint64(1)):
                    expected = template[word + word] + template[word + word + np.uint64(1)] * np.uint64(size)
                    differs |= (load8(data, at + 8 * np.int64(word)) ^ expected) & (rest if word == words else _ALL)
                start = at + head
                fits = (not differs) & (start + size <= cursors[1, row]) & (head + size <= SHORT + 10)
                if kind == FLOAT:
                    fits &= size == 4
                    floats[slot, row] = bits_float(load8(data, start) if fits else _NAN)
                elif kind == INT64:
                    value, is_whole = _varint(load8(data, start), size)
                    fits &= is_whole
                    ints[slot, row], has_int[slot, row] = value * fits, fits
                elif kind == BYTES:
                    spans[slot, row, 0], spans[slot, row, 1], has_text[slot, row] = start, start + size * fits, fits
                cursors[0, row] = at + (head + size) * fits
