"""A loaded model that answers a few rows at a time. `rowmill serve` and `pipeline.load` both ask this."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.preprocessing import DecisionRule
from .example_row import example_row
from .explainer import explainer_of
from .given_rows import InputColumns, RowError, RowReader
from .refused_row import refused_row
from .served import ServedModel
from .shard_prediction import output_names, prediction_columns

_ROWS_AT_ONCE = 4096


class Predictor:
    """It is warm once it is made."""

    def __init__(self, model: ServedModel) -> None:
        self.model, self.reader, self.example = model, RowReader(model.fitted), example_row(model.fitted)
        with self.on_made_up_rows():
            self.table(self.reader.read([self.example])[0])

    def on_made_up_rows(self) -> contextlib.AbstractContextManager[None]:
        """A user's `preprocessing_fn` may refuse them, which is no fault of the model's."""
        return contextlib.suppress(*(RowError, tf.errors.InvalidArgumentError) * self.model.fitted.is_custom)

    @property
    def decision(self) -> dict[str, Any]:
        """For a lone label of two classes: the one that is flagged, and the probability above which it is."""
        label, *further = self.model.fitted.labels
        if further or label.task != "binary":
            return {}
        return {"positive": label.classes[label.positive], "threshold": (label.decision or DecisionRule()).threshold}

    def reasons(self, asked: int) -> int:
        """How many it can give. Raises `ConfigError` if the model cannot be explained."""
        return asked and min(asked, len(explainer_of(self.model).names))

    def table(self, columns: InputColumns, reasons: int = 0) -> pa.Table:
        """As `rowmill predict` writes it."""
        starts = range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE)
        parts = [{name: values[at : at + _ROWS_AT_ONCE] for name, values in columns.items()} for at in starts]
        try:
            return pa.table(
                prediction_columns(self.model, parts, reasons), output_names(self.model.fitted.labels, reasons)
            )
        except tf.errors.InvalidArgumentError as error:
            raise refused_row(self.model, self.model.complete_signature_name, columns, error) from None


def as_json_rows(table: pa.Table) -> list[dict[str, Any]]:
    """A float32 gets the fewest digits that read back as it, and what is not finite becomes None."""
    columns = [plain_values(column.to_numpy()) for column in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def plain_values(values: np.ndarray, not_finite: Sequence[Any] = (None,)) -> list[Any]:
    """Nested lists of Python's own types. Without a `not_finite`, NaN and infinity stay."""
    if values.dtype.kind != "f":
        return values.tolist()
    exact = values.astype(str).astype(np.float64) if values.dtype == np.float32 else values
    is_finite = np.isfinite(exact)
    return (np.where(is_finite, exact, not_finite[0]) if not_finite and not is_finite.all() else exact).tolist()
