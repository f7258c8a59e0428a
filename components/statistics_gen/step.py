"""The whole StatisticsGen step: TFDV's statistics of each split, on a sample whose size does not grow with the data."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2

from ..executors import properties, span_cache
from ..formats.examples import SAMPLED_SHARE, SAMPLES_FOLDER, ExamplesMetadata
from ..formats.statistics import span_folder, statistics_file, write_statistics
from ..formats.window import SpanSample, Window, sample_folder
from ..records.reading import read_rows
from ..records.rows import Rows, Slots, concatenate_rows
from ..records.sampling import sample_rows
from ..storage import files
from ..storage.scratch import scratch_folder
from ..system import events
from ..system.private.tfdv_parts import statistics_of
from ..workers.tasks import Workers
from .columns import add_fine_quantiles, describe_numbers, describe_texts, hide_cells
from .histograms import add_histogram

# Limits on the sample of each split, which bound the time and the memory.
_MAX_ROWS = 100_000
_MAX_WINDOW_ROWS = 20_000  # A window's splits are described anew whenever a span joins it.
_MAX_VALUES = 3_000_000
_MAX_BYTES = 50_000_000
_MIN_ROWS = 100  # However wide the rows are.


@dataclass(frozen=True)
class _SampleTask:
    path: str
    share: float
    seed: int


def compute_statistics(examples: str, folder: str, beam_args: Sequence[str] = ()) -> dict[str, int]:
    """Writes `Split-<name>/FeatureStats.pb` for each split, and returns how many rows each describes.

    `examples` is the folder of an `Examples` artifact. If that is a window, each of its spans is described too.
    """
    table = ExamplesMetadata.load_or_infer(examples)
    slots = Slots(table.features)
    is_window = Window.is_in(examples)
    max_rows = _MAX_WINDOW_ROWS if is_window else _MAX_ROWS
    tasks = _sample_tasks(table, examples, min(max_rows, _MAX_VALUES / slots.width))
    sizes = [files.size(task.path) for task in tasks]
    sampled_rows = {}
    with scratch_folder(folder) as scratch:
        samples = Workers(scratch, beam_args).stream("Sampling", functools.partial(_sample_shard, slots), tasks, sizes)
        for name, split in table.splits.items():
            rows = concatenate_rows([next(samples) for _ in split.shards], slots)
            is_train = name == "train"
            statistics = _describe(rows, slots, split.rows, split.missing, quantiles=is_train, histograms=is_train)
            hide_cells(statistics, table.ids)
            write_statistics(statistics, folder, name)
            sampled_rows[name] = len(rows)
        if is_window:
            _describe_spans(examples, table.ids, folder, span_cache.current_span_cache(scratch))
    partial = [f"{count:,} {name} rows" for name, count in sampled_rows.items() if count < table.splits[name].rows]
    if partial:
        events.note(
            f"Statistics describe a uniform sample of {', '.join(partial)}. Counts of rows and missing cells are exact."
        )
    return sampled_rows


def _sample_tasks(table: ExamplesMetadata, examples: str, max_rows: float) -> list[_SampleTask]:
    """A task for each shard, split by split. It reads ExampleGen's sample of the shard if that has enough rows."""
    existing_files = files.by_name(examples)
    tasks = []
    for split in table.splits.values():
        split_bytes = sum(files.size(path) for path in split.paths(examples))
        wanted_rows = min(max_rows, _MAX_BYTES * split.rows / max(split_bytes, 1))
        share = max(wanted_rows, _MIN_ROWS) / max(split.rows, 1)
        for index, shard in enumerate(split.shards):
            sample_path = existing_files.get(SAMPLES_FOLDER + shard.path)
            if sample_path and share <= SAMPLED_SHARE:
                tasks.append(_SampleTask(sample_path, share / SAMPLED_SHARE, index))
            else:
                tasks.append(_SampleTask(os.path.join(examples, shard.path), share, index))
    return tasks


def _sample_shard(slots: Slots, task: _SampleTask) -> Rows:
    return sample_rows([task.path], slots, task.share, seeds=[task.seed])


