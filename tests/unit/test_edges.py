"""The body is found first, and then the header, details, totals, notes and comments around it."""

import re

import pytest

from support import public_file, refusal

DAYS = "".join(f"2024-01-{day:02},{day}.5,{day * 7 % 11}\n" for day in range(1, 21))
TOWNS = "".join(f"town {letter},{number}.5,{number * 7 % 11}\n" for number, letter in enumerate("abcdefghijkl", 1))
PAIRS = "".join(f"2024-01-{day:02},{day}.5\n" for day in range(1, 21))
WORDS = "Ann,Oslo,cook,day\nBo,Rome,smith,night\nCy,Oslo,cook,day\n"
QUARTERS = "".join(f"{year}{part},{year % 7}.1\n" for part in ("", " Q1", " Q2") for year in range(2010, 2016))
SERIES_DETAILS = "Series,X1\nPrefix,\nUnit,%\nReleased,15-05-2024\nNext release,19 June 2024\nImportant notes,\n"


def shape(done):
    return ",".join(done.features), len(done.rows)


@pytest.mark.parametrize(
    ("name", "columns", "rows", "said"),
    [
        ("sources/details-above-years", "Port,Code,2021,2022,2023,2024", 5, "skipped 2 rows above"),
        ("sources/notes-in-table", "Group,Spring,Summer,Autumn", 4, "skipped 4 rows below"),
        ("defaults/total_row", "company,revenue", 3, ""),
    ],
)
def test_the_shared_cases(convert, name, columns, rows, said):
    done = convert(public_file(f"../cases/{name}.csv"))
    assert shape(done) == (columns, rows)
    assert said in done.notes and "warning" not in done.notes


def test_order_numbers_with_a_hash_are_rows(convert):
    done = convert(public_file("../cases/defaults/hash_rows.csv"), columns={"order": "text"})
    assert done.column("order")[2:4] == ["1002", "#1003"] and len(done.rows) == 200
    rejected = convert(public_file("../cases/defaults/hash_rows.csv"), max_bad_rows=200)
    assert rejected.report["rows"] + rejected.report["rejected_rows"] == 200


def test_markup_is_no_table(convert):
    assert "is an HTML or XML file" in refusal(convert, public_file("../cases/sources/one-text-column.xls"))
    assert "is an HTML or XML file" in refusal(convert, '<rows>\n <row a="1, 2"/>\n <row a="3, 4"/>\n</rows>\n')
    assert shape(convert("<TICKER>,<CLOSE>\nA,1\nB,2\n")) == ("<TICKER>,<CLOSE>", 2)
    assert shape(convert("<p>Hi</p>,1\n<b>Ho</b>,0\n")) == ("col0,col1", 2)


def test_control_a_is_a_separator(convert):
    assert convert("1\x01a, b\x012.5\n2\x01c, d\x01\\N\n").rows == [
        {"col0": 1, "col1": "a, b", "col2": 2.5},
        {"col0": 2, "col1": "c, d"},
    ]


def test_a_note_does_not_turn_tabs_into_spaces(convert):
    assert shape(convert("the day\tthe rain\n" + PAIRS.replace(",", "\t") + "* provisional\n")) == (
        "the day,the rain",
        20,
    )


