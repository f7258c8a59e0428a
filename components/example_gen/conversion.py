"""Converts the files of one table to TFRecord shards on Beam."""

import csv
import io
import json
import os
import shutil
from collections.abc import Sequence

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
from .dry_run import resolve_split
from .inputs import input_files
from .plan import ConversionPlan, ConversionRequest
from .shard import REJECTS_HEADER, ConversionTask, ConvertedShard, ShardConverter
from .splits import RANGES, HashSplitter, Splitter, why_empty


def convert_files(
    request: ConversionRequest, folder: str, beam_args: Sequence[str] = (), for_training: bool = False
) -> ExamplesMetadata:
    """Writes shards and their description to `folder`, replacing an earlier conversion's. A failure changes nothing.

    `for_training` is for an artifact, whose folder is new. It hashes the shards for the cache, counts the later steps'
    files in the space needed, and leaves the schema to SchemaGen.
    """
    inputs = [path for group in input_files(request.data, request.split).values() for path in group]
    if not for_training:
        output.replaceable_files(folder, inputs, request.data.max_bad_rows > 0)
    with scratch_folder(folder) as scratch:
        if not for_training:
            permissions.make_folder(scratch, inputs)
        workers = Workers(scratch, beam_args)
        plan = ConversionPlan(request, workers)
        if plan.table.columns and not request.is_part:  # Of TFRecords, a late record may still bring a new feature.
            events.emit(events.ColumnsFound(list(plan.packer.slots.by_name)))
        stamps = [(path, files.modified(path)) for path in inputs]
        _require_space(plan, folder, for_training)
        resolve_split(plan, workers)
        tasks = [
            ConversionTask(group, index, len(shards), spans, plan.table.row_count * index // len(shards))
            for group, shards in enumerate(plan.table.shards)
            for index, spans in enumerate(shards)
        ]
        sizes = [sum(span.size for span in task.spans) for task in tasks]
        drafts, names = os.path.join(scratch, "shards"), [source.name for source in plan.table.sources]
        data, shown = request.data, list[events.Note]()
        while True:
            for note in plan.notes():
                if note not in shown:
                    shown.append(note)
                    events.emit(note)
            work = ShardConverter(plan.table.reader, names, plan.splitters, plan.packer, data, drafts, for_training)
            results = list(workers.map("Converting", work, tasks, sizes))
            if plan.table.reconsider(merge_evidence(result.evidence for result in results)):
                plan.update()
                resolve_split(plan, workers)
            elif not _train_on_common_rows(plan, sum((result.tally for result in results), np.zeros(RANGES, int))):
                break
            files.remove(os.path.join(drafts, SAMPLES_FOLDER))
        if changed := [path for path, stamp in stamps if files.modified(path) != stamp]:
            raise changed_while_read(changed[0])
        for note in plan.choice.notes:
            events.emit(note)
        table = _describe(plan, results)
        _check(plan, table, results, folder)
        drafted = _drafted(table, results, drafts)
        if for_training:
            table.save(drafts)
            drafted += [name for name in files.by_name(drafts) if name.startswith(SAMPLES_FOLDER)]
            for name in (
                *drafted,
                ExamplesMetadata.FILE,
            ):  # The description comes last, so a folder that has one is complete.
                files.rename(os.path.join(drafts, name), os.path.join(folder, name))
        else:  # The folder is looked at again, as others may have written to it since.
            output.replace_conversion(
                folder, output.replaceable_files(folder, inputs, table.rejected_rows > 0), table, drafts, drafted
            )
    return table


def _train_on_common_rows(plan: ConversionPlan, tally: np.ndarray) -> bool:
    """Whether that changes the split. A span is left alone: its rows would go elsewhere than another span's."""
    split, splitter = plan.choice.split, plan.splitters[0]
    if not split or split.key or plan.request.is_part:
        return False
    if not isinstance(splitter, HashSplitter) or splitter.trained:
        return False
    if not (moved := splitter.with_common_rows_trained(tally)).trained:
        return False
    share = tally[list(moved.trained)].sum() / tally.sum()
    common = counted(len(moved.trained), "row")
    text = f"About {share:.0%} of the rows are copies of {common} that the split would hold out. They go to train."
    plan.choice.notes.append(events.Note(text))
    plan.splitters[0] = moved
    return True


def _require_space(plan: ConversionPlan, folder: str, for_training: bool) -> None:
    size, data = sum(source.size for source in plan.table.sources), plan.request.data
    sample = plan.table.sample()[:: 4 if size > 1e7 else 1]
    encoder, written = ExampleEncoder(plan.packer.slots), io.BytesIO()
    writer = ShardWriter(written, data.compression, data.compression_level, hashed=False)
    for rows, _ in sample:
        writer.write(encoder.encode(plan.packer.pack(rows)))
    writer.finish()
    transformed = 4 * sum(plan.packer.slots.totals.values()) * sum(len(rows) for rows, _ in sample)
    needed = (written.tell() + transformed * for_training) * size / max(sum(read for _, read in sample), 1)
    remedy = "Free some space, or choose another disk" + (" with --root." if for_training else ".")
    smaller = " Setting data.compression to gzip needs less." if data.compression == "none" else ""
    require_space(folder, needed, "This run" if for_training else "The conversion", remedy + smaller)


def _describe(plan: ConversionPlan, results: Sequence[ConvertedShard]) -> ExamplesMetadata:
    features, names, splits = list(plan.packer.slots.features), plan.packer.slots.by_name, {}
    for name in (name for splitter in plan.splitters for name in splitter.names):
        own = [result for result in results if name in result.shards]
        missing = np.sum([result.missing[name] for result in own], axis=0).tolist()
        splits[name] = SplitShards([result.shards[name] for result in own], dict(zip(names, missing, strict=True)))
    choice = plan.choice
    first = plan.splitters[0]
    is_at_random = isinstance(first, HashSplitter) and not first.key
    return ExamplesMetadata(
        features=features,
        splits=splits,
        compression=plan.request.data.compression,
        rejected_rows=sum(result.rejected for result in results),
        spellings=plan.table.columns,
        split_rule=choice.rule,
        unhashed=[] if plan.is_split_by_file else list(choice.identity.ids),
        ids=choice.private,
        group_id=choice.group_id,
        random_splits=list(first.names) if is_at_random else [],
    )


def _check(plan: ConversionPlan, table: ExamplesMetadata, results: Sequence[ConvertedShard], folder: str) -> None:
    left_out = sum(result.left_out for result in results)
    rows, allowed = table.whole.rows + left_out, plan.request.data.max_bad_rows
    if table.rejected_rows > allowed or (table.rejected_rows and not rows):
        with files.reader(next(result.rejects_path for result in results if result.rejected)) as rejects:
            file, line, reason, *_ = next(csv.reader([rejects.readline(4096).decode(errors="replace")]))
        unit = "line" if plan.table.sources[0].encoding else "row"
        limit = f"data.max_bad_rows allows {allowed:,}" if rows else "none is sound"
        raise DataError(
            f"{counted(table.rejected_rows, 'row')} cannot be read, and {limit}. "
            f"The first is {file}, {unit} {int(line):,}: {reason}. Mend them, or check the settings under data."
        )
    if not rows:
        raise NoRowsError(f"{plan.table.sources[0].name}: the file has no rows. Check the export that wrote it.")
    for note in skipped_line_notes(result.skipped for result in results):
        events.emit(note)
    if table.rejected_rows:
        events.warn(
            f"Rejected {counted(table.rejected_rows, 'bad row')}, listed in {os.path.join(folder, REJECTS_FILE)}"
        )
    if not plan.request.is_part:
        check_splits(table, plan.splitters, left_out)


def check_splits(table: ExamplesMetadata, splitters: Sequence[Splitter], left_out: int) -> None:
    if left_out:
        events.warn(
            f"Left out {counted(left_out, 'row')}, whose key belongs to one split and whose time to another, so that "
            "the splits share neither (split.key, split.time)."
        )
    for splitter in splitters:
        for name in splitter.names:
            if not table.splits[name].rows:
                message = f"The {name} split is empty. {why_empty(name, splitter, table.whole.rows)}"
                if name == "train":
                    raise DataError(message)
                events.warn(message)


def _drafted(table: ExamplesMetadata, results: Sequence[ConvertedShard], drafts: str) -> list[str]:
    """Joins the shards' rejects into one file, and returns the names of all that is to be published."""
    if table.rejected_rows:
        with files.writer(os.path.join(drafts, REJECTS_FILE)) as rejects:
            rejects.write(REJECTS_HEADER)
            for result in results:
                if result.rejected:
                    with files.reader(result.rejects_path) as part:
                        shutil.copyfileobj(part, rejects)
    return [*(shard.path for shard in table.whole.shards), *([REJECTS_FILE] if table.rejected_rows else [])]


def artifact_properties(table: ExamplesMetadata) -> dict[str, int | str]:
    """Those of its `ExamplesMetadata` artifact."""
    return {
        "split_names": json.dumps(list(table.splits)),
        "payload_format": "FORMAT_TF_EXAMPLE",
        "file_format": "tfrecords_gzip",  # Stock readers go by the suffix.
        "rejected_rows": table.rejected_rows,
        **{f"rows_{name}": split.rows for name, split in table.splits.items()},
    }
