"""The excerpt that a dry run converts, beside the whole conversion."""

import numpy as np
import pytest

from rowmill.components.example_gen import excerpt
from rowmill.components.example_gen.evidence import sampling
from rowmill.components.example_gen.step import ConversionRequest, convert, convert_excerpt
from rowmill.components.tables import table
from rowmill.components.tables.csv import file_index, ranges
from rowmill.pipeline import load_config
from support import refusal, write_rows


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(table, "_SHARD_BYTES", 10_000)
    monkeypatch.setattr(sampling, "_SMALL_SHARD_VALUES", 100)
    monkeypatch.setattr(file_index, "_MIN_SKIMMED_BYTES", 100_000)
    monkeypatch.setattr(file_index, "_SKIM_BYTES", 1000)
    monkeypatch.setattr(file_index, "_TAIL_BYTES", 1000)


def write_table(path, count, day=1):
    values = np.random.default_rng([count, day]).normal(size=(count, 2)).round(4).tolist()
    path.parent.mkdir(exist_ok=True)
    return write_rows(path, [["day", "x", "y"], *([f"2026-03-{day:02}", *row] for row in values)])


def part_and_whole(folder, split=None, **data):
    config = load_config({"data": {"path": str(folder / "in"), "label": "y", **data}, "split": split})
    request = ConversionRequest(config.data, config.split)
    part = convert_excerpt(request, str(folder / "part"), ["--direct_num_workers=1"])
    whole = convert(request, str(folder / "whole"), ["--direct_num_workers=1"])
    assert part.rows == pytest.approx({name: split.rows for name, split in whole.splits.items()}, rel=0.15)
    assert part.bytes == pytest.approx(
        sum((folder / "whole" / file.path).stat().st_size for file in whole.whole.shards), rel=0.02
    )
    return part, whole


def test_a_few_shards_give_the_whole_tables_split_rows_and_size(tmp_path):
    write_table(tmp_path / "in" / "rows.csv", 12_000)
    part, whole = part_and_whole(tmp_path)
    assert part.share < 0.35 and part.table.split_rule == whole.split_rule


def test_each_splits_files_are_scaled_on_their_own(tmp_path):
    write_table(tmp_path / "in" / "train.csv", 12_000)
    write_table(tmp_path / "in" / "test.csv", 300)
    part, _ = part_and_whole(tmp_path)
    assert part.share < 0.35 and part.rows["test"] == 300


def test_a_few_spans_give_a_rolling_splits_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpt, "_MAX_SPANS", 4)
    for day in range(1, 9):
        write_table(tmp_path / "in" / f"2026-03-{day:02}.csv", 200 + day, day)
    part, _ = part_and_whole(tmp_path, {"time": "day", "eval_last": "2d", "test_last": "2d"}, window="all")
    assert part.share < 0.7 and part.rows["test"] == 207 + 208


def excerpt_of(path):
    config = load_config({"data": {"path": str(path), "label": "y"}})
    return convert_excerpt(ConversionRequest(config.data, config.split), str(path.parent / "part"), [])


def test_a_large_csv_is_not_scanned_whole(tmp_path, monkeypatch):
    scanned, scan = [], ranges.scan
    monkeypatch.setattr(ranges, "scan", lambda task: scanned.append(task.end - task.start) or scan(task))
    path = write_table(tmp_path / "rows.csv", 12_000)
    assert sum(excerpt_of(path).rows.values()) == pytest.approx(12_000, rel=0.01)
    assert sum(scanned) < path.stat().st_size / 5


def test_cells_of_several_lines_are_read_as_such(tmp_path):
    rows = [[f"a,{number}\nb,{number}\nc,{number % 7}", number % 5 + 0.5] for number in range(10_000)]
    part = excerpt_of(write_rows(tmp_path / "rows.csv", [["text", "y"], *rows]))
    assert sum(part.rows.values()) == pytest.approx(10_000, rel=0.02) and not part.table.rejected_rows


def test_a_bad_row_is_refused_with_its_exact_line(tmp_path):
    path = write_table(tmp_path / "rows.csv", 12_000)
    lines = path.read_text().splitlines()
    lines[11_950] += ",1,2"
    path.write_text("\n".join(lines))
    assert "line 11,951" in refusal(excerpt_of, path)
