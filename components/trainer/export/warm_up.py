"""Writes the requests with which TF Serving warms a model up before it serves it."""

import os
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from ...formats.preprocessing import Preprocessing
from ...inference.example_row import example_row
from ...inference.given_rows import RowReader
from ...inference.signatures import EXAMPLES_SIGNATURE
from ...records.framing import frame
from ...storage import files

FILE = "assets.extra/tf_serving_warmup_requests"


def write_warm_up(signatures: Mapping[str, Mapping[str, tf.TensorSpec]], fitted: Preprocessing, folder: str) -> None:
    """`signatures` are those that take columns, each with its inputs by their names in TF Serving."""
    if fitted.is_custom:  # The user's function may refuse a made-up row, and TF Serving would then refuse the model.
        return
    columns, records = RowReader(fitted).read([example_row(fitted)])[0], []
    requests = {
        name: {key: columns[key].astype(spec.dtype.as_numpy_dtype) for key, spec in specs.items()}
        for name, specs in signatures.items()
    }
    for signature, inputs in (requests | {EXAMPLES_SIGNATURE: {"examples": np.array([b""], object)}}).items():
        request = (log := prediction_log_pb2.PredictionLog()).predict_log.request
        request.model_spec.signature_name = signature
        for name, values in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
        records.append(bytes(frame(log.SerializeToString(deterministic=True))))
    files.write(os.path.join(folder, FILE), b"".join(records))
