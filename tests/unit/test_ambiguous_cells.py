"""Cells with two readings are settled from the evidence or refused, wherever in the table they are."""

import datetime
import re

import numpy as np
import pytest
import yaml

from rowmill.components.tables.csv import table as csv_table
from rowmill.pipeline import RowmillError
from support import f32, refusal, rowmill_here, write


def table(cells, name="x"):
    return f"row,{name}\n" + "".join(f'{at},"{cell}"\n' for at, cell in enumerate(cells))


def utc(text):
    return int(datetime.datetime.fromisoformat(text + "T00:00+00:00").timestamp())


def typed(kind):
    return {"columns": {"x": kind}}


@pytest.mark.parametrize(
    ("cells", "said", "settings", "values"),
    [
        (["18%", "0.18", "12%", "0.12"], "both '18%' and '0.18'", typed("text"), ["18%", "0.18", "12%", "0.12"]),
        (["$5", "$6", "€7"], "different units: '$5', '€7'", typed("text"), ["$5", "$6", "€7"]),
        (["12 kg", "7 kg", "5 lb"], "different units: '12 kg', '5 lb'", typed("text"), ["12 kg", "7 kg", "5 lb"]),
        (["512MB", "256MB", "2GB"], "different units: '512MB', '2GB'", typed("text"), ["512MB", "256MB", "2GB"]),
        (["1.2", "1.20", "1.5"], "'1.20' and '1.2' could be codes", typed("float"), [f32(1.2), f32(1.2), 1.5]),
        (["24:13", "38:30", "07:45"], "'24:13' could be hours", {"duration": "h:mm"}, [87180, 138600, 27900]),
        (["38:30", "40:00:00"], "Set data.duration", {"duration": "h:mm"}, [138600, 144000]),
        (["Mar-05", "Mar-17", "Apr-30"], "'Mar-05' could be a month", typed("text"), ["Mar-05", "Mar-17", "Apr-30"]),
        (["Jan-19", "Feb-19"], "date for a month and a year", typed("date"), [utc("2019-01-01"), utc("2019-02-01")]),
        (
            ["31/01/55", "20/03/85"],
            "'31/01/55' could be in 1955 or in 2055. Set data.latest_year",
            {"latest_year": 2025},
            [utc("1955-01-31"), utc("1985-03-20")],
        ),
        (["31/01/30", "20/03/85"], "1930 or in 2030", {"latest_year": 2068}, [utc("2030-01-31"), utc("1985-03-20")]),
        (["1", "1,2", "2,3", "1,10"], "'1,2' could be a decimal", typed("text"), ["1", "1,2", "2,3", "1,10"]),
        (["1", "3,1", "3"], "Set data.decimal to ','", {"decimal": ","}, [1, f32(3.1), 3]),
        (
            ["1700000000.123", "1700000030.456", "1750000000.5"],
            "1700000000.123 and 1700000030.456 would be one number",
            typed("date"),
            [1700000000, 1700000030, 1750000000],
        ),
        (["2459000.51", "2459000.52"], "text to keep them apart", typed("text"), ["2459000.51", "2459000.52"]),
    ],
    ids=lambda given: given[0] if isinstance(given, list) and isinstance(given[0], str) else "",
)
def test_an_ambiguity_is_refused_until_a_setting_settles_it(convert, cells, said, settings, values):
    assert said in refusal(convert, table(cells))
    assert convert(table(cells), **settings).column("x") == values
    assert len(convert(table(cells), exclude=["x"]).rows) == len(cells)
    assert convert(table(cells), drop=["x"]).features == {"row": "int64"}


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("python", ["3.1", "3.10", "3.9", "3.11"]),
        ("x", ["3.8", "3.9", "3.10"]),
        ("x", ["038.9", "38.9", "250.00", "250.0"]),
        ("x", ["038.9", "250.01"]),
        ("x", ["004.678", "510", "823.92"]),
        ("x", ["01", "1.1", "1.2"]),
        ("release", ["1.2", "1.20", "1.75"]),
        ("x", ["1", "2", "3", "1,2", "1,2,3"]),
    ],
)
def test_codes_stay_as_written(convert, name, cells):
    assert convert(table(cells, name)).column(name) == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.1", "0.100", "0.2"], [0.1, 0.1, 0.2]),
        (["3.1", "3.10", "3.05"], [3.1, 3.1, 3.05]),
        (["3.1", "3.10", "-2"], [3.1, 3.1, -2]),
        (["12.5", "12.50", "3.99"], [12.5, 12.5, 3.99]),
        (["12.5", "12.50", "12.49", "3.99", "4.75", "7.25"], [12.5, 12.5, 12.49, 3.99, 4.75, 7.25]),
        (["05.3", "12.0", "100.5"], [5.3, 12, 100.5]),
        (["004.678", "120.500"], [4.678, 120.5]),
        (["18%", "0", "12.5%"], [18, 0, 12.5]),
        (["1,5", "2", "2,5"], [1.5, 2, 2.5]),
        (["1,2", "0,7"], [1.2, 0.7]),
        (["51.5073509", "51.5073512", "51.6"], [51.5073509, 51.5073512, 51.6]),
        (["0.30000000000000004", "0.3", "0.12345678901234568"], [0.3, 0.3, 0.12345678901234568]),
        (["20000000.01", "20000000.02", "5.25"], [2e7, 2e7, 5.25]),
    ],
)
def test_measurements_need_no_setting(convert, cells, values):
    done = convert(table(cells))
    assert done.column("x") == list(map(f32, values)) and "warning" not in done.notes


