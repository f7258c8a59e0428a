"""Whether the default model learns from the eval rows too, where the config does not say."""

import json
from collections.abc import Mapping
from typing import Any

from ..formats.blocks import BlocksMetadata
from .options import TrainOptions


def resolve_use_eval(options: TrainOptions, blocks_folder: str, parameters: Mapping[str, Any]) -> TrainOptions:
    """Sets an unset `use_eval` if the component's `eval_is_free` parameter says that no later step needs those rows.

    It is true only if they were drawn at random. Otherwise random folds would mix what a key, a time, a column or the
    user's own files keep apart.
    """
    eval_is_free = json.loads(parameters.get("eval_is_free") or "false")
    if options.use_eval is not None or not eval_is_free:
        return options
    blocks = BlocksMetadata.load(blocks_folder)
    split = "eval" if "eval" in blocks.splits else "train"
    is_random = split in blocks.random_splits or len(blocks.splits) == 1
    return options.model_copy(update={"use_eval": is_random})
