"""The whole StatisticsGen step: TFDV's statistics of each split, on a sample whose size does not grow with the data."""

import functools
import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import statistics_pb2

from ..executors import properties, shelf
from ..formats.examples import Examples
from ..formats.statistics import span_folder, statistics_file, write_statistics
from ..formats.window import Sample, Window, sample_folder
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate
from ..system import events, files
from ..system.private.tfdv_parts import statistics_of
from ..workers.tasks import Workers

_MOST_ROWS, _MOST_VALUES, _MOST_BYTES = 100_000, 3_000_000, 50_000_000
_MOST_ROWS_DAILY = 20_000  # A window's splits are described anew whenever a span joins it.
_FINE_QUANTILES = 50


def _sample_shard(slots: Slots, task: tuple[str, int, float]) -> Rows:
    path, index, share = task
    return concatenate(list(read_rows(path, slots, sampled(index, share))), slots)


def compute_statistics(examples: str, folder: str, beam_args: Sequence[str] = ()) -> dict[str, int]:
    """Writes `Split-<name>/FeatureStats.pb` for each split, and returns how many rows each describes."""
    table = Examples.describing(examples)
    slots, tasks, sizes = Slots(table.features), [], []
    is_window = Window.is_in(examples)
    most_rows = min(_MOST_ROWS_DAILY if is_window else _MOST_ROWS, _MOST_VALUES / sum(slots.totals.values()))
    for split in table.splits.values():
        paths = split.paths(examples)
        own_sizes = [files.size(path) for path in paths]
        most = min(most_rows, _MOST_BYTES * split.rows / max(sum(own_sizes), 1))
        tasks += [(path, index, max(most, 100) / max(split.rows, 1)) for index, path in enumerate(paths)]
        sizes += own_sizes
    described = {}
    with files.scratch(folder) as scratch:
        samples = Workers(scratch, beam_args).map("Sampling", functools.partial(_sample_shard, slots), tasks, sizes)
        for name, split in table.splits.items():
            rows = concatenate([next(samples) for _ in split.shards], slots)
            statistics = _describe(rows, slots, split.rows, split.missing)
            if name == "train" and len(rows):
                _add_fine_quantiles(statistics.datasets[0], rows, slots)
            write_statistics(statistics, folder, name)
            described[name] = len(rows)
        if is_window:
            _describe_spans(examples, folder, shelf.lent(scratch))
    if partial := [f"{count:,} {name} rows" for name, count in described.items() if count < table.splits[name].rows]:
        events.note(
            f"Statistics describe a uniform sample of {', '.join(partial)}. Counts of rows and missing cells are exact."
        )
    return described


def _describe_spans(examples: str, folder: str, kept: shelf.Shelf) -> None:
    (window := Window.load(examples)).save(folder)
    for index, span in enumerate(window.spans):
        source = sample_folder(examples, index)
        labels: shelf.Properties = {"span": span.number, properties.SPAN_NAME: span.name}
        wanted = shelf.Wanted(
            "ExampleStatistics",
            [files.sha256(os.path.join(source, name)) for name in (Sample.FILE, Sample.RECORDS)],
            labels,
        )
        part = kept.part(wanted, functools.partial(_describe_span, source))
        files.link(statistics_file(part.folder, "all"), statistics_file(span_folder(folder, index), "all"))


def _describe_span(source: str, folder: str) -> shelf.Made:
    sample = Sample.load(source)
    slots = Slots(sample.features)
    rows = concatenate(list(read_rows(os.path.join(source, Sample.RECORDS), slots)), slots)
    statistics = _describe(rows, slots, sample.rows, sample.missing)
    _add_fine_quantiles(statistics.datasets[0], rows, slots)
    write_statistics(statistics, folder, "all")
    return shelf.Made({"split_names": '["all"]'})


def _describe(rows: Rows, slots: Slots, total: int, missing: dict[str, int] | None) -> Any:
    if not len(rows):
        return statistics_pb2.DatasetFeatureStatisticsList(datasets=[statistics_pb2.DatasetFeatureStatistics()])
    batch = pa.RecordBatch.from_arrays([rows.lists(slots, name) for name in slots.by_name], list(slots.by_name))
    statistics = statistics_of(batch)
    (dataset,) = statistics.datasets
    order = {name: at for at, name in enumerate(slots.by_name)}
    dataset.features.sort(key=lambda feature: order[feature.path.step[0]])
    for feature in dataset.features:
        name = feature.path.step[0]
        feature.custom_stats.add(name="exact_rows", num=total)
        feature.custom_stats.add(name="sampled_rows", num=len(rows))
        shape = (-1,) if slots.by_name[name].is_list else slots.by_name[name].shape or (1,)
        feature.custom_stats.add(name="shape", str=",".join(map(str, shape)))
        if missing is not None:
            feature.custom_stats.add(name="exact_missing", num=missing[name])
    return statistics


def _add_fine_quantiles(dataset: Any, rows: Rows, slots: Slots) -> None:
    """TFDV's deciles are too coarse to measure drift by, and it is very slow to give more."""
    for feature in dataset.features:
        if slots.by_name[name := feature.path.step[0]].slot_kind == "bytes":
            continue
        values = rows.numbers(slots, name).ravel()
        if len(values := np.sort(values[np.isfinite(values)])):
            highs = np.unique(values[np.linspace(0, len(values) - 1, _FINE_QUANTILES + 1).astype(int)])
            ends = np.searchsorted(values, highs, "right")
            histogram = feature.custom_stats.add(name="fine_quantiles").histogram
            histogram.type = histogram.QUANTILES
            for start, end in itertools.pairwise([0, *ends.tolist()]):
                histogram.buckets.add(low_value=values[start], high_value=values[end - 1], sample_count=end - start)
