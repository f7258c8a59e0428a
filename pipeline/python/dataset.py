"""`pipeline.dataset`."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ...components.feeding.batch_sizes import usual_batch_size
from ...components.feeding.blocks import load_blocks, user_dataset
from ...components.feeding.columns import columns_dataset
from ...components.feeding.layout import InputLayout
from ...components.formats.blocks import BlocksMetadata
from ...components.formats.examples import ExamplesMetadata
from ...components.formats.preprocessing import Preprocessing
from ...components.storage import files
from ...components.system.devices import prepare_cuda
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import format_list
from ..config.references import is_path
from ..store.lookup import find_run, refuse_folder_that_is_tag
from ..store.record import Run
from ..store.root import Store

_UNSPLIT = "all"  # The one split of a conversion that has none.


def dataset(
    run: str | os.PathLike[str] | Run = "latest",
    split: str = "train",
    batch_size: int | None = None,
    root: str | os.PathLike[str] | None = None,
) -> tf.data.Dataset:
    """A run's transformed rows, in batches of `(inputs, label)`. One pass is one epoch. Raises `RowmillError`.

        train = pipeline.dataset(pipeline.run("clicks.csv", label="clicked", until="Transform"))

    It has a length, and its `spec` says where each column lies among the inputs and how the label is encoded.

    run: A run that got as far as Transform. Or a folder that `rowmill convert` wrote, which gives dicts of raw columns.
    split: `train`, which is shuffled anew in each pass, or `eval` or `test`, which keep their order.
    batch_size: Default: the run's `train.batch_size`, or else from 32 to 4,096 by the number of training rows.
    root: Where runs are kept. Default: $ROWMILL_ROOT, or ./rowmill-runs.
    """
    if batch_size is not None and batch_size < 1:
        raise ConfigError(f"pipeline.dataset: batch_size should be at least 1, and is {batch_size}.")
    prepare_cuda()  # This may be the process's first use of TensorFlow.
    if isinstance(run, Run):
        return _transformed_rows(run, split, batch_size)
    reference = os.path.expanduser(run)
    if ExamplesMetadata.is_in(reference):
        if isinstance(run, str):
            refuse_folder_that_is_tag(run, lambda: Store(root))
        return _raw_rows(files.absolute(reference), split, batch_size)
    if isinstance(run, os.PathLike) or is_path(reference, files.is_file):
        raise ConfigError(
            f"{reference} is no folder that `rowmill convert` wrote, as it has no {ExamplesMetadata.FILE}. For a "
            "table, give what pipeline.run(DATA, label=LABEL, until='Transform') returns."
        )
    # If the last run has no rows, `latest` must say so, and not stand for an earlier run's.
    stored = find_run(reference, Store(root), fits=lambda summary: not summary.reproduction_of)
    return _transformed_rows(stored, split, batch_size)


def _transformed_rows(run: Run, split: str, batch_size: int | None) -> tf.data.Dataset:
    if "blocks" not in run.paths:
        advice = " ".join(run.reasons) or run.error or "Run it as far as Transform."
        raise ConfigError(f"Run {run.run_id} has no transformed rows: its status is {run.status}. {advice}")
    if not (BlocksMetadata.is_in(run.paths["blocks"]) and Preprocessing.is_in(run.paths["transform_graph"])):
        raise DataError(f"The rows of run {run.run_id} are gone. Run it again, or `rowmill reproduce {run.run_id}`.")
    blocks = _blocks(run.paths["blocks"], run.hashes["blocks"])
    _check_split(split, blocks.splits, f"Run {run.run_id}")
    fitted = Preprocessing.load(run.paths["transform_graph"])
    batch_size = batch_size or run.setting("train.batch_size") or usual_batch_size(blocks.rows_in("train"))
    seed = run.setting("train.seed") or 0
    batches = user_dataset(blocks, fitted, split, int(batch_size), seed, run.setting("train.cache"))
    batches.spec = InputLayout.of(fitted)
    return batches


@functools.cache
def _blocks(folder: str, content_hash: str) -> BlocksMetadata:
    """Kept as long as the process, as an iterator may need their local copy after its dataset is gone."""
    return load_blocks(folder)


def _raw_rows(folder: str, split: str, batch_size: int | None) -> tf.data.Dataset:
    try:
        table = ExamplesMetadata.load(folder)
    except (ValueError, TypeError, AttributeError):
        raise DataError(
            f"{folder}/{ExamplesMetadata.FILE} is not as `rowmill convert` writes it. Convert again."
        ) from None
    is_shuffled = split == "train"
    if is_shuffled and _UNSPLIT in table.splits:
        split = _UNSPLIT
    _check_split(split, table.splits, folder)
    batch_size = batch_size or usual_batch_size(table.splits[split].rows)
    return columns_dataset(table, folder, split, int(batch_size), is_shuffled)


def _check_split(split: str, splits: Mapping[str, Any], origin: str) -> None:
    names = [name for name, stored in splits.items() if stored.rows]
    if split not in names:
        raise ConfigError(f"{origin} has no rows in a split {split!r}. It has {format_list(names) or 'no rows'}.")
