"""What is chosen with no config: which columns are inputs, and how they are prepared."""

import datetime

import numpy as np
import pandas
import pytest
from sklearn import metrics

from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.metrics import scores
from rowmill.components.records.date_parts import date_part
from rowmill.components.records.features import Feature
from rowmill.components.system import events
from rowmill.components.transform.fitting.fit import TargetSpec, fit_preprocessing
from rowmill.components.transform.options import TransformOptions
from rowmill.components.workers.tasks import Workers
from support import convert

ROWS = 600
BINARY = FittedLabel(Feature("y", "integer"), "binary", [0, 1])


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def fitted(tmp_path):
    def run(table, **features):
        pandas.DataFrame(table).to_csv(tmp_path / "rows.csv", index=False)
        convert(tmp_path / "rows.csv", folder := str(tmp_path / "out"), split={"train": 1})
        said = []
        with events.listening(lambda event: said.append(getattr(event, "text", ""))):
            found = fit_preprocessing(
                folder,
                ExamplesMetadata.load_or_infer(folder),
                TargetSpec(["y"]),
                TransformOptions(**features),
                Workers(str(tmp_path)),
            )
        return found, "\n".join(said)

    return run


def test_ids_and_names_are_left_out_and_named(fitted, random):
    columns = {
        "order_id": random.permutation(10**6)[:ROWS],
        "n": np.arange(ROWS),
        "token": [f"x{value:x}" for value in random.integers(2**60, size=ROWS)],
        "guest": [" ".join(random.choice([f"{letter}ill" for letter in "BDGHJLMPRTW"], 4)) for _ in range(ROWS)],
        "paid": random.permutation(10**6)[:ROWS],
        "store_id": random.integers(5, size=ROWS),
        "y": np.arange(ROWS) >= ROWS / 2,
    }
    found, said = fitted(columns)
    assert [feature.name for feature in found.inputs] == ["paid", "store_id"]
    for name, what in (("order_id", "an id"), ("n", "an id"), ("token", "an id"), ("guest", "names")):
        assert f"{name!r} is no model input: it looks like {what}" in said
    assert "n" in [feature.name for feature in fitted(columns, columns={"n": "z_score"})[0].inputs]


def test_a_running_number_that_a_measurement_follows_is_kept(fitted, random):
    found, _ = fitted(
        {"day": np.arange(ROWS), "z": random.random(ROWS), "y": np.arange(ROWS) + random.normal(0, 99, ROWS)}
    )
    assert [feature.name for feature in found.inputs] == ["day", "z"]


def test_one_absurd_value_does_not_flatten_its_column(fitted, random):
    found, said = fitted({"x": np.r_[random.normal(20, 2, ROWS - 1), 1e9], "y": random.random(ROWS)})
    (number,) = found.numbers
    assert (number.method, number.mean, number.scale) == (
        "z_score",
        pytest.approx(20, abs=0.3),
        pytest.approx(2, abs=0.4),
    )
    assert 3 < number.high < 20 and "Outliers are clipped in x." in said


def test_the_mean_is_fitted_before_filling(fitted):
    number, flag = fitted({"x": [1, None, 3], "y": [0, 1, 0]})[0].numbers
    assert (number.mean, number.fill, flag.method) == (2, 2, "is_missing")


@pytest.mark.parametrize("is_class", [True, False])
def test_a_column_that_gives_the_label_away_is_warned_of(fitted, random, is_class):
    y = np.sort(random.integers(2, size=ROWS) if is_class else random.lognormal(size=ROWS).round(3))
    columns = {"strong": y + random.normal(0, 0.3, ROWS), "kind": random.choice(list("ab"), ROWS), "cents": 100 * y}
    if is_class:
        columns |= {
            "closed_by": np.where(y, "staff", None),
            "status": np.where(y, random.choice(list("ab"), ROWS), "c"),
        }
    said = fitted(columns | {"y": y})[1]
    leaks = {line.split()[0].strip("'") for line in said.splitlines() if "may leak the label" in line}
    assert leaks == set(columns) - {"strong", "kind"}


def test_the_calendar_is_pythons(random):
    seconds = np.r_[random.integers(-(9 * 10**9), 9 * 10**9, 5000), 951782400, 951868800, 0, -1]
    moments = [datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=int(value)) for value in seconds]
    wanted = [(one.month, one.day, one.hour, one.weekday(), (one.timetuple().tm_yday - 1) // 7) for one in moments]
    found = [date_part(seconds, part) for part in ("month", "day", "hour", "weekday", "week")]
    assert list(zip(*found, strict=True)) == wanted


@pytest.mark.parametrize(("rows", "tolerance"), [(5000, 1e-12), (400_000, 1e-6)])
def test_the_auc_of_merged_shards_is_scikit_learns(random, rows, tolerance):
    truth = random.integers(2, size=(rows, 1))
    outputs = (1 / (1 + np.exp(-4 * (truth + random.normal(size=(rows, 1)))))).astype(np.float32)
    outputs[::7] = outputs[::7].round(1)
    total = scores.Scores([BINARY])
    for part in np.array_split(np.arange(rows), 5):
        (own := scores.Scores([BINARY])).add(truth[part], outputs[part])
        total.merge(own)
    assert total.metrics()["auc"] == pytest.approx(metrics.roc_auc_score(truth, outputs), abs=tolerance)
    assert total.metrics()["pr_auc"] == pytest.approx(metrics.average_precision_score(truth, outputs), abs=tolerance)


@pytest.mark.parametrize("tied_share", [0, 0.3])
def test_the_pr_auc_of_many_weighted_scores_is_scikit_learns(random, tied_share):
    """The first half of the rows is on the grid before the rest are merged in."""
    outputs = 1 / (1 + np.exp(random.normal(1, 2, size=(600_000, 1)).astype(np.float32)))
    outputs[random.random(len(outputs)) < tied_share] = 0.01
    truth = random.random(outputs.shape) < outputs
    weights = random.exponential(size=len(outputs))
    total = scores.Scores([BINARY])
    for part in np.split(np.arange(len(outputs)), [300_000, 590_000]):
        shard = scores.Scores([BINARY])
        shard.add(truth[part], outputs[part], weights[part])
        total.merge(shard)
    wanted = metrics.average_precision_score(truth, outputs, sample_weight=weights)
    assert total.metrics()["pr_auc"] == pytest.approx(wanted, abs=1e-6)
