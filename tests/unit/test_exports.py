"""What other systems export: wrapped and quoted JSON, Spark's vectors, and pandas' Periods."""

import datetime
import json

import pandas
import pyarrow as pa
import pytest
from typed import read, write_arrow, write_lines, write_parquet

from rowmill.components.records.features import ColumnFormat, Feature
from rowmill.components.tables.arrow import json_lines, table
from rowmill.components.tables.arrow.periods import period_starts
from rowmill.components.tables.frames import ArrowFrame
from rowmill.components.tables.table import TableNeeds
from support import refusal

VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.fixture(params=[1 << 21, 40], ids=["one piece", "many pieces"])
def pieces(request, monkeypatch):
    monkeypatch.setattr(json_lines, "PIECE_BYTES", request.param)


def seconds(dates):
    return [date and (date - datetime.datetime(1970, 1, 1)).total_seconds() for date in dates]


def column(tmp_path, cells, **options):
    """Strings beside a column of floats, as JSON Lines."""
    rows = [{"x": cell, "score": 0.5} for cell in cells]
    return read(write_lines(tmp_path / "rows", rows), **options).columns["x"]


def test_mongo_s_dates_and_long_integers_stay_in_their_columns(tmp_path, pieces):
    births = ["1984-03-05T00:00:00Z", {"$numberLong": "-315619200000"}, "1990-07-01T00:00:00.25Z", -86_400_000]
    visits = [12, {"$numberLong": "5000000000"}, {"$numberInt": "7"}, 3]
    ids = [f"65a{row:021}" for row in range(4)]
    rows = [
        {"_id": {"$oid": oid}, "born": {"$date": born}, "visits": count}
        for oid, born, count in zip(ids, births, visits, strict=True)
    ]
    columns = read(write_lines(tmp_path / "rows", rows)).columns
    assert list(columns) == ["_id", "born", "visits"]
    assert (columns["_id"], columns["visits"]) == (ids, [12, 5_000_000_000, 7, 3])
    assert seconds(columns["born"]) == [447292800, -315619200, 646790400, -86400]


def test_mongo_s_other_wrappers(tmp_path):
    row = {
        "price": {"$numberDecimal": "9.90"},
        "user": {"rate": {"$numberDouble": "-Infinity"}, "zip": "101"},
        "sizes": [{"$numberInt": "1"}],
        "blob": {"$binary": {"base64": "AQI=", "subType": "00"}},
        "seen": {"$timestamp": {"t": 86400, "i": 1}},
        "never": {"$date": {"$numberLong": str(2**63 - 1)}},
        "gone": {"$undefined": True},
        "quote": '{"$numberInt": "1"}',
    }
    bad_line = '{"price": {"$numberInt": "1"}'
    result = read(write_lines(tmp_path / "rows", [row, bad_line]))
    assert {name: values[0] for name, values in result.columns.items()} == {
        **{"price": 9.9, "user.rate": float("-inf"), "user.zip": "101", "sizes": [1], "blob": "AQI="},
        **{"seen": datetime.datetime(1970, 1, 2), "never": None, "gone": None, "quote": row["quote"]},
    }
    assert [(bad.line, bad.text) for bad in result.bad] == [(2, bad_line)]


@pytest.mark.parametrize("wrap", [lambda item: {"Item": item}, dict], ids=["export", "scan"])
def test_dynamo_s_items_are_unwrapped(tmp_path, pieces, wrap):
    first = {"id": {"S": "17"}, "n": {"N": "1.5"}, "ok": {"BOOL": True}, "tags": {"SS": ["a}", "b"]}}
    first |= {"sizes": {"NS": ["1", "2", "3"]}, "stock": {"M": {"S": {"N": "4"}}}}
    second = {"id": {"S": "8"}, "n": {"NULL": True}, "tags": {"L": [{"S": "c"}]}, "sizes": {"L": []}}
    second |= {"stock": {"M": {"M": {"M": {"L": {"L": [{"N": "5"}]}}}}}}
    assert read(write_lines(tmp_path / "rows", [wrap(first), wrap(second)])).columns == {
        **{"id": ["17", "8"], "n": [1.5, None], "ok": [True, None], "tags": [["a}", "b"], ["c"]]},
        **{"sizes": [[1, 2, 3], []], "stock.S": [4, None], "stock.M.L": [None, [5]]},
    }


