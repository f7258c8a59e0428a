"""Which values a float32 cannot carry, and when an exported model counts as another."""

import numpy as np
import pytest
import tensorflow as tf

from rowmill.components.evaluator.skew import graph_gap, why_skewed
from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.metrics.scores import Scores
from rowmill.components.preprocessing.labels import encode_label, raw_label
from rowmill.components.records.features import Feature
from rowmill.components.transform.fitting.rounding import rounding_matters


@pytest.mark.parametrize(
    ("values", "matters"),
    [
        (100_000_001 + np.arange(4), True),
        (np.r_[0, 100_000_001 + np.arange(4)], True),
        (20_240_301 + np.arange(900), True),
        (1_700_000_000_000 + 86_401 * np.arange(1000), True),
        (1_700_000_000 + 86_401 * np.arange(365), False),
        (30_000_001 + 100_001 * np.arange(1000), False),
        (np.array([5, 100_000_001]), False),
        (np.array([2**63 - 1]), False),
    ],
)
def test_rounding_matters_where_it_is_a_visible_share_of_the_spread(values, matters):
    assert rounding_matters(values, np.float32) == matters and not rounding_matters(values, np.float64)


def test_classes_that_a_float64_would_merge_stay_apart():
    label = FittedLabel(Feature("y", "integer"), "multi-class", [0, 2**53, 2**53 + 1])
    given = tf.SparseTensor([[0, 0], [1, 0], [3, 0]], tf.constant([2**53 + 1, 2**53, 2**53 + 2], tf.int64), [4, 1])
    np.testing.assert_equal(encode_label(label, raw_label(label, given)).numpy()[:, 0], [2, 1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda outputs: np.nextafter(outputs, 0), ""),
        (lambda outputs: outputs * 0.99, "its test auc is"),
        (lambda outputs: outputs[::-1], "and on the same rows the Trainer's was 1."),
        (lambda outputs: outputs[:3], "it scores 3 test rows, and the Trainer 4."),
    ],
)
def test_more_than_the_last_bit_is_a_skew(change, said):
    targets, outputs = np.array([[0], [0], [1], [1]]), np.float32([[1e-7], [0.3], [0.8], [1]])
    trained, served = (Scores([FittedLabel(Feature("y", "integer"), "binary", [0, 1])]) for _ in range(2))
    trained.add(targets, outputs)
    served.add(targets[: len(change(outputs))], change(outputs))
    found = why_skewed("test", served.checksums(), trained.checksums())
    assert said in found and bool(found) == bool(said)


@pytest.mark.parametrize(("off", "is_skewed"), [(1e-6, False), (0.01, True), (np.nan, True)])
def test_a_signature_that_differs_from_the_network_is_a_skew(off, is_skewed):
    outputs = np.array([[0.1], [-2], [1e9], [np.nan]])
    checksums = {"rows": 4, "metrics": {}, "errors": [1], "means": [0]}
    message = why_skewed("test", checksums, checksums, graph_gap(outputs, outputs * (1 + off)))
    assert ("its signature's outputs are" in message) == is_skewed
