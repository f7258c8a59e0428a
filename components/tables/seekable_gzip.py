"""Reads a large GZIP file at any offset with no unpacked copy, through an index that one pass over it makes."""

import contextlib
import io
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from ..storage import files

_PIECE = 1 << 20
_last = threading.local()


def _opened(path: str) -> Any:
    import rapidgzip

    return rapidgzip.RapidgzipFile(path, parallelization=1)


def indexing(path: str, index: str) -> Iterator[tuple[bytes, int]]:
    """The content in pieces, each with the packed bytes read so far. At the end it writes the file `index`.

    Raises `ValueError` or `RuntimeError` unless the file is one whole and sound stream.
    """
    with _opened(path) as file:
        while piece := file.read(_PIECE):
            yield piece, file.tell_compressed() // 8
        # The library takes a file that was cut short for a whole one. A whole one ends in its content's size.
        if files.read(path, files.size(path) - 4) != (file.tell() % 2**32).to_bytes(4, "little"):
            raise ValueError("cut short, or several streams")
        file.export_index(index)


def reader(path: str, index: str) -> Any:
    """Loading an index takes a while, so each thread keeps its last file open. Seek before reading."""
    if getattr(_last, "index", None) != index:
        (file := _opened(path)).import_index(index)
        _last.file, _last.index = io.BufferedReader(file), index
        weakref.finalize(_last.file, file.close)  # One that is open when Python ends would abort the process.
    return contextlib.nullcontext(_last.file)