def _describe_spans(examples: str, ids: list[str], folder: str, cache: span_cache.SpanCache) -> None:
    """Puts the window's list of spans in `folder`, with each span's statistics. Those are cached by their inputs."""
    window = Window.load(examples)
    window.save(folder)
    if window.query:
        ids = [*ids, *window.query.ids]
    for index, span in enumerate(window.spans):
        source = sample_folder(examples, index)
        labels: span_cache.ArtifactProperties = {"span": span.number, properties.SPAN_NAME: span.name}
        hashes = [files.sha256(os.path.join(source, name)) for name in (SpanSample.FILE, SpanSample.RECORDS)]
        key = span_cache.SpanCacheKey("ExampleStatistics", [*hashes, *sorted(ids)], labels)
        cached = cache.get_or_build(key, functools.partial(_describe_span, source, ids))
        files.link_or_copy(statistics_file(cached.folder, "all"), statistics_file(span_folder(folder, index), "all"))


def _describe_span(source: str, ids: list[str], folder: str) -> span_cache.SpanBuildResult:
    """Writes to `folder` the statistics of the span whose stored sample is in `source`."""
    sample = SpanSample.load(source)
    slots = Slots(sample.features)
    rows = concatenate_rows(list(read_rows(os.path.join(source, SpanSample.RECORDS), slots)), slots)
    statistics = _describe(rows, slots, sample.rows, sample.missing, quantiles=True, histograms=False)
    hide_cells(statistics, ids)
    write_statistics(statistics, folder, "all")
    return span_cache.SpanBuildResult({"split_names": '["all"]'})


def _describe(
    rows: Rows, slots: Slots, total_rows: int, missing: dict[str, int] | None, *, quantiles: bool, histograms: bool
) -> Any:
    """The `DatasetFeatureStatisticsList` of a sample of `total_rows`, with exact counts as custom statistics.

    `missing` has how many of all the rows lack each feature, if that is known. Numbers also get fine `quantiles` to
    measure drift by, and `histograms` for the report, if those are asked for.
    """
    statistics = statistics_pb2.DatasetFeatureStatisticsList()
    dataset = statistics.datasets.add(num_examples=len(rows))
    if not len(rows):
        return statistics
    numbers = _sorted_numbers(rows, slots)
    standard = _standard_statistics(rows, slots, numbers)
    for name, feature in slots.by_name.items():
        described = standard[name]
        shape = feature.shape or (1,)
        if feature.is_list:
            shape = (-1,)
        described.custom_stats.add(name="exact_rows", num=total_rows)
        described.custom_stats.add(name="sampled_rows", num=len(rows))
        described.custom_stats.add(name="shape", str=",".join(map(str, shape)))
        if missing is not None:
            described.custom_stats.add(name="exact_missing", num=missing[name])
        if quantiles and name in numbers:
            add_fine_quantiles(described, numbers[name])
        if histograms and name in numbers:
            add_histogram(described, numbers[name])
        dataset.features.append(described)
    return statistics


def _sorted_numbers(rows: Rows, slots: Slots) -> dict[str, np.ndarray]:
    """The sorted finite values of each number or vector that has any, by name."""
    numbers = {}
    for feature in slots.features:
        if feature.slot_kind == "bytes":
            continue
        values = rows.numbers(slots, feature.name).ravel()
        finite = np.sort(values[np.isfinite(values)])
        if len(finite):
            numbers[feature.name] = finite
    return numbers


def _standard_statistics(rows: Rows, slots: Slots, numbers: dict[str, np.ndarray]) -> dict[str, Any]:
    """Each feature's `FeatureNameStatistics`. TFDV does those that `columns` has no faster way for."""
    described = {}
    for name, feature in slots.by_name.items():
        is_present = rows.present(slots, name)[0]
        if feature.is_scalar and feature.kind == "bytes":
            described[name] = describe_texts(
                feature, rows.text(slots[name].start).filter(pa.array(is_present)), len(rows)
            )
        elif feature.is_scalar and name in numbers and len(numbers[name]) == np.count_nonzero(is_present):
            described[name] = describe_numbers(feature, numbers[name], len(rows))
    others = [name for name in slots.by_name if described.get(name) is None]
    if others:
        batch = pa.RecordBatch.from_arrays([rows.lists(slots, name) for name in others], others)
        for statistics in statistics_of(batch).datasets[0].features:
            described[statistics.path.step[0]] = statistics
    return described
