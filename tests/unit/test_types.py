import datetime

import pytest

from support import f32, refusal


def one_column(cells, delimiter=";"):
    return f"row{delimiter}x\n" + "".join(f'{at}{delimiter}"{cell}"\n' for at, cell in enumerate(cells))


def utc(text):
    return int(datetime.datetime.fromisoformat(text + "+00:00").timestamp())


JANUARY_31, FEBRUARY_1 = utc("2024-01-31T00:00"), utc("2024-02-01T00:00")


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "-2", "+3"], "int64", [1, -2, 3]),
        (["1", "2.5", "1e3", "inf"], "float", [1, 2.5, 1000, float("inf")]),
        (["1.234,5", "17,25"], "float", [1234.5, 17.25]),
        (["1,234.5", "17.25"], "float", [1234.5, 17.25]),
        (["1 234,5", "1\u202f000", "2\u00a0000"], "float", [1234.5, 1000, 2000]),
        (["1'234", "12,34,567"], "int64", [1234, 1234567]),
        (["1.234.567", "1.234"], "int64", [1234567, 1234]),
        (["(17.25)", "−3", "4.5-", "2"], "float", [-17.25, -3, -4.5, 2]),
        (["$1,200.50", "-$3", "$-4"], "float", [1200.5, -3, -4]),
        (["12,5 %", "3 %"], "float", [12.5, 3]),
        (["TRUE", "false", "True", "NA"], "int64", [1, 0, 1, None]),
        (["yes", "no"], "bytes", ["yes", "no"]),
        (["1", "NA", "null", "?", "n/a", " ", "-"], "int64", [1, *[None] * 6]),
        (["male", "NA", "?", "None"], "bytes", ["male", None, None, "None"]),
        (["EU", "NA", "APAC"], "bytes", ["EU", "NA", "APAC"]),
        (["00501", "90210"], "bytes", ["00501", "90210"]),
        (["12345678901234567890", "1"], "bytes", ["12345678901234567890", "1"]),
        (["1", "2", "3+", "3+"], "bytes", ["1", "2", "3+", "3+"]),
        ([*map(str, range(1, 23)), "X", "Y"], "bytes", [*map(str, range(1, 23)), "X", "Y"]),
        (["2024-01-31", "0000-00-00"], "int64", [JANUARY_31, None]),
        (["1.2.10", "1.3.11"], "bytes", ["1.2.10", "1.3.11"]),
        (["0x1A", "0x2B"], "bytes", ["0x1A", "0x2B"]),
        (["2024-01-31", "2024/2/1"], "int64", [JANUARY_31, FEBRUARY_1]),
        (["31/01/2024", "01/02/2024"], "int64", [JANUARY_31, FEBRUARY_1]),
        (["1/31/24", "2/1/24"], "int64", [JANUARY_31, FEBRUARY_1]),
        (["01.02.2024"], "int64", [FEBRUARY_1]),
        (
            ["31 Jan 2024", "February 1st, 2024", "01-FEB-24", "31JAN2024"],
            "int64",
            [JANUARY_31, FEBRUARY_1, FEBRUARY_1, JANUARY_31],
        ),
        (
            ["2024-01-31T10:30:05.9Z", "2024-01-31 5:30 PM +05:30"],
            "int64",
            [utc("2024-01-31T10:30:05"), utc("2024-01-31T12:00")],
        ),
        (["00:15", "6:00:01 pm"], "int64", [900, 64801]),
        (["18.00.00", "19.00.00"], "int64", [64800, 68400]),
    ],
)
def test_cells_are_read_as_their_author_meant(convert, cells, kind, values):
    done = convert(one_column(cells))
    assert (done.features["x"], done.column("x")) == (kind, values)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["007", "12.0"], {"columns": {"x": "integer"}}, [7, 12]),
        (["1", "2"], {"columns": {"x": "text"}}, ["1", "2"]),
        (["yes", "N", "1"], {"columns": {"x": "boolean"}}, [1, 0, 1]),
        (["-200", "-200,0", "2,5"], {"missing": [-200]}, [None, None, 2.5]),
        (["5", "unknown", "-1"], {"columns": {"x": {"missing": ["unknown", -1]}}}, [5, None, None]),
        (["a", "NA", "?"], {"default_missing": False}, ["a", "NA", "?"]),
        (["DE", "NA"], {"missing": ["NA"]}, ["DE", None]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["1.234"], {"decimal": "."}, [f32(1.234)]),
        (["01/02/2024"], {"date_order": "dmy"}, [FEBRUARY_1]),
        (["24-02-01"], {"columns": {"x": {"date_order": "ymd"}}}, [FEBRUARY_1]),
        (["01/02/2024"], {"exclude": ["x"]}, ["01/02/2024"]),
    ],
)
def test_settings_overrule_inference(convert, cells, options, values):
    assert convert(one_column(cells), **options).column("x") == values


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["01/02/2024", "03/04/2024"], "Set data.date_order to dmy or mdy"),
        (["1.234", "5"], "Set data.decimal"),
        (["1.5", "2.5", "3.5", "oops"], "line 5: in column 'x', 'oops' is not a number"),
        (["1.5", "2.5", "3,5"], "line 4: in column 'x', '3,5' is not a number"),
        (
            ["31/01/2024", "30/01/2024", "01/29/2024"],
            "line 4: in column 'x', '01/29/2024' is not a date in the order dmy",
        ),
        (["2024-01-01", "2024-01-02", "2024-01-03", "2024-02-30"], "'2024-02-30' is not a date"),
        (["1.5", "1e39"], "line 3: in column 'x', '1e39' is too large for a float32"),
        (["1.5", "inf", "-1e999"], "line 4: in column 'x', '-1e999' is too large for a float32"),
    ],
)
def test_ambiguous_and_bad_cells_are_refused(convert, cells, said):
    assert said in refusal(convert, one_column(cells))


