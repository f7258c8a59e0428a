"""The rules by which a model is scored on any table: its classes, the rows it was trained on, and differences."""

import numpy as np
import pytest
from sklearn import metrics

from queries import SALES, Queried
from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.metrics.intervals import LabelSample, paired_margins
from rowmill.components.metrics.scores import compute_metrics
from rowmill.components.preprocessing.labels import class_indexes
from rowmill.components.records.features import Feature
from rowmill.components.records.reading import read_rows
from rowmill.components.records.rows import NO_TEXT, Rows, Slots
from rowmill.components.records.series_keys import key_hashes
from rowmill.components.table_scoring import training_rows
from rowmill.components.table_scoring.training_rows import RowHasher, match_training_rows
from rowmill.components.validation.units import UnitChange, check_label_unit
from rowmill.components.workers.tasks import Workers
from support import f32, refusal, write_records

NAN = np.nan
TEXT, WHOLE, FLOAT = (Feature("y", kind) for kind in ("text", "integer", "float"))


def stored(folder, feature, values):
    """The path of records with these values, and their rows."""
    path = str(write_records(folder / "rows", [{} if value is None else {"y": value} for value in values]))
    (rows,) = read_rows(path, Slots([feature]))
    return path, rows


def as_read(values):
    """Numbers as a file to predict gives them, whatever their type in training."""
    nothing = np.empty((0, len(values)), bool)
    return Rows(np.array([values], float), nothing.astype(np.int64), nothing, NO_TEXT, nothing)


def test_text_is_its_class_however_it_is_written_and_any_other_is_unknown(tmp_path):
    label = FittedLabel(TEXT, "multi-class", [">50K", "a", "no", "No"])
    _, rows = stored(tmp_path, TEXT, [" >50k.", "a", "A", "No", "NO", None, " "])
    indexes, unknown = class_indexes(rows, Slots([TEXT]), label)
    np.testing.assert_array_equal(indexes, [0, 1, 4, 3, 4, NAN, NAN])
    assert unknown == ["'A'", "'NO'"]


@pytest.mark.parametrize(
    ("feature", "classes", "values"),
    [(WHOLE, [1, 7], [7, 1, 1.5, NAN]), (FLOAT, [f32(0.1), 7.5], [7.5, 0.1, 1.5, NAN])],
)
def test_a_number_is_its_class_in_the_precision_of_training(feature, classes, values):
    indexes, unknown = class_indexes(as_read(values), Slots([FLOAT]), FittedLabel(feature, "binary", classes))
    np.testing.assert_array_equal(indexes, [1, 0, 2, NAN])
    assert unknown == ["1.5"]


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_an_unknown_class_counts_as_a_mistake(classes):
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(np.ones(len(classes)), 500)
    true = random.integers(len(classes) + 1, size=500)
    label = FittedLabel(TEXT, "binary" if len(classes) == 2 else "multi-class", list(classes))
    scores = compute_metrics([label], true[:, None], probabilities[:, -label.outputs :])

    predicted = probabilities.argmax(axis=1)
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    averaged = [1] if label.task == "binary" else None
    assert scores["f1"] == pytest.approx(metrics.f1_score(true, predicted, labels=averaged, average="macro"))
    if label.task == "binary":
        assert scores["auc"] == pytest.approx(metrics.roc_auc_score(true[true < 2], probabilities[true < 2, 1]))


def test_the_interval_of_a_difference_is_that_of_the_rows_own_differences():
    """The two models scale the label differently, and share most of their error."""
    random = np.random.default_rng(0)
    true, shared, noise = random.normal(size=(3, 4000, 1))
    first, second = true + shared, true + shared + noise / 10
    labels = [FittedLabel(FLOAT, "regression", means=[mean], scales=[scale]) for mean, scale in ((0, 1), (5, 2))]
    samples = LabelSample(labels[:1], true, 4000), LabelSample(labels[1:], (true - 5) / 2, 4000)
    margin = paired_margins(samples[0], first, samples[1], (second - 5) / 2)["mae"]
    assert margin == pytest.approx(1.96 * np.std(abs(first - true) - abs(second - true)) / 4000**0.5, rel=0.25)


