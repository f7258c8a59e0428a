"""Cuts a model's inputs into batches that take a bounded amount of memory, however long their texts are."""

import math
from typing import NamedTuple

from .given_rows import InputColumns, count_rows


class SizedBatch(NamedTuple):
    """Some consecutive rows. Their `size` is a fixed amount for each row, plus the bytes of their text."""

    columns: InputColumns
    rows: int
    size: int


def split_by_size(columns: InputColumns, row_size: int, max_size: int) -> list[SizedBatch]:
    """The same rows in order, in batches of at most `max_size`. A row that is larger is a batch of its own.

    Text counts because tokenizing makes a string of every character, which takes about 75 bytes for each.
    """
    rows = count_rows(columns)
    if not rows:
        return []
    text_bytes = sum(sum(map(len, values.flat)) for values in columns.values() if values.dtype == object)
    size = rows * row_size + text_bytes
    if size <= max_size or rows == 1:
        return [SizedBatch(columns, rows, size)]
    step = math.ceil(rows / (size // max_size + 1))
    batches = []
    for start in range(0, rows, step):
        part = {name: values[start : start + step] for name, values in columns.items()}
        batches += split_by_size(part, row_size, max_size)
    return batches