@pytest.mark.parametrize("name", ["price", "unit_costs", "release_speed"])
def test_the_name_of_an_amount_breaks_a_tie(convert, name):
    assert convert(table(["3.10", "3.9", "12.5"], name)).column(name) == [f32(3.1), f32(3.9), 12.5]


def test_files_on_different_scales_are_refused(convert, tmp_path):
    write(tmp_path / "in" / "a.csv", table(["18%", "12%"]))
    write(tmp_path / "in" / "b.csv", table(["0.18", "0.12"]))
    assert "b.csv: column 'x' has both '18%' and '0.18'" in refusal(convert, tmp_path / "in")


def test_long_integers_that_are_written_as_floats_stay_exact(convert):
    assert convert(table(["100000001.0", "", "100000002.0"])).column("x") == [100000001, None, 100000002]


def test_the_file_settles_a_decimal_comma(convert):
    assert convert("a;b\n1,2;1\n2,3;2\n").column("a") == [f32(1.2), f32(2.3)]
    assert convert('a,b\n"1,2","0,5"\n"2,3",2\n').column("a") == [f32(1.2), f32(2.3)]


def test_any_two_digit_year_of_a_birthday_may_lie_a_century_back(convert):
    cells = ["31/01/25", "20/03/85"]
    assert convert(table(cells, "ordered")).column("ordered") == [utc("2025-01-31"), utc("1985-03-20")]
    assert "could be in 1925 or in 2025" in refusal(convert, table(cells, "birth_date"))


def test_errors_of_formulas_and_marks_of_statistics_are_missing(convert):
    markers = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", ":", ": ", ": c", "..", "..."]
    assert convert(table(["0.5", *markers, "2"])).column("x") == [0.5, *[None] * len(markers), 2]
    assert convert(table(["red", "#REF!", ":"])).column("x") == ["red", None, ":"]


def test_a_few_western_letters_are_not_taken_for_polish(convert):
    prices = "item,price\n" + "".join(f"tea,£{pounds}.50\n" for pounds in range(1, 40))
    assert convert(prices.encode("cp1252")).column("price") == [pounds + 0.5 for pounds in range(1, 40)]
    assert convert("country,n\nEspaña,1\nFrance,2\nItalia,3\n".encode("cp1252")).column("country")[0] == "España"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1704412800", "-315619200", "0"], [1704412800, -315619200, 0]),
        (["1704412800999", "86400000", "-315619200000"], [1704412800, 86400, -315619200]),
        (["1704412800000000", "NA"], [1704412800, None]),
        (["1704412800999999999", "2024-01-31"], [1704412800, utc("2024-01-31")]),
        (["20240131", "20240131103005"], [utc("2024-01-31"), utc("2024-01-31") + 37805]),
    ],
)
def test_a_declared_date_may_be_a_number(convert, cells, values):
    assert convert(table(cells), **typed("date")).column("x") == values


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["1704412800000", "1704412900000", "1704412800"], "'1704412800' is not a Unix time in ms"),
        (["1704412800", "1704412900", "1704412800000"], "'1704412800000' is not a Unix time in s"),
        (["45322", "45323"], "'45322' is not a date"),
    ],
)
def test_a_number_on_another_scale_is_no_date(convert, cells, said):
    assert said in refusal(convert, table(cells), **typed("date"))


ROWS = 3200
EARLY_ROW = 103
LATE_ROW = 1660  # The sample has about 20 rows from each multiple of 100.


def outcome(convert, usual, unusual, row, settings):
    """The values of the first usual cell and of the unusual ones, or the refusal without its place."""
    cells = [usual[at % len(usual)] for at in range(ROWS)]
    cells[row : row + len(unusual)] = unusual
    text = "row,x\n" + "".join(f'{at + 1000},"{cell}"\n' for at, cell in enumerate(cells))
    try:
        values = convert(text, **settings).column("x")
    except RowmillError as error:
        return re.sub(r"^.*\.csv(, line [\d,]+)?: ", "", str(error))
    return [values[0], *values[row : row + len(unusual)]]


