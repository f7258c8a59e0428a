"""Places each number's bins at its quantiles. They let a network be as sharp in one column as a tree is."""

import math
from typing import NamedTuple

import numpy as np

from ..input_spec import InputSpec

_MAX_ROWS = 100_000  # So many place a quantile within about a tenth of a percentage point.
_EDGE_DECIMALS = 4  # A narrower bin would be lost in float32's rounding.


class Bins(NamedTuple):
    """A bin's value is `number × slope + offset`, clipped to 0 and 1: its share that lies between 0 and the number.

    So all are 0 for a missing number, which is filled with 0, and its flag alone gives it a meaning.
    """

    columns: np.ndarray  # Each bin's number, as an index. The shape is (numbers that have bins, bins).
    slopes: np.ndarray  # These and the offsets have a third axis of 1. A bin that is not needed has zeros.
    offsets: np.ndarray


def place_bins(numbers: np.ndarray, eval_numbers: np.ndarray, spec: InputSpec, count: int) -> Bins | None:
    """Up to `count` bins for each number that has over two values. Both samples have the shape (rows, numbers).

    A number that most eval rows have left behind, as the date in a forecast, gets none: they would only name periods.
    """
    numbers, eval_numbers = (sample[:: math.ceil(len(sample) / _MAX_ROWS)] for sample in (numbers, eval_numbers))
    flags = spec.missing_flags
    edges_by_column = {}
    for column in spec.measured:
        values = numbers[:, column]
        if column in flags:
            values = values[numbers[:, flags[column]] == 0]
        distinct = np.unique(values.astype(np.float64).round(_EDGE_DECIMALS))
        if len(distinct) <= 2 or _is_outgrown(numbers[:, column], eval_numbers[:, column]):
            continue
        if len(distinct) > count:
            quantiles = np.quantile(values, np.linspace(0, 1, count), method="lower")
            distinct = quantiles.astype(np.float64).round(_EDGE_DECIMALS)
        edges_by_column[column] = np.union1d(distinct, [0])
    if not edges_by_column:
        return None

    bin_count = max(map(len, edges_by_column.values())) - 1
    columns = np.array([[column] * bin_count for column in edges_by_column], np.int32)
    bins = Bins(columns, *np.zeros((2, *columns.shape, 1), np.float32))
    for index, edges in enumerate(edges_by_column.values()):
        is_negative = edges[:-1] < 0
        near = np.where(is_negative, edges[1:], edges[:-1])
        far = np.where(is_negative, edges[:-1], edges[1:])
        bins.slopes[index, : len(near), 0] = 1 / (far - near)
        bins.offsets[index, : len(near), 0] = -near / (far - near)
    return bins


def _is_outgrown(values: np.ndarray, eval_values: np.ndarray) -> bool:
    median, high = np.quantile(values, [0.5, 0.95])
    return bool(median < high <= np.quantile(eval_values, 0.1))
