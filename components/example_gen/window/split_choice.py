"""Chooses a window's split from the samples that its spans keep, so that no earlier span's files are read."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...formats.window import SpanSample
from ...records.reading import read_rows
from ...records.row_sample import RowSample
from ...records.rows import Slots, concatenate_rows
from ...records.sampling import RowSampler
from ...tables import names
from ..evidence.choice import ColumnRoles, SplitChoice, SplitChooser, find_columns
from ..evidence.sampling import TimeSummary, rows_to_sample
from ..inputs import POOLED
from .reader import WindowReader
from .schema import WindowColumns
from .span import ConvertedSpan

# A limit on the text in the window's sample, which is held in memory.
_MAX_TEXT_BYTES = 50_000_000


def choose_window_split(reader: WindowReader) -> SplitChoice:
    """The split that suits the window's rows, which have been read with the split as the request states it."""
    request = reader.request
    spans = reader.spans_with_rows
    columns = {}  # Those that every span has, with the same type.
    for name, in_spans in reader.columns.items():
        if len(in_spans) == len(spans) and len({replace(column.feature, name=name) for column in in_spans}) == 1:
            columns[name] = in_spans
    slots = Slots([replace(in_spans[-1].feature, name=name) for name, in_spans in columns.items()])
    if not request.split or not slots.features:
        return SplitChoice(request.split)
    sample = _window_sample(spans, columns, slots)
    roles = ColumnRoles(find_columns(request.data.labels, slots), find_columns(request.unused, slots))
    has_key = all(names.find(name, slots.by_name) for name in request.split.key)
    is_pooled = all(file["split"] == POOLED for span in spans for file in span.inputs)
    chooser = SplitChooser(request.split, sample, roles)
    if not (has_key and is_pooled):
        return chooser.keep()
    return chooser.choose(functools.partial(_summarize_time, sample, columns))


def _window_sample(spans: Sequence[ConvertedSpan], columns: WindowColumns, slots: Slots) -> RowSample:
    """The same share of each span's rows, as far as its own sample has them."""
    table_rows = sum(span.sample.rows for span in spans)
    batches = []
    for index, span in enumerate(spans):
        span_slots = Slots([in_spans[index].feature for in_spans in columns.values()])
        stored = concatenate_rows(list(read_rows(os.path.join(span.folder, SpanSample.RECORDS), span_slots)), slots)
        wanted_rows = rows_to_sample(slots) * span.sample.rows / table_rows
        affordable_share = _MAX_TEXT_BYTES / len(spans) / max(stored.texts.nbytes, 1)
        share = min(wanted_rows / max(len(stored), 1), affordable_share)
        batches.append(stored.take(RowSampler(share, seed=index).choose(len(stored))))
    return RowSample(concatenate_rows(batches, slots), slots, table_rows)


def _summarize_time(sample: RowSample, columns: WindowColumns, column: str) -> TimeSummary:
    """A column's sampled times and the newest of them, and whether any row of any span lacks one."""
    values = sample.numbers(column)
    has_missing = any(in_span.missing for in_span in columns[column])
    return TimeSummary(values[~np.isnan(values)], float(np.nanmax(values)), has_missing)
