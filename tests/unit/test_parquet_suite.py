"""Files of apache/parquet-testing, against DuckDB's reading of them."""

import datetime
from decimal import Decimal

import duckdb
import pytest

from support import f32, public_file, refusal

NAMES = (
    *("alltypes_dictionary", "alltypes_plain", "alltypes_plain.snappy", "byte_array_decimal"),
    *("byte_stream_split.zstd", "datapage_v2.snappy", "delta_encoding_optional_column", "fixed_length_decimal"),
    *("float16_nonzeros_and_nans", "int64_decimal", "list_columns", "lz4_raw_compressed", "nulls.snappy"),
    *("rle_boolean_encoding", "single_nan"),
)


def as_recorded(name, value):
    """The features that a value becomes, as `read_records` gives them."""
    if isinstance(value, dict):
        return {key: own for field in value for key, own in as_recorded(f"{name}.{field}", value[field]).items()}
    if isinstance(value, list):
        items = [item for item in value if item is not None]
        return {name: items[0] if len(items) == 1 else items}
    if value is None or value != value:
        return {}
    if isinstance(value, datetime.datetime):
        return {name: int(value.replace(tzinfo=datetime.timezone.utc).timestamp())}
    if isinstance(value, float | Decimal):
        return {name: f32(value)}
    return {name: value.decode() if isinstance(value, bytes) else value}


@pytest.mark.parametrize("name", NAMES)
def test_the_records_hold_what_duckdb_reads(convert, name):
    path = public_file(f"../parquet-suite/{name}.parquet")
    found = duckdb.read_parquet(str(path))
    rows = [as_recorded("", dict(zip(found.columns, row, strict=True))) for row in found.fetchall()]
    assert convert(path).rows == [{key[1:]: value for key, value in row.items()} for row in rows]


def test_a_map_is_named(convert):
    path = public_file("../parquet-suite/nested_maps.snappy.parquet")
    assert "column 'a' holds maps" in refusal(convert, path)
    assert convert(path, drop=["a"]).rows == [{"b": 1, "c": 1.0}] * 6
