"""Sizes the model, the batch, the schedule and the patience from the number of rows, where the config is silent."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

from ..formats.network import Tensors
from ..formats.preprocessing import CategoricalInput, FittedLabel, Preprocessing, TokenBag
from .feature_crosses import FeatureCross, embedding_row_count
from .options import ModelOptions, TrainOptions
from .residual_offset import ResidualOffset

_ROWS_SEEN, _MOST_EPOCHS, _FEW_ROWS = 4e6, 60, 5000
_ENSEMBLE_PRODUCTS = 1.5e11  # Weights times rows seen: about half a minute on two cores.
_ENSEMBLE_WEIGHTS, _ENSEMBLE_STEPS = 500_000, 1700
_MOST_BINNED_NUMBERS, _MOST_BINNED_VALUES = 128, 2e8
_MOST_POOLED = 32
_MANY_ROWS, _FEW_INPUTS, _LEAN_BATCH = 1_000_000, 64, 8192
# For members that share nothing: how many columns and embedded values they can afford, and their weights × rows seen.
_MOST_OWN_COLUMNS, _MOST_OWN_EMBEDDED, _OWN_PRODUCTS, _OWN_MEMBERS, _LEAST_FOLDS = 128, 1_500_000, 3e11, 8, 4
_LEAST_FOLDED_ROWS, _MOST_FOLDED_ROWS, _MOST_PAIRS, _MOST_LEAN_PAIRED = 50, 250_000, 4, 12
_MOST_TREES, _TREE_STEPS, _MOST_TREE_VALUES, _MOST_TREE_COLUMNS, _MOST_TREE_OUTPUTS = 1500, 3e10, 2e7, 512, 12
TREE_FOLDS = 4


@dataclass(frozen=True)
class InputSpec:
    """What a model takes and gives."""

    numbers: int
    categories: tuple[CategoricalInput, ...]
    labels: list[FittedLabel]
    grid: tuple[int, ...] = ()  # The shape of the one vector or image, if that is all the input.
    bags: tuple[TokenBag, ...] = ()

    @classmethod
    def of(cls, fitted: Preprocessing) -> "InputSpec":
        numbers, categories = len(fitted.numbers), tuple(fitted.categories)
        used = [] if fitted.bags or fitted.lists else fitted.used
        grids = (one.shape for one in fitted.inputs if used == [one.name] and one.size == numbers)
        return cls(numbers, categories, fitted.labels, next(grids, ()), tuple(fitted.bags))

    @property
    def columns(self) -> int:
        return self.numbers + len(self.categories)

    def pooled_size(self, model: ModelOptions) -> int:
        """The numbers that stand for a bag. Fewer than the outputs could not tell all classes apart."""
        outputs = sum(label.outputs for label in self.labels)
        return outputs if model.kind == "linear" else max(model.embedding_size, min(outputs, _MOST_POOLED))


@dataclass(frozen=True)
class Hyperparameters:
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
    is_shared: bool = True  # Whether the members have their embeddings and bins in common.
    folds: int = 0  # If any, each member leaves out one fold of the train and eval rows.
    crosses: tuple[FeatureCross, ...] = ()
    embedding_rows: int = 0  # The rows of the categories' embedding, with those of the pairs.
    residual_offset: ResidualOffset | None = None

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


def choose_hyperparameters(
    rows: int,
    shape: InputSpec,
    model: ModelOptions,
    train: TrainOptions,
    earlier: Tensors | None = None,
    pairs: tuple[FeatureCross, ...] = (),
    eval_rows: int | None = None,
) -> Hyperparameters:
    """`earlier` has weights to start from, whose sizes then take the place of the defaults.

    `eval_rows` is given if the model may learn from those rows too.
    """
    earlier, epochs = earlier or {}, min(_MOST_EPOCHS, math.ceil(_ROWS_SEEN / rows))
    if model.kind == "linear":
        design = _paced(rows, epochs, 256, train, learning_rate=0.03, hidden=())
    elif model.kind != "ensemble":
        design = _paced(rows, epochs, 256, train, learning_rate=0.003, hidden=(128, 128))
    elif not _shares_inputs(rows, shape, model, train, earlier):
        is_folded = (
            eval_rows is not None and _LEAST_FOLDED_ROWS <= rows <= _MOST_FOLDED_ROWS and (model.members or 2) > 1
        )
        design = _own_members(rows + (eval_rows or 0) * is_folded, is_folded, shape, train)
        epochs = design.epochs or epochs
    else:
        epochs = min(epochs, 25, round(4000 / math.sqrt(rows)) or 1)
        design = _forest(rows, epochs, train) if rows < _FEW_ROWS else _ensemble(rows, epochs, train)
        if _is_lean(rows, model):
            design = _lean(rows, epochs, shape, train)
        design = replace(design, weight_decay=0.05 * min(1.0, 3000 / (design.steps or 3000)), warm_up=0.05)

    design = replace(design, crosses=pairs, embedding_rows=embedding_row_count(shape.categories, pairs))
    if model.dropout is not None:
        design = replace(design, dropout=model.dropout, input_dropout=0.0)
    if model.kind != "linear":
        hidden = _earlier_hidden(earlier) or design.hidden
        design = replace(design, hidden=hidden if model.hidden is None else tuple(model.hidden))
    return _with_members(design, design.rows * epochs, shape, model, earlier) if model.kind == "ensemble" else design


def _is_lean(rows: int, model: ModelOptions) -> bool:
    return rows >= _MANY_ROWS and model.lean


def _shares_inputs(rows: int, shape: InputSpec, model: ModelOptions, train: TrainOptions, earlier: Tensors) -> bool:
    """Class weights keep to the shared design, so that a config with them flags the rows that it always has."""
    if shape.bags or len(shape.grid) > 1:
        return True
    if earlier:
        return not any(layer.startswith("member_") for layer, _ in earlier)
    if model.shared is not None:
        return model.shared
    embedded = embedding_row_count(shape.categories, ()) * model.embedding_size * _LEAST_FOLDS
    return (
        bool(train.class_weights)
        or rows >= _MANY_ROWS
        or shape.columns > _MOST_OWN_COLUMNS
        or embedded > _MOST_OWN_EMBEDDED
    )


def max_crosses(rows: int, shape: InputSpec, model: ModelOptions, train: TrainOptions) -> int:
    is_worth_it = not (train.class_weights or (_is_lean(rows, model) and len(shape.categories) > _MOST_LEAN_PAIRED))
    usual = _MOST_PAIRS if model.kind == "ensemble" and is_worth_it else 0
    return (usual if model.pairs is None else model.pairs) * (len(shape.categories) > 1)


def max_trees(design: Hyperparameters, shape: InputSpec, model: ModelOptions, train: TrainOptions) -> int:
    """As many as take about twenty seconds on two cores. They know one label, and the usual loss alone."""
    outputs, columns = shape.labels[0].outputs, shape.columns + len(design.crosses)
    if model.kind != "ensemble" or shape.labels[1:] or not columns or train.loss or train.class_weights:
        return 0
    if model.trees is not None:
        return model.trees
    is_small = design.rows < _MANY_ROWS and design.rows * columns * outputs <= _MOST_TREE_VALUES
    if not is_small or columns > _MOST_TREE_COLUMNS or outputs > _MOST_TREE_OUTPUTS or len(shape.grid) > 1:
        return 0
    columns = min(100, columns + (columns - shape.numbers) * (outputs - 1))
    steps = outputs * (columns * (5 * min(design.rows, 85_000) + 30_000) + 40 * design.rows)
    steps *= TREE_FOLDS + 1 if design.folds else 2
    return round(min(_MOST_TREES / max(1, outputs / 3), max(design.rows, 100), max(_TREE_STEPS / steps, 100)))


def is_calibrated(design: Hyperparameters, model: ModelOptions, train: TrainOptions) -> bool:
    usual = bool(train.class_weights) or (model.kind == "ensemble" and not design.is_lean and not train.loss)
    return usual if model.calibrate is None else model.calibrate


def _own_members(rows: int, is_folded: bool, shape: InputSpec, train: TrainOptions) -> Hyperparameters:
    """Every size changes smoothly with the rows. The epochs and the dropout fall, and the batches and bins grow."""
    epochs = max(1, round(min(20 + rows / 100, 4200 / math.sqrt(rows))))
    scarcity = min(1.0, math.sqrt(10_000 / rows))
    width = min(128, max(48, 16 * round(math.sqrt(rows) / 8)))
    design = _paced(rows, epochs, max(24, 900 / epochs), train, learning_rate=0.008, hidden=(width, width))
    if not (train.epochs or train.steps) and train.patience is None:
        # A member that has begun to learn its rows by heart still helps the mean of them all.
        design = replace(
            design, patience=max(3, epochs // 2), slack=0.03 * scarcity if is_folded else 0.1 * scarcity**2
        )
    return replace(
        design,
        members=_OWN_MEMBERS,
        bins=min(40, round(math.sqrt(rows) / 2.25)),
        binned_size=6 if shape.numbers <= 24 else 3,
        binned_spread=0.5,
        dropout=0.1 * scarcity,
        input_dropout=0.1 * min(1.0, 6000 / rows),
        weight_decay=0.1 * min(1.0, 1500 / (design.steps or 1500)),
        warm_up=0.05,
        is_shared=False,
        folds=_OWN_MEMBERS * is_folded,
    )


def _paced(rows: int, usual_epochs: int, usual_batches: float, train: TrainOptions, **fields: Any) -> Hyperparameters:
    """Settles the batch, the steps and the patience."""
    batch_size = train.batch_size or min(4096, max(32, 2 ** round(math.log2(rows / usual_batches))))
    epochs = 0 if train.epochs == "endless" else train.epochs or usual_epochs
    steps = train.steps or epochs * math.ceil(rows / batch_size)
    patience = max(3, min(10, usual_epochs)) if steps else 0
    return Hyperparameters(rows, batch_size, steps, patience if train.patience is None else train.patience, **fields)


def _ensemble(rows: int, epochs: int, train: TrainOptions) -> Hyperparameters:
    design = _paced(rows, epochs, _ENSEMBLE_STEPS / epochs, train, learning_rate=0.007, hidden=(128, 128))
    return replace(design, members=8, bins=min(48, round(math.sqrt(rows) / 4)), dropout=0.1 * (rows < 100_000))


def _forest(rows: int, epochs: int, train: TrainOptions) -> Hyperparameters:
    """Few rows are soon learned by heart. Many members that each see other values then do best, as in a forest."""
    design = _paced(rows, epochs, 20, train, learning_rate=0.003, hidden=(64, 64), members=16, input_dropout=0.25)
    if not (train.epochs or train.steps) and train.patience is None:
        # Their eval split is too small to pick an epoch by, unless one is clearly the better.
        design = replace(design, patience=epochs, slack=0.1)
    return replace(design, bins=min(48, round(math.sqrt(rows) / 2.25)), binned_size=12, binned_spread=1.0)


def _lean(rows: int, epochs: int, shape: InputSpec, train: TrainOptions) -> Hyperparameters:
    """With many rows, bins, members and width buy the last 0.001 of AUC at ten times the cost."""
    is_narrow = shape.columns <= _FEW_INPUTS and not shape.bags
    # Each step updates the whole embedding table, so fewer and larger steps are cheaper.
    train = train.model_copy(update={"batch_size": train.batch_size or _LEAN_BATCH})
    return _paced(
        rows, epochs, 1, train, learning_rate=0.007, hidden=(64, 64) if is_narrow else (128, 128), is_lean=True
    )


def _with_members(
    design: Hyperparameters, rows_seen: int, shape: InputSpec, model: ModelOptions, earlier: Tensors
) -> Hyperparameters:
    """Lowers an ensemble's bins and members to what this much data and these inputs can afford."""
    can_bin = len(shape.grid) < 2 and shape.numbers <= min(_MOST_BINNED_NUMBERS, _MOST_BINNED_VALUES / rows_seen)
    bins, binned_size = design.bins * can_bin if model.bins is None else model.bins, design.binned_size

    width = shape.numbers * (1 + binned_size * bool(bins))
    width += (len(shape.categories) + len(design.crosses)) * model.embedding_size
    width += len(shape.bags) * shape.pooled_size(model)
    weights = max(1, sum(before * after for before, after in itertools.pairwise((width, *design.hidden))))
    if design.is_shared:
        members = max(1, min(design.members, int(min(_ENSEMBLE_PRODUCTS / rows_seen, _ENSEMBLE_WEIGHTS) / weights)))
    else:
        affordable = min(
            _OWN_PRODUCTS / rows_seen / weights,
            _MOST_OWN_EMBEDDED / max(design.embedding_rows * model.embedding_size, 1),
        )
        members = min(design.members, max(int(affordable), _LEAST_FOLDS if design.folds else 2))

    if ("output", "bias") in earlier:
        members = len(earlier["output", "bias"])
        if (kernel := earlier.get(("binned" if design.is_shared else "member_binned", "kernel"))) is not None:
            binned_size = kernel.shape[2]
        bins = (0 if kernel is None else earlier["bins", "kernel"].shape[1]) if model.bins is None else bins
    members = model.members or members
    folds = min(design.folds, members) * (members > 1)
    return replace(design, members=members, folds=folds, bins=bins * bool(shape.numbers), binned_size=binned_size)


def _earlier_hidden(earlier: Tensors) -> tuple[int, ...]:
    hidden = (own for (layer, name), own in earlier.items() if layer.startswith("hidden_") and name == "bias")
    return tuple(bias.shape[-1] for bias in hidden)
