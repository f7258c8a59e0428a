"""Detects a file's encoding, and refuses to take other scripts for Western text."""

import codecs
import re

import numpy as np

from ..errors import DataError
from ..records.compiled import kernel, load8, view

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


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
        length = (
            1 if lead < 128 else 2 if 0xC2 <= lead < 0xE0 else 3 if 0xE0 <= lead < 0xF0 else 4 * (0xF0 <= lead < 0xF5)
        )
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


def detect(head: bytes, name: str) -> str:
    """The encoding of a file that starts with `head`."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    start = head[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and min(even, odd) * 10 < max(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > len(start) / 20 and even + odd:
        raise DataError(f"{name} is neither text nor TFRecords. Save the table as CSV.")
    lines = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head  # The last character may be cut.
    sound, unsound, _ = check_utf8(view(lines))
    return legacy(lines, name) if unsound > sound else "utf-8"


def legacy(sample: bytes, name: str) -> str:
    """Windows-1252, if `sample` reads so: Western accents stand alone or in pairs, and other scripts come in runs."""
    runs = re.findall(rb"[\x80-\xff]+", sample)
    in_long_runs = sum(len(run) for run in runs if len(run) > 2)
    if in_long_runs * 3 <= sum(map(len, runs)) and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", sample):
        return "cp1252"
    import charset_normalizer

    best = charset_normalizer.from_bytes(sample).best()
    guess = f" It may be {best.encoding}." if best else ""
    raise DataError(f"{name} is neither UTF-8 nor Windows-1252.{guess} Set data.encoding, or save the file as UTF-8.")
