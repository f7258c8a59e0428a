"""The logarithm that evens out a skewed column. It keeps the sign, and is defined at 0."""

from typing import Any

import numpy as np


def signed_log(values: Any) -> Any:
    """`log(1 + |x|)` with the sign of x, for each value. NaN stays NaN."""
    return np.sign(values) * np.log1p(np.abs(values))


def signed_exp(values: Any) -> Any:
    """The inverse of `signed_log`."""
    return np.sign(values) * np.expm1(np.abs(values))
