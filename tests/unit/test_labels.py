"""The rule that turns a label's raw values into what a model learns."""

import numpy as np
import pytest
import tensorflow as tf

from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.preprocessing.labels import encode_label, raw_label
from rowmill.components.records.features import Feature

NAN = np.nan
WORDS = FittedLabel(Feature("y", "text"), "multi-class", ["b", "a", "Köln"])
CODES = FittedLabel(Feature("y", "integer"), "multi-class", [7, 0, 2**24 + 1])
PAIR = FittedLabel(Feature("y", "float", (2,)), "regression", means=[10.0, 0.0], scales=[2.0, 4.0])


@pytest.mark.parametrize(
    ("label", "values", "encoded"),
    [
        (WORDS, [["a"], ["Köln"], [" b\t"], ["A"], [""], ["A"]], [[1], [2], [0], [NAN], [NAN], [NAN]]),
        (CODES, [[0], [-0.0], [7], [2**24 + 1], [2**24], [7.5], [NAN]], [[1], [1], [0], [2], [NAN], [NAN], [NAN]]),
        (PAIR, [[14, -1], [NAN, 0]], [[2, -0.25], [NAN, 0]]),
    ],
    ids=["text", "numbered classes", "a vector"],
)
def test_a_class_becomes_its_index_and_a_measurement_its_z_score(label, values, encoded):
    found = encode_label(label, tf.constant(values, tf.string if label is WORDS else tf.float64))
    np.testing.assert_array_equal(found, np.array(encoded, np.float64), strict=True)


@pytest.mark.parametrize(("label", "value"), [(WORDS, "a"), (CODES, np.int64(0))])
def test_a_row_that_a_parsed_feature_lacks_has_no_label(label, value):
    parsed = tf.SparseTensor([[1, 0]], [value], [3, 1])
    np.testing.assert_array_equal(encode_label(label, raw_label(label, parsed)), [[NAN], [1], [NAN]])
