"""The whole Transform step, as a plain function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..formats.blocks import BlocksMetadata, BlockSplit
from ..formats.examples import ExamplesMetadata, ShardFile, SplitShards
from ..formats.preprocessing import Preprocessing
from ..storage.disk import require_space
from ..storage.scratch import scratch_folder
from ..system import events
from ..system.errors import ConfigError, DataError
from ..system.wording import counted, format_list
from ..workers.tasks import Workers
from .fitting.fit import TargetSpec, fit_preprocessing
from .fitting.labels import undeclared_class_error
from .fitting.sample import EXACT_IN_FLOAT32
from .options import TransformOptions

if TYPE_CHECKING:
    from .applying.materialize import MaterializeResult

_BLOCK_BYTES = 1 << 15  # A file has as many blocks of at least this size as fit,
_MAX_BLOCKS_PER_FILE = 128  # but no more than this.
# Rows of a class that training lacks are not scored, though the model gets each one wrong. Up to this share of a split,
# that inflates the score by little.
_MAX_UNKNOWN_SHARE = 0.05
# Fewer such rows are what chance puts in a small split, whose score is less certain than that anyway.
_MIN_UNKNOWN_ROWS = 10


@dataclass(frozen=True)
class TransformFolders:
    """The folders of the step's two inputs, and of its outputs."""

    examples: str
    schema: str
    graph: str
    blocks: str
    transformed_examples: str | None = None


def transform(
    folders: TransformFolders, target: TargetSpec, options: TransformOptions, beam_args: Sequence[str] = ()
) -> tuple[BlocksMetadata, list[ShardFile]]:
    """Fits, saves and applies the transform. Returns the blocks, and the shards of per-row examples if asked for."""
    table = ExamplesMetadata.load_or_infer(folders.examples)
    if "train" not in table.splits:
        raise DataError(f"{folders.examples} has no split called train, only {format_list(table.splits)}. Name one so.")
    with scratch_folder(folders.blocks) as scratch:
        workers = Workers(scratch, beam_args)
        fitted = _fit_and_save(folders, table, target, options, workers)
        _check_size(fitted, table, folders.blocks, options)
        blocks_per_file = {name: _blocks_per_file(fitted, split) for name, split in table.splits.items()}
        results = _materialize(folders, table, blocks_per_file, workers)

    splits = {}
    examples = []
    for name, split_results in results.items():
        splits[name] = BlockSplit(
            shards=[shard for result in split_results for shard in result.blocks],
            blocks_per_file=blocks_per_file[name],
            unlabelled_rows=sum(result.unlabelled_rows for result in split_results),
            unknown_label_rows=sum(result.unknown_label_rows for result in split_results),
        )
        examples += [result.examples for result in split_results if result.examples]
        if splits[name].unlabelled_rows:
            events.warn(f"Left out {counted(splits[name].unlabelled_rows, f'{name} row')} with no label.")
        if splits[name].unknown_label_rows:
            _check_unknown_labels(fitted, target, name, splits[name], split_results)
    bag_widths = {name: bag.width for name, bag in fitted.named_bags.items()}
    blocks = BlocksMetadata(
        folder=folders.blocks,
        widths=fitted.widths,
        splits=splits,
        bags=bag_widths or None,
        random_splits=table.random_splits,
    )
    blocks.save(folders.blocks)
    return blocks, examples


def _fit_and_save(
    folders: TransformFolders, table: ExamplesMetadata, target: TargetSpec, options: TransformOptions, workers: Workers
) -> Preprocessing:
    """Fits the preprocessing and writes the `TransformGraph` artifact."""
    from .applying.transformer import sample_outputs  # These load TensorFlow.
    from .graph.custom import fit_bags
    from .graph.writing import write_graph

    train = table.splits["train"]
    train_paths = train.paths(folders.examples)
    fitted = fit_preprocessing(folders.examples, table, target, options, workers)
    fitted = write_graph(fitted, options, folders.schema, train_paths, folders.graph, workers)
    if fitted.is_custom and fitted.bags:  # Their tokens come from the graph, so they can only be counted now.
        fitted.bags = fit_bags(fitted, sample_outputs(folders.graph, train_paths, train.rows), options)
        fitted.save(folders.graph)
    if fitted.dtypes:
        widened = format_list(f"{name!r} as {dtype}" for name, dtype in fitted.dtypes.items())
        events.note(f"A float32 would round their values, so the exported model has {widened}.")
    return fitted


