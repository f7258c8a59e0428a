"""Reads a large GZIP file at any offset with no unpacked copy, through an index that one pass over it makes."""

import contextlib
import io
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from ..storage import files

_PIECE_BYTES = 1 << 20  # Decompressed at once.
_last_opened = threading.local()  # Each thread's open `file`, and the path of its `index`.


def _open_gzip(path: str) -> Any:
    import rapidgzip

    return rapidgzip.RapidgzipFile(path, parallelization=1)


def build_index(path: str, index: str) -> Iterator[tuple[bytes, int]]:
    """Yields the content in pieces, each with the compressed bytes read so far. At the end it writes the file `index`.

    Raises `ValueError` or `RuntimeError` unless the file is one whole and valid stream.
    """
    with _open_gzip(path) as file:
        for piece in iter(lambda: file.read(_PIECE_BYTES), b""):
            yield piece, file.tell_compressed() // 8  # The library counts bits.
        # The library takes a file that was cut short for a whole one. A whole one ends in its content's size.
        if files.read(path, files.size(path) - 4) != (file.tell() % 2**32).to_bytes(4, "little"):
            raise ValueError("cut short, or several streams")
        file.export_index(index)


def open_indexed(path: str, index: str) -> Any:
    """A context manager for the content, as a seekable file. Seek before reading.

    Loading an index takes a while, so each thread keeps its last file open.
    """
    if getattr(_last_opened, "index", None) != index:
        file = _open_gzip(path)
        file.import_index(index)
        _last_opened.file = io.BufferedReader(file)
        _last_opened.index = index
        weakref.finalize(_last_opened.file, file.close)  # One that is open when Python ends would abort the process.
    return contextlib.nullcontext(_last_opened.file)
