"""The whole StatisticsGen step: TFDV's statistics of each split, on a sample whose size does not grow with the data."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2

from ..executors import properties, span_cache
from ..formats.examples import SAMPLED_SHARE, SAMPLES_FOLDER, ExamplesMetadata
from ..formats.statistics import span_folder, statistics_file, write_statistics
from ..formats.window import SpanSample, Window, sample_folder
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate_rows
from ..storage import files
from ..storage.scratch import scratch_folder
from ..system import events
from ..system.private.tfdv_parts import statistics_of
from ..workers.tasks import Workers
from .hiding import hide_cells
from .histograms import add_histogram
from .numbers import add_fine_quantiles, describe_numbers

_MOST_ROWS, _MOST_VALUES, _MOST_BYTES = 100_000, 3_000_000, 50_000_000
_MOST_ROWS_DAILY = 20_000  # A window's splits are described anew whenever a span joins it.


def _sample_shard(slots: Slots, task: tuple[str, int, float]) -> Rows:
    path, index, share = task
    return concatenate_rows(list(read_rows(path, slots, sampled(index, share))), slots)


def compute_statistics(examples: str, folder: str, beam_args: Sequence[str] = ()) -> dict[str, int]:
    """Writes `Split-<name>/FeatureStats.pb` for each split, and returns how many rows each describes."""
    table = ExamplesMetadata.load_or_infer(examples)
    slots, tasks, present = Slots(table.features), [], files.by_name(examples)
    is_window = Window.is_in(examples)
    most_rows = min(_MOST_ROWS_DAILY if is_window else _MOST_ROWS, _MOST_VALUES / sum(slots.totals.values()))
    for split in table.splits.values():
        most = min(most_rows, _MOST_BYTES * split.rows / max(sum(map(files.size, split.paths(examples))), 1))
        share = max(most, 100) / max(split.rows, 1)
        for index, shard in enumerate(split.shards):
            if share <= SAMPLED_SHARE and (sample := present.get(SAMPLES_FOLDER + shard.path)):
                tasks.append((sample, index, share / SAMPLED_SHARE))
            else:
                tasks.append((os.path.join(examples, shard.path), index, share))
    sizes = [files.size(path) for path, *_ in tasks]
    described = {}
    with scratch_folder(folder) as scratch:
        samples = Workers(scratch, beam_args).stream("Sampling", functools.partial(_sample_shard, slots), tasks, sizes)
        for name, split in table.splits.items():
            rows = concatenate_rows([next(samples) for _ in split.shards], slots)
            statistics = _describe(rows, slots, split.rows, split.missing, name == "train", name == "train")
            hide_cells(statistics, table.ids)
            write_statistics(statistics, folder, name)
            described[name] = len(rows)
        if is_window:
            _describe_spans(examples, table.ids, folder, span_cache.current_span_cache(scratch))
    if partial := [f"{count:,} {name} rows" for name, count in described.items() if count < table.splits[name].rows]:
        events.note(
            f"Statistics describe a uniform sample of {', '.join(partial)}. Counts of rows and missing cells are exact."
        )
    return described


def _describe_spans(examples: str, ids: list[str], folder: str, kept: span_cache.SpanCache) -> None:
    (window := Window.load(examples)).save(folder)
    for index, span in enumerate(window.spans):
        source = sample_folder(examples, index)
        labels: span_cache.ArtifactProperties = {"span": span.number, properties.SPAN_NAME: span.name}
        hashes = [files.sha256(os.path.join(source, name)) for name in (SpanSample.FILE, SpanSample.RECORDS)]
        wanted = span_cache.SpanCacheKey("ExampleStatistics", [*hashes, *sorted(ids)], labels)
        part = kept.get_or_build(wanted, functools.partial(_describe_span, source, ids))
        files.link_or_copy(statistics_file(part.folder, "all"), statistics_file(span_folder(folder, index), "all"))


def _describe_span(source: str, ids: list[str], folder: str) -> span_cache.SpanBuildResult:
    sample = SpanSample.load(source)
    slots = Slots(sample.features)
    rows = concatenate_rows(list(read_rows(os.path.join(source, SpanSample.RECORDS), slots)), slots)
    statistics = _describe(rows, slots, sample.rows, sample.missing, True)
    hide_cells(statistics, ids)
    write_statistics(statistics, folder, "all")
    return span_cache.SpanBuildResult({"split_names": '["all"]'})


def _describe(
    rows: Rows, slots: Slots, total: int, missing: dict[str, int] | None, is_fine: bool, is_drawn: bool = False
) -> Any:
    statistics = statistics_pb2.DatasetFeatureStatisticsList()
    dataset = statistics.datasets.add(num_examples=len(rows))
    if not len(rows):
        return statistics
    finite, found = {}, {}
    for own in (one for one in slots.features if one.slot_kind != "bytes"):
        values = rows.numbers(slots, own.name).ravel()
        if len(values := np.sort(values[np.isfinite(values)])):
            finite[own.name] = values
            if not own.shape and len(values) == np.count_nonzero(rows.present(slots, own.name)):
                found[own.name] = describe_numbers(own, values, len(rows))
    if others := [name for name in slots.by_name if name not in found]:
        batch = pa.RecordBatch.from_arrays([rows.lists(slots, name) for name in others], others)
        found |= {feature.path.step[0]: feature for feature in statistics_of(batch).datasets[0].features}
    for name, own in slots.by_name.items():
        feature = found[name]
        feature.custom_stats.add(name="exact_rows", num=total)
        feature.custom_stats.add(name="sampled_rows", num=len(rows))
        feature.custom_stats.add(name="shape", str=",".join(map(str, (-1,) if own.is_list else own.shape or (1,))))
        if missing is not None:
            feature.custom_stats.add(name="exact_missing", num=missing[name])
        if is_fine and name in finite:
            add_fine_quantiles(feature, finite[name])
        if is_drawn and name in finite:
            add_histogram(feature, finite[name])
        dataset.features.append(feature)
    return statistics
