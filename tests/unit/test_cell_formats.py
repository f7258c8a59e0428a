"""Numbers and dates in their rarer spellings, and the text that only looks like them."""

import datetime
import itertools

import numpy as np
import pyarrow as pa
import pytest

from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.preprocessing.type_hints import type_hint
from rowmill.components.records.features import ColumnFormat, Feature
from rowmill.components.records.rows import Rows, Slots
from rowmill.components.transform.fitting.sample import TrainingSample
from support import refusal


def table(cells):
    return "row,x\n" + "".join(f'{at},"{cell}"\n' for at, cell in enumerate(cells))


def utc(text):
    return int(datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.timezone.utc).timestamp())


JANUARY, FEBRUARY, OCTOBER, NOVEMBER = (utc(f"2019-{month:02}-01") for month in (1, 2, 10, 11))
DAY = utc("2024-01-31")


@pytest.mark.parametrize(
    ("cells", "values", "said"),
    [
        ([" 7.50 ", " -   ", " 1,200.00 ", " (3.00)", ""], [7.5, 0, 1200, -3, None], "a spreadsheet's 0"),
        ([" 7 ", " - ", " 1,200 "], [7, 0, 1200], "a spreadsheet's 0"),
        ([" $7.50 ", " $-   ", " $ (2.00)"], [7.5, 0, -2], "in $"),
        ([" 7,50 € ", " -   € "], [7.5, 0], "in €"),
        (["7.5", "-", "12.5"], [7.5, None, 12.5], ""),
        ([" 7.5  ", " -    ", " 12.5 "], [7.5, None, 12.5], ""),
        (["170.0K", "1.5M", "2B", "950", "NA"], [170e3, 1.5e6, 2e9, 950, None], "thousands, millions"),
        (["$1.5m", "-$20k", "$3 bn"], [1.5e6, -2e4, 3e9], "in $"),
        (["1,5 Mio. €", "20,25 Tsd. €"], [1.5e6, 20250], "in €"),
        (["3.5 s", "4.5 ", "5.5 d", ": ", "6.5 bp"], [3.5, 4.5, 5.5, None, 6.5], "flags as in '3.5 s' are dropped"),
        (["1 ", "2 ", "3 ", "4 b"], [1, 2, 3, 4], "flags as in '4 b'"),
        (["12K", "170K"], [12e3, 170e3], "thousands"),
        (["12 kg", "7.5kg", "-3 kg", "?"], [12, 7.5, -3, None], "the unit of cells like '12 kg' is dropped"),
        (["1.5m", "2.25m"], [1.5, 2.25], "in m"),
        (["293.5 K", "300 K"], [293.5, 300], "in K"),
        (["1 day", "12 days", "1,200 days"], [1, 12, 1200], "is dropped"),
        (["21,5 °C", "-3,25 °C"], [21.5, -3.25], "in °C"),
        (["80 km/h", "95 km/h"], [80, 95], "in km/h"),
        (["900 sq ft", "1,200 sq ft"], [900, 1200], "in sq ft"),
        (["1.5k", "200", "300", "400"], [1500, 200, 300, 400], "thousands"),
        (["2h30", "1h15"], [9000, 4500], "in seconds"),
        (["2024/1/31(水)"], [DAY], "date: x"),
        (["45 m²", "120 m²"], [45, 120], "in m²"),
        (["USD 12.50", "USD -3"], [12.5, -3], "in USD"),
        (["45 min", "90 min"], [45, 90], "in min"),
        (["-1:30:00", "2:00:00", "1:00:00", "0:15:00"], [-5400, 7200, 3600, 900], "in seconds"),
        (["-1 day, 22:30:00", "-1 days +23:45:00", "-1 days -01:00:00"], [-5400, -900, -90000], "in seconds"),
        (["-1h 30m", "-1h -30m", "−0:15:00", "-2h30"], [-5400, -5400, -900, -9000], "in seconds"),
        (["-PT1H30M", "PT-1H-30M", "P-1DT22H30M0S"], [-5400] * 3, "in seconds"),
        (["59:30", "1:02:03", "-0:05"], [3570, 3723, -5], "data.duration"),
        (["1:23.5", "58.25", "1:02.25"], [83.5, 58.25, 62.25], "in seconds"),
        (["27:15:00", "100:00:01", "1:00:00"], [98100, 360001, 3600], "in seconds"),
        (["1h 30m", "45 min", "2 hours, 5 seconds", "1.5h"], [5400, 2700, 7205, 5400], "in seconds"),
        (["PT1H30M", "P1DT2S"], [5400, 86402], "in seconds"),
        (["0 days 01:02:03", "2 days, 0:00:01"], [3723, 172801], "in seconds"),
        *(
            ([first, second], [JANUARY, NOVEMBER], "first day of that month")
            for first, second in [
                ("2019-01", "2019-11"),
                ("2019/1", "2019/11"),
                ("2019M01", "2019M11"),
                ("01/2019", "11/2019"),
                ("Jan 2019", "November 2019"),
                ("2019 Jan", "2019-Nov"),
                ("2019年1月", "2019년 11월"),
            ]
        ),
        (["2019.01", "2019.11", "2019.1", "2019.02"], [JANUARY, NOVEMBER, OCTOBER, FEBRUARY], "date: x"),
        (["01.2019", "11.2019", "10.2019", "02.2019"], [JANUARY, NOVEMBER, OCTOBER, FEBRUARY], "date: x"),
        (["１２３．５", "7", "8", "9.5"], [123.5, 7, 8, 9.5], ""),
        (["1:23,5", "58,25", "1:02,25"], [83.5, 58.25, 62.25], "in seconds"),
        (["Dec-18", "Jan-19", "Feb-19"], [utc("2018-12-01"), JANUARY, FEBRUARY], "first day of that month"),
        (["Mar-85", "Jan-19"], [utc("1985-03-01"), JANUARY], "first day of that month"),
        (["2024年1月31日", "2024년 1월 31일 (수)"], [DAY, DAY], "date: x"),
        (["2024年01月31日 9時5分7秒", "2024年1月31日 10時30分"], [DAY + 32707, DAY + 37800], "date: x"),
        (["2024. 1. 31.", "2024.01.31.", "2024. 1. 31 오후 1:00:05"], [DAY, DAY, DAY + 46805], "date: x"),
        (["31.01.2024.", "31. 1. 2024. 10:30"], [DAY, DAY + 37800], "date (day first)"),
        (["Jan. 31, 2024, 1:30 p.m.", "Jan. 31, 2024, 1:30 a.m."], [DAY + 48600, DAY + 5400], "date: x"),
        (["1:30 p.m.", "1:30 a.m."], [48600, 5400], "time: x"),
    ],
)
def test_a_form_is_read_and_shown(convert, cells, values, said):
    done = convert(table(cells))
    assert done.column("x") == values and said in done.notes