def _row_bytes(fitted: Preprocessing) -> int:
    return 4 * sum(fitted.widths)  # Every value of a block is a float32.


def _check_size(fitted: Preprocessing, table: ExamplesMetadata, blocks_folder: str, options: TransformOptions) -> None:
    """Refuses embedding rows that a block's float32 could not number, and blocks that the disk has no room for."""
    if fitted.embedding_rows > EXACT_IN_FLOAT32:
        remedy = "Lower features.max_vocabulary, or the sizes in features.columns."
        if fitted.is_custom:
            remedy = "Make the vocabularies in features.preprocessing_fn smaller."
        raise ConfigError(f"The categories have over {EXACT_IN_FLOAT32:,} values in all. {remedy}")
    needed = _row_bytes(fitted) * table.whole.rows
    if options.per_row:
        needed *= 2
    require_space(blocks_folder, needed, "The transformed rows", "Free some space, or choose another disk with --root.")


def _blocks_per_file(fitted: Preprocessing, split: SplitShards) -> int:
    file_bytes = _row_bytes(fitted) * split.rows // max(len(split.shards), 1)
    return max(1, min(_MAX_BLOCKS_PER_FILE, file_bytes // _BLOCK_BYTES))


def _materialize(
    folders: TransformFolders, table: ExamplesMetadata, blocks_per_file: Mapping[str, int], workers: Workers
) -> dict[str, list["MaterializeResult"]]:
    """Transforms every shard on the workers. Returns each split's results in the order of its shards."""
    from .applying.materialize import MaterializeShard, MaterializeTask  # These load TensorFlow.
    from .applying.transformer import unload_transformer

    tasks = []
    for name, split in table.splits.items():
        for index, path in enumerate(split.paths(folders.examples)):
            rows = split.shards[index].rows
            tasks.append(MaterializeTask(path, name, index, len(split.shards), rows, blocks_per_file[name]))
    materialize = MaterializeShard(folders.graph, folders.blocks, folders.transformed_examples)
    try:
        results = list(workers.map("Transforming", materialize, tasks, [task.rows for task in tasks], "rows"))
    finally:
        unload_transformer()
    by_split: dict[str, list[MaterializeResult]] = {name: [] for name in table.splits}
    for task, result in zip(tasks, results, strict=True):
        by_split[task.split].append(result)
    return by_split


def _check_unknown_labels(
    fitted: Preprocessing, target: TargetSpec, name: str, split: BlockSplit, results: Sequence["MaterializeResult"]
) -> None:
    """Refuses or reports the rows that were left out of the split `name` because no training row has their class."""
    affected = {column for result in results for column in result.unknown_labels}
    label = next(label for label in fitted.labels if label.feature.name in affected)
    values = sorted({value for result in results for value in result.unknown_labels.get(label.feature.name, ())})
    count = split.unknown_label_rows
    if target.classes:
        raise undeclared_class_error(label.feature.name, values, count, name, label.classes)
    shown = format_list(map(repr, values), 5)
    are_many = count >= _MIN_UNKNOWN_ROWS and count > _MAX_UNKNOWN_SHARE * (count + split.rows)
    if are_many and split.rows:  # A split with no row left gets no score at all.
        raise DataError(
            f"In {count:,} of {count + split.rows:,} {name} rows, {label.feature.name!r} has a class that no training "
            f"row has ({shown}), so a score without them would be too good. "
            "Fix the labels, change the split, or list every class in model.classes to count those rows as mistakes."
        )
    events.warn(
        f"Left out {counted(count, f'{name} row')} whose label is unknown, as no training row has it: {shown}. "
        f"The classes are {format_list(map(repr, label.classes), 5)}. Fix the labels, or change the split."
    )
