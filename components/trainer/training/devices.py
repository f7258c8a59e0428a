"""Chooses the devices to train on."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ...system.gpus import check_device


@dataclass(frozen=True)
class TrainingDevices:
    kind: str  # "GPU" or "CPU"
    description: str
    strategy: Any  # None for a single device.

    def scope(self) -> Any:
        return self.strategy.scope() if self.strategy else tf.device(f"/{self.kind}:0")


def choose_devices(wanted: str) -> TrainingDevices:
    """All the devices of the wanted kind. Several hold mirrored copies of the model and share each batch."""
    check_device(wanted)
    gpus = tf.config.get_visible_devices("GPU")
    # A recent GPU would multiply float32s with 10 bits, too few even for the indices that some layers compute.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    kind = "GPU" if gpus and wanted != "cpu" else "CPU"
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    card = tf.config.experimental.get_device_details(gpus[0]).get("device_name") if kind == "GPU" else None
    description = (f"{len(names)} × " if len(names) > 1 else "") + (f"GPU ({card})" if card else kind)
    return TrainingDevices(kind, description, tf.distribute.MirroredStrategy(names) if len(names) > 1 else None)
