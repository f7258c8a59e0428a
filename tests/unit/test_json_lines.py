import datetime
import gzip
import json

import pytest
from typed import read, write_lines

from rowmill.components.tables.arrow import json_fallback, json_lines
from support import read_csv, refusal, write


@pytest.fixture(params=[1 << 21, 40], ids=["one piece", "many pieces"], autouse=True)
def pieces(request, monkeypatch):
    monkeypatch.setattr(json_lines, "PIECE_BYTES", request.param)


def test_objects_lists_dates_and_late_keys(tmp_path):
    rows = [{"n": 1, "user": None, "day": "2024-01-31", "tags": [], "gap": 1.0}] * 3
    rows += [{"n": 2.5, "user": {"home": {"city": "Köln"}}, "day": "2024-02-01T01:00:00.5+01:00", "tags": [None, "a"]}]
    found = read(write_lines(tmp_path / "rows", [*rows, "", {"late": True, "tags": "b", "id": 2**64 + 1}]))
    assert found.types == {
        **{"n": "float", "day": "date", "tags": "text[]", "gap": "integer"},
        **{"user.home.city": "text", "late": "boolean", "id": "text"},
    }
    assert {name: values[2:] for name, values in found.columns.items()} == {
        "n": [1, 2.5, None],
        "day": [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1), None],
        "tags": [[], ["a"], ["b"]],
        "gap": [1, None, None],
        "user.home.city": [None, "Köln", None],
        "late": [None, None, True],
        "id": [None, None, str(2**64 + 1)],
    }


def test_values_of_several_types_are_read_as_a_csv_s_cells(tmp_path):
    rows = [{"age": 39, "code": 1, "items": [1, 2]}] * 4 + [{"age": "?", "code": "A1", "items": ["x"]}] * 4
    found = read(write_lines(tmp_path / "rows", [*rows, {"age": "40"}])).columns
    assert [found[name][3:5] for name in found] == [[39, None], ["1", "A1"], [["1", "2"], ["x"]]]
    assert found["age"][-1] == 40


def test_quoted_amounts_are_numbers_and_quoted_codes_are_text(tmp_path):
    row = {"price": "12.50", "zip": "10115", "paid": True}
    assert list(read(write_lines(tmp_path / "some", [row | {"n": 1}])).columns.values())[:2] == [[12.5], ["10115"]]
    assert read(write_lines(tmp_path / "all", [row])).columns["zip"] == [10115]


def test_text_that_looks_like_a_date_in_one_piece_stays_as_written(tmp_path):
    words = ["2024-01-31"] * 5 + ["soon", "later", "never", "maybe", "no"]
    assert read(write_lines(tmp_path / "rows", [{"t": word, "n": 1} for word in words])).columns["t"] == words


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"n": 2', "it is not JSON at character 8"),
        (b'{"n": 2} {"n": 3}', "it is not JSON at character 10 (Extra data)"),
        (b"[2]", "it is JSON, but no object"),
        (b"null", "it is JSON, but no object"),
        (b'{"n": 2, "n": 3}', "it has the key 'n' twice"),
        (b'{"a.b": 2, "a": {"b": 3}}', "it has the key 'a.b' twice"),
        (b'{"t": "\xff"}', "the text is not UTF-8"),
        (b'{"t": "\\ud800"}', "the text is not UTF-8"),
        (b'{"t":' * 2000 + b"1" + b"}" * 2000, "nested"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_line_is_reported_by_its_number(tmp_path, line, reason):
    found = read(write(tmp_path / "rows", b'{"n": 1}\n' * 9 + b"\r\n" + line + b'\n{"n": 4}'), encoding="utf-8")
    assert found.columns["n"] == [1] * 9 + [4]
    assert [(bad.line, reason in bad.reason) for bad in found.bad] == [(11, True)]


@pytest.mark.parametrize("number", ["1e39", "2e308", "-1e999"])
def test_only_the_word_is_infinity(tmp_path, number):
    table = read(write(tmp_path / "rows", f'{{"x": 1.5}}\n{{"x": Infinity}}\n{{"x": {number}}}'))
    assert table.columns["x"] == [1.5, float("inf")]
    assert [(bad.line, "too large for a float32" in bad.reason) for bad in table.bad] == [(3, True)]


def test_bad_lines_stop_a_conversion_or_are_rejected(convert, tmp_path):
    path = write_lines(tmp_path / "rows.jsonl", ["oops", *({"n": at} for at in range(20))])
    assert "rows.jsonl, line 1: it is not JSON" in refusal(convert, path)
    assert "line 1: it is not JSON at character 10" in refusal(read, write(tmp_path / "cr", '{"n": 1}\r{"n": 2}'))
    done = convert(path, max_bad_rows=1, shards=3)
    assert done.column("n") == list(range(20))
    assert [(row["line"], row["text"]) for row in read_csv(done.report["paths"]["rejects"])] == [("1", "oops")]


@pytest.mark.parametrize(
    "saved", [gzip.compress, lambda data: data.decode().encode("utf-16"), lambda data: b"\xef\xbb\xbf" + data]
)
def test_compressed_and_encoded_files(tmp_path, saved):
    assert read(write(tmp_path / "rows", saved('{"t": "é"}\r\n{"t": "b"}'.encode()))).columns == {"t": ["é", "b"]}


def test_what_cannot_be_columns_is_named_unless_dropped(tmp_path, monkeypatch):
    path = write_lines(tmp_path / "orders", [{"n": 1, "items": [{"sku": 1}]}, {"n": 2, "items": 5}])
    assert "column 'items' holds lists of objects" in refusal(read, path)
    assert read(path, drop=["items"]).columns == {"n": [1, 2]}
    monkeypatch.setattr(json_fallback, "_MAX_CELLS", 10_000)
    monkeypatch.setattr(json_lines, "PIECE_BYTES", 1 << 21)
    path = write_lines(tmp_path / "scores", [{"n": 1, "by": {f"item{at}": 1}} for at in range(500)])
    assert "the keys of 'by' keep changing" in refusal(read, path)
    assert read(path, drop=["by"]).columns == {"n": [1] * 500}


@pytest.mark.parametrize("document", [[{"a": 1}], {"rows": [{"a": 1}]}])
def test_a_json_document_is_refused_with_the_remedy(tmp_path, document):
    assert "but not JSON Lines" in refusal(read, write(tmp_path / "rows", json.dumps(document, indent=1)))
