"""Spans that disagree, and splits that roll, as the records of a converted window show them."""

import datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from rowmill.components.tables.csv import table as csv_table
from support import refusal, write


@pytest.fixture
def window(tmp_path, convert):
    def converted(*texts, **options):
        for at, text in enumerate(texts, 1):
            write(tmp_path / "in" / f"span-{at}.csv", text)
        return convert(tmp_path / "in", **{"window": "all", **options})

    return converted


def seconds(year, month, day):
    return int(datetime.datetime(year, month, day, tzinfo=datetime.timezone.utc).timestamp())


def test_integers_become_floats_if_another_span_has_those(window):
    done = window("a,b\n1,x\n2,y\n", "a,b\n2.5,x\n3,y\n", "a,b\n4,z\n5,x\n")
    assert done.features["a"] == "float" and [repr(one) for one in done.column("a")] == [
        "1.0",
        "2.0",
        "2.5",
        "3.0",
        "4.0",
        "5.0",
    ]
    assert "'a' is integer in span-1, span-3 and float in span-2, so it is float in the whole window." in done.notes


def test_a_column_may_be_empty_new_or_gone(window):
    done = window("a,b,old\n1,,7\n2,,8\n", "b,A,new\nx,3,u\ny,4,v\n")
    assert done.features == {"b": "bytes", "A": "int64", "new": "bytes", "old": "int64"}
    assert done.rows == [
        {"A": 1, "old": 7},
        {"A": 2, "old": 8},
        {"b": "x", "A": 3, "new": "u"},
        {"b": "y", "A": 4, "new": "v"},
    ]
    assert "'b' is empty in span-1." in done.notes and "'new' is new in span-2" in done.notes
    assert "warning: 'old' is not in span-2" in done.notes


def test_numbers_keep_their_spelling_when_another_span_makes_them_text(window):
    done = window("zip,n\n10.50,1\n20,2\n", "zip,n\nAB 1,3\nCD 2,4\n")
    assert done.column("zip") == ["10.50", "20", "AB 1", "CD 2"]
    assert "warning: 'zip' is float in span-1 and text in span-2, so it is text" in done.notes


@pytest.mark.parametrize(
    ("telling", "first"), [("13/04/2026", seconds(2026, 4, 3)), ("04/13/2026", seconds(2026, 3, 4))]
)
def test_one_span_tells_the_date_order_of_the_others(window, telling, first):
    done = window("day,n\n03/04/2026,1\n", "day,n\n05/05/2026,2\n", f"day,n\n{telling},3\n")
    assert done.column("day") == [first, seconds(2026, 5, 5), seconds(2026, 4, 13)]
    assert "In span-1, span-2, the dates of 'day' are read" in done.notes


def test_a_date_order_that_no_span_tells_is_refused(window):
    texts = "day,n\n03/04/2026,1\n", "day,n\n05/05/2026,2\n"
    assert "Set data.date_order to dmy or mdy" in refusal(window, *texts)
    assert window(*texts, date_order="mdy").column("day")[0] == seconds(2026, 3, 4)


def test_one_span_tells_the_decimal_mark_of_another(window):
    doubtful = "a\tb\n1,234\tx\n2,500\ty\n"
    assert "Set data.decimal" in refusal(window, doubtful, "a\tb\n1\tx\n2\ty\n")
    assert window(doubtful, "a\tb\n1,5\tx\n2,25\ty\n").column("a") == pytest.approx([1.234, 2.5, 1.5, 2.25])
    assert window(doubtful, "a\tb\n1,234,000\tx\n2\ty\n").column("a") == [1234, 2500, 1234000, 2]


def test_na_is_a_code_in_every_span_if_it_is_in_most(window):
    done = window("land,n\nDE,1\nNA,2\nUS,3\n", "land,n\nNA,4\n")
    assert done.column("land") == ["DE", "NA", "US", "NA"]


def test_spans_of_other_formats_settle_their_lists_and_keep_their_partitions(convert, tmp_path):
    for day, cells in ((1, [[1, 2], [3, 4]]), (2, [[0.5], [1.5, 2.5, 3.5]]), (3, [[5], [6, 7]])):
        (folder := tmp_path / "in" / f"dt=2026-03-0{day}").mkdir(parents=True)
        parquet.write_table(pa.table({"sizes": cells, "n": [day, day / 2 if day == 2 else day]}), folder / "a.parquet")
    done = convert(tmp_path / "in", window="all")
    assert done.features["sizes"] == "float" and done.column("sizes") == [
        [1, 2],
        [3, 4],
        0.5,
        [1.5, 2.5, 3.5],
        5,
        [6, 7],
    ]
    assert done.column("n") == [1, 1, 2, 1, 3, 3] and done.column("dt")[::2] == [
        seconds(2026, 3, day) for day in (1, 2, 3)
    ]


def test_a_named_column_must_be_in_some_span(window):
    texts = "a,y\n1,2\n", "a,leak,zip\n3,4,5\n"
    done = window(*texts, drop="leak", columns={"zip": "text"}, label="y")
    assert done.rows == [{"a": 1, "y": 2}, {"a": 3, "zip": "5"}]
    assert "data.drop: there is no column 'laek'. Did you mean 'leak'?" in refusal(window, *texts, drop="laek")


def test_a_span_with_no_rows_is_reported(window):
    done = window("a,b\n1,2\n", "a,b\n", "", "a,b\n1,3\n")
    assert done.column("a") == [1, 1]
    for warning in ("span-2 has no rows.", "span-3 has no rows."):
        assert f"warning: {warning}" in done.notes