def test_other_columns_and_the_delimiter_settle_the_decimal_mark(convert):
    assert convert("a;b\n1.234;2,5\n").rows == [{"a": 1234, "b": 2.5}]
    assert convert("a;b\n7,875;1\n").rows == [{"a": 7.875, "b": 1}]
    assert convert('a,b\n1.234,"1,234"\n').rows == [{"a": f32(1.234), "b": 1234}]


def test_dates_are_decided_column_by_column(convert):
    assert convert("a,b\n31/01/2024,01/31/2024\n01/02/2024,02/01/2024\n").rows[1] == {"a": FEBRUARY_1, "b": FEBRUARY_1}


# The sample covers the first 128 kB of each 32nd of a file, so it misses this row of a file of 8 MB.
LATE_ROW, ROWS = 4_900, 8_000


def with_late_cell(usual, late):
    return "x,padding\n" + "".join(f"{late if at == LATE_ROW + 60 else usual},{'p' * 1000}\n" for at in range(ROWS))


@pytest.mark.parametrize(
    ("usual", "late", "values", "said"),
    [
        ("7", "2.5", (7.0, 2.5), "'x' was integer in the sample; later rows made it float"),
        ("7", "00501", ("7", "00501"), "later rows made it text"),
        ("", "word", (None, "word"), "text: x"),
        ("NA", "3", (None, 3), "integer: x"),
        ("true", "maybe", ("true", "maybe"), "later rows made it text"),
        ("02/01/2024", "01/31/2024", (FEBRUARY_1, JANUARY_31), "month first"),
    ],
)
def test_a_late_value_widens_the_type(convert, usual, late, values, said):
    done = convert(with_late_cell(usual, late), workers=2)
    assert done.column("x") == [values[at == LATE_ROW + 60] for at in range(ROWS)]
    assert said in done.notes


def test_a_late_word_among_numbers_is_located(convert):
    assert f"line {LATE_ROW + 62:,}: in column 'x', 'abc' is not an integer" in refusal(
        convert, with_late_cell("7", "abc"), workers=2
    )


def test_dates_that_no_row_of_a_large_file_settles_are_refused(convert):
    assert "data.date_order" in refusal(convert, with_late_cell("02/01/2024", "03/01/2024"))


def test_a_late_decimal_comma_among_integers_is_no_thousands_separator(convert):
    text = with_late_cell("7", "LATE").replace(",", ";").replace("LATE", "1,250")
    assert convert(text).column("x")[LATE_ROW + 60] == 1.25
