"""Prepares an input file for reading at any offset: uncompressed, and with any text as UTF-8."""

import bz2
import copy
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any

import pyarrow as pa

from ..records import shards
from ..storage import files
from ..system import events
from ..system.errors import DataError
from ..system.wording import format_bytes, format_list
from ..workers.tasks import Workers
from . import encodings, file_formats, seekable_gzip
from .file_formats import HEAD_BYTES, TEXT_HEAD_BYTES
from .options import MAX_ROW_BYTES, ReadOptions
from .sources import SourceFile, describe_skipped_files, select_members
from .workbooks.opening import is_workbook, write_sheet

_PIECE_BYTES = 1 << 20  # Read at once.
_LZMA_PIECE_BYTES = 4096  # Small, as zipfile decompresses all that it has read of an LZMA member.
_ALWAYS_UNPACKED = 256 << 20  # Up to this size, no archive counts as a decompression bomb.
# The sizes of a GZIP file that is read in place. Each worker holds its index, which takes 1.5% as much.
_READ_IN_PLACE = range(16 << 20, 16 << 30)
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd"),
}


def unpack(
    path: str, options: ReadOptions, scratch: str, workers: Workers, code_page: str | None = None
) -> list[SourceFile]:
    """The tables in one file: one, or each member of a zip archive. Any copies go into the folder `scratch`.

    `code_page` is the encoding to assume for text that is not Unicode, in place of a guess.
    """
    try:
        head = files.read(path, 0, _PIECE_BYTES)
    except PermissionError:
        raise DataError(f"{path} cannot be read: permission denied. Check its owner and mode.") from None
    if is_workbook(path, head):
        copy_path = os.path.join(scratch, "sheet.csv")
        sheet = write_sheet(path, options, copy_path)
        return [SourceFile(path, copy_path, files.size(copy_path), "utf-8", "workbook", sheet=sheet)]

    compression = file_formats.detect_compression(head)
    sources = [SourceFile(path, path, files.size(path), "")]
    is_ascii = False
    if compression == "gzip" and not workers.runner and _is_large_csv(path, head, options):
        sources, is_ascii = _index_gzip(path, options, scratch)
    elif compression != "none":
        sources = _decompress(path, compression, options, scratch)
    return [
        _identify(source, is_ascii, options, code_page, workers, os.path.join(scratch, f"{number}.utf-8"))
        for number, source in enumerate(sources)
    ]


def _is_large_csv(path: str, head: bytes, options: ReadOptions) -> bool:
    """Whether a GZIP file that starts with `head` is a local CSV of a size to read in place."""
    if not files.is_local(path) or files.size(path) not in _READ_IN_PLACE:
        return False
    content = next(shards.decompressed_pieces(io.BytesIO(head), "gzip", path))
    if file_formats.binary_format(content[:HEAD_BYTES]):
        return False
    return file_formats.text_format(content[:TEXT_HEAD_BYTES], path, options) == file_formats.CSV


def _index_gzip(path: str, options: ReadOptions, scratch: str) -> tuple[list[SourceFile], bool]:
    """A source that reads a GZIP file in place, and whether its content is all ASCII.

    A file of several streams is decompressed instead. So is a damaged one, as that reports the cause.
    """
    os.makedirs(scratch, exist_ok=True)
    index = os.path.join(scratch, "index")
    compressed_size = files.size(path)
    size = 0
    is_ascii = True
    try:
        for piece, compressed_read in seekable_gzip.build_index(path, index):
            events.emit(events.Progress("Indexing", compressed_read, compressed_size, "bytes"))
            size += len(piece)
            is_ascii = is_ascii and piece.isascii()
            if is_bomb(compressed_read, size, options):
                raise _bomb_error(path, compressed_read, size, options)
    except (ValueError, RuntimeError):
        return _decompress(path, "gzip", options, scratch), False
    return [SourceFile(path, path, size, "", "gzip", gzip_index=index)], is_ascii


def is_bomb(compressed_bytes: int, unpacked_bytes: int, options: ReadOptions) -> bool:
    """Whether that is more than data.max_expansion allows."""
    return unpacked_bytes > max(_ALWAYS_UNPACKED, options.max_expansion * compressed_bytes)


def _decompress(path: str, compression: str, options: ReadOptions, scratch: str) -> list[SourceFile]:
    """Writes each data file of an archive into `scratch`."""
    copies: dict[str, str] = {}
    compressed_size = files.size(path)
    written = 0
    try:
        with files.reader(path) as archive:
            for name, pieces in _members(archive, path, compression):
                copies.setdefault(name, os.path.join(scratch, str(len(copies))))
                with files.writer(copies[name]) as target:
                    for piece in _refuse_endless_line(pieces, name):
                        events.emit(events.Progress("Unpacking", archive.tell(), compressed_size, "bytes"))
                        written += len(piece)
                        if is_bomb(archive.tell(), written, options):
                            raise _bomb_error(path, archive.tell(), written, options)
                        target.write(piece)
    except (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, RuntimeError) as error:
        if getattr(error, "errno", None):  # The system failed, and the archive may be fine.
            raise
        raise DataError(f"{path} cannot be unpacked as {compression}: {error}. Copy or write the file again.") from None
    return [SourceFile(name, copied, files.size(copied), "", compression) for name, copied in copies.items()]