def test_every_spans_bad_rows_are_in_one_rejects_file(window):
    done = window("a,b\n1,2\n3\n", "a,b\n4\n5,6\n", max_bad_rows=1)
    with open(done.report["paths"]["rejects"]) as rejects:
        assert [line.split(",")[0].rpartition("/")[2] for line in rejects] == ["file", "span-1.csv", "span-2.csv"]
    assert done.report["rejected_rows"] == 2 and done.report["rows"] == 2


def days(first, last, keys=1):
    rows = (f"2026-03-{day:02d},k{key},{day}\n" for day in range(first, last + 1) for key in range(keys))
    return "day,key,n\n" + "".join(rows)


def by_split(done, column="n"):
    return {name: [row[column] for row in done.split(name)] for name in done.report["splits"]}


def test_a_rows_split_is_the_same_in_a_window_as_in_the_whole_folder(window, convert, tmp_path):
    done = window(days(1, 9, 9), days(10, 19, 9), split={}, compression="gzip")
    whole = convert(tmp_path / "in", split={})
    assert all(done.split(name) == whole.split(name) for name in ("train", "eval", "test"))


def test_a_time_split_rolls_with_the_window(window):
    split = {"time": "day", "eval_last": "3d", "test_last": "2d"}
    done = window(days(1, 4), days(5, 8), days(9, 9), split=split)
    assert by_split(done) == {"train": [1, 2, 3, 4], "eval": [5, 6, 7], "test": [8, 9]}
    assert (
        "The newest 'day' is 2026-03-09, so eval begins after 2026-03-04 and test begins after 2026-03-07."
        in done.notes
    )
    assert by_split(window(split=split, until=2)) == {"train": [1, 2, 3], "eval": [4, 5, 6], "test": [7, 8]}
    assert by_split(window(split={"time": "day", "test_from": "2026-03-06"}))["test"] == [6, 7, 8, 9]


def test_a_time_split_rolls_without_a_window_too(convert):
    assert by_split(convert(days(1, 9), split={"time": "day", "test_last": "1w"})) == {
        "train": [1, 2],
        "test": [*range(3, 10)],
    }
    assert by_split(convert(days(1, 9), split={"time": "n", "eval_last": 2, "test_from": 9}))["eval"] == [7, 8]
    assert "should be a plain number" in refusal(convert, days(1, 9), split={"time": "n", "test_last": "2d"})
    assert "should be a length like 14d" in refusal(convert, days(1, 9), split={"time": "day", "test_last": 2})
    assert "The train split is empty" in refusal(convert, days(1, 9), split={"time": "day", "test_last": "2w"})


def test_a_late_cell_that_changes_a_type_does_not_undo_a_rolling_split(convert, monkeypatch):
    monkeypatch.setattr(csv_table, "_SAMPLE_BYTES", 256)
    text = "day,n\n" + "".join(f"{day},{2.5 if day == 1234 else 1}\n" for day in range(1000, 3000))
    done = convert(text, split={"time": "day", "test_last": 2})
    assert "later rows made it float" in done.notes
    assert by_split(done, "day") == {"train": list(range(1000, 2998)), "test": [2998, 2999]}


@pytest.mark.parametrize("has_window", [False, True])
def test_with_time_and_key_the_splits_share_neither(window, convert, has_window):
    split = {"time": "day", "key": "key", "eval_last": "2d", "test_last": "2d"}
    done = window(days(1, 6, 60), days(7, 9, 60), split=split) if has_window else convert(days(1, 9, 60), split=split)
    assert {name: set(own) for name, own in by_split(done).items()} == {
        "train": {1, 2, 3, 4, 5},
        "eval": {6, 7},
        "test": {8, 9},
    }
    keys = [set(own) for own in by_split(done, "key").values()]
    assert sum(map(len, keys)) == len(set().union(*keys)) == 60
    assert f"warning: Left out {540 - done.report['rows']} rows, whose key" in done.notes


def test_a_split_with_no_period_of_its_own_takes_its_keys_from_that_of_train(convert):
    found = by_split(convert(days(1, 4, 60), split={"time": "day", "key": "key", "test_last": "1d"}))
    assert {name: set(own) for name, own in found.items()} == {"train": {1, 2, 3}, "eval": {1, 2, 3}, "test": {4}}


def test_a_mistyped_date_that_takes_over_a_rolling_split_is_traced_to_its_span(window):
    days = ["at,x\n" + f"2026-03-0{day},1\n" * 50 for day in (1, 2, 3)]
    days[1] += "2027-03-02,1\n"
    said = refusal(window, *days, split={"time": "at", "test_last": "1d"})
    assert "The test split has only 1 row, as the newest 'at' lies far after the others. It is in span span-2." in said


def test_a_span_with_no_times_goes_to_train_if_undated_rows_do(window):
    options = {"split": {"time": "day", "test_last": "1d", "undated": "train"}, "columns": {"day": "date"}}
    done = window("day,n\n,1\n,2\n", "day,n\n2026-03-01,3\n2026-03-02,4\n", **options)
    assert by_split(done) == {"train": [1, 2, 3], "test": [4]}
    assert "'day' is empty in every span" in refusal(window, "day,n\n,1\n", "day,n\n,2\n", **options)


def test_a_time_column_that_is_packed_is_refused(window):
    options = {"split": {"time": "t", "test_from": "2"}, "pack": {"v": {"columns": ["t", "x"]}}}
    assert "data.pack takes 't'" in refusal(window, "t,x\n1,1\n", "t,x\n2,1\n", **options)


def test_a_span_that_repeats_another_is_refused(window):
    assert "span-3 has the same bytes as span-1" in refusal(window, "a\n1\n", "a\n2\n", "a\n1\n")


def test_spans_in_different_currencies_are_refused(window):
    assert "'a' is in $ in span-1 and in € in span-2" in refusal(window, "a,b\n$1,x\n$2,y\n", "a,b\n€3,x\n€4,y\n")
