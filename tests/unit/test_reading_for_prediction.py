"""How a file is read for a model that was trained on another."""

import pytest

from rowmill.components.records.features import ColumnFormat
from rowmill.components.records.rows import concatenate_rows
from rowmill.components.tables.opening import open_table
from rowmill.components.tables.options import ReadOptions
from rowmill.components.tables.table import ReadFindings, TableNeeds
from rowmill.components.workers.tasks import Workers
from support import public_file, refusal, write


@pytest.fixture
def read(tmp_path):
    """The values of `x` in a new file, its columns by name, and the warnings."""

    def run(source, *trained, known=None, x="x"):
        path = write(tmp_path / "new.csv", source) if isinstance(source, str) else source
        needs = TableNeeds(trained={column.name: column for column in trained}, known=known or {})
        table = open_table([[str(path)]], ReadOptions(), needs, Workers(str(tmp_path), ["--direct_num_workers=1"]))
        slots, bad = table.reader.slots, []
        batches = [rows for span in table.shards[0][0] for rows in table.reader.read(span, ReadFindings(bad.append))]
        assert not bad
        values = [None if value != value else value for value in concatenate_rows(batches, slots).numbers(slots, x)[0]]
        warnings = " ".join(note.text for note in table.notes() if note.warning)
        return values, {column.name: column for column in table.columns}, warnings

    return run


def number(name="x", **spelling):
    return ColumnFormat(name, "float", **spelling)


def test_the_locale_case(read):
    new = public_file("../cases/locale-new.csv")
    assert read(new, number("kg"), ColumnFormat("qty", "integer"), x="qty")[0] == [2500, 2500]


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("x;z\n2,5;a\n", ".", 2.5),
        ("x;z\n2.500;a\n", ".", 2.5),
        ("x;z\n2.500;a\n", ",", 2500),
        ("x\tz\n2.500\ta\n", ",", 2500),
        ("x\n2.500\n", ",", 2500),
    ],
)
def test_the_files_own_evidence_decides_the_decimal_mark_and_training_the_rest(read, text, mark, value):
    values, _, warnings = read(text, number(decimal=mark))
    assert (values, warnings) == ([value], "")


@pytest.mark.parametrize(("text", "mark", "value"), [("x;z\n2.500;1,5\n", ".", 2500), ("x;z\n2.500;1.5\n", ",", 2.5)])
def test_another_column_decides_the_mark_with_a_warning_if_it_is_no_input(read, text, mark, value):
    assert read(text, number(decimal=mark), number("z", decimal=mark))[::2] == ([value], "")
    values, _, warnings = read(text, number(decimal=mark))
    assert values == [value] and f"Training had {mark!r}" in warnings


@pytest.mark.parametrize(("text", "mark"), [("x;z\n2,500;a\n", "."), ("x,z\n2.500,a\n", ",")])
def test_a_separator_that_overrules_training_gets_a_warning(read, text, mark):
    values, _, warnings = read(text, number(decimal=mark))
    assert values == [2.5] and "data.decimal" in warnings


def test_a_column_that_had_no_mark_takes_that_of_the_others_or_is_refused(read):
    whole = ColumnFormat("x", "integer", decimal="")
    assert read("x;z\n2.500;1\n", whole, number("z", decimal=","))[0] == [2500]
    assert "Set data.decimal" in refusal(read, "x;z\n2.500;1\n", whole)


def test_the_columns_show_the_new_files_unit(read):
    assert read("x,z\n0.5,a\n", number(unit="%"))[1]["x"].unit == ""
    assert read("x,z\n5%,a\n", number())[1]["x"].unit == "%"
    assert read("x,z\n,a\n", number(unit="%"))[1]["x"].unit == "%"


@pytest.mark.parametrize(
    ("cell", "spelling", "value", "unit"),
    [
        ("18:19", {"form": "h:mm", "unit": "seconds"}, 65940, "seconds"),
        ("45 min", {"form": "m:ss", "unit": "seconds"}, 2700, "seconds"),
        ("58.5", {"form": "m:ss", "unit": "seconds"}, 58.5, "seconds"),
        ("2m", {"form": "scaled"}, 2e6, ""),
        ("950", {"form": "scaled"}, 950, ""),
        ("1.5K", {}, 1500, ""),
        ("1 day", {"form": "unit", "unit": "days"}, 1, "days"),
        ("5 lb", {"form": "unit", "unit": "kg"}, 5, "lb"),
        (".5", {"form": "unit", "unit": "kg"}, 0.5, ""),
        (" -   ", {"form": "accounting"}, 0, ""),
    ],
)
def test_one_cell_is_read_in_trainings_form_unless_it_shows_another(read, cell, spelling, value, unit):
    values, columns, warnings = read(f"x,z\n{cell},1\n", number(**spelling))
    assert (values, columns["x"].unit, warnings) == ([value], unit, "")


def test_dates_keep_trainings_form_and_century(read):
    assert read("x,z\n1970-02,1\n", ColumnFormat("x", "date", form="months"))[0] == [31 * 86400]
    assert read("x,z\n31/12/68,1\n", ColumnFormat("x", "date", orders=("dmy",), latest_year=2020))[0] == [-366 * 86400]


@pytest.mark.parametrize(
    ("text", "category", "values"),
    [
        ("Kind,x,z\nShell,1,2\nTotal,3,4\n", "Total", [1, 3]),
        ("kind,x,z\nShell,1,2\nNotes,,\n", "Notes", [1, None]),
        ("kind,x,z\nShell,1,2\n,,\nBP,,\n", "BP", [1, None, None]),
        ("kind,x,z\n-,-,\nShell,1,2\nBP,3,4\n", "-", [None, 1, 3]),
    ],
)
def test_a_row_with_a_category_from_training_is_a_row(read, text, category, values):
    trained = ColumnFormat("kind", "text"), number()
    assert read(text, *trained, known={"kind": {category}})[0] == values


def test_any_other_row_of_totals_is_skipped_with_a_warning(read):
    values, _, warnings = read(
        "kind,x\nShell,1\nTotal,1\n", ColumnFormat("kind", "text"), number(), known={"z": {"Total"}}
    )
    assert values == [1] and "data.skip_footer" in warnings


def test_with_no_header_the_first_rows_are_rows(read):
    trained = ColumnFormat("col0", "text"), number("col1")
    assert read(",,\nBP,,\na,1,2\nb,3,4\n", *trained, known={"col0": {"BP"}}, x="col1")[0] == [None, None, 1, 3]
