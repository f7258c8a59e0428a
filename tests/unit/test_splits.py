import math

import pandas as pd
import pytest

from rowmill.components.example_gen.options import SplitOptions
from rowmill.components.example_gen.periods import time_feature
from rowmill.components.records.features import Feature
from rowmill.components.records.rows import Slots
from rowmill.components.system.errors import DataError
from support import refusal, write

NAMES = ("train", "eval", "test")


def table(count, mark=","):
    return mark.join(["id", "group", "x\n"]) + "".join(f"{at}{mark}g{at % 50}{mark}{at % 7}\n" for at in range(count))


def ids(done):
    return {name: [int(row["id"]) for row in done.split(name)] for name in done.report["splits"]}


def test_shares_are_80_10_10_and_every_row_is_in_one_split(convert):
    found = ids(convert(table(5000), split={}))
    assert sorted(at for own in found.values() for at in own) == list(range(5000))
    assert [len(found[name]) / 5000 for name in NAMES] == pytest.approx([0.8, 0.1, 0.1], abs=0.02)


@pytest.mark.parametrize(
    ("split", "held_out"),
    [
        ({}, {"eval": [3, 6, 9, 19, 25], "test": [8, 26]}),
        ({"seed": 1}, {"eval": [0, 9, 16], "test": [8, 12, 24]}),
        ({"key": "group"}, {"eval": [1, 16, 19], "test": [7, 20, 23, 26]}),
    ],
)
def test_rows_go_to_the_splits_that_the_first_release_chose(convert, split, held_out):
    """The rows are too few for a column to count as an id, so every cell is hashed."""
    train = [at for at in range(29) if at not in held_out["eval"] + held_out["test"]]
    assert ids(convert(table(29), split=split)) == {"train": train, **held_out}


@pytest.mark.parametrize(
    ("split", "shares"),
    [
        ({"train": 60, "eval": 20, "test": 20}, [0.6, 0.2, 0.2]),
        ({"test": 0.3}, [0.6, 0.1, 0.3]),
        ({"train": 0.7, "test": 0}, [0.7, 0.3]),
    ],
)
def test_shares_can_be_set(convert, split, shares):
    assert [len(own) / 5000 for own in ids(convert(table(5000), split=split)).values()] == pytest.approx(
        shares, abs=0.02
    )


def test_chunking_saving_again_and_appending_move_no_row(convert):
    first = ids(convert(table(500), split={}))
    assert ids(convert(table(500), split={}, shards=7, chunk_bytes=50, workers=2)) == first
    assert ids(convert(table(500, ";").replace("\n", "\r\n").encode("utf-16"), split={})) == first
    assert (
        ids(convert("".join(",".join(line.split(",")[::-1]) + "\n" for line in table(500).split()), split={})) == first
    )
    widened = ids(convert(table(500) + "500,g1,2.5\n", split={}))
    assert {name: [at for at in own if at < 500] for name, own in widened.items()} == first
    assert ids(convert(table(500), split={"seed": 1})) != first


def test_a_key_keeps_its_group_together(convert):
    groups = [{at % 50 for at in own} for own in ids(convert(table(2000), split={"key": "group"})).values()]
    assert all(groups) and sum(map(len, groups)) == 50


def test_a_column_names_the_split(convert):
    text = "id,part\n1,TRAIN\n2,valid\n3,test\n4,train\n"
    assert ids(convert(text, split={"column": "part"})) == {"train": [1, 4], "eval": [2], "test": [3]}
    assert "line 6: in column 'part', 'other' names no split" in refusal(
        convert, text + "5,other\n", split={"column": "part"}
    )


def test_time_cut_offs(convert):
    text = "id,day\n1,2024-01-31\n2,2024-02-01\n3,2024-03-01\n4,2023-12-31\n"
    split = {"time": "day", "eval_from": "2024-02-01", "test_from": "2024-03-01"}
    assert ids(convert(text, split=split)) == {"train": [1, 4], "eval": [2], "test": [3]}
    assert ids(convert(text, split={"time": "id", "test_from": 3})) == {"train": [1, 2], "test": [3, 4]}
    assert "split.eval_from should be a date like" in refusal(convert, text, split={**split, "eval_from": "soon"})
    assert "line 6: column 'day' is empty" in refusal(convert, text + "5,\n", split=split)
    assert "The train split is empty. No value of 'day'" in refusal(
        convert, text, split={**split, "eval_from": "2020-01-01"}
    )


