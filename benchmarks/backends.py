"""Trains the built-in models with Rowmill's compile and fit code on any Keras backend, and prints loss and rows/s.

    KERAS_BACKEND=jax python -m benchmarks.backends

It needs Keras 3, NumPy and pydantic, and neither TensorFlow nor an install of Rowmill. Data and first weights are the
same on every backend and device, so the losses should agree to about three digits.
"""

import json
import sys

import keras
import numpy as np

from components.trainer.fitting import fit
from components.trainer.models import Schedule, Shape, build_model, compile_model
from components.trainer.options import ModelOptions, TrainOptions


def device() -> str:
    if keras.backend.backend() == "jax":
        import jax

        return jax.devices()[0].device_kind
    if keras.backend.backend() == "torch":
        import torch

        return torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    return tf.config.experimental.get_device_details(gpus[0])["device_name"] if gpus else "cpu"


def main(rows: int = 1 << 21) -> None:
    random, where = np.random.default_rng(0), device()
    numbers, categories = (
        random.normal(size=(rows, 28)).astype(np.float32),
        random.integers(100, size=(rows, 2), dtype=np.int32),
    )
    logits = (
        numbers @ random.normal(0, 0.5, 28)
        + 2 * numbers[:, 0] * numbers[:, 1]
        + random.normal(size=100)[categories[:, 0]]
    )
    labels = (random.logistic(size=rows) < logits).astype(np.float32)[:, None]
    options = TrainOptions(epochs=3, batch_size=4096)
    schedule = Schedule.of(rows, options)
    for name, shape in {
        "linear": ModelOptions(type="linear"),
        "64x64": ModelOptions(hidden=[64, 64]),
        "default": ModelOptions(),
    }.items():
        model = build_model(Shape(28, 2, 100, "binary", 1), shape)
        model.set_weights([random.normal(0, 0.1, weights.shape) for weights in model.get_weights()])
        compile_model(model, "binary", options, schedule, xla=where != "cpu" or keras.backend.backend() == "jax")
        history = fit(model, ({"numbers": numbers, "categories": categories}, labels), None, schedule, patience=0)
        found = {"loss": round(history.epochs[-1]["loss"], 5), "rows_per_second": round(history.rows_per_second)}
        print(json.dumps({"backend": keras.backend.backend(), "device": where, "model": name, **found}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
