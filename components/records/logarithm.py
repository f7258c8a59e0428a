"""The logarithm that evens out a skewed column. It keeps the sign, and is defined at 0."""

from typing import Any

import numpy as np


def signed_log(values: Any) -> Any:
    return np.sign(values) * np.log1p(np.abs(values))


def signed_exp(values: Any) -> Any:
    return np.sign(values) * np.expm1(np.abs(values))
