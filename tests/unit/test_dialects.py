"""One table, saved in the ways that people save tables."""

import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest

from support import refusal, write

TABLE = "city,size,y\nKöln,1.5,0\nOslo,2.5,1\nRom,4.0,0\n"
ROWS = [
    {"city": "Köln", "size": 1.5, "y": 0},
    {"city": "Oslo", "size": 2.5, "y": 1},
    {"city": "Rom", "size": 4.0, "y": 0},
]
HEADER, BODY = TABLE.split("\n", 1)
FIRST, REST = TABLE[: TABLE.index("Oslo")], TABLE[TABLE.index("Oslo") :]


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


FORMS = {
    "semicolons": (TABLE.replace(",", ";"), "semicolon-separated"),
    "tabs": (TABLE.replace(",", "\t"), "tab-separated"),
    "pipes": (TABLE.replace(",", "|"), "pipe-separated"),
    "padded pipes": (TABLE.replace(",", "  | "), "padded with spaces"),
    "runs of spaces": ("  city  size y\nKöln     1.5 0 \n Oslo\t2.5   1\nRom 4.0 0\n", "spaces-separated"),
    "spaces after commas": (TABLE.replace(",", ", "), "padded with spaces"),
    "sep line": ("sep=:\n" + TABLE.replace(",", ":"), "':'-separated"),
    "crlf": (TABLE.replace("\n", "\r\n"), ""),
    "cr": (TABLE.replace("\n", "\r"), ""),
    "doubled cr": (TABLE.replace("\n", "\r\r\n"), ""),
    "no last line end": (TABLE[:-1], ""),
    "utf-8 mark": (TABLE.encode("utf-8-sig"), "utf-8"),
    "utf-16": (TABLE.encode("utf-16"), "utf-16"),
    "utf-16 with no mark": (TABLE.encode("utf-16-be"), "utf-16-be"),
    "windows-1252": (TABLE.encode("cp1252"), "(a guess, which data.encoding overrules)"),
    "single quotes": ("'city',size,y\n'Köln',1.5,0\n'Oslo',2.5,1\n'Rom',4.0,0\n", "quoted with '"),
    "title": ("Cities of Europe\n\n" + TABLE, "skipped 1 row above"),
    "padded title": ("Report,,\n,,\n" + TABLE, "skipped 1 row above"),
    "export details": ("Exported,2024-01-31\nRows,3\nBy,Ann\nFrom,db\n\n" + TABLE, "skipped 4 rows above"),
    "group names": (",Values,\n" + TABLE, "skipped 1 row above"),
    "units": (f"{HEADER}\n,km,-\n{BODY}", "second header row"),
    "no units": (f"{HEADER}\n,-,-\n{BODY}", "second header row"),
    "comments": (f"# made by a, b, c\n{FIRST}# a remark\n{REST}", "Skipped 1 comment line"),
    "header as a comment": ("# " + TABLE, ""),
    "empty rows": (f"{FIRST}\n,,\n   \n{REST},,\n", "Skipped 4 empty rows"),
    "empty trailing columns": (TABLE.replace("\n", ",,\n"), "left out: col3, col4"),
    "separator ends the header": (f"{HEADER},\n{BODY}", ""),
    "separator ends the rows": (HEADER + "\n" + BODY.replace("\n", ",\n"), ""),
    "footer": (TABLE + "\nFigures are rounded\n", "skipped 1 row below"),
    "padded footer": (TABLE + "Source: a census,,\n", "skipped 1 row below"),
    "totals": (TABLE + "Total,8.0,1\n", "skipped 1 row below"),
    "concatenated": (f"\ufeff{FIRST}\ufeff{HEADER}\n{REST}", "Skipped 1 repeated header"),
    "gzip": (gzip.compress(FIRST.encode()) + gzip.compress(REST.encode()), "gzip"),
    "bzip2": (bz2.compress(TABLE.encode("utf-16")), "bzip2, utf-16"),
    "zstd": (pa.compress(TABLE.encode(), "zstd", asbytes=True), "zstd"),
    "xz": (lzma.compress(TABLE.encode()), "xz"),
    "zip": (
        zipped(**{"a.csv": FIRST, "b.csv": f"{HEADER}\n{REST}", "__MACOSX/._a.csv": "junk", "README.txt": "hi"}),
        "zip",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_and_says_what_it_found(convert, form):
    content, said = FORMS[form]
    done = convert(content)
    assert done.rows == ROWS
    assert said in done.notes


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,a\n2,b\n", [{"col0": 1, "col1": "a"}, {"col0": 2, "col1": "b"}]),
        ("p,x\ne,x\np,y\n", [{"col0": "p", "col1": "x"}, {"col0": "e", "col1": "x"}, {"col0": "p", "col1": "y"}]),
        ("from,to\na,b\n", [{"from": "a", "to": "b"}]),
        ("from,to\na,b\nfrom,to\nc,d\n", [{"from": "a", "to": "b"}, {"from": "c", "to": "d"}]),
        ("land,2019,2020\nDE,1.5,7\n", [{"land": "DE", "2019": 1.5, "2020": 7}]),
        ("land,2000,2010,2015\nDE,1.5,7,8\n", [{"land": "DE", "2000": 1.5, "2010": 7, "2015": 8}]),
        (
            "land,2019,2020\nDE,1.5,2.5\nland,2019,2020\nFR,3.5,4.5\n",
            [{"land": "DE", "2019": 1.5, "2020": 2.5}, {"land": "FR", "2019": 3.5, "2020": 4.5}],
        ),
        (",name\n0,Ann\n,name\n0,Bo\n", [{"col0": 0, "name": "Ann"}, {"col0": 0, "name": "Bo"}]),
        (
            "ham\tHi\nspam\tWin\nham\tOk\n",
            [{"col0": "ham", "col1": "Hi"}, {"col0": "spam", "col1": "Win"}, {"col0": "ham", "col1": "Ok"}],
        ),
        ("0,1\n0.5,1.5\n", [{"0": 0.5, "1": 1.5}]),
        ("price\n1,5\n2,25\n", [{"price": 1.5}, {"price": 2.25}]),
        ("name\nAnn Lee\nBo Ek\n", [{"name": "Ann Lee"}, {"name": "Bo Ek"}]),
        ("1,5;2,5\n3,5;4,5\n", [{"col0": 1.5, "col1": 2.5}, {"col0": 3.5, "col1": 4.5}]),
        ("tags,y\na;b,1\nc;d,0\n", [{"tags": "a;b", "y": 1}, {"tags": "c;d", "y": 0}]),
        ("colour,y\n#ff0000,1\nblue,0\n", [{"colour": "#ff0000", "y": 1}, {"colour": "blue", "y": 0}]),
        ("#,name\n1,a\n", [{"#": 1, "name": "a"}]),
        ('t,y\n"say \\"hi\\", Bo",1\n', [{"t": 'say "hi", Bo', "y": 1}]),
        ('t,y\n"C:\\dir\\",1\n', [{"t": "C:\\dir\\", "y": 1}]),
        ("t,y\n'tis so,1\nAnn's,0\n", [{"t": "'tis so", "y": 1}, {"t": "Ann's", "y": 0}]),
        ('t\ty\n"Al" Ek\t1\nBo\t0\n', [{"t": '"Al" Ek', "y": 1}, {"t": "Bo", "y": 0}]),
        ("t,y\n a ,1\nb,0\n", [{"t": " a ", "y": 1}, {"t": "b", "y": 0}]),
        ("t,x,y\na,1,2\nb c,,\n", [{"t": "a", "x": 1, "y": 2}, {"t": "b c"}]),
        ("t,x,y\nb,NA,NA\na,1,2\n", [{"t": "b"}, {"t": "a", "x": 1, "y": 2}]),
        (
            "x,y\n1,5,6\n2,7,8\n3,9,9\n",
            [{"col0": 1, "x": 5, "y": 6}, {"col0": 2, "x": 7, "y": 8}, {"col0": 3, "x": 9, "y": 9}],
        ),
        ("a,a,a_2\n1,2,3\n", [{"a": 1, "a_3": 2, "a_2": 3}]),
    ],
)
def test_look_alikes_are_told_apart(convert, text, rows):
    assert convert(text).rows == rows


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("a~b\n1~2\n", {"delimiter": "~"}, [{"a": 1, "b": 2}]),
        ("7,8\n1,2\n", {"header": True}, [{"7": 1, "8": 2}]),
        ("a,b\nc,d\n", {"header": False}, [{"col0": "a", "col1": "b"}, {"col0": "c", "col1": "d"}]),
        ("a,b\n9,9\n1,2\n", {"header": 2}, [{"a": 1, "b": 2}]),
        ("5,5\na,b\n1,2\n9,9\n", {"skip_lines": 1, "skip_footer": 1}, [{"a": 1, "b": 2}]),
        ("a,b\nx,1\nTotal,2\n", {"skip_footer": 0}, [{"a": "x", "b": 1}, {"a": "Total", "b": 2}]),
        ('a,b\n"x,1\n', {"quote": "none"}, [{"a": '"x', "b": 1}]),
        ("a,b\nx\\,y,1\n", {"escape": "\\"}, [{"a": "x,y", "b": 1}]),
        ('a,b\n% "x\n1,2\n', {"comment": "%"}, [{"a": 1, "b": 2}]),
        ("a, b\n1, x\n", {"skip_spaces": False}, [{"a": 1, "b": " x"}]),
        ("a,b\nМосква,1\n".encode("cp1251"), {"encoding": "cp1251"}, [{"a": "Москва", "b": 1}]),
        ("a,b,c\n1,2,3\n", {"drop": ["B"]}, [{"a": 1, "c": 3}]),
    ],
)
def test_settings_overrule_detection(convert, content, options, rows):
    assert convert(content, **options).rows == rows


