"""Every default size of a model and of its training. Each follows smoothly from the rows, the columns and the effort.

benchmarks/quality.py chose the numbers.
"""

import itertools
import math
from dataclasses import dataclass, replace

from ..feeding.batch_sizes import nearest_batch_size, usual_batch_size
from .input_spec import InputSpec
from .options import ModelOptions, TrainOptions


@dataclass(frozen=True)
class Preset:
    """How much work one `train.effort` allows."""

    passes: int  # The epochs are this over the root of the rows.
    steps: int  # Of the optimizer on a million rows. They grow with the fourth root of the rows.
    max_batch_size: int
    max_width: int  # Of a hidden layer.
    layers: int
    max_members: int
    network_work: float  # Weights times rows seen, for all members together.
    tree_work: float  # Cells that the trees' histograms add up.
    max_rows: float = math.inf  # A larger table is learned from a random share of its rows.


PRESETS = {
    #                passes   steps  batch  width  layers  members  network  trees  rows
    "quick":  Preset( 1_000,    800,  8192,    64,      2,       4,    2e10,     0,  2e6),
    "normal": Preset( 4_500,  3_000,  4096,   128,      2,       8,    2e11,  2e10),
    "best":   Preset(12_000,  8_000,  8192,   512,      3,      16,    3e14,  1e11),
}  # fmt: skip

_FEW_ROWS = 20_000  # Fewer rows get no more epochs than these do.
_MANY_ROWS = 2_500_000  # More rows get larger batches, and no more steps until those are at their limit.
_MIN_FOLDS = 4  # With fewer, each member would leave out too many rows.
_MIN_FOLDED_ROWS = 50
_MAX_EMBEDDED_VALUES = 4e6  # More members are not added beyond this, as the weights CSV has a line for each value.
_BINNED_VALUES = 160  # What the embeddings of all numbers share,
_BINS = 640  # and what their bins do.
_EMBEDDED_VALUES = 64  # What the embeddings of few categories share.
_MIN_EMBEDDING_SIZE = 8
_MAX_POOLED_SIZE = 32
_MAX_COLUMN_DROPOUT = 0.25
_MAX_CROSSES = 4
_MIN_TREES = 100  # Fewer add nothing to the network.
_MAX_TREES = 1500
_MAX_TREE_OUTPUTS = 12


@dataclass(frozen=True)
class Hyperparameters:
    """The sizes of one model and of its training. The defaults are those of a model that is no ensemble."""

    rows: int
    batch_size: int
    steps: int  # In all; 0 if there is no end.
    patience: int
    learning_rate: float
    hidden: tuple[int, ...]
    embedding_size: int = _MIN_EMBEDDING_SIZE  # Of a category.
    pooled_size: int = _MIN_EMBEDDING_SIZE  # Of a bag.
    dropout: float = 0.0  # After each hidden layer.
    column_dropout: float = 0.0  # The share of the columns that each member does not see in a training step.
    members: int = 1
    folds: int = 0  # If any, each member leaves out one fold of the train and eval rows.
    bins: int = 0  # For each number.
    binned_size: int = 0  # Of the embedding that a number's bins add up to.
    warm_up: float = 0.0  # The share of the steps over which the learning rate rises.
    slack: float = 0.0  # A later epoch is preferred while its eval loss is within this share of the best.
    may_level_off: bool = False  # Whether training ends once more steps would gain nothing that matters.
    max_trees: int = 0

    @property
    def steps_per_epoch(self) -> int:
        """The batches that the rows fill."""
        return math.ceil(self.rows / self.batch_size)

    @property
    def epochs(self) -> int:
        """With a last one that the steps may cut short. 0 if there is no end."""
        return math.ceil(self.steps / self.steps_per_epoch)

    def steps_after(self, epochs: int) -> int:
        """The steps that have been taken when so many epochs have ended."""
        steps = epochs * self.steps_per_epoch
        return min(steps, self.steps or steps)

    def rows_in(self, epoch: int) -> int:
        """The rows of one epoch, counted from 0."""
        return min(self.rows, (self.steps_after(epoch + 1) - self.steps_after(epoch)) * self.batch_size)


