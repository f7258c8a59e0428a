"""Where a number's bins lie, and what they give the network."""

import keras
import numpy as np
import pytest
from specs import PRICE, network_of, numbers_of

from rowmill.components.formats.preprocessing import NumericInput
from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.networks.bins import place_bins

FLAGGED = InputSpec((NumericInput("x", 0, "z_score"), NumericInput("x", 0, "is_missing")), (), [PRICE])
# Nine rows in ten lack the number, and so hold 0 and the flag.
SAMPLE = np.float32([[value, 0] for value in np.linspace(-3, 5, 101)] + [[0, 1]] * 900)


def test_bins_end_at_0_and_at_the_quantiles_of_the_values_that_are_present():
    bins = place_bins(SAMPLE, SAMPLE, FLAGGED, 5)
    assert bins.columns[:, 0].tolist() == [0]
    near_ends = -bins.offsets / bins.slopes
    far_ends = (1 - bins.offsets) / bins.slopes
    assert near_ends.ravel().tolist() == pytest.approx([-1, 0, 0, 1, 3])
    assert far_ends.ravel().tolist() == pytest.approx([-3, -1, 1, 3, 5])


def test_a_number_fills_the_bins_between_0_and_itself_and_a_missing_one_has_only_its_flag():
    model = network_of(FLAGGED, place_bins(SAMPLE, SAMPLE, FLAGGED, 5), members=1)[0].model
    tensors = {operation.name: operation.output for operation in model.operations}
    probe = keras.Model(model.input, [tensors["bins"], tensors["member_features"]])
    (filled,), (features,) = map(np.array, probe({"numbers": np.float32([[-2, 0], [2, 0], [99, 0], [0, 1]])}))
    np.testing.assert_allclose(filled.T, [[0.5, 1, 0, 0, 0], [0, 0, 1, 0.5, 0], [0, 0, 1, 1, 1], [0] * 5], atol=1e-6)
    assert np.flatnonzero(features[-1]).tolist() == [1]


def test_a_number_with_few_values_gets_a_bin_for_each_and_one_with_two_gets_none():
    sample = np.float32([[1, 0, -1], [2, 1, 1], [4, 0, 2], [4, 1, 3]])
    bins = place_bins(sample, sample, InputSpec(numbers_of(3), (), [PRICE]), 40)
    assert bins.columns[:, 0].tolist() == [0, 2]
    assert bins.slopes[:, :, 0].tolist() == [[1, 1, 0.5, 0], [-1, 1, 1, 1]]
    assert place_bins(sample[:, 1:2], sample[:, 1:2], InputSpec(numbers_of(1), (), [PRICE]), 40) is None


def test_a_date_that_the_eval_rows_have_left_behind_gets_no_bins():
    rows = np.c_[np.linspace(-2, 2, 1000), np.random.default_rng(0).normal(size=1000)].astype(np.float32)
    spec = InputSpec(numbers_of(2), (), [PRICE])
    assert place_bins(rows[:900], rows[900:], spec, 8).columns[:, 0].tolist() == [1]
    assert place_bins(rows[::2], rows[1::2], spec, 8).columns[:, 0].tolist() == [0, 1]
