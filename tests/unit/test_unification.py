"""CSV tables, typed tables and windows match names and widen types by the same rules."""

import pytest
from typed import read, write_lines, write_parquet

from rowmill.components.records.features import ColumnFormat
from rowmill.components.tables.table import TableNeeds
from rowmill.components.tables.unification import common_type, unify_names
from support import refusal, write


def write_csv(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return write(path, "".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.fixture(params=[write_csv, write_parquet], ids=["csv", "parquet"])
def write_table(request):
    return request.param


def test_a_name_takes_the_earliest_letter_case_and_two_columns_never_become_one():
    assert unify_names([["id", "x"], ["X", "ID"]]) == [{"id": "id", "x": "x"}, {"X": "x", "ID": "id"}]
    assert unify_names([["id"], ["ID", "id"]])[1] == {"ID": "ID", "id": "id"}
    assert unify_names([["id"], ["ID", "Id"]])[1] == {"ID": "ID", "Id": "Id"}


def test_only_numbers_have_a_common_type():
    mixes = [[], ["date", "date"], ["integer", "boolean"], ["boolean", "float", "integer"], ["date", "integer"]]
    assert [common_type(types) for types in mixes] == ["empty", "date", "integer", "float", None]


@pytest.mark.parametrize("options", [{}, {"window": "all"}], ids=["table", "window"])
def test_stored_booleans_widen_to_numbers(convert, tmp_path, options):
    write_parquet(tmp_path / "in" / "span-1.parquet", {"paid": [True, False], "share": [True, False]})
    write_parquet(tmp_path / "in" / "span-2.parquet", {"PAID": [0, 2], "share": [0.5, 1.0]})
    done = convert(tmp_path / "in", **options)
    columns = {name.lower(): done.column(name) for name in done.features}
    assert columns == {"paid": [1, 0, 0, 2], "share": [1, 0, 0.5, 1]}


def test_booleans_among_numbers_in_json_are_text_wherever_the_files_end(tmp_path):
    write_lines(tmp_path / "two" / "a.jsonl", [{"paid": True}])
    write_lines(tmp_path / "two" / "b.jsonl", [{"paid": 2}])
    together = write_lines(tmp_path / "one.jsonl", [{"paid": True}, {"paid": 2}])
    assert read(tmp_path / "two").columns == read(together).columns == {"paid": ["true", "2"]}


def test_a_column_to_drop_may_be_in_a_later_file_alone(tmp_path, write_table):
    write_table(tmp_path / "in" / "a", {"x": [1, 2], "y": [3, 4]})
    write_table(tmp_path / "in" / "b", {"x": [5, 6], "y": [7, 8], "Note": [9, 9]})
    for needs in (TableNeeds(), TableNeeds(shares_options=True)):
        result = read(tmp_path / "in", needs, drop=["note"])
        assert (list(result.columns), result.table.dropped) == (["x", "y"], {"Note"})


def test_pandas_index_is_no_input_and_a_guessed_date_order_is_shown(tmp_path, write_table):
    path = write_table(tmp_path / "rows", {"day": ["31/01/2024", "01/02/2024"], "__index_level_0__": [7, 9]})
    result = read(path)
    assert [feature.unused for feature in result.table.reader.slots.features] == ["", "a row index"]
    assert "date (day first): day" in result.notes


def test_a_prediction_asks_only_for_the_columns_that_it_needs(tmp_path, write_table):
    path = write_table(tmp_path / "rows", {"a": [1, 2], "b": [3, 4]})
    trained = {name: ColumnFormat(name, "float") for name in ("id (kept)", "size", "label")}
    needs = TableNeeds(trained=trained, aliases={"id (kept)": "id"}, optional=["label"])
    assert "has no column 'size', which the model needs" in refusal(read, path, needs, header=True)
