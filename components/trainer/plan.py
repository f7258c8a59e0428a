"""Settles everything about a model that training leaves alone, from the config, a sample of rows and any warm start."""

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
    blocks: BlocksMetadata, fitted: Preprocessing, model: ModelOptions, options: TrainOptions, start: WarmStart | None
) -> ModelPlan:
    """The plan that the weights of `start` fit, or else one that suits the training rows."""
    spec = InputSpec.of(fitted)
    rows = blocks.rows_in("train")
    foldable_rows = None
    # Earlier members must have left out the same folds, which follow from the transformed values.
    has_other_folds = start and (fitted.is_custom or not start.learned_from_eval)
    if options.use_eval and not has_other_folds and _may_fold(blocks, spec):
        foldable_rows = blocks.rows_in("eval")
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


def _may_fold(blocks: BlocksMetadata, spec: InputSpec) -> bool:
    """Whether the train and eval rows fit in memory, and others are left to score the model on."""
    if blocks.rows_in("eval") and not blocks.rows_in("test"):
        return False
    width = max(sum(blocks.widths), spec.outputs)
    return (blocks.rows_in("train") + blocks.rows_in("eval")) * width <= _MAX_FOLDED_VALUES