ABOVE_AND_BELOW_THE_HEADER = {
    "many lines of text": ("A line of text\n" * 30 + "day,rain,wind\n" + DAYS, "day,rain,wind", 20),
    "600 comments": ("# a, b\n" * 600 + "day,rain,wind\n" + DAYS, "day,rain,wind", 20),
    "a small table of details": ("lat,lon,zone\n52.5,13.4,UTC\n\nday,rain,wind\n" + DAYS, "day,rain,wind", 20),
    "a detail that looks like a row": ("Year,2024\n\nname,count\na,1\nb,2\nc,3\nd,5\n", "name,count", 4),
    "keys with colons": ("Station:,Aldby\nHeight:,12\nday,rain\n" + PAIRS, "day,rain", 20),
    "a balance": ("Account,,\nBalance,12.50,\nday,amount,fee\n" + DAYS, "day,amount,fee", 20),
    "a logger": ("TOA5,Mast,1031\nday,rain,wind\nTS,mm,m/s\n,Tot,Avg\n" + DAYS, "day,rain,wind", 20),
    "details below": ("Title,Prices\n" + SERIES_DETAILS + QUARTERS, "Title,Prices", 18),
    "units with a label": ("town,rain,wind\nUnit,mm,km/h\n" + TOWNS, "town,rain,wind", 12),
    "one unit for all": ("town,rain,snow\n,mm,mm\n" + TOWNS, "town,rain,snow", 12),
    "years over units": ("Rain\ntown,2022,2023\n,mm,mm\n" + TOWNS, "town,2022,2023", 12),
    "one year": ("Rain\n\ntown,2023\na,1.5\nb,2.5\n", "town,2023", 2),
    "a projection": (
        "town,2020,2030,2040,2050,2100\na,1.5,2,3,4,5\nb,2.5,3,4,5,7\n",
        "town,2020,2030,2040,2050,2100",
        2,
    ),
    "days": ("Rain,,\nAs of,today,\ntown,1/22/20,1/23/20\n" + TOWNS, "town,1/22/20,1/23/20", 12),
    "quarters": ("town,2023 Q1,2023 Q2\n" + TOWNS, "town,2023 Q1,2023 Q2", 12),
    "wavelengths": ("leaf,400,410,420,430\na,.1,.2,.3,.2\nb,.3,.1,.2,.5\n", "leaf,400,410,420,430", 2),
    "groups": (
        "Store,2023,,2024,\n,Units,Sum,Units,Sum\na,1,2.5,3,4.5\nb,2,3.5,4,5.5\n",
        "Store,2023 - Units,2023 - Sum,2024 - Units,2024 - Sum",
        2,
    ),
    "repeated groups": ("id,A,A,B,B\nid,x,y,x,y\na,1,2,3,4\nb,2,3,4,7\n", "id,A - x,A - y,B - x,B - y", 2),
    "a name for the rows": ("TIME,2022,2023\nGEO (Labels),,\n" + TOWNS, "GEO (Labels),2022,2023", 12),
    "years named as such": ("Year,2022,2023\ntown,,\n" + TOWNS, "town,2022,2023", 12),
    "a named index": (",A,A,B,B\n,x,y,x,y\nid,,,,\na,1,2,3,4\nb,2,3,4,7\n", "id,A - x,A - y,B - x,B - y", 2),
    "no values in the first row": ("town,2022,2023\nnew town,,\n" + TOWNS, "town,2022,2023", 13),
    "a rule": ("day,rain,wind\n---,----,----\n" + DAYS, "day,rain,wind", 20),
    "an instrument's settings": ("Model,X4\nScale,0.001\nLength,20\nday,rain\n" + PAIRS, "day,rain", 20),
    "no name for the days": ("Table 1,\nNorth,\n,rain\n,mm\n" + PAIRS, "col0,rain", 20),
    "years under groups": (
        "id,M,M,F,F\n,2020,2021,2020,2021\na,1,2,3,5\nb,2,3,4,7\n",
        "id,M - 2020,M - 2021,F - 2020,F - 2021",
        2,
    ),
    "a first row that counts up": (",a,b,c\n0,1,2,3\n1,0.5,0.2,7\n2,0.1,0.3,4\n", "col0,a,b,c", 3),
    "all text": ("By,Ann,,\nFor,Bo,,\nname,city,job,shift\n" + WORDS, "name,city,job,shift", 3),
    "a marker in the first row": ("a,ill\nb,1\nc,2\nd,ill\ne,3\nf,4\ng,5\n", "col0,col1", 7),
    "a sparse first row": ("town,rain,wind\nnew town,,\n" + TOWNS, "town,rain,wind", 13),
    "flagged values": ("town,rain,wind\nx,<0.5,<1\n" + TOWNS, "town,rain,wind", 13),
}


@pytest.mark.parametrize("kind", ABOVE_AND_BELOW_THE_HEADER)
def test_the_header_is_found_from_the_body(convert, kind):
    text, columns, rows = ABOVE_AND_BELOW_THE_HEADER[kind]
    done = convert(text, max_bad_rows=2 * (kind in ("flagged values", "a marker in the first row")))
    assert ",".join(done.features) == columns
    assert len(done.rows) + done.report["rejected_rows"] == rows


@pytest.mark.parametrize(
    ("footer", "kept"),
    [
        ("\nFootnotes:,,\n1,Rain is rounded.,\n2,Wind is a daily mean.,\n", 0),
        ('1,"Rain is rounded to a half."\n', 0),
        ("Notes,,\n1,Provisional,\n2,Estimated,\n", 0),
        ("\n[1],Provisional,\n[2],Estimated,\n", 0),
        ("(1) Provisional,,\n", 0),
        ("Some,,\n,words,\n,,below\n", 0),
        ("\nData from the town office,,\nLast updated,2024-02-01,\n", 0),
        ("Total,84.0,62\n\nSource: a gauge\n", 0),
        (",84.0,62\n", 0),
        ("Total,3.5,4\n", 1),
        ("All towns total,84.0,62\n", 0),
        ("Total Wine,3.5,4\n", 1),
        ("Total Wine,,\n", 1),
        ("Source Energy,,\n", 1),
        ("\nnew town,1.5,2\n", 1),
    ],
)
def test_totals_and_notes_are_told_from_rows(convert, footer, kept):
    done = convert("town,rain,wind\n" + TOWNS + footer)
    assert shape(done) == ("town,rain,wind", 12 + kept) and "warning" not in done.notes


