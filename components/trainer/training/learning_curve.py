"""Sees when more steps would gain nothing that matters, which on a very large table may be within the first epoch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

MEASURED_SHARES = (1 / 8, 1 / 4, 1 / 2)  # Of the steps. Each doubles the one before.
# A change of the loss matters if it is this share of the loss, or of the lead over the baseline if that is less.
_MIN_CHANGE = 0.005
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class LearningCurve:
    """Measures the model on some eval rows, always the same ones."""

    row_losses: Callable[[], np.ndarray]
    baseline_loss: float

    def has_levelled_off(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Whether these rows' losses show that doubling the steps changed too little to matter, chance included."""
        changes = after - before
        largest_change = abs(changes.mean()) + _STANDARD_ERRORS * changes.std() / np.sqrt(len(changes))
        return bool(largest_change < _MIN_CHANGE * min(after.mean(), self.baseline_loss - after.mean()))
