"""Sizes the model, the batch, the schedule and the patience from the number of rows, where the config is silent."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .options import ModelOptions, TrainOptions

if TYPE_CHECKING:  # It imports pyarrow and Numba, which other backends' machines need not have.
    from ..preprocessing import Label, Preprocessing

_ROWS_SEEN, _MOST_EPOCHS, _LEAST_STEPS, _FEW_ROWS = 4e6, 60, 300, 5000
_ENSEMBLE_PRODUCTS = 1.5e11  # Weights times rows seen: about half a minute on two cores.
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
    weight_decay: float = 0.0
    warm_up: float = 0.0  # The share of the steps over which the learning rate rises.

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
    is_ensemble = model.kind == "ensemble"
    batch_size = train.batch_size or min(4096, max(32, 2 ** round(math.log2(rows / (64 if is_ensemble else 256)))))
    usual_epochs = min(_MOST_EPOCHS, math.ceil(_ROWS_SEEN / rows))
    if is_ensemble:
        # Few rows are soon learned by heart, and their eval split is too small to say reliably when.
        brief = max(15, math.ceil(_LEAST_STEPS / math.ceil(rows / batch_size)))
        usual_epochs = min(usual_epochs, brief if rows < _FEW_ROWS else min(25, round(4000 / math.sqrt(rows))))
    epochs = 0 if train.epochs == "endless" else train.epochs or usual_epochs
    steps = train.steps or epochs * math.ceil(rows / batch_size)
    patience = (max(3, min(10, usual_epochs)) if steps else 0) if train.patience is None else train.patience
    units = 64 if is_ensemble and rows < _FEW_ROWS else 128
    hidden = tuple(_sizes(earlier or {}) or (units, units) if model.hidden is None else model.hidden)
    if not is_ensemble:
        rate, hidden = (0.03, ()) if model.kind == "linear" else (0.003, hidden)
        return Design(rows, batch_size, steps, patience, rate, hidden, model.dropout or 0.0)
    seen = rows * usual_epochs
    is_binned = 0 < shape.numbers <= _MOST_BINNED_NUMBERS and len(shape.grid) < 2
    bins = min(48, round(math.sqrt(rows) / 4)) if is_binned and seen * shape.numbers <= _MOST_BINNED_VALUES else 0
    width = shape.numbers * (5 if bins else 1) + shape.categories * model.embedding_size
    weights = sum(before * after for before, after in zip((width, *hidden), hidden, strict=False))
    members = max(1, min(8, int(_ENSEMBLE_PRODUCTS / (seen * max(weights, 1)))))
    if earlier and ("output", "bias") in earlier:
        members, bins = earlier["output", "bias"][0], earlier.get(("bins", "bias"), (0,))[-1]
    return Design(
        rows,
        batch_size,
        steps,
        patience,
        0.003 if rows < _FEW_ROWS else 0.007,
        hidden,
        (0.1 if rows < 100_000 else 0.0) if model.dropout is None else model.dropout,
        model.members or members,
        (bins if model.bins is None else model.bins) if shape.numbers else 0,
        weight_decay=0.05 * min(1.0, 3000 / (steps or 3000)),
        warm_up=0.05,
    )


def _sizes(shapes: Mapping[tuple[str, str], tuple[int, ...]]) -> list[int]:
    return [shape[-1] for (layer, weight), shape in shapes.items() if layer.startswith("hidden_") and weight == "bias"]
