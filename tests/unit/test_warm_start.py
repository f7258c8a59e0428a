"""Earlier weights whose fixed parts are damaged, or are of other inputs, are refused."""

import numpy as np
import pytest

from rowmill.components.formats.preprocessing import NumericInput
from rowmill.components.system.errors import ConfigError
from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.warm_start import WarmStart

SPEC = InputSpec((NumericInput("a", 0, "z_score"), NumericInput("b", 0, "z_score")), (), [])
BINS = {"bin_columns": [[0] * 3, [1] * 3], "bin_slopes": np.ones((2, 3, 1)), "bin_offsets": np.ones((2, 3, 1))}


def start_with(constants):
    tensors = {(name, "constant"): np.array(values, np.float32) for name, values in constants.items()}
    return WarmStart("weights.csv", tensors, False, False)


@pytest.mark.parametrize(
    "change",
    [
        {"bin_columns": [[0] * 3]},
        {"bin_columns": [[0] * 3, [2] * 3]},
        {"cross_firsts": [0], "cross_seconds": [1]},
        {"cross_firsts": [0]},
        {"offset": [0.9], "offset_column": [2]},
    ],
)
def test_fixed_parts_that_do_not_fit_are_refused(change):
    start_with(BINS).check_fits(SPEC)
    with pytest.raises(ConfigError, match=r"in weights\.csv do not fit this model's inputs"):
        start_with(BINS | change).check_fits(SPEC)
