"""Writes one sheet of an Excel or OpenDocument workbook as CSV, whose reader then finds the table in it."""

import csv
import io
import re
import zipfile
from typing import Any

from ..storage import files
from ..system import events
from ..system.errors import ConfigError, DataError
from ..system.wording import format_bytes, format_list
from . import names
from .options import ReadOptions

OLD_MAGIC = b"\xd0\xcf\x11\xe0"  # Of .xls
_MOST_BYTES = 1 << 30  # Unpacked. The sheet is held in memory.


def is_workbook(path: str, head: bytes) -> bool:
    if not head.startswith(b"PK\x03\x04"):
        return head.startswith(OLD_MAGIC)
    with files.reader(path) as file:
        try:
            members = zipfile.ZipFile(file).infolist()
        except zipfile.BadZipFile:
            return False
    if not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & {member.filename for member in members}:
        return False
    if sum(member.file_size for member in members) > _MOST_BYTES:
        raise DataError(
            f"{path} is a workbook that unpacks to over {format_bytes(_MOST_BYTES)}. Save the sheet as CSV."
        )
    return True


def write_sheet(path: str, options: ReadOptions, target: str) -> None:
    try:
        import python_calamine as calamine
    except ImportError:
        remedy = "Install Rowmill with its excel extra (EXTRAS=excel), or save the sheet as CSV."
        raise DataError(f"{path} is a spreadsheet workbook. {remedy}") from None
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(files.read(path)))
        shown = [one.name for one in book.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible]
        if options.sheet and not (shown := list(filter(None, [names.find(options.sheet, book.sheet_names)]))):
            raise ConfigError(
                f"data.sheet: {path} has no sheet {options.sheet!r}. It has {format_list(book.sheet_names)}."
            )
        sheet = next((one for one in map(book.get_sheet_by_name, shown) if one.height), None)
        rows = sheet.to_python() if sheet else []
    except calamine.CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}. Save the sheet as CSV.") from None
    if sheet and len(shown) > 1:
        events.note(f"{path}: reading the sheet {sheet.name!r}, of {format_list(shown)} (data.sheet).")
    with io.TextIOWrapper(files.writer(target), "utf-8", newline="") as file:
        csv.writer(file, delimiter=options.delimiter or ",").writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    """A workbook has only one kind of number. With three decimals, its point could pass for a thousands separator."""
    if isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
