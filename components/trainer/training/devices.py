"""Chooses the devices to train on."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ...system.gpus import check_device


@dataclass(frozen=True)
class TrainingDevices:
    """One or more devices of one kind."""

    kind: str  # "GPU" or "CPU"
    description: str  # For people to read, such as `2 × GPU (NVIDIA H100)`.
    strategy: Any  # A `MirroredStrategy`, or None for a single device.

    def scope(self) -> Any:
        """The context in which a model's variables are put on these devices."""
        if self.strategy:
            return self.strategy.scope()
        return tf.device(f"/{self.kind}:0")


def choose_devices(wanted: str) -> TrainingDevices:
    """All devices of the kind in `train.device`. Several hold mirrored copies of the model and share each batch."""
    check_device(wanted)
    gpus = tf.config.get_visible_devices("GPU")
    # A recent GPU would multiply float32s with 10 bits, too few even for the indices that some layers compute.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    kind = "GPU" if gpus and wanted != "cpu" else "CPU"
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    description = kind
    if kind == "GPU":
        card = tf.config.experimental.get_device_details(gpus[0]).get("device_name")
        if card:
            description = f"GPU ({card})"
    if len(names) > 1:
        return TrainingDevices(kind, f"{len(names)} × {description}", tf.distribute.MirroredStrategy(names))
    return TrainingDevices(kind, description, None)
