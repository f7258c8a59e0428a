"""The whole Transform step, as a plain function."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..formats.blocks import BlocksMetadata, BlockSplit
from ..formats.examples import ExamplesMetadata, ShardFile
from ..formats.preprocessing import Preprocessing
from ..storage.disk import require_space
from ..storage.scratch import scratch_folder
from ..system import events
from ..system.errors import ConfigError, DataError
from ..system.wording import counted, format_list
from ..workers.tasks import Workers
from .fitting.fit import TargetSpec, fit_preprocessing
from .fitting.labels import outside_classes
from .options import TransformOptions

if TYPE_CHECKING:
    from .applying.materialize import MaterializeResult

_BLOCK_BYTES, _MOST_BLOCKS, _MOST_EMBEDDING_ROWS = 1 << 15, 128, 1 << 24
# Rows of a class that training lacks are not scored, though the model gets each one wrong. Up to this share of a split,
# that flatters the score by little.
_MOST_UNKNOWN_SHARE = 0.05
# Fewer such rows are what chance puts in a small split, whose score is less certain than that anyway.
_LEAST_UNKNOWN_ROWS = 10


@dataclass(frozen=True)
class TransformFolders:
    examples: str
    schema: str
    graph: str
    blocks: str
    transformed_examples: str | None = None


def transform(
    folders: TransformFolders, goal: TargetSpec, options: TransformOptions, beam_args: Sequence[str] = ()
) -> tuple[BlocksMetadata, list[ShardFile]]:
    """Fits, saves and applies the transform. Returns the blocks, and the shards of per-row examples if asked for."""
    from .applying.materialize import MaterializeShard, MaterializeTask
    from .applying.transformer import sample_outputs, unload
    from .graph.custom import fit_bags
    from .graph.writing import write_graph

    table = ExamplesMetadata.load_or_infer(folders.examples)
    if "train" not in table.splits:
        raise DataError(f"{folders.examples} has no split called train, only {format_list(table.splits)}. Name one so.")
    with scratch_folder(folders.blocks) as scratch:
        workers = Workers(scratch, beam_args)
        fitted = fit_preprocessing(folders.examples, table, goal, options, workers)
        train = table.splits["train"].paths(folders.examples)
        fitted = write_graph(fitted, options, folders.schema, train, folders.graph, workers)
        if fitted.is_custom and fitted.bags:
            fitted.bags = fit_bags(fitted, sample_outputs(folders.graph, train, table.splits["train"].rows), options)
            fitted.save(folders.graph)
        if fitted.dtypes:
            widened = format_list(f"{name!r} as {dtype}" for name, dtype in fitted.dtypes.items())
            events.note(f"A float32 would round their values, so the exported model has {widened}.")
        if fitted.embedding_rows > _MOST_EMBEDDING_ROWS:  # Blocks hold the rows' numbers as float32.
            raise ConfigError(
                f"The categories have over {_MOST_EMBEDDING_ROWS:,} values in all. Lower features.max_vocabulary."
            )
        row_bytes = 4 * sum(fitted.widths)
        needed = row_bytes * table.whole.rows * (1 + options.per_row)
        remedy = "Free some space, or choose another disk with --root."
        require_space(folders.blocks, needed, "The transformed rows", remedy)
        blocks_per_file = {
            name: max(1, min(_MOST_BLOCKS, row_bytes * split.rows // max(len(split.shards), 1) // _BLOCK_BYTES))
            for name, split in table.splits.items()
        }
        tasks = [
            MaterializeTask(path, name, at, len(own.shards), own.shards[at].rows, blocks_per_file[name])
            for name, own in table.splits.items()
            for at, path in enumerate(own.paths(folders.examples))
        ]
        work = MaterializeShard(folders.graph, folders.blocks, folders.transformed_examples)
        try:
            results = list(workers.map("Transforming", work, tasks, [task.rows for task in tasks], "rows"))
        finally:
            unload()
    splits = {}
    for name in table.splits:
        own = [result for task, result in zip(tasks, results, strict=True) if task.split == name]
        unlabelled, unknown = sum(result.unlabelled for result in own), sum(result.unknown for result in own)
        shards = [shard for result in own for shard in result.blocks]
        splits[name] = BlockSplit(shards, blocks_per_file[name], unlabelled, unknown)
        if unlabelled:
            events.warn(f"Left out {counted(unlabelled, f'{name} row')} with no label.")
        if unknown:
            _check_unknown_labels(fitted, goal, name, splits[name], own)
    bags = {name: bag.width for name, bag in fitted.named_bags.items()}
    blocks = BlocksMetadata(
        folder=folders.blocks, widths=fitted.widths, splits=splits, bags=bags or None, random_splits=table.random_splits
    )
    blocks.save(folders.blocks)
    return blocks, [result.examples for result in results if result.examples]


def _check_unknown_labels(
    fitted: Preprocessing, goal: TargetSpec, name: str, split: BlockSplit, results: Sequence["MaterializeResult"]
) -> None:
    """Refuses or reports the rows that were left out of a split as no training row has their class."""
    affected = {column for result in results for column in result.unknown_labels}
    label = next(label for label in fitted.labels if label.feature.name in affected)
    values = sorted({value for result in results for value in result.unknown_labels.get(label.feature.name, ())})
    count, shown = split.unknown_label_rows, format_list(map(repr, values), 5)
    if goal.classes:
        raise outside_classes(label.feature.name, values, count, name, label.classes)
    are_many = count >= _LEAST_UNKNOWN_ROWS and count > _MOST_UNKNOWN_SHARE * (count + split.rows)
    if are_many and split.rows:  # A split with no row left gets no score at all.
        raise DataError(
            f"In {count:,} of {count + split.rows:,} {name} rows, {label.feature.name!r} has a class that no training "
            f"row has ({shown}), so a score without them would be too good. "
            "Mend the labels, or list every class in model.classes to count those rows as mistakes."
        )
    events.warn(
        f"Left out {counted(count, f'{name} row')} whose label is unknown, as no training row has it: {shown}. "
        f"The classes are {format_list(map(repr, label.classes), 5)}. Mend the labels, or change the split."
    )
