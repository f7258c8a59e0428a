"""Finds the input files, and unpacks those that cannot be cut into byte ranges as they lie."""

import bz2
import codecs
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from .. import events, files
from ..errors import ConfigError, DataError, listing, nearest
from ..records import shards
from . import encodings

_PIECE = 1 << 20
_NOT_DATA = re.compile(
    r"(^|/)((readme|licen[cs]e)(\.txt|\.rst)?|thumbs\.db|desktop\.ini)$"
    r"|\.(md|pdf|html?|ya?ml|py|ipynb|pbtxt|json|crc|md5|sha256|names|log|png|jpe?g)$",
    re.IGNORECASE,
)
_OTHER_FORMATS = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xd0\xcf\x11\xe0": "Excel",
    b"SQLite format": "SQLite",
    b"%PDF-": "PDF",
}


@dataclass(frozen=True)
class Source:
    """One input file. `path` holds its content uncompressed, and as UTF-8 if it is text."""

    name: str  # As the user knows it.
    path: str
    size: int
    encoding: str  # Of the original; empty for TFRecords.
    compression: str = "none"


def find_files(data: str) -> list[str]:
    """The data files that a file, folder or glob stands for, sorted by name."""
    if files.is_file(data):
        return [data]
    is_glob = not os.path.isdir(data) and bool(re.search(r"[*?\[]", data))
    base = os.path.dirname(re.split(r"[*?\[]", data)[0]) if is_glob else data
    matches = files.match(data) if is_glob else [data]
    found = sorted({path for match in matches for path in files.walk(match) or ([match] if is_glob else [])})
    found = [path for path in found if not os.path.isdir(path) and _is_data(path[len(base) :])]
    # What `convert` rejected lies beside what it wrote.
    found = [
        path
        for path in found
        if not (path.endswith("/rejects.csv") and files.exists(os.path.join(os.path.dirname(path), "table.json")))
    ]
    if found:
        return found
    if is_glob or files.exists(data):
        raise DataError(f"{data} holds no data file. Give a CSV or TFRecord file, a folder of them, or a glob.")
    if os.path.exists(data):
        raise DataError(f"{data} is not a regular file. Save the data to a file first.")
    folder = os.path.dirname(data) or "."
    beside = os.listdir(folder) if os.path.isdir(folder) else []
    hint = f" Did you mean {nearest(os.path.basename(data), beside)}?" if beside else " Check the path."
    raise ConfigError(f"{data} does not exist.{hint}")


def _is_data(relative: str) -> bool:
    """Hidden files, and what tools leave beside data, are no data."""
    hidden = any(part.startswith((".", "_", "~$")) for part in relative.split("/"))
    return not hidden and not _NOT_DATA.search(relative)


def unpack(path: str, encoding: str | None, target: str) -> list[Source]:
    """The tables in one file: one, or each member of a zip archive. Copies go below `target`."""
    try:
        head = files.read(path, 0, _PIECE)
    except PermissionError:
        raise DataError(f"{path} cannot be read: permission denied. Check its owner and mode.") from None
    compression = _compression(head)
    if compression == "none":
        found = "" if shards.starts_with_frame(head) else encoding or _text_encoding(head, path)
        if found in ("", "utf-8", "utf-8-sig"):
            return [Source(path, path, files.size(path), found and "utf-8")]
    try:
        with files.reader(path) as file:
            total = files.size(path)
            return [
                _copy(_reported(pieces, file, total), name, encoding, os.path.join(target, str(index)), compression)
                for index, (name, pieces) in enumerate(_members(file, path, compression))
            ]
    except (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(f"{path} cannot be unpacked as {compression}: {error}. Copy or write the file again.") from None


def holds_records(path: str) -> bool:
    with files.reader(path) as file:
        compression = shards.compression_of(head := file.read(4096))
        file.seek(0)
        return shards.starts_with_frame(
            head if compression == "none" else next(shards.inflated(file, compression, path))
        )


def recode(source: Source, sample: bytes, target: str) -> Source:
    """A source that started as ASCII and proved not to be UTF-8 where `sample` was taken."""
    encoding = encodings.legacy(sample, source.name)
    with files.reader(source.path) as file:
        return _copy(_pieces(file), source.name, encoding, target, source.compression)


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


def _text_encoding(head: bytes, name: str) -> str:
    for magic, kind in _OTHER_FORMATS.items():
        if head.startswith(magic) and (len(magic) > 4 or b"\0" in head[:4096]):
            raise DataError(f"{name} is a {kind} file. Rowmill reads CSV and TFRecords: save the table as CSV.")
    if re.match(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*<(!doctype|html|\?xml)', head, re.IGNORECASE):
        raise DataError(f"{name} holds JSON or markup. Rowmill reads CSV and TFRecords: save the table as CSV.")
    return encodings.detect(head, name)


def _pieces(file: Any) -> Iterator[bytes]:
    while piece := file.read(_PIECE):
        yield piece


def _reported(pieces: Iterator[bytes], file: IO[bytes], total: int) -> Iterator[bytes]:
    for piece in pieces:
        events.emit(events.Progress("Unpacking", file.tell(), total, "bytes"))
        yield piece


def _members(file: Any, path: str, compression: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    if compression == "zip":
        archive = zipfile.ZipFile(file)
        if "xl/workbook.xml" in archive.namelist() or "content.xml" in archive.namelist():
            raise DataError(f"{path} is a spreadsheet workbook. Save the sheet as CSV.")
        names = sorted(name for name in archive.namelist() if not name.endswith("/") and _is_data(name))
        if not names:
            raise DataError(f"{path} holds no data file, only {listing(archive.namelist())}. Add the CSV to it.")
        for name in names:
            yield f"{path}/{name}", _pieces(archive.open(name))
    elif compression in ("gzip", "zlib"):
        yield path, shards.inflated(file, compression, path)
    elif compression == "zstd":
        yield path, _pieces(pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd"))
    else:
        yield path, _pieces({"bzip2": bz2.open, "xz": lzma.open, "none": lambda plain: plain}[compression](file))  # type: ignore[operator]


def _copy(pieces: Iterator[bytes], name: str, encoding: str | None, target: str, compression: str) -> Source:
    piece = b""
    while len(piece) < _PIECE and (more := next(pieces, None)) is not None:
        piece += more
    encoding = "" if shards.starts_with_frame(piece) else encoding or _text_encoding(piece, name)
    decoder = None if encoding in ("", "utf-8") else codecs.getincrementaldecoder(encoding)()
    lines = 1
    with files.writer(target) as file:
        while True:
            following = next(pieces, None)
            if decoder:
                try:
                    piece = decoder.decode(piece, following is None).encode()
                except UnicodeError as error:
                    before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
                    raise DataError(
                        f"{name}, line {lines + before.count(10):,}: the text is not {encoding}. Set data.encoding."
                    ) from None
                lines += piece.count(b"\n")
            file.write(piece)
            if following is None:
                break
            piece = following
    return Source(name, target, files.size(target), encoding, compression)
