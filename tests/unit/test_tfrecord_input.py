import json

import pytest

from rowmill.components.records.shards import read_frames
from support import example, refusal, rowmill, write, write_records

ROWS = [{"X": [at + 0.5, 1.0, 2.0], "ids": [at, -at], "n": at, "t": f"w{at}", "words": ["a", "b"]} for at in range(300)]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_compression_is_found_from_the_bytes(convert, tmp_path, compression):
    write_records(tmp_path / "in" / "a.csv", ROWS[:100], compression)
    write_records(tmp_path / "in" / "b.gz", ROWS[100:], compression)
    done = convert(tmp_path / "in", shards=7, workers=2)
    assert done.rows == ROWS
    assert done.features == {"X": "float", "ids": "int64", "n": "int64", "t": "bytes", "words": "bytes"}
    assert done.report["shapes"] == {"X": [3], "ids": [2], "words": [2]}


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_a_file_can_be_read_in_small_batches_however_well_it_compresses(tmp_path, compression):
    records = [bytes([number]) * size for number, size in enumerate([100] * 200 + [5000, 100])]
    path = str(write_records(tmp_path / "a", records, compression))
    batches = [list(map(frames.record, range(len(frames)))) for frames in read_frames(path, piece=1000)]
    assert [record for batch in batches for record in batch] == records and max(map(len, batches)) < 20


def test_features_that_the_sample_missed_are_kept(convert, tmp_path):
    rows = [{"n": at, "empty": []} for at in range(5000)]
    rows[4321] = {"n": 4321, "rare": "x", "empty": 5}
    done = convert(write_records(tmp_path / "rows", rows))
    assert done.rows[4321] == rows[4321] and done.rows[0] == {"n": 0} and done.report["rows"] == 5000


def test_a_feature_of_varying_length_is_a_list(convert, tmp_path):
    rows = [{"n": at, "v": [1, -2], "f": [0.5, 2.0], "t": "a"} for at in range(5000)]
    rows[4321] = {"n": 4321, "v": [1, 2**62, 3], "f": 1.5, "t": ["", "b" * 300]}
    rows[4322] = {"n": 4322}
    done = convert(write_records(tmp_path / "rows", rows))
    assert done.rows == rows and done.report["shapes"] == {}
    assert done.features == {"f": "float", "n": "int64", "t": "bytes", "v": "int64"}


def test_a_feature_of_varying_type_is_refused_or_dropped(convert, tmp_path):
    path = write_records(tmp_path / "rows", [{"n": 1, "v": [1, 2]}, {"n": 2, "v": "x"}])
    offset = len(example({"n": 1, "v": [1, 2]})) + 16
    assert f"at offset {offset}, 'v' has 1 of type text, and in others 2" in refusal(convert, path)
    assert convert(path, drop=["v"]).rows == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data, at: data[: at + 20], "is truncated"),
        (lambda data, at: data[: at + 5], "is truncated"),
        (lambda data, at: data[: at + 20] + b"\xff" + data[at + 21 :], "is corrupt: its content"),
        (lambda data, at: data[:at] + b"\xff" + data[at + 1 :], "is corrupt: its length"),
    ],
)
def test_damage_is_reported_with_file_and_offset(convert, tmp_path, damage, said):
    offset = sum(len(example(row)) + 16 for row in ROWS[:200])
    path = write(tmp_path / "broken", damage(write_records(tmp_path / "rows", ROWS).read_bytes(), offset))
    assert f"broken: the record at offset {offset:,} {said}" in refusal(convert, path)


def test_a_truncated_stream_and_other_records_are_refused(convert, tmp_path):
    data = write_records(tmp_path / "rows", ROWS, "ZLIB").read_bytes()
    assert "ZLIB stream is truncated at offset" in refusal(convert, write(tmp_path / "cut", data[:-30]))
    assert "offset 0 is no tf.train.Example" in refusal(convert, write_records(tmp_path / "text", [b"plain text"]))


def test_inspect_counts_and_shows_records(tmp_path):
    path = write_records(tmp_path / "rows", ROWS, "GZIP")
    found = json.loads(rowmill("inspect", path, "-n", 2, "--json").stdout)
    assert (found["rows"], found["records"], found["shapes"]["X"]) == (300, ROWS[:2], [3])
    shown = rowmill("inspect", path).stdout
    assert "GZIP, 300 records" in shown and "[0.5, 1.0, 2.0]" in shown


def test_a_drop_that_names_no_feature_or_all_of_them_is_not_passed_over(convert, tmp_path):
    path = write_records(tmp_path / "rows", [{"x": at, "y": 1} for at in range(200)])
    assert "Did you mean 'y'?" in refusal(convert, path, drop=["yy"])
    assert "warning: data.drop: no sampled record has a feature 'rare'." in convert(path, drop=["rare"]).notes
    assert "lists every feature" in refusal(convert, path, drop=["x", "y"])


def test_packing_outlasts_a_feature_that_the_sample_missed(convert, tmp_path):
    rows = [{f"p{at:02}": at for at in range(64)} for _ in range(5000)]
    rows[150] |= {"rare": 1}
    assert convert(write_records(tmp_path / "rows", rows), pack="auto").report["shapes"] == {"p": [8, 8, 1]}