def _bomb_error(path: str, compressed_bytes: int, unpacked_bytes: int, options: ReadOptions) -> DataError:
    return DataError(
        f"{path}: its first {format_bytes(compressed_bytes)} unpack to over {format_bytes(unpacked_bytes)}, which is "
        f"more than {options.max_expansion:,} times as much. If the data really repeats itself so, raise "
        "data.max_expansion."
    )


def _refuse_endless_line(pieces: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Passes on the pieces of a binary file, or of text until a line is too long to be a row even in UTF-32."""
    head = b""
    line_bytes = 0
    for piece in pieces:
        head += piece[: HEAD_BYTES - len(head)]
        if b"\n" in piece or b"\r" in piece:
            line_bytes = 0
        else:
            line_bytes += len(piece)
        if line_bytes > 4 * MAX_ROW_BYTES and not file_formats.binary_format(head):
            limit = f"{MAX_ROW_BYTES >> 20} MiB, the limit for one row"
            raise DataError(f"{name}: a line is longer than {limit}. Check that this is a CSV file.")
        yield piece


def _members(file: Any, path: str, compression: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The name of each data file in a compressed file, and its content in pieces."""
    if compression == "zip":
        yield from _zip_members(zipfile.ZipFile(file), path)
    elif compression in ("gzip", "zlib"):
        yield path, shards.decompressed_pieces(file, compression, path)
    else:
        yield path, _pieces(_DECOMPRESSORS[compression](file))


def _zip_members(archive: zipfile.ZipFile, path: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    all_names = sorted(name for name in archive.namelist() if not name.endswith("/"))

    def open_start(name: str) -> io.BytesIO:
        return io.BytesIO(next(_zip_member_pieces(archive, archive.getinfo(name)), b""))

    data_names = select_members(path, all_names, open_start)
    if not data_names:
        raise DataError(f"{path} holds no data file, only {format_list(archive.namelist())}. Add the CSV to it.")
    skipped = sorted(set(all_names) - set(data_names))
    if skipped:
        events.note(describe_skipped_files(path, skipped))
    for name in data_names:
        yield f"{path}/{name}", _zip_member_pieces(archive, archive.getinfo(name))


def _zip_member_pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's content in pieces of bounded size. zipfile itself bounds them only for the deflate method."""
    if member.compress_type == zipfile.ZIP_BZIP2:
        # zipfile hands over the compressed bytes as they are, and bz2 decompresses them.
        stored = copy.copy(member)
        stored.compress_type = zipfile.ZIP_STORED
        stored.file_size = member.compress_size
        del stored.CRC  # bzip2 has checksums of its own.
        return _pieces(bz2.open(archive.open(stored)))
    if member.compress_type == zipfile.ZIP_LZMA:
        return _pieces(archive.open(member), _LZMA_PIECE_BYTES)
    return _pieces(archive.open(member))


def _pieces(file: IO[bytes] | io.BufferedIOBase, size: int = _PIECE_BYTES) -> Iterator[bytes]:
    return iter(lambda: file.read(size), b"")


def _identify(
    source: SourceFile, is_ascii: bool, options: ReadOptions, code_page: str | None, workers: Workers, copy_path: str
) -> SourceFile:
    """The source with its format and its encoding. Text that is not UTF-8 is decoded into the file `copy_path`."""
    head = source.read(0, HEAD_BYTES)
    binary_format = file_formats.binary_format(head)
    if binary_format:
        return replace(source, format=binary_format)
    encoding = options.encoding
    if not encoding:
        file_formats.refuse_unsupported(head, source.name)
        searched_bytes = source.size
        if is_ascii:  # It may still be UTF-16, which its start shows.
            searched_bytes = len(head)
        encoding = encodings.detect_encoding(source.open, searched_bytes, source.name, workers, code_page)
    if encoding in ("utf-8", "utf-8-sig"):
        source = replace(source, encoding="utf-8")
    else:
        source = _copy_as_utf8(source, encoding, copy_path)
    text_head = source.read(0, TEXT_HEAD_BYTES)
    return replace(source, format=file_formats.text_format(text_head, source.name, options))


def _copy_as_utf8(source: SourceFile, encoding: str, copy_path: str) -> SourceFile:
    """Decodes the source into the file `copy_path`, and removes any decompressed copy that this replaces."""
    with source.open() as file, files.writer(copy_path) as target:
        for piece in encodings.to_utf8(file, encoding, source.name):
            events.emit(events.Progress("Decoding", file.tell(), source.size, "bytes"))
            target.write(piece)
    if source.compression != "none" and not source.gzip_index:
        files.remove(source.path)
    return replace(source, path=copy_path, size=files.size(copy_path), encoding=encoding, gzip_index="")
