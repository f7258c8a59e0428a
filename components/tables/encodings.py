"""Turns a file's bytes into UTF-8: chardet names the encoding, and `codecs` decodes it."""

import codecs
import functools
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from ..records.kernels import readonly_view
from ..system.errors import DataError
from ..workers.tasks import Workers

# Unicode, and the common Windows and East Asian code pages. Given all that it knows, chardet misses more small tables.
_CANDIDATES = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1", "cp1250", "cp1251", "cp1252", "cp1253"),
    *("cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5"),
)
# Multiplies chardet's score for Windows-1252. On 78 small tables, that code page scored at least 0.75 of the winner
# when it was right (but for one table of four rows), and at most 0.63 when it was wrong.
_PRIORS: dict[str | None, float] = {"cp1252": 1.4}
_SAMPLE_BYTES = 200_000  # As much as chardet reads by default.
_BLOCK_BYTES = 1 << 18  # Read at once.
_TASK_BYTES = 64 << 20  # One worker's part of the search for the sample.
_MAX_LOCAL_BYTES = 256 << 20  # A cluster's job would take longer to start than this takes to read.
_KEEP_INVALID = "rowmill-keep-invalid"  # The name of an error handler.
_BROKEN_CHARACTER_BYTES = 3  # What is left of the longest UTF-8 character when it loses one byte.

Opener = Callable[[], BinaryIO]

# This surrogate is written as the byte 0xFF, which UTF-8 never has.
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", error.end))


def detect_encoding(open_file: Opener, size: int, name: str, workers: Workers, code_page: str | None = None) -> str:
    """The name of the codec for the file `name`, from its first `size` bytes. Raises `DataError` if it is not text.

    `code_page` is an encoding that the user stated earlier. It replaces the guess for a file that is not Unicode.
    """
    sample = _sample_lines(open_file, size, workers)
    if not sample or _is_mostly_utf8(sample):
        return "utf-8"
    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=_CANDIDATES, compat_names=False
    )
    best = max(guesses, key=lambda guess: guess["confidence"] * _PRIORS.get(guess["encoding"], 1))
    encoding = best["encoding"] or ""
    if not encoding.startswith("utf"):
        if sample.isascii():  # Cells that are padded with NULs.
            return "utf-8"
        if code_page and not code_page.startswith("utf"):
            return code_page
    if not encoding:
        raise DataError(f"{name} is neither text nor TFRecords. Save the table as CSV, or set data.encoding.")
    return codecs.lookup(encoding).name


def _is_mostly_utf8(sample: bytes) -> bool:
    """For one damaged byte chardet rules UTF-8 out, and names a code page that would garble every other character.

    One valid character proves nothing, as East Asian text has some by chance.
    """
    text = sample.decode(errors="ignore")
    valid_characters = len(text) - len(text.encode("ascii", "ignore"))
    invalid_bytes = len(sample) - len(text.encode())
    return valid_characters > 0 and invalid_bytes <= max(valid_characters, _BROKEN_CHARACTER_BYTES)


def _sample_lines(open_file: Opener, size: int, workers: Workers) -> bytes:
    """The first lines that are not plain ASCII, wherever they are. Only those say anything about the encoding."""
    if size <= _MAX_LOCAL_BYTES:
        workers = Workers("")
    ranges = [(start, min(start + _TASK_BYTES, size)) for start in range(0, size, _TASK_BYTES)]
    sizes = [end - start for start, end in ranges]
    sample = b""
    for lines in workers.stream("Looking at the text", functools.partial(_sample_range, open_file), ranges, sizes):
        sample += lines
        if len(sample) >= _SAMPLE_BYTES:
            break
    return sample


def _sample_range(open_file: Opener, byte_range: tuple[int, int]) -> bytes:
    """`_sample_lines` for the lines that start in one range."""
    start, end = byte_range
    lines = b""
    with open_file() as file:
        file.seek(start)
        if start:
            file.readline(_BLOCK_BYTES)  # The range before has this line.
        while len(lines) < _SAMPLE_BYTES and file.tell() <= end:
            block = file.read(min(end - file.tell(), _BLOCK_BYTES)) + file.readline(_BLOCK_BYTES)
            if not block:
                break
            if not _is_plain_ascii(block):
                lines += b"".join(line for line in block.splitlines(keepends=True) if not _is_plain_ascii(line))
    return lines


def _is_plain_ascii(data: bytes) -> bool:
    """NULs are not plain: chardet knows UTF-16 with no byte-order mark by them."""
    return data.isascii() and b"\0" not in data


def to_utf8(file: BinaryIO, encoding: str, name: str) -> Iterator[bytes]:
    """The whole file as UTF-8, in pieces. What cannot be decoded stays invalid, so that its row is a bad one."""
    file.seek(0)
    try:
        for text in codecs.iterdecode(iter(lambda: file.read(_BLOCK_BYTES), b""), encoding, _KEEP_INVALID):
            yield text.encode(errors="surrogateescape")
    except UnicodeError as error:  # Such as UTF-16 that lacks its byte-order mark.
        raise DataError(f"{name} is not {encoding}: {error}. Check data.encoding.") from None


def is_utf8(data: bytes | np.ndarray) -> bool:
    """Whether the bytes are valid UTF-8. Arrow checks that without copying them, and releases the GIL."""
    offsets = np.array([0, len(data)], np.int64)
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def find_invalid_utf8(data: np.ndarray) -> np.ndarray:
    """The offsets of the bytes that belong to no valid UTF-8 character, in ascending order."""
    # The round trip turns each such byte into one "?".
    marked = codecs.decode(data.tobytes(), "utf-8", "surrogateescape").encode("utf-8", "replace")
    return np.flatnonzero(readonly_view(marked) != data)
