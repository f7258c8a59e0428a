"""Finds the input files, and unpacks those that cannot be cut into byte ranges as they lie."""

import bz2
import codecs
import copy
import glob
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import pyarrow as pa

from ..records import shards
from ..storage import files
from ..storage.globs import expand_glob
from ..system import events
from ..system.errors import ConfigError, DataError
from ..system.wording import counted, format_bytes, format_list, nearest
from ..workers.tasks import Workers
from . import encodings, file_formats, seekable_gzip, workbooks
from .options import MAX_ROW_BYTES, ReadOptions

_PIECE = 1 << 20
_ALWAYS_UNPACKED = 256 << 20  # Up to this size, no archive counts as a bomb.
_CODE_PAGE = re.compile(r"cp125\d|iso8859-\d+")
# The sizes of a GZIP file that is read in place. Each worker holds its index, which takes 1.5% as much.
_READ_IN_PLACE = range(16 << 20, 16 << 30)
_GLOB = re.compile(r"[*?\[]")
TEMPORARY_SUFFIX = re.compile(r"(\.(tmp|temp|part|partial|filepart|crdownload|bak)|~)$", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"(^|/)((readme|licen[cs]e)(\.txt|\.rst)?|thumbs\.db|desktop\.ini)$"
    r"|\.(md|pdf|html?|ya?ml|py|ipynb|pbtxt|crc|md5|sha256|names|log|png|jpe?g)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SourceFile:
    """One input file. `open` gives its content uncompressed. Text is UTF-8, unless there is a `code_page`."""

    name: str  # As the user knows it.
    path: str
    size: int
    encoding: str  # Of the original; empty if it is not text.
    compression: str = "none"
    format: str = file_formats.CSV
    code_page: str = ""  # Only of a CSV. It has a byte for each character, and agrees with ASCII.
    index: str = ""  # Only of a CSV. With it, `path` is still the GZIP file.

    def open(self) -> BinaryIO:
        return seekable_gzip.reader(self.path, self.index) if self.index else files.reader(self.path)

    def read(self, start: int = 0, count: int = -1) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(count)

    def as_utf8(self, content: Any, line: int) -> Any:
        """Of some of its content, which starts on this `line`."""
        try:
            return str(content, self.code_page).encode() if self.code_page else content
        except UnicodeDecodeError as error:
            raise _misencoded(self.name, line, self.code_page, error) from None

    def stored_size(self, text: Any) -> int:
        """The bytes that this part of `as_utf8` came from."""
        return len(str(text, "utf-8")) if self.code_page else len(text)


def find_files(data: str) -> list[str]:
    """The data files that a file, folder or glob stands for, sorted by name."""
    if found := _sorted_out(data)[0]:
        return found
    if os.path.basename(data) == "-" or _is_stream(data):
        raise DataError(
            f"{data} is a pipe or a device, and Rowmill reads its input more than once. Save the data to a file first."
        )
    if _GLOB.search(data) or files.exists(data):
        raise DataError(f"{data} holds no data file. {file_formats.READABLE}: give a file, a folder or a glob.")
    folder = os.path.dirname(data) or "."
    beside = os.listdir(folder) if os.path.isdir(folder) else []
    hint = f" Did you mean {nearest(os.path.basename(data), beside)}?" if beside else " Check the path."
    raise ConfigError(f"{data} does not exist.{hint}")


def skipped_file_notes(data: str) -> list[events.Note]:
    """A note that counts what `find_files` leaves out, if it does."""
    skipped = _sorted_out(data)[1]
    notes = [events.Note(_skipping(data, skipped))] if skipped else []
    if any("_delta_log/" in name for name in skipped):
        text = f"{data} is a Delta Lake table. Its log is not read, so rows that were deleted or replaced come back."
        notes.append(events.Note(f"{text} Export the table as plain Parquet.", warning=True))
    return notes


def _skipping(place: str, skipped: list[str]) -> str:
    return f"{place}: skipped {counted(len(skipped), 'file')}, as hidden or no data: {format_list(skipped, 3)}."


def _sorted_out(data: str) -> tuple[list[str], list[str]]:
    """The paths of the data files, and the names of the others. What exists as it is written is no glob."""
    if files.is_file(data):
        return [data], []
    base, matches = data, list[str]()
    if _GLOB.search(data) and not files.exists(data):
        if files.is_local(data):
            while base and not os.path.isdir(base):
                base = os.path.dirname(base)
            matches = expand_glob(glob.escape(base) + data[len(base) :])
        else:
            base, matches = "", expand_glob(data)
        base = os.path.dirname(base + _GLOB.split(data[len(base) :])[0])
    paths = {path for match in matches for path in files.walk(match) or [match]} if base != data else files.walk(data)
    named = {path[len(base) :]: path for path in sorted(paths) if not os.path.isdir(path)}
    plain = (name for name, path in named.items() if not (_is_rejects(path) or _is_stream(path)))
    found = dict.fromkeys(_data_among(plain))
    return [named[name] for name in found], [name.lstrip("/") for name in named if name not in found]


def _is_stream(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _is_rejects(path: str) -> bool:
    """What `convert` rejected lies beside what it wrote."""
    return path.endswith("/rejects.csv") and files.exists(os.path.join(os.path.dirname(path), "table.json"))


def _data_among(relative: Iterable[str]) -> list[str]:
    """Hidden files, and what tools leave beside data, are no data.

    Beside other data, a .json file describes it, and a .tmp or .bak file is an unfinished or old copy.
    """
    shown = (name for name in relative if not any(part.startswith((".", "_", "~$")) for part in name.split("/")))
    found = [name for name in shown if not _NOT_DATA.search(name)]
    found = [name for name in found if not TEMPORARY_SUFFIX.search(name)] or found
    return [name for name in found if not name.lower().endswith(".json")] or found


def unpack(
    path: str, options: ReadOptions, target: str, workers: Workers, code_page: str | None = None
) -> list[SourceFile]:
    """The tables in one file: one, or each member of a zip archive. Copies go below `target`."""
    try:
        compression = _compression(head := files.read(path, 0, _PIECE))
    except PermissionError:
        raise DataError(f"{path} cannot be read: permission denied. Check its owner and mode.") from None
    if workbooks.is_workbook(path, head):
        workbooks.write_sheet(path, options, sheet := os.path.join(target, "sheet.csv"))
        return [SourceFile(path, sheet, files.size(sheet), "utf-8", "workbook")]
    if compression == "gzip" and not workers.runner and (indexed := _indexed(path, head, options, target)):
        found = [indexed]
    else:
        members = {path: path} if compression == "none" else _uncompressed(path, compression, options, target)
        found = [
            (SourceFile(name, plain, files.size(plain), "", compression), False) for name, plain in members.items()
        ]
    return [
        _identified(source, is_ascii, options, code_page, workers, os.path.join(target, f"{at}.utf-8"))
        for at, (source, is_ascii) in enumerate(found)
    ]


def _indexed(path: str, head: bytes, options: ReadOptions, target: str) -> tuple[SourceFile, bool] | None:
    """A large CSV that is read in place, and whether it is all ASCII. What is wrong with a file, unpacking says."""
    if not files.is_local(path) or (total := files.size(path)) not in _READ_IN_PLACE:
        return None
    start, has_dialect = (
        next(shards.decompressed_pieces(io.BytesIO(head), "gzip", path)),
        options.encoding or options.delimiter,
    )
    if (
        file_formats.binary_format(start[:4096])
        or file_formats.text_format(start[: 1 << 16], path, bool(has_dialect)) != file_formats.CSV
    ):
        return None
    os.makedirs(target, exist_ok=True)
    index, size, is_ascii = os.path.join(target, "index"), 0, True
    try:
        for piece, read in seekable_gzip.indexing(path, index):
            events.emit(events.Progress("Indexing", read, total, "bytes"))
            size, is_ascii = size + len(piece), is_ascii and piece.isascii()
            if size > max(_ALWAYS_UNPACKED, options.max_expansion * read):
                return None
    except (ValueError, RuntimeError):
        return None
    return SourceFile(path, path, size, "", "gzip", index=index), is_ascii


def _uncompressed(path: str, compression: str, options: ReadOptions, target: str) -> dict[str, str]:
    copies, total, written = dict[str, str](), files.size(path), 0
    try:
        with files.reader(path) as file:
            for name, pieces in _members(file, path, compression):
                with files.writer(copies.setdefault(name, os.path.join(target, str(len(copies))))) as plain:
                    for piece in _with_line_ends(pieces, name):
                        events.emit(events.Progress("Unpacking", file.tell(), total, "bytes"))
                        written += len(piece)
                        _refuse_bomb(path, file.tell(), written, options.max_expansion)
                        plain.write(piece)
    except (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(f"{path} cannot be unpacked as {compression}: {error}. Copy or write the file again.") from None
    return copies


def _refuse_bomb(path: str, read: int, written: int, most: int) -> None:
    if written > max(_ALWAYS_UNPACKED, most * read):
        raise DataError(
            f"{path}: its first {format_bytes(read)} unpack to over {format_bytes(written)}, which is more than {most:,} times as "
            "much. If the data really repeats itself so, raise data.max_expansion."
        )


def _with_line_ends(pieces: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Passes on the pieces of a binary file, or of text until a line is too long to be a row even in UTF-32."""
    head, length = b"", 0
    for piece in pieces:
        head += piece[: 4096 - len(head)]
        length = 0 if b"\n" in piece or b"\r" in piece else length + len(piece)
        if length > 4 * MAX_ROW_BYTES and not file_formats.binary_format(head):
            limit = f"{MAX_ROW_BYTES >> 20} MiB, the limit for one row"
            raise DataError(f"{name}: a line is longer than {limit}. Check that this is a CSV file.")
        yield piece


def _identified(
    source: SourceFile, is_ascii: bool, options: ReadOptions, code_page: str | None, workers: Workers, spare: str
) -> SourceFile:
    """With its format and its encoding. It is decoded to `spare` if it must be."""
    name, head, is_said_to_be_text = source.name, source.read(0, 4096), bool(options.encoding or options.delimiter)
    if binary := file_formats.binary_format(head):
        return replace(source, format=binary)
    if not (encoding := options.encoding):
        file_formats.refuse_others(head, name)
        encoding = encodings.detect_encoding(source.open, 4096 if is_ascii else source.size, name, workers, code_page)
    source = replace(source, encoding="utf-8" if encoding == "utf-8-sig" else encoding)
    is_code_page = bool(_CODE_PAGE.fullmatch(encoding))
    if not is_code_page and source.encoding != "utf-8":
        source = _decoded(source, spare)
    source = replace(source, format=file_formats.text_format(source.read(0, 1 << 16), name, is_said_to_be_text))
    if not is_code_page:
        return source
    if source.format == file_formats.CSV:
        return replace(source, code_page=encoding)  # The CSV reader decodes it in place.
    return _decoded(source, spare)


def _decoded(source: SourceFile, target: str) -> SourceFile:
    line = 1
    with source.open() as file, files.writer(target) as decoded:
        file.seek(0)
        try:
            for text in codecs.iterdecode(_pieces(file), source.encoding):
                events.emit(events.Progress("Decoding", file.tell(), source.size, "bytes"))
                decoded.write(text.encode())
                line += text.count("\n")
        except UnicodeError as error:
            raise _misencoded(source.name, line, source.encoding, error) from None
    if source.compression != "none" and not source.index:
        files.remove(source.path)
    return replace(source, path=target, size=files.size(target), index="")


def _misencoded(name: str, line: int, encoding: str, error: UnicodeError) -> DataError:
    line += getattr(error, "object", b"")[: getattr(error, "start", 0)].count(10)
    return DataError(f"{name}, line {line:,}: the text is not {encoding}. Set data.encoding.")


def _pieces(file: Any, size: int = _PIECE) -> Iterator[bytes]:
    return iter(lambda: file.read(size), b"")


def holds_tfrecords(path: str) -> bool:
    with files.reader(path) as file:
        compression = shards.compression_of(head := file.read(4096))
        file.seek(0)
        plain = head if compression == "none" else next(shards.decompressed_pieces(file, compression, path))
    return shards.starts_with_frame(plain)


def is_plain_text(head: bytes) -> bool:
    """Whether a file that starts so is neither packed nor in a binary format."""
    return (
        _compression(head) == "none"
        and not file_formats.binary_format(head)
        and not head.startswith(workbooks.OLD_MAGIC)
    )


def _compression(head: bytes) -> str:
    if shards.starts_with_frame(head):
        return "none"
    patterns = {
        "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
        "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        "zip": rb"PK\x03\x04",
        "xz": rb"\xfd7zXZ\x00",
    }
    return next((name for name, pattern in patterns.items() if re.match(pattern, head)), shards.compression_of(head))


def _zipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """zipfile bounds its memory only for deflate: of the other methods it unpacks all that it has read."""
    if member.compress_type == zipfile.ZIP_BZIP2:
        packed = copy.copy(member)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
        del packed.CRC  # bzip2 has checksums of its own.
        return _pieces(bz2.open(archive.open(packed)))
    return _pieces(archive.open(member), 4096 if member.compress_type == zipfile.ZIP_LZMA else _PIECE)


def _members(file: Any, path: str, compression: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    if compression == "zip":
        archive = zipfile.ZipFile(file)
        members = sorted(name for name in archive.namelist() if not name.endswith("/"))
        if not (names := _data_among(members)):
            raise DataError(f"{path} holds no data file, only {format_list(archive.namelist())}. Add the CSV to it.")
        if skipped := sorted(set(members) - set(names)):
            events.note(_skipping(path, skipped))
        for name in names:
            yield f"{path}/{name}", _zipped(archive, archive.getinfo(name))
    elif compression in ("gzip", "zlib"):
        yield path, shards.decompressed_pieces(file, compression, path)
    elif compression == "zstd":
        yield path, _pieces(pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd"))
    else:
        with bz2.open(file) if compression == "bzip2" else lzma.open(file) as unpacked:
            yield path, _pieces(unpacked)
