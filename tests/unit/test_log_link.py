"""Counts, amounts and ranges: the deviance, the offset, the quantiles and a user's own loss."""

import dataclasses
import math

import numpy as np
import pandas
import pytest
from sklearn.metrics import mean_tweedie_deviance

from rowmill.components.evaluator.blessing import check_model
from rowmill.components.evaluator.options import BlessingOptions
from rowmill.components.formats.evaluation import SplitScores
from rowmill.components.formats.preprocessing import FittedLabel, NumericInput, Preprocessing
from rowmill.components.metrics.decisions import DecisionOptions
from rowmill.components.metrics.headline import headline_metrics
from rowmill.components.metrics.scores import Scores, baseline_rows, compute_metrics
from rowmill.components.preprocessing.log_link import check_labelled_rows
from rowmill.components.records.features import Feature
from rowmill.components.records.rows import NO_TEXT, Rows, Slots
from rowmill.components.trainer.calibration import fit_blend
from rowmill.components.trainer.options import ModelOptions, TrainOptions
from rowmill.components.trainer.parameters import cache_identity
from rowmill.components.trainer.training.held_out import HeldOutScorer
from rowmill.components.trainer.training.objective import row_loss_functions
from rowmill.pipeline import load_config
from rowmill.pipeline.running.attachments import attached_files
from steps import Steps
from support import refusal, write

PRICE = FittedLabel(Feature("y", "float"), "regression", means=[10.0], scales=[2.0])


def amount(power):
    return FittedLabel(Feature("y", "float"), "regression", means=[0.0], scales=[4.0], centres=[1.0], power=power)


def config_of(*settings):
    config = load_config({"data": {"path": "rows.csv", "label": "y"}}, settings)
    config.check_runnable()
    return config


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_the_deviance_is_in_the_labels_units_and_the_loss_is_what_trains(power):
    truth = np.array([[0.5 * (power == 2)], [3.0], [8.0]])
    predicted = np.array([[1.0], [2.0], [11.0]])
    metrics = compute_metrics([amount(power)], truth / 4, predicted / 4)
    assert metrics["deviance"] == pytest.approx(mean_tweedie_deviance(truth, predicted, power=power))
    (loss,) = row_loss_functions([amount(power)], False, TrainOptions())
    assert np.mean(loss(np.float32(truth / 4), np.float32(predicted / 4))) == pytest.approx(metrics["loss"], 1e-4)
    assert headline_metrics(metrics)[0] == "deviance"


def test_the_baseline_is_one_rate_for_every_exposure():
    scores = Scores([amount(1)])
    scores.add(np.array([[0.5], [1.5]]), baseline_rows(scores.labels, 2, np.array([0.5, 1.5])))
    assert scores.metrics()["deviance"] == 0


def test_coverage_counts_the_rows_from_the_lowest_quantile_to_the_highest():
    targets = np.array([[-2.0], [-1.0], [0.0], [1.0], [2.0]])
    assert compute_metrics([PRICE], targets, np.tile([0.0, -1, 0.5, 1], (5, 1)))["coverage"] == 0.6
    assert compute_metrics([PRICE], targets, np.tile([0.0, 1], (5, 1))) == pytest.approx(
        compute_metrics([PRICE], targets, np.zeros((5, 1))) | {"coverage": 0.8}
    )


def test_a_blend_of_rates_finds_the_better_source_and_the_level():
    random = np.random.default_rng(0)
    logs = random.normal(0, 0.5, (20_000, 1))
    counts = random.poisson(np.exp(logs)).astype(float)
    network = np.exp(logs + random.normal(0, 0.5, logs.shape))
    blend = fit_blend(amount(1), counts, network, np.ones(len(logs)), logs - 0.2)
    assert blend.trees > 0.9 and blend.offsets[0] == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("power", "label", "exposure", "said"),
    [
        (1, -2, 1, "'y' is -2 in a test row, and a log link cannot"),
        (2, 0, 1, "'y' is 0 in a test row, and train.loss: gamma needs amounts above 0. Use tweedie"),
        (1, 0, 0, "'years' is 0 in a test row"),
        (1, 0, -0.7, "'years' is -0.7 in a test row. Give each row an exposure above 0, not its logarithm"),
        (1, 0, math.nan, "'years' is missing in a test row"),
    ],
)
def test_a_row_without_a_deviance_is_refused(power, label, exposure, said):
    inputs = [Feature("years", "float")]
    numbers = [NumericInput("years", 0, "offset")]
    fitted = Preprocessing(inputs=inputs, label=amount(power), numbers=numbers, categories=[])
    empty = np.empty((0, 2), np.int64)
    rows = Rows(np.array([[1.0, exposure], [1.0, label]]), empty, empty > 0, NO_TEXT, empty > 0)
    assert said in refusal(check_labelled_rows, rows, Slots(fitted.features), fitted, "test")


