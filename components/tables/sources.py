"""Finds the input files that a path, folder or glob stands for."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

from ..records import shards
from ..storage import files
from ..storage.globs import expand_glob
from ..system.errors import ConfigError, DataError
from ..system.events import Note
from ..system.wording import close_match, counted, format_list
from . import file_formats, seekable_gzip, workbooks

_GLOB_SIGN = re.compile(r"[*?\[]")
# Of a file that is still being written, or is an old copy.
TEMPORARY_SUFFIX = re.compile(r"(\.(tmp|temp|part|partial|filepart|crdownload|bak)|~)$", re.IGNORECASE)
# What people and tools leave beside data.
_NOT_DATA = re.compile(
    r"(^|/)((readme|licen[cs]e)(\.txt|\.rst)?|thumbs\.db|desktop\.ini)$"
    r"|\.(md|pdf|html?|ya?ml|py|ipynb|pbtxt|crc|md5|sha256|names|log|png|jpe?g)$",
    re.IGNORECASE,
)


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
    paths, _ = _list_files(data)
    if paths:
        return paths
    if os.path.basename(data) == "-" or _is_stream(data):
        raise DataError(
            f"{data} is a pipe or a device, and Rowmill reads its input more than once. Save the data to a file first."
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
    notes = [Note(describe_skipped_files(data, skipped))]
    if any("_delta_log/" in name for name in skipped):
        text = f"{data} is a Delta Lake table. Its log is not read, so rows that were deleted or replaced come back."
        notes.append(Note(f"{text} Export the table as plain Parquet.", warning=True))
    return notes


def describe_skipped_files(container: str, skipped: list[str]) -> str:
    """A sentence that counts and names the files that were left out of a folder or an archive."""
    return f"{container}: skipped {counted(len(skipped), 'file')}, as hidden or no data: {format_list(skipped, 3)}."


def _list_files(data: str) -> tuple[list[str], list[str]]:
    """The paths of the data files, and the relative names of the other files."""
    if files.is_file(data):
        return [data], []
    is_glob = _GLOB_SIGN.search(data) and not files.exists(data)  # A path that exists as written is no glob.
    if is_glob:
        folder, paths = _expand(data)
    else:
        folder = data
        paths = set(files.walk(data))
    path_by_name = {path[len(folder) :]: path for path in sorted(paths) if not os.path.isdir(path)}
    candidates = [name for name, path in path_by_name.items() if not (_is_rejects_file(path) or _is_stream(path))]
    data_names = select_data_files(candidates)
    other_names = sorted(path_by_name.keys() - data_names)
    return [path_by_name[name] for name in data_names], [name.lstrip("/") for name in other_names]


def _expand(pattern: str) -> tuple[str, set[str]]:
    """The folder above a glob's first wildcard, and the files that the glob matches or that lie in its matches."""
    literal = ""  # The start of the pattern that names an existing folder, whatever signs its name has.
    if files.is_local(pattern):
        literal = pattern
        while literal and not os.path.isdir(literal):
            literal = os.path.dirname(literal)
    rest = pattern[len(literal) :]
    paths: set[str] = set()
    for match in expand_glob(glob.escape(literal) + rest):
        paths.update(files.walk(match) or [match])
    return os.path.dirname(literal + _GLOB_SIGN.split(rest)[0]), paths


def _is_stream(path: str) -> bool:
    """Whether it is a pipe or a device."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _is_rejects_file(path: str) -> bool:
    """Whether it holds the rows that `convert` rejected, which lie beside the TFRecords that it wrote."""
    return path.endswith("/rejects.csv") and files.exists(os.path.join(os.path.dirname(path), "table.json"))


def select_data_files(relative_names: Iterable[str]) -> list[str]:
    """The names that are data, in the given order: not hidden files, nor what tools leave beside data.

    Beside other data, a .json file describes it, and a .tmp or .bak file is an unfinished or old copy.
    """
    selected = [name for name in relative_names if not (_is_hidden(name) or _NOT_DATA.search(name))]
    finished = [name for name in selected if not TEMPORARY_SUFFIX.search(name)]
    if finished:
        selected = finished
    not_json = [name for name in selected if not name.lower().endswith(".json")]
    return not_json or selected


def _is_hidden(relative_name: str) -> bool:
    return any(part.startswith((".", "_", "~$")) for part in relative_name.split("/"))


def holds_tfrecords(path: str) -> bool:
    """Whether the file starts with a TFRecord, once any GZIP or ZLIB compression is undone."""
    with files.reader(path) as file:
        head = file.read(file_formats.HEAD_BYTES)
        compression = shards.compression_of(head)
        if compression != "none":
            file.seek(0)
            head = next(shards.decompressed_pieces(file, compression, path))
    return shards.starts_with_frame(head)


def is_plain_text(head: bytes) -> bool:
    """Whether a file that starts with `head` is neither compressed nor in a binary format."""
    if file_formats.detect_compression(head) != "none":
        return False
    return not (file_formats.binary_format(head) or head.startswith(workbooks.XLS_MAGIC))
