"""`pipeline.dataset` on a folder that `convert` wrote."""

import numpy as np
import pytest

from rowmill import pipeline
from rowmill.components.feeding import columns
from support import convert, refusal, write, write_rows

ROWS = """\
{"Mass (g)": 1.5, "count": 9007199254740993, "gaps": 3, "word": "Köln", "day": "1970-01-02", "tags": ["a", "b"], "x": 1, "y": 2}
{"Mass (g)": null, "count": 2, "gaps": null, "word": null, "day": "1970-01-03", "tags": [], "x": 3.5, "y": null}
"""  # noqa: E501


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_each_column_comes_in_its_own_type_with_its_gaps(tmp_path, compression):
    pack = {"point": {"columns": ["x", "y"]}}
    convert(write(tmp_path / "rows.jsonl", ROWS), tmp_path / "out", compression=compression, pack=pack)
    (batch,) = pipeline.dataset(tmp_path / "out", "all")
    assert batch.pop("tags").to_list() == [[b"a", b"b"], []]
    expected = {
        "Mass (g)": np.float32([1.5, np.nan]),
        "count": np.int64([2**53 + 1, 2]),
        "gaps": np.float64([3, np.nan]),
        "word": np.array(["Köln".encode(), b""], object),
        "day": np.int64([86_400, 172_800]),
        "point": np.float32([[1, 2], [3.5, np.nan]]),
    }
    assert set(batch) == set(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(batch[name].numpy(), values, strict=True)
    assert len(list(pipeline.dataset(tmp_path / "out"))) == 1


def test_sorted_rows_are_mixed_anew_in_each_pass_through_a_small_buffer(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "_SHUFFLED_BYTES", 10_000)
    path = write_rows(tmp_path / "rows.csv", [["n", "half"], *([n, n / 2] for n in range(2000))])
    convert(path, tmp_path / "out", shards=8)
    dataset = pipeline.dataset(str(tmp_path / "out"), batch_size=300)
    first, second = ([batch["n"].numpy() for batch in dataset] for _ in range(2))
    assert len(dataset) == 7 and sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(2000))
    assert first[0].tolist() != second[0].tolist() and all(800 < batch.mean() < 1200 for batch in first[:-1])
    assert refusal(pipeline.dataset, tmp_path / "out", "test").endswith("has no rows in a split 'test'. It has all.")


def test_a_conversion_with_a_split_gives_each_split(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = write_rows(tmp_path / "rows.csv", [["n", "half"], *([n, n / 2] for n in range(100))])
    convert(path, tmp_path / "out", {"train": 0.6, "eval": 0.2, "test": 0.2})
    splits = [pipeline.dataset("~/out", split) for split in ("train", "eval", "test")]
    assert sorted(int(n) for split in splits for batch in split for n in batch["n"]) == list(range(100))


def test_what_is_neither_a_run_nor_a_conversion_is_refused(tmp_path):
    table = write(tmp_path / "rows.csv", "a\n1\n")
    assert "until='Transform'" in refusal(pipeline.dataset, str(table))
    assert "has no table.json" in refusal(pipeline.dataset, tmp_path)
    assert "at least 1" in refusal(pipeline.dataset, tmp_path, batch_size=0)
    assert "batch_size should be" in refusal(pipeline.dataset, tmp_path, batch_size=0.5)
    write(tmp_path / "table.json", "[]")
    assert "is not as `rowmill convert` writes it" in refusal(pipeline.dataset, tmp_path)
