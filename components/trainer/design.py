"""Sizes the model, the batch, the schedule and the patience from the number of rows, where the config is silent."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

from ..formats.network import Tensors
from ..formats.preprocessing import Bag, Label, Preprocessing
from .options import ModelOptions, TrainOptions

_ROWS_SEEN, _MOST_EPOCHS, _FEW_ROWS = 4e6, 60, 5000
_ENSEMBLE_PRODUCTS = 1.5e11  # Weights times rows seen: about half a minute on two cores.
_ENSEMBLE_WEIGHTS, _ENSEMBLE_STEPS = 500_000, 1700
_MOST_BINNED_NUMBERS, _MOST_BINNED_VALUES = 128, 2e8
_MOST_POOLED = 32
_MANY_ROWS, _FEW_INPUTS, _LEAN_BATCH = 1_000_000, 64, 8192


@dataclass(frozen=True)
class Shape:
    """What a model takes and gives."""

    numbers: int
    categories: int
    embedding_rows: int
    labels: list[Label]
    grid: tuple[int, ...] = ()  # The shape of the one vector or image, if that is all the input.
    bags: tuple[Bag, ...] = ()

    @classmethod
    def of(cls, fitted: Preprocessing) -> "Shape":
        numbers, categories = len(fitted.numbers), len(fitted.categories)
        used = [] if fitted.bags or fitted.lists else fitted.used
        grids = (one.shape for one in fitted.inputs if used == [one.name] and one.size == numbers)
        return cls(numbers, categories, fitted.embedding_rows, fitted.labels, next(grids, ()), tuple(fitted.bags))

    def pooled_size(self, model: ModelOptions) -> int:
        """The numbers that stand for a bag. Fewer than the outputs could not tell all classes apart."""
        outputs = sum(label.outputs for label in self.labels)
        return outputs if model.kind == "linear" else max(model.embedding_size, min(outputs, _MOST_POOLED))


@dataclass(frozen=True)
class Design:
    rows: int
    batch_size: int
    steps: int  # In all; 0 if there is no end.
    patience: int
    learning_rate: float
    hidden: tuple[int, ...]
    dropout: float = 0.0
    members: int = 1
    bins: int = 0
    binned_size: int = 4  # The learned values that each number's bins add up to.
    input_dropout: float = 0.0  # The share of the inputs that each member does not see in a training step.
    binned_spread: float = 0.0  # Of the bins' first weights.
    weight_decay: float = 0.0
    warm_up: float = 0.0  # The share of the steps over which the learning rate rises.
    is_lean: bool = False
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
    rows: int, shape: Shape, model: ModelOptions, train: TrainOptions, earlier: Tensors | None = None
) -> Design:
    """`earlier` has weights to start from, whose sizes then take the place of the defaults."""
    epochs = min(_MOST_EPOCHS, math.ceil(_ROWS_SEEN / rows))
    if model.kind == "linear":
        design = _paced(rows, epochs, 256, train, learning_rate=0.03, hidden=())
    elif model.kind != "ensemble":
        design = _paced(rows, epochs, 256, train, learning_rate=0.003, hidden=(128, 128))
    else:
        epochs = min(epochs, 25, round(4000 / math.sqrt(rows)) or 1)
        design = _forest(rows, epochs, train) if rows < _FEW_ROWS else _ensemble(rows, epochs, train)
        if rows >= _MANY_ROWS and model.lean:
            design = _lean(rows, epochs, shape, train)
        design = replace(design, weight_decay=0.05 * min(1.0, 3000 / (design.steps or 3000)), warm_up=0.05)

    if model.dropout is not None:
        design = replace(design, dropout=model.dropout, input_dropout=0.0)
    if model.kind != "linear":
        hidden = _earlier_hidden(earlier or {}) or design.hidden
        design = replace(design, hidden=hidden if model.hidden is None else tuple(model.hidden))
    return _with_members(design, rows * epochs, shape, model, earlier or {}) if model.kind == "ensemble" else design


def _paced(rows: int, usual_epochs: int, usual_batches: float, train: TrainOptions, **fields: Any) -> Design:
    """Settles the batch, the steps and the patience."""
    batch_size = train.batch_size or min(4096, max(32, 2 ** round(math.log2(rows / usual_batches))))
    epochs = 0 if train.epochs == "endless" else train.epochs or usual_epochs
    steps = train.steps or epochs * math.ceil(rows / batch_size)
    patience = max(3, min(10, usual_epochs)) if steps else 0
    return Design(rows, batch_size, steps, patience if train.patience is None else train.patience, **fields)


def _ensemble(rows: int, epochs: int, train: TrainOptions) -> Design:
    design = _paced(rows, epochs, _ENSEMBLE_STEPS / epochs, train, learning_rate=0.007, hidden=(128, 128))
    return replace(design, members=8, bins=min(48, round(math.sqrt(rows) / 4)), dropout=0.1 * (rows < 100_000))


def _forest(rows: int, epochs: int, train: TrainOptions) -> Design:
    """Few rows are soon learned by heart. Many members that each see other values then do best, as in a forest."""
    design = _paced(rows, epochs, 20, train, learning_rate=0.003, hidden=(64, 64), members=16, input_dropout=0.25)
    if not (train.epochs or train.steps) and train.patience is None:
        # Their eval split is too small to pick an epoch by, unless one is clearly the better.
        design = replace(design, patience=epochs, slack=0.1)
    return replace(design, bins=min(48, round(math.sqrt(rows) / 2.25)), binned_size=12, binned_spread=1.0)


def _lean(rows: int, epochs: int, shape: Shape, train: TrainOptions) -> Design:
    """With many rows, bins, members and width buy the last 0.001 of AUC at ten times the cost."""
    is_narrow = shape.numbers + shape.categories <= _FEW_INPUTS and not shape.bags
    # Each step updates the whole embedding table, so fewer and larger steps are cheaper.
    train = train.model_copy(update={"batch_size": train.batch_size or _LEAN_BATCH})
    return _paced(
        rows, epochs, 1, train, learning_rate=0.007, hidden=(64, 64) if is_narrow else (128, 128), is_lean=True
    )


def _with_members(design: Design, rows_seen: int, shape: Shape, model: ModelOptions, earlier: Tensors) -> Design:
    """Lowers an ensemble's bins and members to what this much data and these inputs can afford."""
    can_bin = len(shape.grid) < 2 and shape.numbers <= min(_MOST_BINNED_NUMBERS, _MOST_BINNED_VALUES / rows_seen)
    bins, binned_size = design.bins * can_bin if model.bins is None else model.bins, design.binned_size

    width = shape.numbers * (1 + binned_size * bool(bins)) + shape.categories * model.embedding_size
    width += len(shape.bags) * shape.pooled_size(model)
    weights = sum(before * after for before, after in itertools.pairwise((width, *design.hidden)))
    affordable = int(min(_ENSEMBLE_PRODUCTS / rows_seen, _ENSEMBLE_WEIGHTS) / max(weights, 1))
    members = max(1, min(design.members, affordable))

    if ("output", "bias") in earlier:
        members = len(earlier["output", "bias"])
        earlier_bins, binned_size = earlier["binned", "kernel"].shape[1:] if ("binned", "kernel") in earlier else (0, 4)
        bins = earlier_bins if model.bins is None else bins
    return replace(design, members=model.members or members, bins=bins * bool(shape.numbers), binned_size=binned_size)


def _earlier_hidden(earlier: Tensors) -> tuple[int, ...]:
    hidden = (own for (layer, name), own in earlier.items() if layer.startswith("hidden_") and name == "bias")
    return tuple(bias.shape[-1] for bias in hidden)
