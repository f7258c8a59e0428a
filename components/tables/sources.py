"""Finds the input files that a path, folder or glob stands for."""

import functools
import glob
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from ..records import shards
from ..storage import files
from ..storage.globs import expand_glob
from ..system.errors import ConfigError, DataError
from ..system.events import Note
from ..system.wording import close_match, counted, format_list
from . import file_formats, seekable_gzip
from .folders.side_files import FileOpener, select_data_files
from .folders.transaction_logs import refuse_logged_tables, uncommitted_files
from .workbooks.facts import SheetFacts

_GLOB_SIGN = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class SourceFile:
    """One input file, ready to read: its content is uncompressed, and any text is UTF-8."""

    name: str  # As the user knows it.
    path: str  # Of the original, or of an unpacked copy.
    size: int  # Of the content.
    encoding: str  # Of the original; empty if it is not text.
    compression: str = "none"  # Of the original.
    format: str = file_formats.CSV
    gzip_index: str = ""  # The path of its index, if `path` is a GZIP CSV that is read in place.
    sheet: SheetFacts | None = None  # Set if `path` is a workbook's sheet, copied as CSV.

    @property
    def unit(self) -> str:
        """What the user counts in it: "line" in text, and "row" in a sheet or a binary file."""
        if self.encoding and not self.sheet:
            return "line"
        return "row"

    def where(self, line: int) -> str:
        """A line as the user finds it: `sales.csv, line 7`, or `sales.xlsx, row 7`."""
        if self.sheet:
            return f"{self.name}, row {self.sheet.rows(line):,}"
        return f"{self.name}, line {line:,}"

    def open(self) -> BinaryIO:
        """The content, as a seekable file. Seek before reading."""
        if self.gzip_index:
            return seekable_gzip.open_indexed(self.path, self.gzip_index)
        return files.reader(self.path)

    def read(self, start: int = 0, count: int = -1) -> bytes:
        """Up to `count` bytes of the content from the offset `start`; by default, all the rest."""
        with self.open() as file:
            file.seek(start)
            return file.read(count)


def find_files(data: str) -> list[str]:
    """The data files that a file, folder or glob stands for, sorted by name. Raises an error if there are none."""
    paths, skipped = _list_files(data)
    if paths:
        return paths
    if os.path.basename(data) == "-" or _is_stream(data):
        raise DataError(
            f"{data} is a pipe or a device, and Rowmill reads its input more than once. Save the data to a file first."
        )
    if skipped:
        raise DataError(
            f"{data} holds no data file, only hidden, unfinished or side files: {format_list(skipped, 3)}. "
            "If one of them is the data, give its own path."
        )
    if _GLOB_SIGN.search(data) or files.exists(data):
        raise DataError(f"{data} holds no data file. {file_formats.READABLE}: give a file, a folder or a glob.")
    folder = os.path.dirname(data) or "."
    if os.path.isdir(folder):
        # Without their suffixes, or any two short names that end in .csv would be close.
        name_by_stem = {os.path.splitext(name)[0]: name for name in sorted(os.listdir(folder))}
        stem = close_match(os.path.splitext(os.path.basename(data))[0], name_by_stem)
        if stem:
            raise ConfigError(f"{data} does not exist. Did you mean {name_by_stem[stem]}?")
    raise ConfigError(f"{data} does not exist. Check the path.")


def skipped_file_notes(data: str) -> list[Note]:
    """Notes on the files that `find_files` leaves out. Empty if it leaves out none."""
    _, skipped = _list_files(data)
    if not skipped:
        return []
    return [Note(describe_skipped_files(data, skipped))]


def describe_skipped_files(container: str, skipped: list[str]) -> str:
    """A sentence that counts and names the files that were left out of a folder or an archive."""
    count = counted(len(skipped), "file")
    return f"{container}: skipped {count}, as hidden, replaced or no data: {format_list(skipped, 3)}."


def _list_files(data: str) -> tuple[list[str], list[str]]:
    """The paths of the data files, and the relative names of the other files."""
    if files.is_file(data):
        refuse_logged_tables([data], [data], [data])
        return [data], []
    is_glob = _GLOB_SIGN.search(data) and not files.exists(data)  # A path that exists as written is no glob.
    if is_glob:
        folder, matches = _expand(data)
        paths = {path for match in matches for path in files.walk(match) or [match]}
    else:
        folder, matches = data, [data]
        paths = set(files.walk(data))
    path_by_name = {path[len(folder) :].lstrip("/"): path for path in sorted(paths) if not os.path.isdir(path)}
    candidates = [name for name, path in path_by_name.items() if not (_is_rejects_file(path) or _is_stream(path))]
    kept = _select(candidates, path_by_name, set(matches), functools.partial(files.reader, reads_ahead=False))
    return [path_by_name[name] for name in kept], sorted(path_by_name.keys() - kept)


def select_members(archive: str, names: Sequence[str], open_member: FileOpener) -> list[str]:
    """The data files among an archive's members, in order, by the rule for a folder's files."""
    path_by_name = {name: f"{archive}/{name}" for name in names}
    return _select(names, path_by_name, (), lambda path: open_member(path[len(archive) + 1 :]))


def _select(
    candidates: Sequence[str], path_by_name: Mapping[str, str], roots: Collection[str], open_path: FileOpener
) -> list[str]:
    """The `candidates` that hold the table's rows. `path_by_name` has every file at or below the `roots`."""

    def read(path: str) -> bytes:
        with open_path(path) as file:
            return file.read()

    names = select_data_files(candidates, lambda name: open_path(path_by_name[name]))
    paths = [path_by_name[name] for name in names]
    refuse_logged_tables(paths, path_by_name.values(), roots)
    uncommitted = uncommitted_files(paths, path_by_name.values(), roots, read)
    return [name for name in names if path_by_name[name] not in uncommitted]


def _expand(pattern: str) -> tuple[str, list[str]]:
    """The folder above a glob's first wildcard, and the files and folders that the glob matches."""
    literal = ""  # The start of the pattern that names an existing folder, whatever signs its name has.
    if files.is_local(pattern):
        literal = pattern
        while literal and not os.path.isdir(literal):
            literal = os.path.dirname(literal)
    rest = pattern[len(literal) :]
    return os.path.dirname(literal + _GLOB_SIGN.split(rest)[0]), expand_glob(glob.escape(literal) + rest)


def _is_stream(path: str) -> bool:
    """Whether it is a pipe or a device."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _is_rejects_file(path: str) -> bool:
    """Whether it holds the rows that `convert` rejected, which lie beside the TFRecords that it wrote."""
    return path.endswith("/rejects.csv") and files.exists(os.path.join(os.path.dirname(path), "table.json"))


def holds_tfrecords(path: str) -> bool:
    """Whether the file starts with a TFRecord, once any GZIP or ZLIB compression is undone."""
    with files.reader(path) as file:
        head = file.read(file_formats.HEAD_BYTES)
        compression = shards.compression_of(head)
        if compression != "none":
            file.seek(0)
            head = next(shards.decompressed_pieces(file, compression, path))
    return shards.starts_with_frame(head)
