"""Asks chardet for a file's encoding."""

import codecs
import functools
import re
from collections.abc import Callable
from typing import BinaryIO

from ..records.kernels import readonly_view
from ..system.errors import DataError
from ..workers.tasks import Workers
from .utf8 import check_utf8

# Unicode, and the common Windows and East Asian code pages. Given all that it knows, chardet misses more small tables.
_CANDIDATES = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1", "cp1250", "cp1251", "cp1252", "cp1253"),
    *("cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5"),
)
# UTF-16 and UTF-32 cannot be cut into lines as bytes. A stray NUL, or cells padded with them, do not match.
_WIDE = re.compile(rb"\A(\xff\xfe|\xfe\xff)|([^\0]\0){4}|([^\0]\0\0\0){6}")
_PIECE, _ENOUGH = 1 << 18, 200_000
_RANGE, _MOST_HERE = 64 << 20, 256 << 20  # A cluster's job would take longer to start than this takes to read.
Opener = Callable[[], BinaryIO]


def detect(opened: Opener, size: int, name: str, workers: Workers, code_page: str | None = None) -> str:
    """Looks at the first `size` bytes for text beyond ASCII."""
    with opened() as file:
        file.seek(0)
        sample = file.read(4096)
    if not (is_wide := _WIDE.search(sample)):
        sample, starts = b"", range(0, size, _RANGE)
        workers = workers if size > _MOST_HERE else Workers("")
        work = functools.partial(_lines_beyond_ascii, opened)
        for lines in workers.stream("Looking at the text", work, starts, [min(_RANGE, size - at) for at in starts]):
            if len(sample := sample + lines) >= _ENOUGH:
                break
    sound, unsound, _ = check_utf8(readonly_view(sample))
    if unsound <= sound and not is_wide:  # For one damaged byte, chardet would garble all the other text.
        return "utf-8"
    if code_page and not code_page.startswith("utf") and not is_wide:
        return code_page
    import chardet

    if not (found := chardet.detect(sample, include_encodings=_CANDIDATES, compat_names=False)["encoding"]):
        raise DataError(f"{name} is neither text nor TFRecords. Save the table as CSV, or set data.encoding.")
    return codecs.lookup(found).name


def _lines_beyond_ascii(opened: Opener, start: int) -> bytes:
    """Of those that start in one range."""
    lines = b""
    with opened() as file:
        file.seek(start)
        file.readline(_PIECE * bool(start))
        while len(lines) < _ENOUGH and (left := start + _RANGE - file.tell()) >= 0:
            if not (piece := file.read(min(left, _PIECE)) + file.readline(_PIECE)):
                break
            if not piece.isascii():
                lines += b"".join(line for line in piece.splitlines(True) if not line.isascii())
    return lines