@pytest.mark.parametrize(("feature", "values"), [(WHOLE, [3, 2**24 + 1, None]), (FLOAT, [0.1, 3.0, None])])
def test_a_row_has_one_hash_in_a_file_and_in_the_records(tmp_path, feature, values):
    _, records = stored(tmp_path, feature, values)
    read = as_read([NAN if value is None else value for value in values])
    hashes = RowHasher([feature], Slots([FLOAT]))(read)
    assert hashes.tolist() == RowHasher([feature], Slots([feature]))(records).tolist() and len(set(hashes)) == 3


def test_a_key_has_one_hash_as_an_integer_and_as_a_float(tmp_path):
    _, records = stored(tmp_path, WHOLE, [3, -7, None])
    hashes = key_hashes(as_read([3, -7, NAN, 3.5]), Slots([FLOAT]), ["y"])
    assert hashes[:3].tolist() == key_hashes(records, Slots([WHOLE]), ["y"]).tolist() and len(set(hashes)) == 4


@pytest.mark.parametrize("sampled_rows", [10_000, 1000])
@pytest.mark.parametrize(("distinct", "chance"), [(3000, 0), (2250, 0.5), (10, 1)])
def test_training_rows_are_counted_with_the_chance_of_a_match(tmp_path, monkeypatch, distinct, chance, sampled_rows):
    monkeypatch.setattr(training_rows, "_REPEAT_SAMPLE_ROWS", sampled_rows)
    path, _ = stored(tmp_path, WHOLE, [row % distinct for row in range(3000)])
    hashes = RowHasher([WHOLE], Slots([FLOAT]))(as_read([1, 1, 2, -1, 2.5]))
    matches = match_training_rows(hashes, [WHOLE], [path], 3000, Workers(str(tmp_path)))
    assert matches.rows == 3 and matches.chance == pytest.approx(chance, abs=0.06)


def test_a_label_in_another_unit_is_refused():
    assert "Convert the values to 'kg'" in refusal(check_label_unit, UnitChange("y", "kg", "lb"))
    assert "its scale is unclear" in refusal(check_label_unit, UnitChange("y", "%", ""))
    assert "taken as written" in check_label_unit(UnitChange("y", "kg", ""))
    assert not check_label_unit(UnitChange("y", "kg", "", is_typed=True))


@pytest.mark.parametrize(
    ("query", "labels", "warning"),
    [
        ("SELECT * FROM sales LEFT JOIN stores USING (store)", [50, 30, 40, 10, 20], ""),
        ("SELECT * FROM sales WHERE y > 25", [50, 30, 40], "takes 5 rows of new.csv, and gives only 3"),
        ("SELECT store, max(y) AS y FROM sales GROUP BY store", [40, 30, 50], ""),
        ("SELECT * FROM sales, (VALUES (1), (2)) WHERE id > 3", [50, 50, 40, 40], "gives only 4"),
    ],
)
def test_the_rows_to_score_are_those_that_the_query_gives(tmp_path, query, labels, warning):
    result, warnings = Queried(tmp_path, query).asked(SALES, ["store", "y"], as_written=True)
    assert result["y"] == labels and warning in "".join(warnings) and len(warnings) == bool(warning)


@pytest.mark.parametrize(
    ("new", "said"), [("store,y\n1,5\n", "drops every row of new.csv"), ("store\n1\n", "'y', which is the label")]
)
def test_a_query_that_leaves_nothing_to_score_is_refused(tmp_path, new, said):
    queried = Queried(tmp_path, "SELECT store, y FROM sales WHERE y > 25")
    assert said in refusal(queried.asked, new, ["store", "y"], as_written=True)
