"""Lists the GPUs that TensorFlow can use."""

from typing import Any

from .devices import prepare_cuda
from .errors import ConfigError


def physical_gpus() -> list[Any]:
    """TensorFlow's `PhysicalDevice` for each GPU. Listing them takes none of their memory."""
    import tensorflow as tf

    prepare_cuda()
    return tf.config.list_physical_devices("GPU")


def check_device(wanted: str) -> None:
    """Raises `ConfigError` if `wanted`, the value of `train.device`, is a GPU and there is none."""
    if not physical_gpus() and wanted == "gpu":
        raise ConfigError(
            "train.device is gpu, and TensorFlow sees no GPU. Run `rowmill doctor` to learn why, "
            "or set train.device to auto."
        )
