"""Columns whose names change from file to file, in every format, and names in the config that no column has yet."""

import pytest
import yaml
from typed import read, write_lines, write_parquet

from rowmill.components.records.features import ColumnFormat
from rowmill.components.tables import names
from rowmill.components.tables.renaming import pair_renamed, rename_advice
from rowmill.components.tables.table import TableNeeds
from support import refusal, write, write_records


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_csv(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return write(path, "".join(",".join(map(str, row)) + "\n" for row in rows))


WRITERS = {
    "csv": write_csv,
    "parquet": write_parquet,
    "jsonl": lambda path, columns: write_lines(path, rows_of(columns)),
    "tfrecord": lambda path, columns: write_records(path, rows_of(columns)),
}


@pytest.fixture(params=WRITERS)
def folder_of(request, tmp_path):
    def written(*tables):
        for number, columns in enumerate(tables, 1):
            WRITERS[request.param](tmp_path / "in" / f"part-{number}.{request.param}", columns)
        return tmp_path / "in"

    return written


def test_names_match_loosely_and_one_to_one():
    assert names.match(["Last Update", "long"], ["last_update", "Long_"]) == {
        "Last Update": "last_update",
        "long": "Long_",
    }
    assert names.match(["_id", "id"], ["ID"]) == {"id": "ID"}
    assert names.match(["a b", "a_b"], ["ab"]) == {}
    assert names.find("q1_1", ["q11"]) is None
    assert names.find("Province/State", ["Province_State"]) is None


def test_a_rename_applies_to_the_files_that_have_the_name(folder_of):
    folder = folder_of({"Lat": [1, 2], "n": [5, 6], "junk": [0, 0]}, {"n": [7, 8], "latitude": [3, 4], "old": [0, 0]})
    result = read(folder, rename={"lat": "latitude", "old": "junk", "absent": "other"}, drop=["junk"])
    assert result.columns == {"latitude": [1, 2, 3, 4], "n": [5, 6, 7, 8]}


def test_names_may_be_swapped(folder_of):
    assert read(folder_of({"a": [1, 2], "b": [3, 4]}), rename={"a": "b", "b": "a"}).columns == {
        "a": [3, 4],
        "b": [1, 2],
    }


def test_a_rename_may_not_merge_two_columns(folder_of):
    message = refusal(read, folder_of({"a": [1, 2], "b": [3, 4]}), rename={"a": "b"})
    assert "'a'" in message and "data.rename would call both 'b'" in message


def test_spaces_and_underscores_make_no_other_column_unless_one_file_has_both(folder_of):
    first = {"Last Update": [1, 2], "id": [3, 4], "_id": [5, 6]}
    second = {"_id": [7, 8], "ID": [9, 10], "last_update": [11, 12]}
    folder = folder_of(first, second)
    assert read(folder).columns == {"Last Update": [1, 2, 11, 12], "id": [3, 4, 9, 10], "_id": [5, 6, 7, 8]}
    assert read(folder, drop=["_id"]).columns["id"] == [3, 4, 9, 10]


def test_a_prediction_finds_renamed_and_respelled_inputs(folder_of):
    trained = {name: ColumnFormat(name, "integer") for name in ("latitude", "Last Update")}
    folder = folder_of({"Lat": [1, 2], "last_update": [3, 4], "other": [5, 6]})
    result = read(folder, TableNeeds(trained=trained), rename={"Lat": "latitude"})
    assert result.columns == {"latitude": [1, 2], "Last Update": [3, 4]}


def test_one_column_does_not_stand_in_for_two_inputs(folder_of):
    trained = {name: ColumnFormat(name, "integer") for name in ("id", "_id")}
    assert "'_id', which the model needs" in refusal(
        read, folder_of({"id": [1, 2], "x": [3, 4]}), TableNeeds(trained=trained)
    )


def test_a_file_that_lacks_a_column_does_not_lend_it_one_that_was_renamed(tmp_path):
    write_parquet(tmp_path / "in" / "1.parquet", {"a": [1], "c": [2]})
    write_parquet(tmp_path / "in" / "2.parquet", {"a": [3]})
    assert read(tmp_path / "in", rename={"a": "b", "c": "a"}).columns == {"b": [1, 3], "a": [2, None]}


def test_numbered_columns_and_folder_keys_can_be_renamed(tmp_path):
    write(tmp_path / "in" / "dt=7" / "rows.csv", "1,2\n3,4\n")
    rename = {"col0": "y", "col1": "x", "dt": "day"}
    assert read(tmp_path / "in", rename=rename).columns == {"y": [1, 3], "x": [2, 4], "day": [7, 7]}
    unlabelled = write(tmp_path / "new.csv", "5\n6\n")
    needs = TableNeeds(["y"], trained={"x": ColumnFormat("x", "integer")})
    assert read(unlabelled, needs, rename=rename).columns == {"x": [5, 6]}


def test_csv_files_that_disagree_get_a_rename_that_works(tmp_path):
    write_csv(tmp_path / "in" / "1.csv", {"Latitude": [1, 2], "a/b: c": [3, 4]})
    write_csv(tmp_path / "in" / "2.csv", {"Lat": [5, 6], "a_b_c": [7, 8]})
    setting = yaml.safe_load(refusal(read, tmp_path / "in").split("`")[1])
    assert read(tmp_path / "in", rename=setting["data.rename"]).columns == {
        "Latitude": [1, 2, 5, 6],
        "a/b: c": [3, 4, 7, 8],
    }


def test_a_proposal_leaves_unrelated_columns_out_and_keeps_what_is_stated():
    gone = ["Province/State", "Latitude", "Longitude", "Tested"]
    pairs = pair_renamed(gone, ["FIPS", "Province_State", "Lat", "Long_", "Active", "Incidence_Rate"])
    assert pairs == {"Province_State": "Province/State", "Lat": "Latitude", "Long_": "Longitude"}
    assert '{"y": "Latitude", "Lat": "Latitude"}' in rename_advice({"Lat": "Latitude"}, {"y": "Lat"})


def test_a_column_to_drop_need_not_have_arrived(convert, folder_of):
    done = convert(folder_of({"lag_1": [1, 2], "Province_State": [3, 4]}), drop=["Incidence_Rate", "lag_7"])
    assert set(done.features) == {"lag_1", "Province_State"}
    assert "warning: data.drop: " in done.notes and "'Incidence_Rate'" in done.notes


@pytest.mark.parametrize("typo", ["tpis", "tip", "tipps", "Refund_amuont"])
def test_a_typo_of_a_column_that_would_stay_in_is_refused(typo):
    columns = ["tips", "refund amount", "fare"]
    assert "Did you mean" in refusal(names.check_absent, [typo], columns, ["fare"], "data.drop")
    assert names.check_absent([typo, "tips"], columns, ["refund amount"], "data.drop")


def test_a_window_takes_the_spelling_that_a_rename_gives(convert, tmp_path):
    write(tmp_path / "in" / "span-1.csv", "Last Update,Latitude\n1,2\n3,4\n")
    write(tmp_path / "in" / "span-2.csv", "Last_Update,Lat\n5,6\n7,8\n")
    done = convert(tmp_path / "in", window="all", rename={"Lat": "Latitude"}, drop="Active")
    assert (done.column("Last_Update"), done.column("Latitude")) == ([1, 3, 5, 7], [2, 4, 6, 8])
    assert "warning: data.drop: there is no column 'Active' yet." in done.notes
    kept = convert(tmp_path / "in", window=1, rename={"Last Update": "Last Update"})
    assert kept.column("Last Update") == [5, 7]


def test_a_group_stays_in_its_split_when_its_column_is_respelled(convert, tmp_path):
    for number, key in enumerate(["user id", "User_ID"], 1):
        write_csv(tmp_path / "in" / f"span-{number}.csv", {key: range(100), "day": [number] * 100})
    done = convert(tmp_path / "in", window="all", split={"key": "user id"})
    users = sorted(row["User_ID"] for row in done.split("test"))
    assert users and users[::2] == users[1::2]
