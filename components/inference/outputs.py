"""The columns of a prediction, as `predict`, `serve` and the Python API all give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import FittedLabel
from ..metrics.decisions import predicted_classes
from .explainer import explainer_of
from .served import ServedModel
from .signatures import output_name, quantile_names


def output_names(labels: Sequence[FittedLabel], reasons: int = 0) -> list[str]:
    """Each label's prediction with its probabilities or quantiles, then each label's `reasons` and effects."""
    names = []
    for label in labels:
        prediction = output_name("prediction", label, labels)
        probability = output_name("probability", label, labels)
        if label.feature.shape:
            names += [f"{prediction}_{element}" for element in label.feature.columns or range(label.feature.size)]
        else:
            names += [prediction, *(f"{probability}_{name}" for name in label.class_names), *quantile_names(label)]
    for label in labels:
        for rank in range(1, reasons + 1):
            names += [output_name(f"reason_{rank}", label, labels), output_name(f"effect_{rank}", label, labels)]
    return names


def prediction_columns(
    model: ServedModel, outputs: Sequence[np.ndarray], batches: Iterable[Mapping[str, Any]], reasons: int
) -> list[pa.Array]:
    """The columns that `output_names` names, from the model's `outputs`. Only reasons need its `batches` of inputs."""
    labels = model.fitted.labels
    if not outputs:
        return [pa.nulls(0)] * len(output_names(labels, reasons))
    columns = []
    for label, output in zip(labels, outputs, strict=True):
        if label.classes:
            class_type = pa.float32() if isinstance(label.classes[0], float) else None
            columns.append(pa.array(label.classes, class_type).take(predicted_classes(label, output)))
        columns += map(pa.array, output.T)
    if reasons:
        columns += explainer_of(model).reason_columns(batches, outputs, reasons)
    return columns
