"""Whether the default model learns from the eval rows too, where the config does not say."""

import json
from collections.abc import Mapping
from typing import Any

from ..formats.blocks import BlocksMetadata
from .options import TrainOptions


def resolve_use_eval(options: TrainOptions, blocks: str, parameters: Mapping[str, Any]) -> TrainOptions:
    """Folds at random would leak what a key, a time, a column or the user's own files keep apart."""
    if options.use_eval is not None or not json.loads(parameters.get("eval_is_free") or "false"):
        return options
    description = BlocksMetadata.load(blocks)
    drawn = "eval" if "eval" in description.splits else "train"
    is_random = drawn in description.random_splits or len(description.splits) == 1
    return options.model_copy(update={"use_eval": is_random})
