"""Workbooks, and the formats that are refused for what they are."""

import datetime
import re
import sqlite3
import sys
import zipfile

import openpyxl
import pandas
import pytest
from sheets import edit_parts, ods_cell, write_ods, write_xls, write_xlsb, write_xlsx, write_zip
from typed import read

from rowmill.components.system import events
from rowmill.components.tables.table import TableNeeds
from rowmill.components.tables.workbooks.number_formats import number_format
from support import refusal, write

SECOND = 1 / 86400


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
    assert "book.xlsx: workbook, with a header." in found.notes
    first = [values[0] for values in found.columns.values()]
    assert first == [1, 1.125, datetime.datetime(2024, 2, 1), 'a, "b"\nc', False]
    assert read(workbook, sheet="others").columns == {"k": [5, 6]}
    assert "has no sheet 'x'. It has Sheet, Sales, Others" in refusal(read, workbook, sheet="x")


def test_a_page_of_notes_is_passed_over_unless_there_is_no_other(workbook):
    book = openpyxl.load_workbook(workbook)
    for line in ("Read me", "Exported on Monday"):
        book["Sheet"].append([line])
    book.save(workbook)
    assert read(workbook).columns["n"] == [1, 2, 3, 4]
    assert read(workbook, sheet="Sheet").columns == {"Read me": ["Exported on Monday"]}


def test_hidden_sheets_are_read_only_by_name(workbook):
    edit_parts(workbook, ('state="visible"', 'state="hidden"'))
    assert "it has no visible sheet" in refusal(read, workbook)
    assert read(workbook, sheet="Others").columns == {"k": [5, 6]}


def test_a_number_among_words_keeps_its_digits(tmp_path):
    rows = [["size", "n"], ["small", 1], [1.125, 2], ["large", 3]]
    assert read(write_xlsx(tmp_path / "book.xlsx", rows)).columns["size"] == ["small", "1.125", "large"]


def test_a_damaged_or_encrypted_workbook_is_refused(workbook, tmp_path):
    container = b"\xd0\xcf\x11\xe0" + bytes(600)
    assert "cannot be read as a workbook" in refusal(read, write(tmp_path / "old.xls", container))
    encrypted = write(tmp_path / "secret.xlsx", container + "EncryptedPackage".encode("utf-16-le"))
    assert "Save it without a password" in refusal(read, encrypted)
    parts = {"content.xml": b"\x91\x07", "META-INF/manifest.xml": "<manifest:encryption-data/>"}
    assert "Save it without a password" in refusal(read, write_zip(tmp_path / "secret.ods", parts))
    assert "cannot be read as a workbook" in refusal(read, edit_parts(workbook, ("</sheetData>", "")))


