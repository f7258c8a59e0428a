"""Settles everything about a model that training leaves alone, from the config, a sample of rows and any warm start."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..feeding.blocks import inputs_and_targets, large_sample
from ..formats.blocks import BlocksMetadata
from ..formats.preprocessing import Preprocessing
from ..metrics.scores import perfect_outputs
from .feature_crosses import choose_crosses
from .input_spec import InputSpec
from .networks.bins import Bins, place_bins
from .options import ModelOptions, TrainOptions
from .presets import Hyperparameters, choose_hyperparameters, max_crosses
from .residual_offset import ResidualOffset, choose_residual_offset
from .warm_start import WarmStart

_MAX_FOLDED_VALUES = 40_000_000  # Folds hold the train and eval rows in memory.


@dataclass(frozen=True)
class ModelPlan:
    """What a network is built from. Only an ensemble has bins and a residual offset."""

    spec: InputSpec
    sizes: Hyperparameters
    bins: Bins | None = None
    residual_offset: ResidualOffset | None = None


def plan_model(
    blocks: BlocksMetadata,
    fitted: Preprocessing,
    model: ModelOptions,
    options: TrainOptions,
    start: WarmStart | None,
    split_rows: Mapping[str, int] | None = None,
) -> ModelPlan:
    """The plan that the weights of `start` fit, or else one that suits the training rows.

    If the blocks are only a part of the data, `split_rows` has the size of each split of the whole.
    """
    spec = InputSpec.of(fitted)
    split_rows = Counter(split_rows or {name: split.rows for name, split in blocks.splits.items()})
    rows = split_rows["train"]
    foldable_rows = None
    # Earlier members must have left out the same folds, which follow from the transformed values.
    has_other_folds = start and (fitted.is_custom or not start.learned_from_eval)
    if options.use_eval and not has_other_folds and _may_fold(split_rows, max(sum(blocks.widths), spec.outputs)):
        foldable_rows = split_rows["eval"]
    if model.kind != "ensemble":
        if start:
            model = start.with_its_sizes(model)
        return ModelPlan(spec, choose_hyperparameters(rows, spec, model, options))
    if start:
        start.check_fits(spec)
        spec = replace(spec, crosses=start.crosses)
        sizes = choose_hyperparameters(rows, spec, start.with_its_sizes(model), options, foldable_rows)
        return ModelPlan(spec, start.with_its_embeddings(sizes), start.bins, start.residual_offset)

    inputs, targets = inputs_and_targets(large_sample(blocks, "train", spec.outputs), blocks)
    if max_crosses(model) and len(spec.categories) > 1:
        outputs = perfect_outputs(fitted.label, targets[:, : fitted.label.feature.size])
        spec = replace(spec, crosses=choose_crosses(spec.categories, inputs["categories"], outputs, max_crosses(model)))
    sizes = choose_hyperparameters(rows, spec, model, options, foldable_rows)
    if not spec.numbers:
        return ModelPlan(spec, sizes)
    bins = None
    if sizes.bins:
        eval_numbers = inputs["numbers"]
        if blocks.rows_in("eval"):
            eval_numbers = large_sample(blocks, "eval", spec.outputs)
        bins = place_bins(inputs["numbers"], eval_numbers, spec, sizes.bins)
    return ModelPlan(spec, sizes, bins, choose_residual_offset(spec, inputs["numbers"], targets))


def _may_fold(rows: Mapping[str, int], width: int) -> bool:
    """Whether the train and eval rows fit in memory, and others are left to score the model on."""
    if rows["eval"] and not rows["test"]:
        return False
    return (rows["train"] + rows["eval"]) * width <= _MAX_FOLDED_VALUES
