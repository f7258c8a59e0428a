"""A loaded model that predicts a few rows at a time, for `rowmill serve` and `pipeline.load`."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.preprocessing import DecisionRule, Preprocessing
from ..system.errors import ConfigError
from .batches import split_by_size
from .example_row import example_row
from .explainer import available_reasons
from .given_rows import InputColumns, RowError, RowReader
from .outputs import output_names, prediction_columns
from .refused_row import refused_row
from .served import ServedModel

# The most rows in one call of the model, and the most values and bytes of text. They bound the memory of a call.
_BATCH_ROWS = 4096
_BATCH_SIZE = 1 << 20


class Predictor:
    """A model with the reader of its rows and an example of one. Once it is made, it is warm and reads no file."""

    def __init__(self, model: ServedModel) -> None:
        self.model = model
        self.reader = RowReader(model.fitted)
        self.example = example_row(model.fitted)
        self._row_size = max(_BATCH_SIZE // _BATCH_ROWS, values_per_row(model.fitted))
        with contextlib.suppress(ConfigError):  # A request for reasons gets this error again.
            self.reasons(1)
        with self.ignoring_user_errors():
            columns, _ = self.reader.read([self.example])
            self.table(columns)

    def ignoring_user_errors(self) -> contextlib.AbstractContextManager[None]:
        """A context for made-up rows, which a user's `preprocessing_fn` or an offset may refuse in a valid model."""
        if self.model.fitted.is_custom or self.model.fitted.offset:
            return contextlib.suppress(RowError, tf.errors.InvalidArgumentError)
        return contextlib.nullcontext()

    @property
    def decision(self) -> dict[str, Any]:
        """For one label of two classes, the positive one and the probability above which it is chosen. Else empty."""
        label = self.model.fitted.label
        if self.model.fitted.further_labels or label.task != "binary":
            return {}
        return {"positive": label.classes[label.positive], "threshold": (label.decision or DecisionRule()).threshold}

    def reasons(self, asked: int) -> int:
        """How many of the `asked` reasons it can give. Raises `ConfigError` if the model cannot be explained."""
        return available_reasons(self.model, asked)

    def table(self, columns: InputColumns, reasons: int = 0) -> pa.Table:
        """The predictions, in order, with the columns that `rowmill predict` writes. Raises `RowError`."""
        batches = [batch.columns for batch in split_by_size(columns, self._row_size, _BATCH_SIZE)]
        try:
            outputs = prediction_columns(self.model, self.model.predict_batches(batches), batches, reasons)
        except tf.errors.InvalidArgumentError as error:
            raise refused_row(self.model, self.model.complete_signature_name, columns, error) from None
        return pa.table(outputs, output_names(self.model.fitted.labels, reasons))


def values_per_row(fitted: Preprocessing) -> int:
    """How many values the model makes of a row: its inputs, its lists' numbers, and its bags' tokens with padding."""
    inputs = sum(feature.size for feature in fitted.inputs)
    list_numbers = sum(list_format.size for list_format in fitted.lists.values())
    return inputs + list_numbers + sum(bag.width for bag in fitted.bags)


def as_json_rows(table: pa.Table) -> list[dict[str, Any]]:
    """A dict for each row. A float32 gets the fewest digits that read back as it, and NaN or infinity becomes None."""
    columns = [json_values(column.to_numpy()) for column in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def json_values(values: np.ndarray, not_finite: Any = None) -> list[Any]:
    """Nested lists of Python's own types, with `not_finite` in place of NaN and infinity."""
    if values.dtype.kind != "f":
        return values.tolist()
    values = shortest_decimals(values)
    is_finite = np.isfinite(values)
    if is_finite.all():
        return values.tolist()
    return np.where(is_finite, values, not_finite).tolist()


def shortest_decimals(values: np.ndarray) -> np.ndarray:
    """Widens float32 to the float64 that prints with the fewest digits and reads back as it. Other dtypes stay."""
    if values.dtype != np.float32:
        return values
    return values.astype(str).astype(np.float64)
