"""Converts the files of one table to TFRecord shards on Beam."""

import io
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..formats.examples import REJECTS_FILE, SAMPLES_FOLDER, ExamplesMetadata, SplitShards
from ..records.encode import ExampleEncoder
from ..records.shards import ShardWriter
from ..storage import files, permissions
from ..storage.disk import require_space
from ..storage.scratch import scratch_folder
from ..system import events
from ..system.errors import DataError, NoRowsError, changed_while_read
from ..system.wording import counted
from ..tables.table import merge_evidence, skipped_line_notes
from ..workers.tasks import Workers
from . import output
from .evidence.sampling import shard_size
from .plan import ConversionPlan, ConversionRequest
from .resolution import resolve_split
from .shard import ConversionTask, ConvertedShard, ShardConverter, join_rejects
from .splits import HASH_BUCKETS, HashSplitter, Splitter, why_empty

_LARGE_INPUT_BYTES = 10_000_000  # Above this, a quarter of the table's sample is encoded to estimate the output's size.
_TRANSFORMED_VALUE_BYTES = 4  # Transform writes a float32 for each value.


def convert_files(
    request: ConversionRequest, folder: str, beam_args: Sequence[str] = (), for_training: bool = False
) -> ExamplesMetadata:
    """Writes shards and their description to `folder`, replacing an earlier conversion's. A failure changes nothing.

    `for_training` is for an artifact, whose folder is new. It hashes the shards for the cache, counts the later steps'
    files in the space needed, and leaves the schema to SchemaGen.
    """
    inputs = [path for group in request.input_files().values() for path in group]
    if not for_training:  # A folder that cannot be used is refused before the work.
        output.replaceable_files(folder, inputs, request.data.max_bad_rows > 0)
    with scratch_folder(folder) as scratch:
        if not for_training:
            permissions.make_folder(scratch, inputs)
        workers = Workers(scratch, beam_args)
        plan = ConversionPlan(request, workers)
        if plan.table.columns and not request.is_part:  # Of TFRecords, a late record may still bring a new feature.
            events.emit(events.ColumnsFound(list(plan.packer.slots.by_name)))
        modified_times = {path: files.modified(path) for path in inputs}
        if not request.limit:
            _require_space(plan, folder, for_training)
        drafts = os.path.join(scratch, "shards")
        results = _run_tasks(plan, workers, drafts, for_training)
        for path, modified in modified_times.items():
            if files.modified(path) != modified:
                raise changed_while_read(path)
        for note in plan.choice.notes:
            events.emit(note)
        _check_results(plan, results)
        table = _describe(plan, results)
        for note in skipped_line_notes(result.skipped for result in results):
            events.emit(note)
        if table.rejected_rows:
            join_rejects([part.rejects_path for part in results if part.rejected], os.path.join(drafts, REJECTS_FILE))
            rejects_path = os.path.join(folder, REJECTS_FILE)
            events.warn(f"Rejected {counted(table.rejected_rows, 'bad row')}, listed in {rejects_path}")
        if for_training:
            _publish_artifact(table, drafts, folder)
        else:
            publish_conversion(table, drafts, folder, inputs)
    return table


def check_rows(plan: ConversionPlan, workers: Workers) -> None:
    """Raises the `RowmillError` for which a conversion would refuse the rows, if any. The plan may change."""
    with events.withheld_notes():
        _check_results(plan, _run_tasks(plan, workers, os.path.join(workers.scratch, "check"), is_dry=True))