def choose_hyperparameters(
    rows: int, spec: InputSpec, model: ModelOptions, train: TrainOptions, eval_rows: int | None = None
) -> Hyperparameters:
    """The config's values, and defaults for the rest. `eval_rows` is given if the model may learn from those too."""
    if model.kind != "ensemble":
        return _plain_model(rows, spec, model, train)
    if eval_rows is not None and rows >= _MIN_FOLDED_ROWS:
        folded = _ensemble(rows + eval_rows, spec, model, train)
        if folded.members >= _MIN_FOLDS or (train.use_eval and model.members and folded.members > 1):
            return replace(folded, folds=folded.members)
    return _ensemble(rows, spec, model, train)


def max_crosses(model: ModelOptions) -> int:
    """How many pairs of categories may get an embedding of their own."""
    if model.kind != "ensemble":
        return 0
    if model.pairs is None:
        return _MAX_CROSSES
    return model.pairs


def _plain_model(rows: int, spec: InputSpec, model: ModelOptions, train: TrainOptions) -> Hyperparameters:
    """A linear model, an MLP or the user's own: up to 60 epochs of 256 batches, until it has seen 4 million rows."""
    epochs = min(60, math.ceil(4e6 / rows))
    batch_size = train.batch_size or usual_batch_size(rows)
    steps = _steps(rows, batch_size, epochs, train)
    patience = _patience(steps, _clip(epochs, 3, 10), train)
    if model.kind == "linear":
        # With a number for each output, a linear model can give every category any effect on every output.
        return Hyperparameters(rows, batch_size, steps, patience, 0.03, (), spec.outputs, spec.outputs)
    hidden: tuple[int, ...] = (128, 128)
    if model.hidden is not None:
        hidden = tuple(model.hidden)
    embedding_size = model.embedding_size or _MIN_EMBEDDING_SIZE
    pooled_size = _pooled_size(embedding_size, spec)
    return Hyperparameters(
        rows, batch_size, steps, patience, 0.003, hidden, embedding_size, pooled_size, model.dropout or 0.0
    )


