"""For a dry run: builds the model at its full size, and takes one training step on some rows."""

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


@dataclass(frozen=True)
class TrainingWork:
    """The counts that the time of training follows."""

    steps: int
    weight_uses: int  # The weights that a row passes through, summed over all members and all rows seen.
    input_values: int  # The values that enter a member's first layer, summed likewise.
    trees: int  # Each counts once for each output.
    tree_cells: int  # The rows times the columns that a tree could see.


@dataclass(frozen=True)
class TrainingPreview:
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
    cpu_work: TrainingWork | None = None  # Also None on a GPU.


def preview_training(
    parameters: Mapping[str, Any], blocks_folder: str, graph_folder: str, rows: Mapping[str, int]
) -> TrainingPreview:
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
        preview = TrainingPreview(
            model.kind, fitted.label.task, session.devices.description, session.options.effort, sizes.batch_size
        )
        if options.function:
            return replace(preview, type="train.function", effort=None)
        session.hyperparameters = replace(sizes, steps=1)
        session.run(is_quiet=True)
        session.hyperparameters = sizes

    weights = session.network.model.count_params()
    preview = replace(preview, weights=weights, members=sizes.members, max_trees=sizes.max_trees)
    if model.kind in ("ensemble", "mlp"):
        preview = replace(preview, hidden=sizes.hidden)
    epochs = min(filter(None, (sizes.epochs, options.stop_after_epochs)), default=0)
    if not epochs:
        return preview
    preview = replace(preview, epochs=epochs, steps=sizes.steps_after(epochs))
    if session.devices.kind == "GPU":
        return preview
    return replace(preview, cpu_work=_count_work(session, sizes.steps_after(epochs)))


def _count_work(session: TrainingSession, steps: int) -> TrainingWork:
    sizes = session.hyperparameters
    spec = session.input_spec
    categories = len(spec.categories) + len(spec.crosses)
    inputs = len(spec.numbers) + sizes.binned_size * len(spec.measured) + sizes.embedding_size * categories
    inputs += sizes.pooled_size * sum(bag.width for bag in spec.bags)
    weights = sum(before * after for before, after in itertools.pairwise((inputs, *sizes.hidden, spec.outputs)))
    if session.model_options.kind in ("layers", "function"):
        weights = session.network.model.count_params()
    member_rows = sizes.members * steps * min(sizes.batch_size, sizes.rows)
    return TrainingWork(
        steps=steps,
        weight_uses=member_rows * weights,
        input_values=member_rows * inputs,
        trees=sizes.max_trees * spec.outputs,
        tree_cells=sizes.rows * (len(spec.numbers) + categories),
    )
