"""Numbers and dates that are read as text are refused, and real codes and categories are not."""

from collections import Counter

import numpy as np
import pandas
import pytest

from rowmill.components.transform.fitting.labels import check_classes
from rowmill.components.transform.fitting.text_checks import check_text_input, check_text_label
from steps import Steps
from support import refusal

RANDOM = np.random.default_rng(0)
AMOUNTS = [f"{value:.2f}" for value in RANDOM.uniform(1, 60, 400)]
AGES = [str(value) for value in RANDOM.integers(18, 70, 400)]
SALARIES = [str(value) for value in RANDOM.integers(30_000, 99_000, 400)]
WORDS = ["<0.5", ">55", "pending", "hemolyzed"]


def spelled(pattern, low=10, high=9000):
    return [pattern.format(value, value % 28 + 1, value % 12 + 1) for value in RANDOM.integers(low, high, 400).tolist()]


@pytest.mark.parametrize(
    "cells",
    [
        AMOUNTS + WORDS * 5,
        AMOUNTS + ["pending"] * 4000,
        AGES + ["pending"] * 40,
        SALARIES + ["pending"] * 40,
        [f"${amount}" for amount in AMOUNTS] + ["pending"] * 40,
        AMOUNTS + ["pending"] * 9 + [f"see note {letter * size}" for letter in "abcdefgh" for size in range(1, 9)],
    ],
    ids=["a few", "most rows", "repeating numbers", "one length", "currency", "many words"],
)
def test_words_among_amounts_are_refused(cells):
    for said in (refusal(check_text_input, "x", Counter(cells)), refusal(check_text_label, "x", Counter(cells), None)):
        assert "'pending'" in said and "data.missing" in said


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (spelled("{} kg") + spelled("{} lb"), "looks like numbers"),
        (spelled("about {}"), "looks like numbers"),
        (spelled("{1} janvier {0}", 1900, 2020), "looks like dates"),
        (AMOUNTS, "Set data.columns.x to float"),
    ],
)
def test_an_unread_spelling_is_refused(cells, cause):
    assert cause in refusal(check_text_input, "x", Counter(cells))
    assert cause in refusal(check_text_label, "x", Counter(cells), None)
    check_text_label("x", Counter(cells), "classification")


CODES = {
    "tickets": ("x", spelled("{}", 1000, 400_000) + spelled("PC {}")[:60] + spelled("A/5 {}")[:40] + ["LINE"] * 4),
    "diagnoses": ("x", AMOUNTS + spelled("V{}", 10, 90)[:20]),
    "padded postcodes": ("x", spelled("{:05}", 1000, 99_999) + ["unknown"] * 20),
    "repeating postcodes": ("x", spelled("{}", 60_600, 60_630) + ["unknown"] * 20),
    "named postcodes": ("home_zip", spelled("{}", 10_000, 99_999) + ["unknown"] * 20),
    "customers": ("customer_id", spelled("{}") + ["guest"] * 50),
    "running numbers": ("x", [str(at) for at in range(400)]),
    "bands": ("x", ["0", "1", "2", "3+"] * 50),
    "chromosomes": ("x", [*map(str, range(1, 23)), "X", "Y", "MT"] * 20),
    "sizes": ("x", [*map(str, range(30, 50)), "S", "M", "XL", "XXL"] * 20),
    "ranges": ("x", [f"{at}-{at + 4}" for at in range(0, 100, 5)] * 20),
    "lists": ("x", spelled("{1}") * 2 + spelled("{1}|{2}")),
    **{pattern: ("x", spelled(pattern)) for pattern in ("{} Main St", "10.0.{1}.{0}", "{}.jpg", "{1}-{0:07}", "{}A")},
}


@pytest.mark.parametrize("kind", CODES)
def test_codes_and_categories_are_not_refused(kind):
    name, cells = CODES[kind]
    assert check_text_input(name, Counter(cells)) is None


def test_a_label_of_few_numbers_is_refused_for_a_word_or_a_band():
    assert "'unrated'" in refusal(check_text_label, "y", Counter([*"12345" * 20, *["unrated"] * 9]), None)
    assert "--task classification" in refusal(check_text_label, "y", Counter(["0", "1", "2", "3+"] * 20), None)
    assert check_text_label("y", Counter(f"class {at}" for at in range(20)), None) is None


def test_a_label_of_ids_or_of_two_spellings_is_refused():
    ids = Counter(f"user{at}" for at in range(100))
    assert "--task classification" in refusal(check_classes, "y", ids, None)
    assert check_classes("y", ids, "classification") is None
    assert "'Yes' and 'yes'" in refusal(check_classes, "y", {"Yes": 5, "yes": 50, "no": 50}, "classification")


def wordy_frame():
    return pandas.DataFrame({"x": AMOUNTS + WORDS * 10, "z": RANDOM.normal(size=440), "y": RANDOM.normal(size=440)})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("label", ["x", "y"])
def test_following_the_advice_gives_numbers(tmp_path, suffix, label):
    path = tmp_path / f"rows.{suffix}"
    getattr(wordy_frame(), f"to_{suffix}")(path, index=False)
    said = refusal(Steps.on(tmp_path / "refused", path, f"data.label={label}").fit)
    markers = said[said.index("[") : said.index("]") + 1]
    fitted = Steps.on(tmp_path / "advised", path, f"data.label={label}", f"data.missing={markers}").fit()
    assert fitted.label.task == "regression"
    assert {feature.name: feature.type for feature in fitted.features}["x"] == "float"


@pytest.mark.parametrize("setting", ["features.exclude=[x]", "data.drop=[x]", "features.columns.x=hash"])
def test_a_column_that_the_config_settles_is_not_refused(tmp_path, setting):
    assert "z" in Steps.on(tmp_path, wordy_frame().to_csv(index=False), setting).fit().used


def test_words_in_held_out_rows_alone_are_found(tmp_path):
    frame = wordy_frame().assign(x=AGES + WORDS * 10, part=["train"] * 300 + ["test"] * 140)
    steps = Steps.on(tmp_path, frame.to_csv(index=False), "split={column: part}")
    assert "'pending'" in refusal(steps.fit)


def test_long_codes_are_categories_for_a_linear_model_too(tmp_path):
    table = "x,y\n" + "".join(f"{2**60 + at % 3},{at}.5\n" for at in range(100))
    (category,) = Steps.on(tmp_path, table, "model.type=linear").fit().categories
    assert category.values == [2**60, 2**60 + 1, 2**60 + 2]


def test_integers_that_a_float64_would_merge_are_refused(tmp_path):
    table = "x,y\n" + "".join(f"{2**62 + at * at},{at}.5\n" for at in range(100))
    assert "too long to tell apart" in refusal(Steps.on(tmp_path, table).fit)


def test_a_meters_error_codes_do_not_make_its_readings_codes():
    assert "'E01'" in refusal(check_text_input, "x", Counter(AMOUNTS + ["E01", "E02", "E03", "E04"] * 6))
