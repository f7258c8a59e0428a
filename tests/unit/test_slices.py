"""How held-out rows are cut into slices, and by which columns."""

import pytest

from rowmill.components.evaluator.slices import Slicer, choose_slicers
from rowmill.components.formats.preprocessing import CategoricalInput, FittedLabel, Preprocessing
from rowmill.components.records.features import Feature
from rowmill.components.records.reading import read_rows
from rowmill.components.records.rows import Slots
from support import refusal, write_records

TEXT, WHOLE, FLOAT, DATE = (Feature("x", kind) for kind in ("text", "integer", "float", "date"))


@pytest.fixture
def rows_of(tmp_path):
    def read(feature, values):
        path = write_records(tmp_path / "rows", [{} if value is None else {"x": value} for value in values])
        (rows,) = read_rows(str(path), Slots([feature]))
        return rows

    return read


@pytest.mark.parametrize(
    ("slicer", "values", "slices"),
    [
        (Slicer(TEXT), ["b", "a", None, " b "], {"a": [1], "b": [0, 3], "(missing)": [2]}),
        (Slicer(TEXT, known=frozenset("a")), ["b", "a", "c", None], {"a": [1], "(missing)": [3], "(other)": [0, 2]}),
        (Slicer(WHOLE), [10, 9, None, 10], {"9": [1], "10": [0, 3], "(missing)": [2]}),
        (Slicer(FLOAT), [0.1, float("inf")], {"0.1": [0], "(missing)": [1]}),
        (Slicer(WHOLE, (2, 5)), [1, 2, 4, 5], {"below 2": [0], "from 2, below 5": [1, 2], "from 5": [3]}),
        (Slicer(DATE), [86400, 60], {"1970-01-01T00:01:00": [1], "1970-01-02": [0]}),
    ],
)
def test_each_row_is_in_one_slice_and_slices_are_in_order(rows_of, slicer, values, slices):
    cut = slicer.cut(rows_of(slicer.feature, values), Slots([slicer.feature]))
    assert [(name, rows.tolist()) for (_, name), rows in sorted(cut, key=lambda one: one[0])] == list(slices.items())


def test_too_many_values_are_refused(rows_of):
    def cut(count):
        return list(Slicer(WHOLE).cut(rows_of(WHOLE, range(count)), Slots([WHOLE])))

    assert len(cut(500)) == 500
    assert refusal(cut, 501) == "evaluate.slices: 'x' has over 500 values. Choose a column with fewer."


@pytest.mark.parametrize(
    ("feature", "values", "bounds"),
    [
        (WHOLE, range(100), ()),
        (WHOLE, range(102), (21, 41, 61, 81)),
        (FLOAT, map(float, range(10)), ()),
        (FLOAT, map(float, range(12)), (3, 5, 7, 9)),
    ],
)
def test_a_column_of_many_numbers_is_cut_into_fifths(rows_of, feature, values, bounds):
    rows = rows_of(feature, values)
    (slicer,) = choose_slicers(["x"], Slots([feature]), None, lambda _: rows.numbers(Slots([feature]), "x"))
    assert slicer == Slicer(feature, bounds)


def test_by_default_three_columns_of_few_values_are_taken_and_text_first():
    sizes = {"shop": 3, "same": 1, "town": 13, "plan": 2, "floor": 4, "sex": 12}
    features = [Feature(name, "integer" if name in ("shop", "floor") else "text") for name in sizes]
    categories = [CategoricalInput(name, "vocabulary", size, list(range(size))) for name, size in sizes.items()]
    fitted = Preprocessing(inputs=features, label=FittedLabel(FLOAT, "regression"), numbers=[], categories=categories)
    chosen = choose_slicers(None, Slots(features), fitted, None)
    assert [slicer.feature.name for slicer in chosen] == ["plan", "sex", "shop"] and chosen[2].known == set("012")


@pytest.mark.parametrize(("name", "said"), [("z", "there is no column 'z'"), ("v", "'v' is a vector")])
def test_a_column_that_cannot_slice_is_refused(name, said):
    slots = Slots([TEXT, Feature("v", "float", (2,))])
    assert refusal(choose_slicers, [name], slots, None, None).startswith(f"evaluate.slices: {said}")