def test_files_for_each_split(convert, tmp_path):
    for name, at in {"train_0": 1, "train_1": 2, "valid_0": 3, "test_0": 4}.items():
        write(tmp_path / "in" / f"{name}.csv", f"id,x\n{at},1\n")
    expected = {"train": [1, 2], "eval": [3], "test": [4]}
    patterns = {"train": "train*.csv", "eval": "valid*.csv", "test": "test*.csv"}
    assert ids(convert(tmp_path / "in", split={"files": patterns})) == expected
    by_name = convert(tmp_path / "in", split={})
    assert ids(by_name) == expected and "Split by file" in by_name.notes
    assert "in two splits" in refusal(convert, tmp_path / "in", split={"files": {**patterns, "test": "t*.csv"}})


def test_with_no_eval_files_a_part_of_training_is_taken(convert, tmp_path):
    write(tmp_path / "in" / "train.csv", table(900))
    write(tmp_path / "in" / "test.csv", "id,group,x\n-1,g,1\n")
    found = ids(convert(tmp_path / "in", split={}))
    assert found["test"] == [-1] and 70 < len(found["eval"]) < 130


def test_an_empty_split_is_explained(convert):
    notes = convert("id,part\n1,train\n2,eval\n", split={"column": "part"}).notes
    assert "warning: The test split is empty. No row has test in column 'part'" in notes
    assert "too few distinct ones" in convert("id,x\n1,1\n2,1\n", split={"train": 0.98}).notes


def pixels(count, value=lambda row, at: (row + at) % 256):
    header = ",".join(["y", *(f"pixel{at}" for at in range(count))])
    return (
        header
        + "\n"
        + "".join(",".join(map(str, [row, *(value(row, at) for at in range(count))])) + "\n" for row in range(3))
    )


def test_long_numbered_runs_pack_themselves_when_asked(convert):
    assert len(convert(pixels(784)).features) == 785
    done = convert(pixels(784), pack="auto", label="y")
    assert done.report["shapes"] == {"pixel": [28, 28, 1]}
    assert done.rows[2] == {"y": 2, "pixel": [(2 + at) % 256 for at in range(784)]}
    assert convert(pixels(100, lambda row, at: row + 0.5), pack="auto").report["shapes"] == {"pixel": [100]}
    assert convert(pixels(28), pack="auto").report["shapes"] == {}


def test_stated_vectors_keep_their_order_and_hold_nan_for_missing(convert):
    text = "a,b,c,d,t\n1,2.5,,4,x\n"
    (row,) = convert(text, pack={"v": {"columns": ["d", "a..c"], "shape": [2, 2]}}).rows
    assert row["v"][:3] == [4, 1, 2.5] and math.isnan(row["v"][3]) and set(row) == {"v", "t"}
    assert "[3] does not hold the 2 columns" in refusal(
        convert, text, pack={"v": {"columns": ["a", "b"], "shape": [3]}}
    )
    assert "'t' is text" in refusal(convert, text, pack={"v": {"columns": "*"}})


def test_a_row_that_is_much_of_the_table_is_never_held_out(convert):
    text = "x,z\n" + "".join(f"{at}.5,{at % 7}\n" for at in range(1000))
    was_moved = set()
    for seed in range(12):
        once, done = (convert(text + "-1,0\n" * copies, split={"seed": seed}) for copies in (1, 500))
        is_held_out = {"x": -1, "z": 0} not in once.split("train")
        assert done.split("train").count({"x": -1, "z": 0}) == 500
        assert ("They go to train" in done.notes) == is_held_out
        assert [row for row in once.split("test") if row["x"] != -1] == done.split("test")
        was_moved.add(is_held_out)
    assert was_moved == {False, True}


def test_a_table_of_a_few_common_rows_keeps_its_held_out_splits(convert):
    assert all(
        ids(
            convert(
                "id,x\n" + "".join(f"{at % 20},1\n" for at in range(4000)), split={"train": 1, "eval": 1, "test": 1}
            )
        ).values()
    )


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({}, {"train": 0.8, "eval": 0.1, "test": 0.1, "seed": 0}, True),
        ({"train": 70}, {"train": 0.7, "eval": 0.15, "test": 0.15}, True),
        ({}, {"train": 0.7}, False),
        ({}, {"seed": 1}, False),
    ],
)
def test_writing_the_shares_out_as_init_does_is_no_change_of_the_split(one, other, is_same):
    assert (SplitOptions(**one).rule == SplitOptions(**other).rule) == is_same


def test_a_time_column_of_lists_is_refused_without_advice_to_change_its_type():
    slots = Slots([Feature("visits", "integer", is_list=True)])
    with pytest.raises(DataError, match=r"'visits' holds several values in a row\. Choose another column\."):
        time_feature(SplitOptions(time="visits", test_from="3"), slots)


def test_a_typed_files_row_with_no_split_is_called_a_row(convert, tmp_path):
    pd.DataFrame({"id": [1, 2], "part": ["train", "tset"]}).to_parquet(tmp_path / "rows.parquet")
    assert "rows.parquet, row 2: " in refusal(convert, tmp_path / "rows.parquet", split={"column": "part"})