@pytest.mark.parametrize(
    "cells",
    [
        ["12A", "14A", "3A"],
        ["12B", "14", "3B"],
        ["12K", "14C", "3F"],
        ["4K", "8K", "4K", "4K"],
        ["36 months", "60 months"] * 2,
        ["4th", "5th", "6th"],
        ["1st", "2nd", "3rd"],
        ["1980s", "1990s", "2000s"],
        ["2009-10", "2010-11", "2011-12"],
        ["12 Main St", "7 Elm St"],
        ["2:1", "3:0"],
        ["A12", "A13", "A14"],
        ["007kg", "008kg"],
        ["1000-01", "1000-02"],
    ],
    ids=lambda cells: cells[0],
)
def test_codes_and_categories_stay_text(convert, cells):
    done = convert(table(cells))
    assert done.column("x") == cells


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["1", "2", "3", "4 kg"], "'4 kg' is not an integer"),
        (["1 kg", "2 kg", "3 kg", "heavy"], "'heavy' is not an integer in kg"),
        (["2024-01-01", "2024-01-02", "2024-01-03", "2024-01"], "'2024-01' is not a date"),
        (["2019-01", "2019-02", "2019-03", "2019-13"], "'2019-13' is not a month"),
        (["10:00", "11:00", "12:00", "25:00"], "'25:00' is not a time of day"),
    ],
)
def test_one_odd_cell_is_a_fault(convert, cells, said):
    assert said in refusal(convert, table(cells))


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["24:13", "30:00"], {"duration": "h:mm"}, [87180, 108000]),
        (["24:13", "30:00"], {"duration": "m:ss"}, [1453, 1800]),
        (["1:23.5", "0:02,0"], {"decimal": ","}, [83.5, 2]),
        (["4:13", "3:00"], {"columns": {"x": {"duration": "m:ss"}}}, [253, 180]),
        (["36 months", "60 months"] * 2, {"columns": {"x": "integer"}}, [36, 60] * 2),
        (["1.5K", "2K"], {"columns": {"x": "float"}}, [1500, 2000]),
        (["2019-01"], {"columns": {"x": "date"}}, [JANUARY]),
        (["2019-01"], {"columns": {"x": "text"}}, ["2019-01"]),
        ([" 7.50 ", " -   "], {"missing": ["-"]}, [7.5, None]),
        (["1 kg", "2 kg", "-1 kg"], {"missing": ["-1 kg"]}, [1, 2, None]),
        (["14/03/55", "14/03/05"], {"latest_year": 2020}, [utc("1955-03-14"), utc("2005-03-14")]),
        (["14-Mar-55"], {"columns": {"x": {"latest_year": 1999}}}, [utc("1955-03-14")]),
    ],
)
def test_settings_decide_and_leave_nothing_to_warn_of(convert, cells, options, values):
    done = convert(table(cells), **options)
    assert done.column("x") == values and "warning" not in done.notes


