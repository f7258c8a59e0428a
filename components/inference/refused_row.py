"""Names the row, and if it can the column, for which a model's graph raised an error."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from ..system.wording import quoted
from .given_rows import RowError
from .served import ServedModel
from .signatures import EXAMPLE_SIGNATURES


def refused_row(model: ServedModel, signature: str, columns: Mapping[str, np.ndarray], error: Exception) -> RowError:
    """Finds the first row that the graph refuses, by halves, and then the text in it that is the cause."""

    def fails(rows: Mapping[str, np.ndarray]) -> bool:
        try:
            return not model.ask(rows, signature)
        except tf.errors.InvalidArgumentError:
            return True

    low, high = 0, len(next(iter(columns.values())))
    while (middle := (low + high) // 2) > low:
        is_before = fails({name: values[low:middle] for name, values in columns.items()})
        low, high = (low, middle) if is_before else (middle, high)
    row = {name: values[low : low + 1] for name, values in columns.items()}
    if signature in EXAMPLE_SIGNATURES:
        return RowError("it is not a tf.train.Example with the model's features.", low, "examples")
    typed = [one for one in model.fitted.inputs if one.type != "text" and one.name in row]
    blank = {one.name: np.full_like(row[one.name], b"") for one in typed if row[one.name].dtype == object}
    for feature in (one for one in typed if one.name in blank and fails(row | blank | {one.name: row[one.name]})):
        wanted = "an ISO 8601 date, like 2024-01-31" if feature.type == "date" else "a string of digits"
        return RowError(f"{quoted(row[feature.name].flat[0])} is not {wanted}.", low, feature.name)
    return RowError(f"the model cannot read it: {str(error).strip().splitlines()[-1][:200]}", low)