@pytest.mark.parametrize(("total", "rows"), [("1.999.000,00", 2000), ("12,50", 2001)])
def test_a_long_tables_total_is_told_by_its_last_rows(convert, total, rows):
    text = "firm;sales\n" + "".join(f"firm {number};{number},00\n" for number in range(2000))
    assert len(convert(f"{text}Total;{total}\n").rows) == rows


def test_labelled_texts_are_no_footnotes(convert):
    reviews = "".join(f"{number % 2},this was film {number}\n" for number in range(30))
    assert len(convert("label,text\n" + reviews + "\n1,a very good one\n0,not a good one\n").rows) == 32
    messages = "".join(f"see you at gate {gate},ham\n" for gate in "abcdef")
    assert len(convert("text,label\n" + messages + "Note: call me back,ham\n").rows) == 7


def test_numbered_footnotes_below_numbered_rows(convert):
    text = "id,remark\n" + "".join(f"{number},fine\n" for number in range(30))
    assert len(convert(text + "\nNotes:\n1,Only the north is counted.\n2,As of last May.\n").rows) == 30


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("Station,Aldby\nday,rain\n" + PAIRS, "day,rain", 20),
        ("Rows,4\nname,count\na,1\nb,2\nc,3\nd,5\n", "name,count", 4),
        ("id,17,33\n1,2,3\n4,5,7\n9,1,1\n", "id,17,33", 3),
        ("town,2023\na,15\nb,27\n", "town,2023", 2),
        ("1850,2000\n15,27\n31,12\n", "1850,2000", 2),
        ("town,rain,wind\nname,mm,knots\n" + TOWNS, "town,rain,wind", 12),
        ("day,north,south\nLatitude,52.1,48.3\nHeight,12,340\n" + DAYS, "day,north,south", 20),
        ("# By Ann, Bo, Cy, Di\nname,city,job,shift\n" + WORDS, "name,city,job,shift", 3),
        ("day,amount,fee\n" + DAYS + "Closing balance,220.0,\n", "day,amount,fee", 20),
        ("town,rain,wind\n" + TOWNS + "Total,90.0,70\n", "town,rain,wind", 12),
        ("town,rain,wind\n" + TOWNS + "Some,,\nmore,words,\n", "town,rain,wind", 12),
        ("name,count\na,1\nb,2\nc,4\nd,7\n\nGenerated,2024-02-01\nRows,4\n", "name,count", 4),
        ("town,rain,wind\n" + TOWNS + "Total,7.0,\n", "town,rain,wind", 12),
        ("town,rain,wind\n" + TOWNS + "Mean,7.0,5.2\n", "town,rain,wind", 12),
        ("town,rain,wind\n" + TOWNS + "\nProvisional,,\n", "town,rain,wind", 12),
        ("town,rain,wind\n" + TOWNS + "\nBy region\nnorth,1.5\nsouth,2.5,3,4\n", "town,rain,wind", 12),
    ],
)
def test_an_ambiguity_is_refused_and_its_first_remedy_gives_the_table(convert, text, columns, rows):
    message = refusal(convert, text)
    key, value = re.search(r"data\.csv, line \d+: .* If so, set data\.(\w+) to '?([^.']+)", message).groups()
    assert "max_bad_rows" not in message
    assert shape(convert(text, **{key: value})) == (columns, rows)


def test_the_second_remedy_keeps_the_rows(convert):
    assert convert("1850,2000\n15,27\n31,12\n", header=False).column("col0") == [1850, 15, 31]
    assert len(convert("town,rain,wind\n" + TOWNS + "Total,90.0,70\n", skip_footer=0).rows) == 13
    assert "If not, set it to 0" in refusal(convert, "new town,,\n" + TOWNS)
    assert len(convert("new town,,\n" + TOWNS, skip_lines=0).rows) == 13


def test_an_earlier_table_is_not_dropped_as_a_title(convert):
    assert "may be no part of the table below" in refusal(convert, "a,b\n" + "1,2\n3,4\n" * 3 + "\nd,x,y\n" + DAYS)


@pytest.mark.parametrize("place", [0, 1500, 3000])
@pytest.mark.parametrize(
    ("line", "added"), [("# a remark", 0), ("# by a, b, c", 0), ("# a remark,,", 0), ("#7,1.5,2", 1), ("# 7,1.5,2", 1)]
)
def test_a_comment_is_one_wherever_it_lies(convert, line, added, place):
    lines = [f"{'item ' * 40}{number},{number}.5,2\n" for number in range(3000)]
    lines.insert(place, line + "\n")
    assert convert("name,x,y\n" + "".join(lines)).report["rows"] == 3000 + added