def _ensemble(rows: int, spec: InputSpec, model: ModelOptions, train: TrainOptions) -> Hyperparameters:
    preset = PRESETS[train.effort or "normal"]
    hidden = (_clip(16 * round(math.sqrt(rows) / 8), 48, preset.max_width),) * preset.layers
    if model.hidden is not None:
        hidden = tuple(model.hidden)
    usual_size = _clip(_EMBEDDED_VALUES // max(1, len(spec.categories)), _MIN_EMBEDDING_SIZE, 2 * _MIN_EMBEDDING_SIZE)
    embedding_size = model.embedding_size or usual_size
    pooled_size = _pooled_size(embedding_size, spec)
    bins, binned_size = _bins(rows, spec, model)

    inputs = len(spec.numbers) + binned_size * len(spec.measured) + pooled_size * len(spec.bags)
    inputs += embedding_size * (len(spec.categories) + len(spec.crosses))
    weights = sum(before * after for before, after in itertools.pairwise((inputs, *hidden, spec.outputs)))
    embedded = spec.embedding_rows * embedding_size + sum(len(bag.values) for bag in spec.bags) * pooled_size

    # A single member may take twice the preset's work.
    epochs = round(preset.passes / math.sqrt(max(rows, _FEW_ROWS)))
    epochs = max(1, min(epochs, int(2 * preset.network_work / max(1, weights * rows))))
    usual_steps = preset.steps * (min(rows, _MANY_ROWS) / 1e6) ** 0.25
    used_rows = rows
    if not train.epochs:
        used_rows = int(min(rows, preset.max_rows))
    batch_size = train.batch_size or nearest_batch_size(used_rows * epochs / usual_steps, preset.max_batch_size)
    steps = _steps(used_rows, batch_size, epochs, train)
    slack = 0.0
    stops_by_default = not (train.epochs or train.steps) and train.patience is None
    if stops_by_default:
        # A member that has begun to learn its rows by heart still helps the mean of them all.
        slack = 0.03 * min(1.0, math.sqrt(10_000 / rows))
    affordable = min(preset.network_work / max(1, weights * rows * epochs), _MAX_EMBEDDED_VALUES / max(1, embedded))
    return Hyperparameters(
        rows=rows,
        batch_size=batch_size,
        steps=steps,
        patience=_patience(steps, max(3, epochs // 3), train),
        learning_rate=0.008,
        hidden=hidden,
        embedding_size=embedding_size,
        pooled_size=pooled_size,
        dropout=model.dropout or 0.0,
        column_dropout=_column_dropout(rows, spec, model),
        members=model.members or _clip(int(affordable), 1, preset.max_members),
        bins=bins,
        binned_size=binned_size,
        warm_up=0.05,
        slack=slack,
        may_level_off=stops_by_default and train.monitor == "loss",
        max_trees=_max_trees(rows, spec, model, train, preset),
    )


def _bins(rows: int, spec: InputSpec, model: ModelOptions) -> tuple[int, int]:
    """How many bins each number gets, and the size of their embedding. Many numbers share what a few would get."""
    numbers = len(spec.measured)
    if not numbers or model.bins == 0:
        return 0, 0
    binned_size = min(6, _BINNED_VALUES // numbers)
    if model.bins:
        return max(2, model.bins), max(1, binned_size)
    if spec.is_image or not binned_size:
        return 0, 0
    return _clip(round(math.sqrt(rows) / 2.25), 2, min(40, _BINS // numbers)), binned_size


def _column_dropout(rows: int, spec: InputSpec, model: ModelOptions) -> float:
    """It grows with the columns, which then stand in for each other. A rare class makes many rows count as few."""
    if model.dropout is not None:
        return 0.0
    columns = len(spec.measured) + len(spec.categories) + len(spec.bags)
    commonest = min(max(label.shares, default=0.5) for label in spec.labels)
    informative_rows = rows * min(1.0, 2 * (1 - commonest))
    return min(_MAX_COLUMN_DROPOUT, columns / max(200, math.sqrt(informative_rows)))


def _max_trees(rows: int, spec: InputSpec, model: ModelOptions, train: TrainOptions, preset: Preset) -> int:
    """As many trees as the preset's work allows. They know one label, and only the built-in losses."""
    outputs = spec.outputs
    columns = len(spec.numbers) + (len(spec.categories) + len(spec.crosses)) * outputs
    if len(spec.labels) > 1 or not columns or (train.loss and not spec.labels[0].power):
        return 0
    if train.class_weights and model.calibrate is False:  # Trees would water down the weighted probabilities.
        return 0
    if model.trees is not None:
        return model.trees
    # A tree chooses its splits on a bounded sample of the rows and columns, and then passes over every row.
    work = outputs * (min(100, columns) * (25 * min(rows, 85_000) + 150_000) + 200 * rows)
    affordable = preset.tree_work / work
    if spec.is_image or outputs > _MAX_TREE_OUTPUTS or affordable < _MIN_TREES:
        return 0
    return round(min(affordable, _MAX_TREES / max(1, outputs / 3), max(rows, _MIN_TREES)))


def _pooled_size(embedding_size: int, spec: InputSpec) -> int:
    """The numbers that stand for a bag. Fewer than the outputs could not tell all classes apart."""
    return max(embedding_size, min(spec.outputs, _MAX_POOLED_SIZE))


def _steps(rows: int, batch_size: int, usual_epochs: int, train: TrainOptions) -> int:
    if isinstance(train.epochs, str):  # It is endless.
        return 0
    return train.steps or (train.epochs or usual_epochs) * math.ceil(rows / batch_size)


def _patience(steps: int, usual: int, train: TrainOptions) -> int:
    if train.patience is not None:
        return train.patience
    if not steps:
        return 0
    return usual


def _clip(value: int, lowest: int, highest: int) -> int:
    return max(lowest, min(value, highest))
