"""Sizes the model, the batch, the schedule and the patience from the number of rows, where the config is silent."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .options import ModelOptions, TrainOptions

if TYPE_CHECKING:  # It imports pyarrow and Numba, which other backends' machines need not have.
    from ..preprocessing import Label, Preprocessing

_ROWS_SEEN, _MOST_EPOCHS, _FEW_ROWS = 4e6, 60, 5000
_ENSEMBLE_PRODUCTS = 1.5e11  # Weights times rows seen: about half a minute on two cores.
_ENSEMBLE_WEIGHTS, _ENSEMBLE_STEPS = 500_000, 1700
_MOST_BINNED_NUMBERS, _MOST_BINNED_VALUES = 128, 2e8


@dataclass(frozen=True)
class Shape:
    """What a model takes and gives."""

    numbers: int
    categories: int
    embedding_rows: int
    labels: list[Label]
    grid: tuple[int, ...] = ()  # The shape of the one vector or image, if that is all the input.

    @classmethod
    def of(cls, fitted: Preprocessing) -> Shape:
        used = {part.feature for parts in (fitted.numbers, fitted.categories) for part in parts}
        grids = [one.shape for one in fitted.inputs if used == {one.name} and one.size == len(fitted.numbers)]
        return cls(*fitted.widths[:2], fitted.embedding_rows, fitted.labels, *grids)  # type: ignore[call-arg,arg-type]


@dataclass(frozen=True)
class Design:
    rows: int
    batch_size: int
    steps: int  # In all; 0 if there is no end.
    patience: int
    learning_rate: float
    hidden: tuple[int, ...]
    dropout: float
    members: int = 1
    bins: int = 0
    binned_size: int = 4  # The learned values that each number's bins add up to.
    input_dropout: float = 0.0  # The share of the inputs that each member does not see in a training step.
    binned_spread: float = 0.0  # Of the bins' first weights.
    weight_decay: float = 0.0
    warm_up: float = 0.0  # The share of the steps over which the learning rate rises.
    slack: float = 0.0  # A later epoch is preferred while its eval loss is within this share of the best.

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    def steps_after(self, epochs: int) -> int:
        return min(self.steps or math.inf, epochs * self.steps_per_epoch)  # type: ignore[return-value]

    def rows_in(self, epoch: int) -> int:
        return min(self.rows, (self.steps_after(epoch + 1) - self.steps_after(epoch)) * self.batch_size)


def choose_design(
    rows: int,
    shape: Shape,
    model: ModelOptions,
    train: TrainOptions,
    earlier: Mapping[tuple[str, str], tuple[int, ...]] | None = None,
) -> Design:
    """`earlier` has the shapes of weights to start from, whose sizes then take the place of the defaults."""
    is_ensemble, earlier = model.kind == "ensemble", earlier or {}
    # Few rows are soon learned by heart. Many members that each see other values then do best, as trees in a forest do.
    is_forest = is_ensemble and rows < _FEW_ROWS
    usual_epochs = min(_MOST_EPOCHS, math.ceil(_ROWS_SEEN / rows))
    if is_ensemble:
        usual_epochs = min(usual_epochs, 25, round(4000 / math.sqrt(rows)) or 1)
    batches = 20 if is_forest else _ENSEMBLE_STEPS / usual_epochs if is_ensemble else 256
    batch_size = train.batch_size or min(4096, max(32, 2 ** round(math.log2(rows / batches))))
    steps_per_epoch = math.ceil(rows / batch_size)
    epochs = 0 if train.epochs == "endless" else train.epochs or usual_epochs
    steps = train.steps or epochs * steps_per_epoch
    patience = (max(3, min(10, usual_epochs)) if steps else 0) if train.patience is None else train.patience
    # Their eval split is too small to pick an epoch by, unless one is clearly the better.
    if is_lenient := is_forest and not (train.epochs or train.steps) and train.patience is None:
        patience = epochs
    hidden = tuple(_sizes(earlier) or [64 if is_forest else 128] * 2 if model.hidden is None else model.hidden)
    if not is_ensemble:
        rate, hidden = (0.03, ()) if model.kind == "linear" else (0.003, hidden)
        return Design(rows, batch_size, steps, patience, rate, hidden, model.dropout or 0.0)
    seen, binned_size = rows * usual_epochs, 12 if is_forest else 4
    is_binned = len(shape.grid) < 2 and shape.numbers <= min(_MOST_BINNED_NUMBERS, _MOST_BINNED_VALUES / seen)
    bins = (
        min(48, round(math.sqrt(rows) / (2.25 if is_forest else 4))) * is_binned if model.bins is None else model.bins
    )
    width = shape.numbers * (1 + binned_size * bool(bins)) + shape.categories * model.embedding_size
    weights = sum(before * after for before, after in zip((width, *hidden), hidden, strict=False))
    members = int(min(_ENSEMBLE_PRODUCTS / seen, _ENSEMBLE_WEIGHTS) / max(weights, 1))
    members = max(1, min(16 if is_forest else 8, members))
    if ("output", "bias") in earlier:
        members, (*_, earlier_bins, binned_size) = (
            earlier["output", "bias"][0],
            earlier.get(("binned", "kernel"), (0, 0)),
        )
        bins = earlier_bins if model.bins is None else bins
    return Design(
        rows,
        batch_size,
        steps,
        patience,
        0.003 if is_forest else 0.007,
        hidden,
        (0.1 if _FEW_ROWS <= rows < 100_000 else 0.0) if model.dropout is None else model.dropout,
        model.members or members,
        bins if shape.numbers else 0,
        binned_size or 4,
        input_dropout=0.25 if is_forest and model.dropout is None else 0.0,
        binned_spread=1.0 if is_forest else 0.0,
        weight_decay=0.05 * min(1.0, 3000 / (steps or 3000)),
        warm_up=0.05,
        slack=0.1 if is_lenient else 0.0,
    )


def _sizes(shapes: Mapping[tuple[str, str], tuple[int, ...]]) -> list[int]:
    return [shape[-1] for (layer, weight), shape in shapes.items() if layer.startswith("hidden_") and weight == "bias"]
