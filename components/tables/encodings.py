"""Turns a file's bytes into UTF-8: chardet names the encoding, and `codecs` decodes it."""

import codecs
import functools
import io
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
_CP1252_PRIOR = 1.4
_SAMPLE_BYTES = 200_000  # As much as chardet reads by default.
_BLOCK_BYTES = 1 << 18  # Read at once.
_TASK_BYTES = 64 << 20  # One worker's part of the search for the sample.
_MAX_LOCAL_BYTES = 256 << 20  # A cluster's job would take longer to start than this takes to read.
_BROKEN_CHARACTER_BYTES = 3  # What is left of the longest UTF-8 character when it loses one byte.

Opener = Callable[[], BinaryIO]


def detect_encoding(open_file: Opener, size: int, name: str, workers: Workers, code_page: str | None = None) -> str:
    """The name of the codec for the file `name`, from its first `size` bytes.

    `code_page` is an encoding that the user stated earlier. It replaces the guess for a file that is not Unicode.
    Raises `DataError` for a file that is not text, and for UTF-8 with a damaged byte in the sample.
    """
    sample = _sample_lines(open_file, size, workers)
    if not sample:
        return "utf-8"
    encoding = _ask_chardet(sample)
    if encoding != "utf-8" and _is_damaged_utf8(sample):
        _require_utf8(open_file, name)
        return "utf-8"  # The file is valid, so the sample only cut a very long line inside a character.
    if encoding.startswith("utf"):
        return encoding
    if sample.isascii():  # Cells that are padded with NULs.
        return "utf-8"
    if code_page and not code_page.startswith("utf"):
        return code_page
    if not encoding:
        raise DataError(f"{name} is neither text nor TFRecords. Save the table as CSV, or set data.encoding.")
    return encoding


def _ask_chardet(sample: bytes) -> str:
    """The name of the likeliest codec, or "" if the sample is binary."""
    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=_CANDIDATES, compat_names=False
    )
    scores = {guess["encoding"]: guess["confidence"] for guess in guesses}
    if "cp1252" in scores:
        scores["cp1252"] *= _CP1252_PRIOR
    best = max(scores, key=scores.__getitem__)
    if best is None:
        return ""
    return codecs.lookup(best).name


def _is_damaged_utf8(sample: bytes) -> bool:
    """Whether the sample is UTF-8 but for a few bytes.

    For one invalid byte chardet rules UTF-8 out, even after a byte-order mark, and names a code page that would garble
    every other character. One valid character proves nothing, as East Asian text has some by chance.
    """
    data = readonly_view(sample)
    invalid = find_invalid_utf8(data)
    valid_characters = int(np.count_nonzero(np.delete(data, invalid) >= 0xC0))  # Counts their first bytes.
    return valid_characters > 0 and len(invalid) <= max(valid_characters, _BROKEN_CHARACTER_BYTES)


def _require_utf8(open_file: Opener, name: str) -> None:
    """Raises `DataError` at the first line that is not UTF-8."""
    with open_file() as file:
        for _ in decode_file(file, "utf-8", name):
            pass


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


def decode_file(file: BinaryIO, encoding: str, name: str) -> Iterator[str]:
    """The whole file's text, in pieces. Raises `DataError` with the line of the first byte that cannot be decoded."""
    file.seek(0)
    try:
        yield from codecs.iterdecode(iter(lambda: file.read(_BLOCK_BYTES), b""), encoding)
    except UnicodeError as error:
        offset = 0  # UTF-16 that lacks its byte-order mark fails with no position.
        if isinstance(error, UnicodeDecodeError):
            offset = file.tell() - len(error.object) + error.start
        line = _line_at(file, offset, encoding)
        shown = encoding.replace("utf", "UTF")
        raise DataError(
            f"{name}, line {line:,}: the text is not {shown}. Fix that line, or set data.encoding."
        ) from None


def _line_at(file: BinaryIO, offset: int, encoding: str) -> int:
    """The number of the line that has the byte at `offset`. LF, CRLF and CR all end a line."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), translate=True)
    line = 1
    file.seek(0)
    for start in range(0, offset, _BLOCK_BYTES):
        block = file.read(min(_BLOCK_BYTES, offset - start))
        line += decoder.decode(block, final=start + _BLOCK_BYTES >= offset).count("\n")
    return line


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
