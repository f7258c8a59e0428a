"""Recognizes a workbook, and copies the sheet that holds its table."""

import io
import struct
import tempfile
import zipfile
import zlib
from typing import IO
from xml.etree import ElementTree

from ...storage import files
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import format_bytes, format_list
from .. import names
from ..file_formats import XLS_MAGIC
from ..options import ReadOptions
from .book import Book
from .facts import SheetFacts
from .grid import Grid
from .ods import OdsBook
from .sheet_csv import write_csv
from .xlsb import XlsbBook
from .xlsx import Package, XlsxBook

_MAX_UNPACKED_BYTES = 1 << 30  # Its distinct texts are held in memory.
# What damage to a workbook makes its readers raise.
_DAMAGE = (
    *(ValueError, LookupError, OverflowError, EOFError, RuntimeError),
    *(struct.error, zlib.error, zipfile.BadZipFile, ElementTree.ParseError),
)


def is_workbook(path: str, head: bytes) -> bool:
    """Whether the file, which starts with `head`, is a workbook. Raises `DataError` for one that is too large."""
    if not head.startswith(b"PK\x03\x04"):
        return head.startswith(XLS_MAGIC)
    with files.reader(path) as file:
        try:
            archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile:
            return False
    if not Package(archive).workbook and "content.xml" not in archive.namelist():
        return False
    if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
        limit = format_bytes(_MAX_UNPACKED_BYTES)
        raise DataError(f"{path} is a workbook that unpacks to over {limit}. Save the sheet as CSV.")
    return True


def write_sheet(path: str, options: ReadOptions, target: str) -> SheetFacts:
    """Writes the sheet that `options` names, or else the first visible one with a table, to the CSV `target`."""
    with io.TextIOWrapper(files.writer(target), "utf-8", newline="") as copy, tempfile.TemporaryFile() as spool:
        try:
            grid = _read_sheet(_open_book(files.read(path), path), options, path, spool)
        except _DAMAGE as error:
            raise DataError(f"{path} cannot be read as a workbook: {error}. Save the sheet as CSV.") from None
        return write_csv(grid, options, path, copy)


def _open_book(content: bytes, path: str) -> Book:
    if _is_encrypted(content):
        raise DataError(f"{path} is an encrypted workbook. Save it without a password.")
    if content.startswith(XLS_MAGIC):
        try:
            from .xls import XlsBook
        except ImportError:
            remedy = "Install Rowmill with its excel extra (EXTRAS=excel), or save it as .xlsx."
            raise DataError(f"{path} is an .xls workbook. {remedy}") from None
        return XlsBook(content)
    archive = zipfile.ZipFile(io.BytesIO(content))
    package = Package(archive)
    if package.workbook.endswith(".xml"):
        return XlsxBook(package)
    if package.workbook:
        return XlsbBook(package)
    return OdsBook(archive)


def _is_encrypted(content: bytes) -> bool:
    """Excel puts an encrypted workbook in the container of an .xls. OpenDocument says so in its manifest."""
    if content.startswith(XLS_MAGIC):
        return "EncryptedPackage".encode("utf-16-le") in content
    manifest = zipfile.Path(io.BytesIO(content), "META-INF/manifest.xml")
    return manifest.exists() and b":encryption-data" in manifest.read_bytes()


def _read_sheet(book: Book, options: ReadOptions, path: str, spool: IO[bytes]) -> Grid:
    """The sheet to read. A page of notes is read only if no sheet has a table."""
    sheets = [name for name, is_visible in book.sheets.items() if is_visible]
    if options.sheet:
        match = names.find(options.sheet, book.sheets)
        if not match:
            raise ConfigError(f"data.sheet: {path} has no sheet {options.sheet!r}. It has {format_list(book.sheets)}.")
        sheets = [match]
    if not sheets:
        raise ValueError("it has no visible sheet")
    prose = []
    for sheet in sheets:
        grid = Grid(book, sheet, spool)
        if grid.findings.unsaved or not grid.is_prose():
            break
        if grid.row_count:
            prose.append(sheet)
    else:
        sheet = (prose or sheets)[0]
        grid = Grid(book, sheet, spool)
    if len(sheets) > 1:
        events.note(f"{path}: reading the sheet {sheet!r}, of {format_list(sheets)} (data.sheet).")
    return grid