@pytest.mark.parametrize(
    ("setting", "power"),
    [("train.loss=Poisson", 1), ("train.loss={tweedie: {power: 1.2}}", 1.2), ("model.offset=years", 1)],
)
def test_a_log_link_implies_a_regression(setting, power):
    config = config_of(setting)
    assert (config.tweedie_power, config.task_for_training) == (power, "regression")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["train.loss={tweedie: {power: 2.5}}"], "between 1 and 2"),
        (["train.loss=gamma", "model.task=classification"], "are for a regression"),
        (["model.offset=years", "train.loss=mae"], "model.offset needs a log link"),
        (["model.offset=years", "model.function=net.py"], "would get the offset among its inputs"),
        (["model.quantiles=[10, 90]"], "model.quantiles"),
        (["model.quantiles=[0.9]", "data.label=[a, b]"], "are of one label"),
        (["evaluate.thresholds={deviance: 1}"], "deviance comes with train.loss"),
        (["model.quantiles=[0.9]", "train.monitor=coverage"], "A higher coverage is no better model"),
        (["train.tuner.search={train.loss: [mse, poisson]}"], "only Keras's losses"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, said):
    assert said in refusal(config_of, *settings)


def test_the_exposure_is_no_input_to_learn_from(tmp_path):
    table = pandas.DataFrame({"years": [1, 3] * 20, "x": np.linspace(0, 1, 40) ** 2, "y": [0, 1] * 20})
    fitted = Steps.on(tmp_path, table.to_csv(index=False), "model.offset=Years").fit()
    assert [number for number in fitted.numbers if number.feature == "years"] == [fitted.offset]
    assert (fitted.offset.scale, fitted.label.means, fitted.label.scales) == (2, [0], [0.5])


def own_loss(folder, body):
    write(folder / "cost.py", f"from keras import ops\n\ndef cost(y_true, y_pred):\n    return {body}\n")
    return TrainOptions(loss=f"{folder}/cost.py:cost")


def test_a_users_loss_gets_the_labels_units_and_is_the_reported_loss(tmp_path):
    options = own_loss(tmp_path, "ops.maximum(3 * (y_true - y_pred), y_pred - y_true)")
    targets = np.float32([[1], [0]])
    (loss,) = row_loss_functions([PRICE], False, options)
    assert np.array(loss(targets, np.float32([[[0], [1]], [[1], [3]]]))).tolist() == [3, 4]

    fitted = Preprocessing(inputs=[], label=PRICE, numbers=[], categories=[])
    scorer = HeldOutScorer(fitted, options, DecisionOptions())
    assert scorer.score([(targets, np.float32([[0], [1]]))]).metrics["loss"] == 4
    assert scorer.score_baseline([({}, targets)], [PRICE]).metrics["loss"] == 3


def test_a_users_loss_must_give_one_for_each_row(tmp_path):
    (loss,) = row_loss_functions([PRICE], False, own_loss(tmp_path, "ops.mean(y_true - y_pred)"))
    assert "reduce with axis=-1 (train.loss)" in refusal(loss, np.float32([[1]]), np.float32([[1]]))


def test_a_users_loss_is_recorded_and_keyed_by_its_code(tmp_path):
    identities = []
    for body in ("y_true - y_pred", "y_pred - y_true"):
        options = own_loss(tmp_path, body)
        parameters = {"model_options": ModelOptions().model_dump_json(), "train_options": options.model_dump_json()}
        identities.append(cache_identity(parameters))
    assert identities[0] != identities[1]
    assert "y_pred - y_true" in attached_files(config_of(f"train.loss={options.loss}"))["train.loss"]["content"]
    assert attached_files(config_of("train.loss=poisson")) == {}


def test_blocks_without_a_log_link_are_refused_for_one():
    assert "Give Transform power=2.0" in refusal(row_loss_functions, [PRICE], False, TrainOptions(loss="gamma"))
    label = dataclasses.replace(amount(2), power=1)
    assert "Give Transform power=None" in refusal(row_loss_functions, [label], False, TrainOptions(loss="mse"))


def test_a_metric_that_is_not_a_number_is_not_blessed():
    scores = SplitScores(rows=9, metrics={"loss": 0.1, "r2": 0.9, "poisson": math.nan})
    (failure,) = check_model({"test": scores}, BlessingOptions()).failures
    assert failure.startswith("The test poisson is nan")
