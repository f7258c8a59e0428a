"""Workbooks, and the formats that are refused for what they are."""

import datetime
import sqlite3
import sys

import openpyxl
import pytest
from typed import read

from support import refusal, write


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    sales, others = book.create_sheet("Sales"), book.create_sheet("Others")
    for row in (["Sales, 2024"], [], ["n", "price", "day", "note", "paid"]):
        sales.append(row)
    for at in range(1, 5):
        sales.append([at, at + 0.125, datetime.datetime(2024, 2, at), 'a, "b"\nc' if at == 1 else None, at > 1])
    for row in (["k"], [5], [6]):
        others.append(row)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_the_first_filled_sheet_is_read_or_the_one_named(workbook):
    found = read(workbook)
    assert found.types == {"n": "integer", "price": "float", "day": "date", "note": "text", "paid": "boolean"}
    first = [values[0] for values in found.columns.values()]
    assert first == [1, 1.125, datetime.datetime(2024, 2, 1), 'a, "b"\nc', False]
    assert read(workbook, sheet="others").columns == {"k": [5, 6]}
    assert "has no sheet 'x'. It has Sheet, Sales, Others" in refusal(read, workbook, sheet="x")


def test_a_workbook_is_refused_without_the_extra_or_if_damaged(workbook, tmp_path, monkeypatch):
    assert "cannot be read as a workbook" in refusal(
        read, write(tmp_path / "old.xls", b"\xd0\xcf\x11\xe0" + bytes(600))
    )
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "is a spreadsheet workbook. Install Rowmill with its excel extra" in refusal(read, workbook)


def test_a_database_points_to_its_key(tmp_path):
    database = sqlite3.connect(path := tmp_path / "shop.db")
    database.execute("CREATE TABLE sales (x)")
    database.close()
    assert f"set data.database to sqlite:///{path}" in refusal(read, path)


def test_other_formats_are_named(tmp_path):
    assert "is an Avro file" in refusal(read, write(tmp_path / "a", b"Obj\x01\x04\x16avro.schema"))
    assert read(write(tmp_path / "b", "ORC,PAR1\n1,2\n")).columns == {"ORC": [1], "PAR1": [2]}


@pytest.mark.parametrize("options", [{}, {"delimiter": ";"}])
def test_a_cells_number_is_not_read_by_the_decimal_comma_of_a_text_column(tmp_path, options):
    book = openpyxl.Workbook()
    for row in (["w", "size"], [1.234, "1,5"], [2.345, "2,5"], [3.125, "10,25"]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    found = read(tmp_path / "book.xlsx", **options).columns
    assert found == {"w": pytest.approx([1.234, 2.345, 3.125]), "size": [1.5, 2.5, 10.25]}
