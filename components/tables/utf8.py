"""Counts the sound and the unsound UTF-8 in some bytes."""

import numpy as np

from ..system.private.numba_parts import kernel, load8


@kernel
def check_utf8(data: np.ndarray) -> tuple[int, int, int]:
    """How many sound characters beyond ASCII there are, how many unsound bytes, and where the first of those is."""
    seen = np.uint8(0)
    for at in range(len(data)):
        seen |= data[at]
    sound = unsound = 0
    first, at = -1, 0 if seen > 127 else len(data)
    while at < len(data):
        if at + 8 <= len(data) and not load8(data, at) & np.uint64(0x8080808080808080):
            at += 8
            continue
        lead = data[at]
        length = 1 if lead < 128 else 0 if lead < 0xC2 or lead >= 0xF5 else 2 + (lead >= 0xE0) + (lead >= 0xF0)
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        whole = length > 0 and at + length <= len(data)
        for step in range(1, length):
            whole = whole and low <= data[at + step] <= high
            low, high = 0x80, 0xBF
        if whole:
            sound += length > 1
            at += length
        else:
            first = at if first < 0 else first
            unsound += 1
            at += 1
    return sound, unsound, first