def test_only_xls_needs_the_extra(workbook, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlrd", None)
    monkeypatch.delitem(sys.modules, "rowmill.components.tables.workbooks.xls", raising=False)
    assert read(workbook).columns["n"] == [1, 2, 3, 4]
    assert "with its excel extra" in refusal(read, write_xls(tmp_path / "old.xls", [["a"], [1]], ["General"]))


def test_a_database_points_to_its_key(tmp_path):
    database = sqlite3.connect(path := tmp_path / "shop.db")
    database.execute("CREATE TABLE sales (x)")
    database.close()
    assert f"set data.database to sqlite:///{path}" in refusal(read, path)


def test_other_formats_are_named(tmp_path):
    assert "is an Avro file" in refusal(read, write(tmp_path / "a", b"Obj\x01\x04\x16avro.schema"))
    assert read(write(tmp_path / "b", "ORC,PAR1\n1,2\n")).columns == {"ORC": [1], "PAR1": [2]}


@pytest.mark.parametrize("options", [{}, {"delimiter": ";"}, {"decimal": ","}])
def test_a_cells_number_is_not_read_by_the_decimal_comma_of_a_text_column(tmp_path, options):
    book = openpyxl.Workbook()
    for row in (["w", "size"], [1.234, "1,5"], [2.345, "2,5"], [3.125, "10,05"]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    found = read(tmp_path / "book.xlsx", **options).columns
    assert found == {"w": pytest.approx([1.234, 2.345, 3.125]), "size": [1.5, 2.5, pytest.approx(10.05)]}


@pytest.mark.parametrize(
    ("code", "number", "written"),
    [
        ("General", 12.0, "12"),
        ("#,##0.00;[Red](#,##0.00)", -1234.5678, "-1234.5678"),
        ("0.00E+00", 12345.0, "12345"),
        ("# ??/100", 1.25, "1.25"),
        ('0.0 "days"', 1.25, "1.25"),
        ("0 m", 3.0, "3"),
        ("0%", 0.07, "7%"),
        ("0%", 0.18345, "18.345%"),
        ('0"%"', 18.0, "18%"),
        ("0\\%", 18.0, "18%"),
        ("#,##0.00 [$€-407]", -5.5, "-€5.5"),
        ("[$-409]0.0", 5.5, "5.5"),
        ('_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"_);_(@_)', 0.0, "$0"),
        ("00000", 501.0, "00501"),
        ("00000", 1234567.0, "1234567"),
        ("000.0", 38.9, "038.9"),
        ("000\\-00\\-0000", 12345678.0, "012-34-5678"),
        ('"ID"0000', 7.0, "ID0007"),
        ("[<=99999]00000;00000\\-0000", 2494.0, "02494"),
        ("[<=99999]00000;00000\\-0000", 24941234.0, "02494-1234"),
        ("d-mmm-yy", 45292.0, "2024-01-01"),
        ("[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", 45292.0, "2024-01-01"),
        ("m/d/yy h:mm", 45292.99999999999, "2024-01-02"),
        ("yyyy-mm-dd hh:mm:ss.000", 45292.5, "2024-01-01 12:00:00"),
        ("mmm", 1.0, "1900-01-01"),
        ("yyyy-mm-dd", 0.0, ""),
        ("yyyy-mm-dd", 20240105.0, "20240105"),
        ("h:mm AM/PM", 0.75, "18:00:00"),
        ("h:mm", 1.25, "30:00:00"),
        ("h:mm", 45292.5, "2024-01-01 12:00:00"),
        ("[h]:mm", -5400 * SECOND, "-1:30:00"),
        ("mm:ss.00", 12.34 * SECOND, "0:00:12.34"),
    ],
)
def test_a_number_is_written_as_its_format_means_it(code, number, written):
    assert number_format(164, {164: code}, is_1904=False)(number)[1] == written


@pytest.mark.parametrize("write_book", [write_xlsx, write_xls, write_xlsb])
def test_cells_keep_their_types_and_formats(tmp_path, write_book):
    rows = [
        ["airfield", "release", "zip", "discount", "overtime", "lap", "day", "n"],
        ["2E5", "1.10", 2494, 0.18, 7200 * SECOND, 12.34 * SECOND, 45292, 1],
        ["1E3", "2.2", 12010, 0.05, -5400 * SECOND, 12.81 * SECOND, 45293, -2],
        ["7E1", "3.5", 501, 0.25, 108000 * SECOND, 13.05 * SECOND, 45294, 3],
    ]
    formats = ["General", "@", "00000", "0%", "[h]:mm:ss", "mm:ss.00", "d/m/yy", "0"]
    if write_book is write_xlsx:
        formats = dict(zip("ABCDEFGH", formats, strict=True))
    assert read(write_book(tmp_path / "book", rows, formats)).columns == {
        "airfield": ["2E5", "1E3", "7E1"],
        "release": ["1.10", "2.2", "3.5"],
        "zip": ["02494", "12010", "00501"],
        "discount": [18, 5, 25],
        "overtime": [7200, -5400, 108000],
        "lap": pytest.approx([12.34, 12.81, 13.05]),
        "day": [datetime.datetime(2024, 1, day) for day in (1, 2, 3)],
        "n": [1, -2, 3],
    }


def test_an_open_document_sheet_keeps_its_types_formats_and_merges(tmp_path):
    def number(value, shown, kind="float"):
        return ods_cell(shown, office__value_type=kind, office__value=value)

    def time(value):
        return ods_cell(office__value_type="time", office__time_value=value)

    north = ods_cell("North", table__number_rows_spanned=2)
    rows = [
        list(map(ods_cell, ["region", "code", "zip", "discount", "lap"])),
        [north, ods_cell("2E5"), number(2494, "02494"), number(0.18, "18%", "percentage"), time("-PT01H30M00S")],
        [ods_cell(), ods_cell("1E3"), number(501, "00501"), number(0.05, "5%", "percentage"), time("PT00H00M12.34S")],
        1_048_573,
    ]
    assert read(write_ods(tmp_path / "book.ods", rows)).columns == {
        "region": ["North", "North"],
        "code": ["2E5", "1E3"],
        "zip": ["02494", "00501"],
        "discount": [18, 5],
        "lap": pytest.approx([-5400, 12.34]),
    }
    rows[2][2] = ods_cell(table__formula="of:=[.C2]")
    assert "no stored result: C3" in refusal(read, write_ods(tmp_path / "book.ods", rows))


def test_text_is_read_as_numbers_where_the_sheet_shows_that_it_means_them(tmp_path):
    rows = [["mixed", "code", "price", "n"], [1.5, 12, "$5", 1], ["2.5", "2E5", "$1,200", 2], [3, 14, "7", 3]]
    expected = {"mixed": [1.5, 2.5, 3], "code": ["12", "2E5", "14"], "price": [5, 1200, 7], "n": [1, 2, 3]}
    assert read(write_xlsx(tmp_path / "a.xlsx", rows)).columns == expected
    all_text = write_xlsx(tmp_path / "b.xlsx", [["x", "n"], ["1.5", "1"], ["2.5", "2"]])
    assert read(all_text).columns == {"x": [1.5, 2.5], "n": [1, 2]}
    stated = write_xlsx(tmp_path / "c.xlsx", [["x", "n"], ["1.5", 1], ["2.5", 2]])
    assert read(stated).columns["x"] == ["1.5", "2.5"]
    assert read(stated, columns={"x": "float"}).columns["x"] == [1.5, 2.5]


def test_a_workbook_and_a_csv_in_one_folder_have_one_scale(tmp_path):
    rows = [["item", "discount", "wait"], ["a", 0.18, 90 * SECOND], ["b", 0.05, 0.25], ["c", 0.25, 1.25]]
    write_xlsx(tmp_path / "months" / "january.xlsx", rows, {"B": "0%", "C": "[h]:mm:ss"})
    write(tmp_path / "months" / "february.csv", "item,discount,wait\na,18%,0:01:30\nb,5%,6:00:00\nc,25%,30:00:00\n")
    columns = read(tmp_path / "months").columns
    assert columns["discount"] == [18, 5, 25] * 2
    assert columns["wait"] == [90, 21600, 108000] * 2


def test_error_cells_are_missing(tmp_path):
    rows = [["margin", "kind"], [1.5, "#REF!"], ["#DIV/0!", "a"], [2.5, "b"]]
    columns = read(write_xlsx(tmp_path / "book.xlsx", rows), default_missing=False).columns
    assert columns == {"margin": [1.5, None, 2.5], "kind": [None, "a", "b"]}


def test_dates_may_count_from_1904(tmp_path):
    path = write_xlsx(tmp_path / "book.xlsx", [["day", "n"], [0, 1], [43830, 2]], {"A": "d/m/yy"})
    edit_parts(path, ("<workbookPr/>", '<workbookPr date1904="1"/>'))
    assert read(path).columns["day"] == [datetime.datetime(1904, 1, 1), datetime.datetime(2024, 1, 1)]


def test_merged_cells_are_filled_but_not_titles_or_notes(tmp_path):
    rows = [["Sales by region"], [], ["region", "store", None, "units"]]
    rows += [["North", "a", None, 1], [None, "b", None, 2], [None, "c", None, 3], ["South", "d", None, 4]]
    rows += [[None, "e", None, 5], [], ["Source: the stores' tills"]]
    merges = ["A1:D1", "A4:A6", "A7:A8", "A10:D10", *(f"B{row}:C{row}" for row in range(3, 9))]
    assert read(write_xlsx(tmp_path / "book.xlsx", rows, merges=merges)).columns == {
        "region": ["North", "North", "North", "South", "South"],
        "store": list("abcde"),
        "units": [1, 2, 3, 4, 5],
    }


@pytest.mark.parametrize("options", [{}, {"header": 2}, {"header": True, "skip_lines": 2}])
@pytest.mark.parametrize("is_store_merged", [True, False])
def test_a_merged_header_names_each_column_by_its_group_and_its_part(tmp_path, options, is_store_merged):
    rows = [["Sales"], [], ["Store", 2023, None, 2024], [None, "Units", "Revenue", "Units", "Revenue"]]
    rows += [[f"S{at}", 10 + at, 100.5, 20, 200.5] for at in range(6)]
    merges = ["A1:E1", "B3:C3", "D3:E3", *["A3:A4"] * is_store_merged]
    columns = read(write_xlsx(tmp_path / "book.xlsx", rows, merges=merges), **options).columns
    assert list(columns) == ["Store", "2023 - Units", "2023 - Revenue", "2024 - Units", "2024 - Revenue"]
    assert [values[0] for values in columns.values()] == ["S0", 10, 100.5, 20, 200.5]
    assert len(columns["Store"]) == 6


def test_a_header_of_three_levels_as_pandas_writes_it(tmp_path):
    names = pandas.MultiIndex.from_product([["EU", "US"], ["Units", "Price"], [2023, 2024]])
    index = pandas.Index(["a", "b", "c"], name="item")
    pandas.DataFrame([range(8)] * 3, index, names).to_excel(tmp_path / "book.xlsx")
    columns = read(tmp_path / "book.xlsx").columns
    assert columns == {"item": list("abc"), **{"{} - {} - {}".format(*name): [at] * 3 for at, name in enumerate(names)}}


def test_a_merged_cell_in_the_first_rows_of_data_starts_no_header(tmp_path):
    rows = [["a", "b", "c", "n"], ["none", None, "x", 1], ["p", "q", "y", 2], ["r", "s", "z", 3], ["t", "u", "z", 4]]
    columns = read(write_xlsx(tmp_path / "book.xlsx", rows, merges=["A2:B2"])).columns
    assert columns["b"] == ["none", "q", "s", "u"]
    rows[3] = ["closed", None, None, 3]
    assert read(write_xlsx(tmp_path / "book.xlsx", rows, merges=["A4:C4"])).columns["c"] == ["x", "y", "closed", "z"]


def test_merged_details_above_the_header_are_not_taken_for_it(tmp_path):
    rows = [["Prepared by", "the sales team"], list("abcdef"), *[range(6)] * 5]
    assert list(read(write_xlsx(tmp_path / "book.xlsx", rows, merges=["B1:F1"])).columns) == list("abcdef")


def test_formulas_with_no_stored_result_are_refused(tmp_path):
    rows = [["net", "gross"], *([10 * row, f"=A{row}*1.25"] for row in (2, 3, 4))]
    path = write_xlsx(tmp_path / "book.xlsx", rows)
    said = "formulas with no stored result: B2, B3, B4, in column 'gross'. Open the workbook"
    assert said in refusal(read, path)
    assert read(path, drop=["gross"]).columns == {"net": [20, 30, 40]}
    with zipfile.ZipFile(path) as archive:
        no_result = re.search(r"<v\s*/>|<v></v>", archive.read("xl/worksheets/sheet1.xml").decode())[0]
    assert said in refusal(read, edit_parts(path, (no_result, "<v>0</v>")))  # As XlsxWriter leaves them.
    assert read(edit_parts(path, ('fullCalcOnLoad="1"', ""))).columns["gross"] == [0, 0, 0]


def test_a_bad_cell_is_named_by_the_sheets_own_row(tmp_path):
    rows = [[], [], [None, "note", "amount"], *([None, "two\nlines", at + 0.5] for at in range(9))]
    result = read(write_xlsx(tmp_path / "book.xlsx", rows, cells={"C9": "oops"}))
    assert [(bad.unit, bad.line) for bad in result.bad] == [("row", 9)]
    assert result.columns["note"] == ["two\nlines"] * 8


@pytest.mark.parametrize("address", ["CP1048576", "XFD1048576", "B1048576", "XFD3"])
def test_a_stray_cell_is_named_and_costs_nothing(tmp_path, address):
    rows = [["n", "x"], *([at, at / 2] for at in range(50))]
    path = write_xlsx(tmp_path / "book.xlsx", rows, cells={address: "x"})
    with events.gathered_notes() as notes:
        result = read(path)
    assert result.columns == {"n": list(range(50)), "x": [at / 2 for at in range(50)]}
    assert [note.text for note in notes] == [f"{path}: skipped 1 stray cell far from the table: {address}."]
    assert result.table.sources[0].size < 1000


def test_rows_below_a_long_gap_are_kept(tmp_path):
    path = write_xlsx(tmp_path / "book.xlsx", [["n", "x"], [1, 2], [3, 4]], cells={"A900000": 5, "B900000": 6})
    assert read(path).columns == {"n": [1, 3, 5], "x": [2, 4, 6]}


def test_a_sheet_that_is_nearly_all_empty_is_refused_at_the_limit(tmp_path):
    rows = [["n", "x"], *([at, at] for at in range(1300))]
    path = write_xlsx(tmp_path / "book.xlsx", rows, cells={"XFD1": "a", "XFD2": "b"})
    assert "by XFD1221 it spans over 20,000,000 cells" in refusal(read, path)


def test_what_other_programs_write_is_read(tmp_path):
    path = write_xlsx(tmp_path / "book.xlsx", [["name", "n"], ["first", 1], ["second", 2]])
    strict = (
        "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
        "http://purl.oclc.org/ooxml/spreadsheetml/main",
    )
    runs = ("<t>first</t>", "<r><t>fi</t></r><r><t>r_x000A_st</t></r><rPh><t>guide</t></rPh>")
    edit_parts(path, strict, runs, ('ref="A1:B3"', 'ref="A1"'), (' r="A3"', ""), (' r="B3"', ""), (' r="3"', ""))
    assert read(path).columns == {"name": ["fir\nst", "second"], "n": [1, 2]}


def test_a_sheets_text_is_never_taken_for_a_delimiter(tmp_path):
    cells = ["a;b;c", "d;e;f", "g;h;i", "j;k;l"]
    assert read(write_xlsx(tmp_path / "book.xlsx", [[cell] for cell in cells])).columns == {"a;b;c": cells[1:]}


def test_a_prediction_reads_a_sheet_as_training_did(tmp_path):
    rows = [["code", "wait", "n"], ["12", 1.25, 1], ["2E5", -0.25, 2]]
    trained = read(write_xlsx(tmp_path / "old.xlsx", rows, {"B": "[h]:mm"})).table.columns
    new = write_xlsx(tmp_path / "new.xlsx", [rows[0], [12, 0.25, 3]], {"B": "h:mm"})
    needs = TableNeeds(trained={column.name: column for column in trained})
    assert read(new, needs).columns == {"code": ["12"], "wait": [21600], "n": [3]}