@pytest.mark.parametrize(
    ("usual", "unusual", "settings", "expected"),
    [
        (["12.50 ", "120.50 "], [" -   "], {}, [12.5, 0]),
        (["12.50 ", "120.50 "], [" -   "], typed("float"), [12.5, 0]),
        (["12.50", "120.50"], ["-"], {}, [12.5, None]),
        (["$12.50", "$120.50"], ["$ -"], {}, [12.5, 0]),
        (["3.1", "3.9"], ["3.10"], {}, ["3.1", "3.10"]),
        (["3.10", "3.11"], ["3.1"], {}, ["3.10", "3.1"]),
        (["3.5", "3.9", "3.10"], ["0.125"], {}, [3.5, 0.125]),
        (["38.9", "250.01"], ["038.9"], {}, "'038.9' could be codes"),
        (["510.125", "823.92"], ["004.678"], {}, "'004.678' could be codes"),
        (["18%", "12%"], ["0.18"], {}, "both '18%' and '0.18'"),
        (["0.18", "0.12"], ["18%"], {}, "both '18%' and '0.18'"),
        (["$5", "$6"], ["€7"], {}, "'€7' is not an integer in $"),
        (["5", "6"], ["$7"], {}, [5, 7]),
        (["950", "200"], ["1.5k"], {}, [950, 1500]),
        ([f"{hours}:30" for hours in range(38, 50)], ["1:23.5"], {}, [2310, 83.5]),
        (["27:15:00", "1:00:00.5"], ["38:30"], {}, "'38:30' could be hours"),
        (["10:00", "11:30"], ["25:00", "38:30"], {"duration": "h:mm"}, [36000, 90000, 138600]),
        (["Mar-05", "Mar-17"], ["Mar-85"], {}, [utc("2005-03-01"), utc("1985-03-01")]),
        (["31/01/85", "15/06/99"], ["31/01/55"], {}, "'31/01/55' could be in 1955"),
        (["1,2", "3"], ["0,5"], {}, [f32(1.2), 0.5]),
        (["1", "2"], ["1,2"], {}, "'1,2' could be a decimal"),
        (["1", "2"], ["a", "b", "c", "d"], {}, "'a' is not an integer"),
        (["1", "2"], list("abcdefghij"), {}, ["1", *"abcdefghij"]),
        (["1", "2"], ["oops"], {"exclude": ["x"]}, ["1", "oops"]),
        (["None"], ["5"], {}, [None, 5]),
        (["EU", "APAC", "EMEA"], ["Unknown", "NA"], {}, ["EU", "Unknown", "NA"]),
    ],
    ids=str,
)
def test_a_late_cell_counts_as_an_early_one_does(convert, monkeypatch, usual, unusual, settings, expected):
    monkeypatch.setattr(csv_table, "_SAMPLE_BYTES", 256)
    early = outcome(convert, usual, unusual, EARLY_ROW, settings)
    assert outcome(convert, usual, unusual, LATE_ROW, settings) == early
    if isinstance(expected, str):
        assert expected in early
    else:
        assert early == expected


@pytest.mark.parametrize("row", [EARLY_ROW, LATE_ROW])
def test_a_late_mark_and_a_late_dash_are_read_by_the_dialect(convert, monkeypatch, row):
    monkeypatch.setattr(csv_table, "_SAMPLE_BYTES", 256)
    lines = ["1000;7000\n"] * ROWS
    lines[row] = "1;1,250\n"
    assert convert("n;x\n" + "".join(lines), **typed("float")).column("x")[row] == 1.25
    lines = ["1, 7.00 \n", "2, 828.00 \n"] * (ROWS // 2)
    lines[row] = "3, -   \n"
    assert convert("n, x\n" + "".join(lines)).column("x")[row] == 0


def test_init_states_no_type_that_a_late_cell_may_change(monkeypatch, tmp_path):
    monkeypatch.setattr(csv_table, "_SAMPLE_BYTES", 256)
    rows = "".join(f"3.{at % 9},{at % 7 - 3.125}\n" for at in range(ROWS))
    rowmill_here("init", write(tmp_path / "data.csv", "x,y\n" + rows), "--label", "y", cwd=tmp_path)
    (config,) = tmp_path.glob("*.yaml")
    assert yaml.safe_load(config.read_text())["data"]["columns"] == {"y": "float"}


def test_plain_measurements_are_read_once(convert, monkeypatch):
    monkeypatch.setattr(csv_table, "_SAMPLE_BYTES", 256)
    evidence = []
    monkeypatch.setattr(csv_table.CsvTable, "reconsider", lambda _, cells: evidence.append(cells))
    numbers = np.random.default_rng(0).uniform(0, 100, ROWS).tolist()
    convert("a,b,c,d\n" + "".join(f"{x:.1f},{x:.2f},{round(x, 2)},{x - 50}\n" for x in numbers))
    assert evidence == [{}]
