"""Whether a label of whole numbers is a quantity or the codes of classes."""

import numpy as np
import pyarrow as pa
import pytest

from rowmill.components.records.features import Feature
from rowmill.components.records.rows import NO_TEXT, Rows, Slots
from rowmill.components.transform.checks import sampled_task
from rowmill.pipeline import RowmillError
from steps import Steps
from support import refusal

LABEL = Feature("y", "float")


def task_of(labels, inputs=None, texts=None):
    """The task, or "open" where it is refused."""
    numbers = np.c_[labels] if inputs is None else np.c_[labels, inputs]
    features = [LABEL, *(Feature(f"x{at}", "float") for at in range(1, numbers.shape[1]))]
    nothing = np.empty((0, len(labels)), bool)
    rows = Rows(numbers.T.astype(float), nothing.astype(np.int64), nothing, NO_TEXT, nothing)
    if texts is not None:
        features.append(Feature("text", "text"))
        rows.texts, rows.has_text = pa.array(texts, pa.binary()), np.ones((1, len(labels)), bool)
    try:
        return sampled_task(LABEL, rows, Slots(features))
    except RowmillError as error:
        assert "--task regression" in str(error) and "--task classification" in str(error)
        return "open"


def counts(random, mean, effect=0.5, rows=1500):
    inputs = random.normal(size=(rows, 3))
    return random.poisson(mean * np.exp(effect * inputs[:, 0])), inputs


def clusters(random, shares, first=0, width=8, rows=1500):
    codes = random.choice(len(shares), rows, p=np.array(shares) / sum(shares))
    centres = random.normal(0, 2, (len(shares), width))
    return codes + first, centres[codes] + random.normal(size=(rows, width))


def grades(random, shares, rows=1500):
    """From 1 up, by cutting a noisy measure."""
    inputs = random.normal(size=(rows, 4))
    measure = inputs[:, 0] - inputs[:, 1] + random.normal(size=rows)
    return 1 + np.digitize(measure, np.quantile(measure, np.cumsum(shares)[:-1] / sum(shares))), inputs


def tasks_of(make, *arguments, **options):
    return {task_of(*make(np.random.default_rng(seed), *arguments, **options)) for seed in range(4)}


@pytest.mark.parametrize(("mean", "effect"), [(0.5, 0.5), (0.5, 0), (2, 0.3), (5, 0), (30, 0.5)])
def test_counts_are_a_regression(mean, effect):
    assert tasks_of(counts, mean, effect) == {"regression"}


@pytest.mark.parametrize(("mean", "rows"), [(0.08, 1500), (0.5, 100), (1, 60)])
def test_rare_or_few_counts_are_never_classes(mean, rows):
    assert "classification" not in tasks_of(counts, mean, rows=rows)


def test_counts_that_are_mostly_zero_are_never_classes():
    random = np.random.default_rng(0)
    visits, inputs = counts(random, 4, effect=0)
    assert task_of(visits * (inputs[:, 1] > 0.5), inputs) != "classification"


@pytest.mark.parametrize("shares", [(1, 3, 42, 40, 12, 1), (12, 5, 8, 20, 55)], ids=["wine", "stars"])
def test_ratings_are_a_regression(shares):
    assert tasks_of(grades, shares) == {"regression"}


@pytest.mark.parametrize(
    ("shares", "first"),
    [((1, 1, 1), 0), ((152, 68, 124), 0), ((1,) * 10, 0), ((36, 48, 6, 1, 2, 6, 8), 1), ((1,) * 26, 1)],
)
def test_class_codes_are_classes(shares, first):
    assert tasks_of(clusters, shares, first) == {"classification"}


@pytest.mark.parametrize("shares", [(70, 20, 10), (50, 25, 12, 8, 5), tuple(1 / np.arange(1, 31))])
@pytest.mark.parametrize("width", [3, 20])
def test_classes_numbered_from_the_commonest_down_are_never_a_regression(shares, width):
    assert "regression" not in tasks_of(clusters, shares, width=width)


def test_three_even_classes_in_a_row_are_classes_and_more_are_left_open():
    assert tasks_of(grades, (1, 1, 1)) == {"classification"}
    assert tasks_of(grades, (1,) * 4) == tasks_of(grades, (1,) * 10) == {"open"}
    assert tasks_of(clusters, (1,) * 4) == {"classification"}


def test_words_are_evidence_too():
    topics = np.random.default_rng(0).choice(6, 1000, p=[0.4, 0.25, 0.15, 0.1, 0.06, 0.04])
    assert task_of(topics, texts=[f"about topic{topic} case{at}" for at, topic in enumerate(topics)]) == "open"


def test_an_amount_that_follows_a_category_is_a_regression():
    random = np.random.default_rng(0)
    stores = random.integers(30, size=3000)
    sales = random.poisson(random.uniform(5, 200, 30)[stores])
    assert task_of(sales, texts=[f"store{store}" for store in stores]) == "regression"


def test_two_values_are_classes_and_a_fraction_makes_a_quantity():
    assert task_of(np.arange(100) % 50 == 0) == task_of(np.tile([-1, 7], 50)) == "classification"
    assert task_of(np.tile([0, 0.5, 1], 50)) == "regression"


def test_the_flag_settles_an_open_label(tmp_path):
    table = "x,y\n" + "".join(f"{at % 7},{(at % 10 > 6) + (at % 10 > 8)}\n" for at in range(300))
    assert "has the whole numbers 0, 1, 2" in refusal(Steps.on(tmp_path / "open", table).fit)
    for task, fitted in (("regression", "regression"), ("classification", "multi-class")):
        assert Steps.on(tmp_path / task, table, f"model.task={task}").fit().label.task == fitted
