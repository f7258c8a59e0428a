"""Asks chardet for a file's encoding."""

import codecs
import re

from ..records.kernels import view
from ..system import files
from ..system.errors import DataError
from .utf8 import check_utf8

# Unicode, and the common Windows and East Asian code pages. Given all that it knows, chardet misses more small tables.
_CANDIDATES = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1", "cp1250", "cp1251", "cp1252", "cp1253"),
    *("cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5"),
)
# UTF-16 and UTF-32 cannot be cut into lines as bytes. A stray NUL, or cells padded with them, do not match.
_WIDE = re.compile(rb"\A(\xff\xfe|\xfe\xff)|([^\0]\0){4}|([^\0]\0\0\0){6}")
_PIECE, _ENOUGH = 1 << 18, 200_000


def detect(path: str, name: str, code_page: str | None = None) -> str:
    head = files.read(path, 0, 4096)
    is_wide = _WIDE.search(head)
    sample = head if is_wide else _lines_beyond_ascii(path)
    sound, unsound, _ = check_utf8(view(sample))
    if unsound <= sound and not is_wide:  # For one damaged byte, chardet would garble all the other text.
        return "utf-8"
    if code_page and not code_page.startswith("utf") and not is_wide:
        return code_page
    import chardet

    if not (found := chardet.detect(sample, include_encodings=_CANDIDATES, compat_names=False)["encoding"]):
        raise DataError(f"{name} is neither text nor TFRecords. Save the table as CSV, or set data.encoding.")
    return codecs.lookup(found).name


def _lines_beyond_ascii(path: str) -> bytes:
    lines = b""
    with files.reader(path) as file:
        while len(lines) < _ENOUGH and (piece := file.read(_PIECE) + file.readline(_PIECE)):
            if not piece.isascii():
                lines += b"".join(line for line in piece.splitlines(True) if not line.isascii())
    return lines
