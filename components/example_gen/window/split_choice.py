"""Chooses a window's split from the samples that its spans keep, so that no earlier span's files are read."""

import functools
import os
from collections.abc import Sequence

import numpy as np

from ...formats.window import SpanSample
from ...records.features import Feature
from ...records.reading import read_rows, sampled
from ...records.row_sample import RowSample
from ...records.rows import Slots, concatenate_rows
from ...tables import names
from ..evidence.choice import ColumnRoles, SplitChoice, choose_split, keep_split
from ..evidence.sampling import TimeSummary, rows_to_sample
from ..inputs import POOLED
from ..plan import ConversionRequest
from .span import ConvertedSpan

_MOST_BYTES = 50_000_000  # Of the sampled records.


def choose_window_split(request: ConversionRequest, spans: Sequence[ConvertedSpan]) -> SplitChoice:
    """`spans` were converted with the split as the request states it."""
    filled = [span for span in spans if span.sample.rows]
    slots = Slots(_common_features(filled))
    if not request.split or not slots.features:
        return SplitChoice(request.split)
    sample = _sample(filled, slots)
    labels = filter(None, (names.find(name, slots.by_name) for name in request.data.labels))
    excluded = filter(None, (names.find(name, slots.by_name) for name in request.unused))
    columns = ColumnRoles(list(labels), list(excluded))
    has_key = all(names.find(name, slots.by_name) for name in request.split.key)
    is_pooled = all(file["split"] == POOLED for span in filled for file in span.inputs)
    if not (has_key and is_pooled):
        return keep_split(request.split, sample, columns)
    return choose_split(request.split, sample, columns, functools.partial(_moments, sample, filled))


def _common_features(spans: Sequence[ConvertedSpan]) -> list[Feature]:
    """Those of the newest span that no other lacks or holds as something else."""
    common = set.intersection(*(set(span.sample.features) for span in spans))
    return [feature for feature in spans[-1].sample.features if feature in common]


def _sample(spans: Sequence[ConvertedSpan], slots: Slots) -> RowSample:
    """The same share of each span's rows, as far as its own sample has them."""
    table_rows = sum(span.sample.rows for span in spans)
    batches = []
    for place, span in enumerate(spans):
        path = os.path.join(span.part.folder, SpanSample.RECORDS)
        stored = concatenate_rows(list(read_rows(path, slots)), slots)
        wanted = rows_to_sample(slots) * span.sample.rows / table_rows
        affordable = _MOST_BYTES / len(spans) / max(stored.texts.nbytes, 1)
        choose = sampled(place, min(wanted / max(len(stored), 1), affordable))
        batches.append(stored.take(np.flatnonzero(choose(np.arange(len(stored))))))
    return RowSample(concatenate_rows(batches, slots), slots, table_rows)


def _moments(sample: RowSample, spans: Sequence[ConvertedSpan], column: str) -> TimeSummary:
    values = sample.numbers(column)
    has_missing = any(span.sample.missing[column] for span in spans)
    return TimeSummary(values[~np.isnan(values)], float(np.nanmax(values)), has_missing)
