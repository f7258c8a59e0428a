"""Refuses typed files that unpack to far more than their size, as `unpacking` refuses such an archive."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...system.errors import DataError
from ...system.wording import counted, format_bytes, format_list
from ..file_formats import JSON_LINES
from ..options import ReadOptions
from ..sources import SourceFile
from ..unpacking import is_bomb
from .parts import FileContents
from .reader import ArrowReader

# What counts for each row and each value, besides their text and lists: about the least that either takes as CSV.
_ROW_BYTES = 8
_CELL_BYTES = 2
# Text and lists are measured until this much of the files, or this many parts, have unpacked within the limit.
_MEASURED_BYTES = 1 << 22
_MEASURED_PARTS = 16


def check_expansion(
    sources: Sequence[SourceFile], contents: Sequence[FileContents], reader: ArrowReader, options: ReadOptions
) -> None:
    """Raises `DataError` once the files' metadata, or else their values, show that `data.max_expansion` is passed.

    Only the columns that `reader` reads count.
    """
    stored_bytes = sum(source.size for source in sources)
    rows = sum(part.rows for file in contents for part in file.parts)
    for sizes in _growing_sizes(contents, reader, options.max_expansion):
        total = rows * (_ROW_BYTES + _CELL_BYTES * len(reader.columns)) + sizes.total()
        if not is_bomb(stored_bytes, total, options):
            continue
        files = format_list((source.name for source in sources), 2)
        message = (
            f"{files}: {counted(rows, 'row')} in {format_bytes(stored_bytes)} unpack to over {format_bytes(total)}, "
            f"which is more than {options.max_expansion:,} times as much. "
            "If the data really repeats itself so, raise data.max_expansion."
        )
        for name, size in sizes.most_common(1):
            if name and 2 * size > total:
                message += f" Or add {name!r}, which is most of it, to data.drop."
        raise DataError(message)


def _growing_sizes(contents: Sequence[FileContents], reader: ArrowReader, max_expansion: int) -> Iterator[Counter[str]]:
    """The bytes of text and lists by column: first as the metadata give them, and then as measured after each batch."""
    declared = Counter[str]()
    packed_parts = []
    for file, file_contents in zip(reader.files, contents, strict=True):
        names = set(file.stored_names(reader.columns).values())
        declared.update({name: size for name, size in file_contents.min_bytes.items() if name in names or not name})
        packed = names & _packed_columns(file_contents)
        if packed:
            packed_parts += [(file, part, packed) for part in file_contents.parts]
    yield declared

    measured = Counter[str]()
    bytes_read = 0
    for number, (file, part, packed) in enumerate(packed_parts, 1):
        for batch in part.batches(file.fields(packed)):
            for name in packed:
                row_sizes = file.content_sizes(batch, name, _CELL_BYTES)  # A sparse vector stands for as many columns.
                measured[name] += int(np.broadcast_to(row_sizes, len(batch)).sum())
            yield measured
            bytes_read += part.size * len(batch) // part.rows
            is_ordinary = measured.total() <= max_expansion * bytes_read
            if is_ordinary and (bytes_read > _MEASURED_BYTES or number > _MEASURED_PARTS):
                return


def _packed_columns(contents: FileContents) -> set[str]:
    """The file's columns whose values may be of any size. JSON spells out all but sparse vectors."""
    names = set(contents.vectors)
    if contents.parts and contents.parts[0].source.format != JSON_LINES:
        for name, stored_types in contents.columns.items():
            if any(stored.is_list or stored.kind in ("string", "bytes") for stored in stored_types):
                names.add(name)
    return names
