"""What Transform makes of a table's labels and categories, and what it refuses."""

import pytest
import tensorflow_data_validation as tfdv

from rowmill.components.formats.blocks import BlocksMetadata
from rowmill.components.formats.preprocessing import Preprocessing
from rowmill.components.schema_gen.step import infer_schema
from steps import Steps, with_warnings
from support import refusal


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        ("x,y\n1,a\n2,a\n", [], "is 'a' in every training row"),
        ("x,y\n1,a\n2,b\n", ["model.task=regression"], "is read as text, so regression cannot"),
        ("x,y\n1,\n2,\n", [], "No training row has a value in the label"),
        ("x,y\n1,0\n1,1\n", [], "No column is left to learn from"),
        ("x,y\na,0\nb,1\n", ["features.columns.x=log"], "features.columns.x: log does not apply"),
        ("x,y,w\na,0,b\nb,1,c\n", ["train.sample_weight=w"], "'w' should be a column of numbers"),
        (
            "x,y\n1,0\n2,7\n",
            ["model.classes=[0, 1, 2]"],
            "The label 'y' is 7 in 1 train row, and model.classes has only 0, 1, 2.",
        ),
    ],
)
def test_what_cannot_be_learned_is_explained(tmp_path, text, settings, said):
    assert said in refusal(Steps.on(tmp_path, text, *settings).fit)


HELD_OUT = "x,y,part\n1,no,train\n2,yes,train\n3,yes,test\n4,maybe,test\n"
BY_PART = "split={column: part, eval: 0}"


def test_a_label_that_training_never_saw_is_left_out_and_named(tmp_path):
    steps, warnings = with_warnings(Steps.on(tmp_path, HELD_OUT, BY_PART).transform)
    assert "Left out 1 test row whose label is unknown, as no training row has it: 'maybe'" in warnings[-1]
    test = BlocksMetadata.load(steps.path("blocks")).splits["test"]
    assert (test.rows, test.unknown_label_rows) == (1, 1)


def test_a_held_out_label_outside_the_stated_classes_is_refused(tmp_path):
    said = refusal(Steps.on(tmp_path, HELD_OUT, BY_PART, "model.classes=['no', 'yes']").transform)
    assert "The label 'y' is 'maybe' in 1 test row, and model.classes has only 'no', 'yes'." in said


def test_categories_that_look_alike_are_named_and_padding_is_ignored(tmp_path):
    fitted, warnings = with_warnings(Steps.on(tmp_path, "sex,y\nmale,no\n male ,yes\nfemale,yes\nMale,no\n").fit)
    assert warnings == ["In 'sex', 'Male' and 'male' count as different. If they mean the same, fix the data."]
    assert [category.values for category in fitted.categories] == [["male", "Male", "female"]]


def test_statistics_are_sampled_and_vocabularies_bounded_while_counts_stay_exact(tmp_path):
    lines = (f"{'' if at == 77_777 else at + 0.5},id{at},k{min(at % 100, 10)},{at % 2}\n" for at in range(150_000))
    steps = Steps.on(tmp_path, "x,id,kind,y\n" + "".join(lines), "features.max_vocabulary=3")
    (dataset,) = tfdv.load_stats_binary(f"{steps.statistics()}/Split-train/FeatureStats.pb").datasets
    exact = {one.name: one.num for one in dataset.features[0].custom_stats}
    assert (exact["exact_rows"], exact["exact_missing"], exact["sampled_rows"]) == (150_000, 1, dataset.num_examples)
    assert dataset.num_examples == pytest.approx(100_000, rel=0.02)
    assert dataset.features[0].num_stats.mean == pytest.approx(75_000, rel=0.01)
    infer_schema(steps.path("statistics"), ["train"], str(tmp_path))
    assert not tfdv.get_feature(tfdv.load_schema_text(f"{tmp_path}/schema.pbtxt"), "x").HasField("shape")
    assert [category.values for category in steps.fit().categories] == [["k10", "k0", "k1"]]


def test_a_label_that_is_nearly_numbers_is_classified_only_on_request(tmp_path):
    text = "x,y\n" + "".join(f"{row},about {row % 20}\n" for row in range(200))
    assert "it looks like numbers" in refusal(Steps.on(tmp_path / "guessed", text).fit)
    assert len(Steps.on(tmp_path / "stated", text, "model.task=classification").fit().label.classes) == 20


def test_a_column_that_one_split_lacks_is_transformed(tmp_path):
    lines = (f"{at},{at % 7 if at < 50 else ''},{'train' if at < 80 else 'test'},{at}.5\n" for at in range(100))
    steps = Steps.on(tmp_path, "x,rare,part,y\n" + "".join(lines), "split={column: part}")
    infer_schema(steps.statistics(), ["train", "test"], steps.path("examples"))
    assert "DEPRECATED" in (tmp_path / "examples" / "schema.pbtxt").read_text()
    assert "rare" in Preprocessing.load(steps.transform().path("graph")).used


def test_advice_on_a_label_names_only_settings_that_would_help(tmp_path):
    texts = "x,y\n" + "".join(f"{row % 7},kind {row}\n" for row in range(30_000))
    steps = Steps.on(tmp_path / "texts", texts, "model.task=classification")
    assert refusal(steps.fit).endswith("has over 10,000 classes. Check data.label.")
    vectors = "x,y1,y2\n1,0,1\n2,1,0\n"
    steps = Steps.on(tmp_path / "vectors", vectors, "data.pack={y: {columns: [y1, y2]}}", "model.classes=[0, 1]")
    assert refusal(steps.fit).endswith("Leave out model.classes.")