def _run_tasks(
    plan: ConversionPlan, workers: Workers, drafts: str, for_training: bool = False, is_dry: bool = False
) -> list[ConvertedShard]:
    """Converts every shard into the folder `drafts`, and again whenever a pass changes a column's type or the split."""
    resolve_split(plan, workers)
    tasks = []
    for group, shards in enumerate(plan.table.shards):
        for index, ranges in enumerate(shards):
            first_row = plan.table.row_count * index // len(shards)
            if plan.first_rows:
                first_row = plan.first_rows[index]
            tasks.append(ConversionTask(group, index, len(shards), ranges, first_row))
    sizes = [shard_size(task.ranges) for task in tasks]
    file_names = [source.name for source in plan.table.sources]
    units = [source.unit for source in plan.table.sources]
    shown_notes: list[events.Note] = []
    while True:
        for note in plan.notes():
            if note not in shown_notes:
                shown_notes.append(note)
                events.emit(note)
        converter = ShardConverter(
            plan.table.reader, file_names, units, plan.splitters, plan.packer, plan.request.data, drafts, for_training
        )
        if is_dry:
            results = workers.collect("Checking", converter.count, tasks, sizes)
        else:
            results = list(workers.map("Converting", converter, tasks, sizes))
        if plan.table.reconsider(merge_evidence(result.evidence for result in results)):
            plan.update()
            resolve_split(plan, workers)
        elif not _move_common_rows_to_train(plan, results):
            return results
        files.remove(os.path.join(drafts, SAMPLES_FOLDER))


def _move_common_rows_to_train(plan: ConversionPlan, results: Sequence[ConvertedShard]) -> bool:
    """Changes the plan's split at random if it held out a row that makes up much of the table. Returns whether it did.

    A window and its spans are left alone: their rows would go elsewhere than in another.
    """
    split = plan.choice.split
    splitter = plan.splitters[0]
    if not split or split.key or plan.request.is_part or plan.request.data.window:
        return False
    if not isinstance(splitter, HashSplitter) or splitter.train_buckets:
        return False
    bucket_counts = sum((result.bucket_counts for result in results), np.zeros(HASH_BUCKETS, int))
    splitter = splitter.with_common_rows_trained(bucket_counts)
    if not splitter.train_buckets:
        return False
    share = bucket_counts[list(splitter.train_buckets)].sum() / bucket_counts.sum()
    common = counted(len(splitter.train_buckets), "row")
    text = f"About {share:.0%} of the rows are copies of {common} that the split would hold out. They go to train."
    plan.choice.notes.append(events.Note(text))
    plan.splitters[0] = splitter
    return True


def _require_space(plan: ConversionPlan, folder: str, for_training: bool) -> None:
    """Refuses a disk that is too small for the output, whose size is estimated by encoding a sample."""
    data = plan.request.data
    input_bytes = sum(source.size for source in plan.table.sources)
    sample = plan.table.sample()
    if input_bytes > _LARGE_INPUT_BYTES:
        sample = sample[::4]
    encoder = ExampleEncoder(plan.packer.slots)
    written = io.BytesIO()
    writer = ShardWriter(written, data.compression, data.compression_level, hashed=False)
    for rows, _ in sample:
        writer.write(encoder.encode(plan.packer.pack(rows)))
    writer.finish()
    sample_output_bytes = written.tell()
    if for_training:
        values = plan.packer.slots.width * sum(len(rows) for rows, _ in sample)
        sample_output_bytes += _TRANSFORMED_VALUE_BYTES * values
        subject = "This run"
        remedy = "Free some space, or choose another disk with --root."
    else:
        subject = "The conversion"
        remedy = "Free some space, or choose another disk."
    if data.compression == "none":
        remedy += " Setting data.compression to gzip needs less."
    sample_input_bytes = sum(size for _, size in sample)
    require_space(folder, sample_output_bytes * input_bytes / max(sample_input_bytes, 1), subject, remedy)


def _describe(plan: ConversionPlan, results: Sequence[ConvertedShard]) -> ExamplesMetadata:
    slots = plan.packer.slots
    splits = {}
    for splitter in plan.splitters:
        for name in splitter.names:
            split_results = [result for result in results if name in result.shards]
            shards = [result.shards[name] for result in split_results]
            missing = np.sum([result.missing[name] for result in split_results], axis=0).tolist()
            splits[name] = SplitShards(shards, dict(zip(slots.by_name, missing, strict=True)))
    unhashed = []
    if not plan.is_split_by_file:
        unhashed = list(plan.choice.identity.ids)
    random_splits = []
    splitter = plan.splitters[0]
    if isinstance(splitter, HashSplitter) and not splitter.key:
        random_splits = list(splitter.names)
    return ExamplesMetadata(
        features=list(slots.features),
        splits=splits,
        compression=plan.request.data.compression,
        rejected_rows=sum(result.rejected for result in results),
        spellings=[replace(column, checks=0) for column in plan.table.columns],
        split_rule=plan.choice.rule,
        unhashed=unhashed,
        ids=plan.choice.private,
        group_id=plan.choice.group_id,
        random_splits=random_splits,
        rename=plan.request.data.rename,
    )