def test_windows_1252_is_found_far_into_a_file(convert):
    done = convert(("t,y\n" + "plain text here,1\n" * 70_000 + "café,0\n").encode("cp1252"))
    assert done.rows[-1] == {"t": "café", "y": 0}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (bytes(range(256)) * 4, "neither text nor TFRecords"),
        ("a,b\né,1\nè,2\n".encode() + b"\xe9,3\n", "line 4: the text is not UTF-8"),
        (gzip.compress(TABLE.encode() * 50)[:-12], "truncated"),
        (bz2.compress(TABLE.encode())[:-5], "cannot be unpacked as bzip2"),
        (zipped(**{"xl/workbook.xml": ""}), "Save the sheet as CSV"),
        (b"PAR1\0\0\0", "Parquet"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_is_refused_by_name(convert, content, said):
    message = refusal(convert, content)
    assert "data.csv" in message and said in message


def test_a_folder_is_aligned_by_name_and_its_clutter_ignored(convert, tmp_path):
    write(tmp_path / "in" / "a.csv", FIRST)
    write(tmp_path / "in" / "more" / "b.csv.gz", gzip.compress(b"Y;city;size\n1;Oslo;2.5\n0;Rom;4.0\n"))
    for clutter in (".DS_Store", "_SUCCESS", ".ipynb_checkpoints/a.csv", "README.md"):
        write(tmp_path / "in" / clutter, "junk\n")
    assert convert(tmp_path / "in", shards=3).rows == ROWS
    assert convert(tmp_path / "in" / "*.csv").rows == ROWS[:1]
    write(tmp_path / "in" / "c.csv", "city,y\nBern,1\n")
    assert "c.csv has no column 'size'" in refusal(convert, tmp_path / "in")
    write(tmp_path / "in" / "c.csv", "city,size,y,z\nBern,1,1,1\n")
    assert "a.csv has no column 'z'" in refusal(convert, tmp_path / "in")


def test_a_wrong_path_gets_the_nearest_file(convert, tmp_path):
    write(tmp_path / "houses.csv", TABLE)
    assert "does not exist. Did you mean houses.csv?" in refusal(convert, tmp_path / "house.csv")


def test_an_ambiguous_header_is_refused(convert):
    assert "line 1: '1 2 x' may be the header" in refusal(convert, "1,2,x\n3,4,5\n6,7,8\n")


def test_data_files_are_read_whatever_their_names(convert, tmp_path):
    for at, name in enumerate(("accepts.csv", "licenses_2023.csv", "rejects.csv")):
        write(tmp_path / "in" / name, f"a,b\n{at},x\n")
    assert convert(tmp_path / "in").column("a") == [0, 1, 2]