def test_padding_that_the_dialect_takes_off_still_shows_a_zero(convert):
    assert convert("n, x\n1, 7.00 \n2, -   \n3, 828.00 \n").column("x") == [7, 0, 828]
    assert convert("n | x | y\n1 | 7 | a\n2 | - | b\n3 | 828 | c\n").column("x") == [7, None, 828]
    assert convert("n , x , y\n1 , 7 , a\n2 , - , b\n3 , 828 , c\n").column("x") == [7, None, 828]


def test_a_table_of_forms_alone_has_its_header_and_totals_found(convert):
    body = "2019-01,5 kg\n2019-11,6.5 kg\n"
    assert convert(body).column("col1") == [5, 6.5]
    assert convert(f"month,mass\n{body}Total,11.5 kg\n").column("month") == [JANUARY, NOVEMBER]


def test_a_form_is_read_in_every_chunk(convert):
    text = "x,y\n" + "".join(f"{at}.5K,{at} kg\n" for at in range(50))
    done = convert(text, chunk_bytes=40, shards=3)
    assert done.rows == [{"x": at * 1000 + 500, "y": at} for at in range(50)]


def test_items_between_commas_that_change_places_are_lists():
    cells = [", ".join(items) for items in itertools.permutations(["red", "green", "blue", "black"], 3)]
    assert type_hint(cells).startswith("lists")


def test_a_stored_column_reads_back_whole():
    columns = [ColumnFormat("a", "float"), ColumnFormat("b", "date", form="months", latest_year=2020)]
    assert (
        ExamplesMetadata.parse(ExamplesMetadata(features=[], splits={}, spellings=columns).text()).spellings == columns
    )


@pytest.mark.parametrize(
    ("spelling", "kind"),
    [
        *((spelling, "numbers") for spelling in ("<{}", "{} fl oz", "{0}-{0}5", "5'{}\"", "about {}", "{}/100")),
        *((spelling, "dates") for spelling in ("{} janvier 2020", "2020-W{}", "2020-01-{} 10h", "20200131T10{}")),
        *((spelling, "lists") for spelling in ("[{}, 2]", "{};7;8", "red|green|tag{}", "a, b, c{}")),
        ("tools|saw {}", ""),
        *((spelling, "") for spelling in ("A{}", "000{}", "123-45-67{}", "555-01{}", "Smith{0}, Ann{0}", "9f{}c2e1a7")),
    ],
)
def test_what_text_nearly_is(spelling, kind):
    assert type_hint([spelling.format(at) for at in range(10, 30)]).partition(" ")[0].rstrip(",") == kind


@pytest.mark.parametrize(("spelling", "why"), [("<{}", "numbers with"), ("[{}]", "lists"), ("A{}", "an id")])
def test_a_column_is_left_out_for_what_it_is(spelling, why):
    cells, nothing = pa.array([spelling.format(at).encode() for at in range(40)]), np.empty((0, 40))
    feature = Feature("x", "text")
    rows = Rows(nothing, nothing, nothing, cells, np.ones((1, 40), bool))
    assert TrainingSample(rows, Slots([feature]), [], 40).why_uninformative(feature).startswith(why)


@pytest.mark.parametrize(
    ("spelling", "kind"),
    [
        *((one, "numbers") for one in ("US$1{}.15", "R1{}.15", "zł1{},15", ".1{}s")),
        *((one, "dates") for one in ("2019_03_{}", "201903{}-1230", "{}Jan2019:10:00")),
        *((one, "") for one in ("R1{}", "AB-1{}")),
    ],
)
def test_rarer_spellings_are_not_called_ids(spelling, kind):
    assert type_hint([spelling.format(at) for at in range(10, 29)]).partition(" ")[0] == kind