def test_dynamo_s_changes_are_refused_and_a_key_named_like_a_tag_is_kept(tmp_path):
    change = {"Metadata": {"WriteTimestampMicros": {"N": "1"}}, "Keys": {"id": {"S": "a"}}}
    assert "is an incremental export of DynamoDB" in refusal(read, write_lines(tmp_path / "changes", [change]))
    path = write_lines(tmp_path / "rows", [{"n": 1, "size": {"S": "few"}}])
    assert read(path).columns == {"n": [1], "size.S": ["few"]}


def test_firestore_s_integers_and_doubles_are_one_column(tmp_path):
    first = {"n": {"integerValue": "1"}, "code": {"stringValue": "7"}}
    second = {"n": {"doubleValue": 1.5}, "code": {"nullValue": None}}
    assert read(write_lines(tmp_path / "rows", [first, second])).columns == {"n": [1, 1.5], "code": ["7", None]}


def test_bigquery_s_quoted_integers_are_integers(tmp_path):
    assert column(tmp_path, ["931", "2775", None, "-4"]) == [931, 2775, None, -4]
    row = {"placed": "1970-01-02 00:00:26.5 UTC", "weight": 8, "metres": "10115", "stops": ["3"], "zip": "02134"}
    columns = read(write_lines(tmp_path / "export", [row])).columns
    assert seconds(columns.pop("placed")) == [86426]
    assert columns == {"weight": [8], "metres": [10115], "stops": [[3]], "zip": ["02134"]}


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "1,2", "2,3", "1,10"],
        ["1,2", "3,4", "1,2,3"],
        ["2E5", "1E3", "7"],
        ["1.10", "1.1", "2.5"],
        ["+4930123456", "+441632960"],
        ["038.9", "250.01"],
        ["10115", "75001"],
    ],
    ids=" ".join,
)
def test_strings_that_would_lose_as_numbers_stay_text(tmp_path, cells):
    assert column(tmp_path, cells) == cells
    assert (
        read(write_parquet(tmp_path / "typed", {"x": [*cells, None], "n": range(len(cells) + 1)})).types["x"] == "text"
    )


def test_quoted_amounts_are_numbers(tmp_path):
    assert column(tmp_path, ["12,50", "3,00"]) == [12.5, 3]
    assert column(tmp_path, ["1,234,567", "12"]) == [1_234_567, 12]
    assert column(tmp_path, ["1,5", "2"], decimal=",") == [1.5, 2]


@pytest.mark.parametrize(
    ("usual", "late"), [("1.5", "2E5"), ("1", "1,2"), ("1.1", "1.10"), ("1", "007"), ("1", "+4930123456")]
)
def test_a_code_outside_the_sample_keeps_the_column_as_text(tmp_path, monkeypatch, usual, late):
    monkeypatch.setattr(table, "_SAMPLE_CELLS", 100)
    assert column(tmp_path, [usual] * 300 + [late]) == [usual] * 300 + [late]


def test_a_query_s_strings_are_text_or_dates(tmp_path):
    columns = {"n": ["1", "2"], "share": ["18%", "5%"], "lap": ["38:30", "10:05"], "day": ["1970-01-02", None]}
    fields = [pa.field(name, pa.string()) for name in columns]
    fields.append(pa.field("mixed", pa.string(), metadata={"rowmill.cells": ""}))
    rows = pa.table(columns | {"mixed": ["1", "2"]}, pa.schema(fields, {"rowmill.typed": ""}))
    types = read(write_parquet(tmp_path / "rows", rows)).types
    assert types == {"n": "text", "share": "text", "lap": "text", "day": "date", "mixed": "integer"}


