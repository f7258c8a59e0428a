"""Lists the GPUs that TensorFlow can use."""

import contextlib
import ctypes
import functools
from importlib import metadata
from typing import Any


@functools.cache
def load_cuda_solver() -> None:
    """Call it before TensorFlow's first operation, which settles the devices for good.

    TensorFlow 2.21 does not look in the folder where its own extra installs cuSOLVER, and without it ignores every GPU.
    A library that is already loaded is found by its name.
    """
    with contextlib.suppress(metadata.PackageNotFoundError, OSError):
        for file in metadata.files("nvidia-cusolver-cu12") or ():
            if file.name.startswith("libcusolver.so."):
                ctypes.CDLL(str(file.locate()))


def physical_gpus() -> list[Any]:
    """Listing them takes none of their memory."""
    import tensorflow as tf

    load_cuda_solver()
    return tf.config.list_physical_devices("GPU")
