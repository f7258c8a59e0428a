"""Which way a metric is better, and what a number alone in `evaluate.thresholds` therefore means."""

import inspect

import keras
import pytest

from rowmill.components.evaluator.options import BlessingOptions, Threshold
from rowmill.components.metrics.registry import BUILT_IN_METRICS, METRICS_BY_TASK, keras_direction
from rowmill.components.trainer.checks import check_keras_names
from rowmill.pipeline import load_config
from support import refusal


def bounds(metric, thresholds):
    config = load_config({"train": {"metrics": [metric]}, "evaluate": {"thresholds": thresholds}})
    return config.evaluate.bounds(check_keras_names(config.model, config.train))


def test_every_built_in_metric_has_a_direction():
    assert {name for names in METRICS_BY_TASK.values() for name in names} == set(BUILT_IN_METRICS)


def test_every_keras_class_has_a_direction_unless_it_can_measure_anything():
    classes = {name: kind for name, kind in vars(keras.metrics).items() if inspect.isclass(kind)}
    unknown = {name for name, kind in classes.items() if keras_direction(object.__new__(kind)) is None}
    assert unknown == {"Mean", "MeanMetricWrapper", "Metric", "Sum"}


@pytest.mark.parametrize(
    ("kind", "name", "wanted"),
    [
        ("MeanAbsolutePercentageError", "mape", Threshold(max=5)),
        ("MeanAbsolutePercentageError", "goodness", Threshold(max=5)),
        ("TruePositives", "loss_prevented", Threshold(min=5)),
    ],
)
def test_the_class_decides_and_not_the_name(kind, name, wanted):
    assert bounds({kind: {"name": name}}, {name: 5}) == {name: wanted}


def test_a_metric_of_unknown_direction_needs_min_or_max():
    metric = {"Mean": {"name": "error"}}
    assert "Write `error: {min: 5}` or `error: {max: 5}`." in refusal(bounds, metric, {"error": 5})
    assert bounds(metric, {"error": {"max": 5}}) == {"error": Threshold(max=5)}


def test_a_built_in_name_cannot_be_given_the_other_direction():
    said = refusal(bounds, {"FalsePositives": {"name": "precision"}}, {})
    assert said.startswith("train.metrics: precision is the name of a built-in metric")


def test_a_number_that_yaml_reads_as_text_is_a_bound_too():
    assert BlessingOptions(thresholds={"loss": "1e-3"}).bounds({}) == {"loss": Threshold(max=0.001)}