@pytest.mark.parametrize(
    "writer",
    [write_parquet, write_arrow, lambda path, rows: write_lines(path, rows.to_pylist())],
    ids=["parquet", "arrow", "json"],
)
def test_spark_s_vectors_are_written_out(tmp_path, pieces, writer):
    vectors = [
        {"type": 0, "size": 3, "indices": [0, 2], "values": [1.5, 2.0]},
        {"type": 1, "values": [4.0, 5.0, 6.0]},
        {"type": 0, "size": 3, "indices": [3], "values": [1.0]},
        {"type": 0, "size": 3, "indices": [], "values": []},
        None,
        {"type": 0, "size": 3, "indices": [1], "values": [7.0]},
    ]
    path = writer(tmp_path / "rows", pa.table({"features": pa.array(vectors, VECTOR), "y": range(6)}))
    expected = [[1.5, 0, 2], [4, 5, 6], [0, 0, 0], None, [0, 7, 0]]
    result = read(path, TableNeeds(shards=6))
    assert (result.types, result.columns["features"]) == ({"features": "float[3]", "y": "integer"}, expected)
    assert [(bad.line, "do not agree" in bad.reason) for bad in result.bad] == [(3, True)]
    assert list(read(path, drop=["features"]).columns) == ["y"]

    vector = Feature("features", "float", (3,), ("features[0]", "features[1]", "features[2]"))
    needs = TableNeeds(trained={name: ColumnFormat(name, "float") for name in vector.columns}, vectors=[vector])
    assert read(path, needs).columns == {"features": expected}


def test_spark_s_matrices_are_refused(tmp_path):
    matrix = {"type": 1, "numRows": 1, "numCols": 1, "colPtrs": [0], "rowIndices": [0], "values": [1.0]}
    path = write_parquet(tmp_path / "rows", {"m": [matrix | {"isTransposed": False}]})
    assert "column 'm' holds Spark's matrices" in refusal(read, path)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-JAN", "M", "2M", "W", "W-SAT", "B", "D", "h", "15min", "s", "ms", "ns"]
)
def test_a_period_is_the_moment_that_it_starts(frequency):
    old_name = frequency.replace("Y-", "A-")
    known = old_name if pandas.__version__ < "2.2" else frequency
    periods = pandas.PeriodIndex(["1931-03-04 05:06:07", "2024-02-29 23:59:59"], freq=known)
    for name in (frequency, old_name, periods.freqstr):
        assert period_starts(pa.array(periods.asi8), name).to_pylist() == periods.to_timestamp().tolist()


def test_periods_are_dates_in_files_and_frames(tmp_path):
    frame = pandas.DataFrame({"month": pandas.PeriodIndex(["2024-01", None, "1500-03"], freq="M"), "y": 1.5})
    frame.to_parquet(tmp_path / "parquet")
    frame.to_feather(tmp_path / "feather")
    marks = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": json.dumps({"freq": "M"})}
    counts = {"month": [648, None, -5638]}
    unregistered = pa.table(counts, pa.schema([pa.field("month", pa.int64(), metadata=marks)]))
    notes = {"columns": [{"field_name": "month", "numpy_type": "period[M]"}]}
    write_parquet(tmp_path / "fastparquet", pa.table(counts, metadata={"pandas": json.dumps(notes)}))
    expected = [datetime.datetime(2024, 1, 1), None, datetime.datetime(1500, 3, 1)]
    for name in ("parquet", "feather", "fastparquet"):
        assert read(tmp_path / name).columns["month"] == expected
    for given in (frame, frame.astype("category"), pa.Table.from_pandas(frame), unregistered):
        assert ArrowFrame.of(given).columns["month"].to_pylist() == expected
    assert ArrowFrame.of(frame[:2].astype(object)).columns["month"].to_pylist() == expected[:2]


def test_a_period_within_a_struct_is_a_date(tmp_path):
    months = pa.array(pandas.PeriodIndex(["2024-01", "1999-03"], freq="M").array)
    write_arrow(tmp_path / "rows", pa.table({"billing": pa.StructArray.from_arrays([months], ["month"])}))
    expected = [datetime.datetime(2024, 1, 1), datetime.datetime(1999, 3, 1)]
    assert read(tmp_path / "rows").columns["billing.month"] == expected


@pytest.mark.parametrize("ticks", [1, 1000, 1000.0])
def test_a_date_column_takes_unix_seconds_and_milliseconds(tmp_path, ticks):
    days = [1704412800, 1707177600, 1710633600]
    path = write_lines(tmp_path / "rows", [{"day": day * ticks, "y": 1.5} for day in days])
    assert seconds(read(path, columns={"day": "date"}).columns["day"]) == days
    assert seconds(read(path, TableNeeds(trained={"day": ColumnFormat("day", "date")})).columns["day"]) == days
