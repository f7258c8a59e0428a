"""Default batch sizes, which the Trainer and `pipeline.dataset` share."""

import math

_MIN_BATCH_SIZE = 32
_USUAL_BATCHES = 256  # In an epoch.
_MAX_USUAL_BATCH_SIZE = 4096


def usual_batch_size(rows: int) -> int:
    """For any model but the ensemble, on so many training rows."""
    return nearest_batch_size(rows / _USUAL_BATCHES, _MAX_USUAL_BATCH_SIZE)


def nearest_batch_size(wanted: float, largest: int) -> int:
    """The power of two that is nearest to the `wanted` rows, from 32 to `largest`."""
    power_of_two = 2 ** round(math.log2(max(1, wanted)))
    return max(_MIN_BATCH_SIZE, min(power_of_two, largest))
