"""Learns how far each quantile lies from the prediction, from the final model's errors on held-out rows.

The prediction itself stays as it is. Trees follow how the errors vary with the inputs. A shift for each level then puts
the right share of the rows below it, by the trees' out-of-fold values, as in conformal prediction.
"""

import math

import numpy as np

from ...system.errors import ConfigError
from ...system.wording import counted
from ..boosting.binning import BoostingTable
from ..boosting.forest import boost
from ..boosting.losses import PinballLoss
from ..calibration import QuantileModel
from ..session import TrainingSession

_MAX_ROWS = 100_000  # So many place a quantile within about a tenth of a percentage point.
_MIN_TREE_ROWS = 200  # Fewer do not show how the errors vary.
_MAX_TREES = 400
_FOLDS = 4


def check_quantiles(session: TrainingSession) -> None:
    """Raises `ConfigError` unless there is one number to predict, and enough held-out rows for every level."""
    levels = session.model_options.quantiles
    if not levels:
        return
    if session.fitted.label.classes or session.input_spec.outputs > 1:
        raise ConfigError("model.quantiles needs a regression of a single number. Remove it, or change data.label.")
    rows = session.blocks.rows_in("eval")
    if session.hyperparameters.folds:
        rows += session.blocks.rows_in("train")
    needed = math.ceil(round(1 / min(levels[0], 1 - levels[-1]), 6))
    if rows < needed:
        raise ConfigError(
            f"model.quantiles: these levels take {needed:,} held-out rows to place, and the split gives "
            f"{counted(rows, 'row')}. Hold out more with split.eval, or choose levels nearer to 0.5."
        )


def fit_quantiles(
    session: TrainingSession, matrix: np.ndarray, targets: np.ndarray, outputs: np.ndarray
) -> QuantileModel:
    """`matrix` has the held-out rows as in a block, with their `targets` and the final model's `outputs`."""
    levels = np.array(session.model_options.quantiles, np.float32)
    rows = slice(None, None, math.ceil(len(matrix) / _MAX_ROWS))
    folds = np.arange(len(matrix[rows])) % _FOLDS
    if session.hyperparameters.folds:  # These keep a row's copies together.
        folds = session.fold_keys[rows] % _FOLDS
    errors = targets[rows, :1] - outputs[rows]
    if session.fitted.label.power:
        errors /= outputs[rows]

    centres = np.quantile(errors, levels).astype(np.float32)
    scale = float(np.abs(errors - centres).mean()) or 1.0
    residuals = (errors - centres) / np.float32(scale)
    forest = None
    if len(errors) >= _MIN_TREE_ROWS:
        numbers, categories = session.input_spec.tree_columns(matrix[rows])
        loss = PinballLoss(np.ascontiguousarray(residuals.T), levels[:, None])
        weights = np.ones(len(errors), np.float32)
        table = BoostingTable(numbers, categories, session.input_spec.embedding_rows, weights, loss)
        forest, sums = boost(table, folds, _MAX_TREES, session.options.seed) or (None, 0)
        residuals = residuals - sums
    # With Weibull's positions, a new row falls below the shift with the level's probability.
    shifts = [np.quantile(column, level, method="weibull") for column, level in zip(residuals.T, levels, strict=True)]
    return QuantileModel(forest, scale, centres + scale * np.array(shifts, np.float32))
