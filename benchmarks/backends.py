"""Trains the built-in models with Rowmill's compile and fit code on any Keras backend, and prints loss and rows/s.

    KERAS_BACKEND=jax python -m benchmarks.backends

It needs Keras 3, NumPy and pydantic, and neither TensorFlow nor an install of Rowmill. Data and first weights are the
same on every backend and device, so the losses should agree to about three digits.
"""

import json
import sys
from types import SimpleNamespace

import keras
import numpy as np

from components.trainer.design import Shape, choose_design
from components.trainer.fitting import compile_model, fit
from components.trainer.models import build_network
from components.trainer.objective import losses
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
    # It stands in for a fitted label, whose module needs pyarrow and Numba.
    label = SimpleNamespace(feature=SimpleNamespace(name="label", size=1), task="binary", outputs=1)
    shape = Shape(28, 2, 100, [label])
    for name, kind in {
        "linear": ModelOptions(type="linear"),
        "64x64": ModelOptions(hidden=[64, 64]),
        "default": ModelOptions(),
    }.items():
        design = choose_design(rows, shape, kind, options)
        model = build_network(shape, kind, design).trained
        model.set_weights([random.normal(0, 0.1, weights.shape) for weights in model.get_weights()])
        xla = where != "cpu" or keras.backend.backend() == "jax"
        compile_model(model, losses(shape.labels, False, options), design, options, xla)
        history = fit(model, ({"numbers": numbers, "categories": categories}, labels), design, options)
        found = {"loss": round(history.epochs[-1]["loss"], 5), "rows_per_second": round(history.rows_per_second)}
        print(json.dumps({"backend": keras.backend.backend(), "device": where, "model": name, **found}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
