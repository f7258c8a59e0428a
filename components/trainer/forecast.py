"""What training would be like, found by building the model at its full size and taking one step on some rows."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..feeding.blocks import load_blocks
from ..formats.preprocessing import Preprocessing
from .parameters import resolve_use_eval, sections_of
from .post_training.quantiles import check_quantiles
from .session import TrainingSession
from .training.devices import step_device

# The cost of training on two cores, fitted to the runs in docs/performance.md.
_FIXED_SECONDS = 7.0  # Tracing, inspecting and exporting the model.
_STEP_SECONDS = 1.0e-3
_WEIGHT_SECONDS = 1.3e-10  # For each weight that a row passes through.
_INPUT_SECONDS = 1.2e-8  # For each value of a row that enters a member's first layer.
_TREE_SECONDS = 0.004
_TREE_CELL_SECONDS = 2e-9  # For each row, column and output of a tree.
_MAX_TREE_CELLS = 8_000_000  # A tree sees a sample of a larger table.


@dataclass(frozen=True)
class TrainingForecast:
    """The model that the Trainer would build. Early stopping may take fewer steps and trees."""

    type: str
    task: str
    device: str
    effort: str | None
    batch_size: int
    weights: int | None = None  # This and the following are unknown with `train.function`.
    members: int = 1
    hidden: tuple[int, ...] = ()
    epochs: int | None = None  # Also None if there is no end.
    steps: int | None = None
    max_trees: int = 0
    seconds: float | None = None  # Also None on a GPU, for which there are no measurements.


def forecast_training(
    parameters: Mapping[str, Any], blocks_folder: str, graph_folder: str, rows: Mapping[str, int]
) -> TrainingForecast:
    """Raises what the Trainer would, up to its first step. The blocks are a part of each split's `rows`.

    `parameters` are the component's. A `train.function` is not called.
    """
    model, options, decision_options = sections_of(parameters)
    options = resolve_use_eval(options, blocks_folder, parameters)
    with step_device(options):
        fitted = Preprocessing.load(graph_folder)
        session = TrainingSession(load_blocks(blocks_folder), fitted, model, options, decision_options, rows)
        check_quantiles(session)
        sizes = session.hyperparameters
        forecast = TrainingForecast(
            model.kind, fitted.label.task, session.devices.description, session.options.effort, sizes.batch_size
        )
        if options.function:
            return replace(forecast, type="train.function")
        session.hyperparameters = replace(sizes, steps=1)
        session.run(is_quiet=True)
        session.hyperparameters = sizes

    weights = session.network.model.count_params()
    forecast = replace(forecast, weights=weights, members=sizes.members, max_trees=sizes.max_trees)
    if model.kind in ("ensemble", "mlp"):
        forecast = replace(forecast, hidden=sizes.hidden)
    epochs = min(filter(None, (sizes.epochs, options.stop_after_epochs)), default=0)
    if not epochs:
        return forecast
    forecast = replace(forecast, epochs=epochs, steps=sizes.steps_after(epochs))
    if session.devices.kind == "GPU":
        return forecast
    return replace(forecast, seconds=_cpu_seconds(session, sizes.steps_after(epochs)))


def _cpu_seconds(session: TrainingSession, steps: int) -> float:
    sizes = session.hyperparameters
    spec = session.input_spec
    categories = len(spec.categories) + len(spec.crosses)
    inputs = len(spec.numbers) + sizes.binned_size * len(spec.measured) + sizes.embedding_size * categories
    inputs += sizes.pooled_size * sum(bag.width for bag in spec.bags)
    weights = sum(before * after for before, after in itertools.pairwise((inputs, *sizes.hidden, spec.outputs)))
    if session.model_options.kind in ("layers", "function"):
        weights = session.network.model.count_params()
    row_seconds = sizes.members * (weights * _WEIGHT_SECONDS + inputs * _INPUT_SECONDS)
    network_seconds = steps * (_STEP_SECONDS + min(sizes.batch_size, sizes.rows) * row_seconds)
    tree_cells = min(_MAX_TREE_CELLS, sizes.rows * (len(spec.numbers) + categories))
    tree_seconds = sizes.max_trees * spec.outputs * (_TREE_SECONDS + tree_cells * _TREE_CELL_SECONDS)
    return _FIXED_SECONDS + network_seconds + tree_seconds