def _check_results(plan: ConversionPlan, results: Sequence[ConvertedShard]) -> None:
    """Refuses too many bad rows, no rows and an empty train split."""
    rows = Counter[str]()
    for result in results:
        rows.update({name: shard.rows for name, shard in result.shards.items()})
    left_out = sum(result.left_out for result in results)
    rejected = sum(result.rejected for result in results)
    has_valid_rows = rows.total() + left_out > 0
    allowed = plan.request.data.max_bad_rows
    first = next((result.first_bad_row for result in results if result.first_bad_row), None)
    if first and (rejected > allowed or not has_valid_rows):
        cause = f"data.max_bad_rows allows {allowed:,}" if has_valid_rows else "none is valid"
        raise DataError(
            f"{counted(rejected, 'row')} cannot be read, and {cause}. The first is {first.file}, {first.unit} "
            f"{first.line:,}: {first.reason}. Fix them, or check the settings under data."
        )
    if not has_valid_rows:
        raise NoRowsError(f"{plan.table.sources[0].name}: the file has no rows. Check the export that wrote it.")
    if not plan.request.is_part:
        check_splits(rows, plan.splitters, left_out)


def check_splits(rows: Mapping[str, int], splitters: Sequence[Splitter], left_out: int) -> None:
    """Raises `DataError` if train has no `rows`. Warns of any other empty split, and of rows that were `left_out`."""
    if left_out:
        events.warn(
            f"Left out {counted(left_out, 'row')}, whose key belongs to one split and whose time to another, so that "
            "the splits share neither (split.key, split.time)."
        )
    for splitter in splitters:
        for name in splitter.names:
            if rows[name]:
                continue
            message = f"The {name} split is empty. {why_empty(name, splitter, sum(rows.values()))}"
            if name == "train":
                raise DataError(message)
            events.warn(message)


def _data_files(table: ExamplesMetadata) -> list[str]:
    """The relative paths of the shards, and of the rejects file if there is one."""
    names = [shard.path for shard in table.whole.shards]
    if table.rejected_rows:
        names.append(REJECTS_FILE)
    return names


def _publish_artifact(table: ExamplesMetadata, drafts: str, folder: str) -> None:
    """Moves the files into a new folder. The description comes last, so a folder that has one is complete."""
    table.save(drafts)
    samples = [name for name in files.by_name(drafts) if name.startswith(SAMPLES_FOLDER)]
    for name in (*_data_files(table), *samples, ExamplesMetadata.FILE):
        files.rename(os.path.join(drafts, name), os.path.join(folder, name))


def publish_conversion(table: ExamplesMetadata, drafts: str, folder: str, inputs: Sequence[str]) -> None:
    """Moves the files from `drafts` into the user's folder, in place of an earlier conversion's.

    The folder is checked again, as others may have written to it since the conversion began.
    """
    earlier = output.replaceable_files(folder, inputs, table.rejected_rows > 0)
    output.replace_conversion(folder, earlier, table, drafts, _data_files(table))


def artifact_properties(table: ExamplesMetadata) -> dict[str, int | str]:
    """The ML Metadata properties of the `Examples` artifact that holds this table."""
    return {
        "split_names": json.dumps(list(table.splits)),
        "payload_format": "FORMAT_TF_EXAMPLE",
        "file_format": "tfrecords_gzip",  # Stock readers go by the suffix.
        "rejected_rows": table.rejected_rows,
        **{f"rows_{name}": split.rows for name, split in table.splits.items()},
    }
