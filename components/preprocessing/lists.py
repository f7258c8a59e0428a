"""Lists as TensorFlow operations: from a cell's text to its items and back, and from items to numbers."""

import re
import string
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.preprocessing import NUMBER_PATTERN, ListFormat, Preprocessing
from ..records.rows import Rows, Slots, binary_buffers

MISSING_NUMBER_PATTERN = "(?i)[-+]?(nan|inf|infinity|null|none|na|)"  # An item that marks a missing number.
_DELIMITER = b"\xff"  # No UTF-8 text has this byte.
_CONTROL_ESCAPES = {"b": "0008", "t": "0009", "n": "000a", "f": "000c", "r": "000d"}  # JSON's, as code points.
_HEX_VALUES = np.zeros(128, np.int32)  # By ASCII code.
_HEX_VALUES[[ord(digit) for digit in string.hexdigits]] = [int(digit, 16) for digit in string.hexdigits]
_MAX_BATCH_VALUES = 1 << 20  # Characters and padded tokens together. It bounds a batch's memory.
_MAX_NUMBER_LENGTH = 31  # TensorFlow fails to parse a longer one.


def split_large_batches(batches: Iterable[Rows], fitted: Preprocessing) -> Iterator[Rows]:
    """Yields the same rows in order, in smaller batches wherever their tokens would take much memory.

    Tokenizing makes a string of every character, and pads every short cell to its bag's width.
    """
    width = sum(bag.width for bag in fitted.bags) + sum(list_format.size for list_format in fitted.lists.values())
    if not width:
        yield from batches
        return
    for rows in batches:
        values = rows.text_bytes + width * len(rows)
        part_count = min(values // _MAX_BATCH_VALUES + 1, len(rows))
        if part_count > 1:
            yield from map(rows.take, np.array_split(np.arange(len(rows)), part_count))
        else:
            yield rows


def text_tensor(cells: pa.Array, present: np.ndarray | bool = True) -> Any:
    """Turns an Arrow binary array into a string tensor. Cells that are not `present` are empty.

    The cells are cut out of one string, so that Python never makes an object for each.
    """
    offsets, text = binary_buffers(cells)
    joined = text[offsets[0] : offsets[-1]].tobytes()
    lengths = np.where(present, np.diff(offsets), 0)
    return tf.strings.substr(joined, offsets[:-1] - offsets[0], lengths)


def text_cells(rows: Rows, slots: Slots, name: str) -> Any:
    """A feature with one text for each row, as a string tensor that is empty where the text is missing."""
    return text_tensor(rows.text(slots[name].start), rows.present(slots, name)[0])


def stored_items(rows: Rows, slots: Slots, name: str) -> tf.RaggedTensor:
    """Each row's items of a feature that is stored as a list or a vector. A missing list has none."""
    lists = rows.lists(slots, name)
    items = lists.flatten()
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    if slots.by_name[name].kind == "bytes":
        values = text_tensor(items.cast(pa.binary()))
    else:
        values = tf.constant(items.to_numpy(zero_copy_only=False))
    return tf.RaggedTensor.from_row_lengths(values, lengths.astype(np.int64), validate=False)


def list_items(rows: Rows, slots: Slots, name: str, list_format: ListFormat) -> tf.RaggedTensor:
    """Each row's items of a feature, whether it is stored as a list or written in a text cell in `list_format`."""
    feature = slots.by_name[name]
    if feature.is_list or feature.shape:
        return stored_items(rows, slots, name)
    return split_items(text_cells(rows, slots, name), list_format)


def to_ragged(tensor: tf.SparseTensor) -> tf.RaggedTensor:
    """Each row's values in order, ignoring any gaps between them and any further axes."""
    return tf.RaggedTensor.from_value_rowids(tensor.values, tensor.indices[:, 0], tensor.dense_shape[0], validate=False)


def filter_items(items: tf.RaggedTensor, mask: Any) -> tf.RaggedTensor:
    """Keeps the items for which `mask`, shaped as `items.values`, is true. The number of rows stays the same."""
    indexes = tf.where(mask)[:, 0]
    values = tf.gather(items.values, indexes)
    row_ids = tf.gather(items.value_rowids(), indexes)
    return tf.RaggedTensor.from_value_rowids(values, row_ids, items.nrows(), validate=False)


def split_items(cells: Any, list_format: ListFormat) -> tf.RaggedTensor:
    """Each cell's items as text, without the spaces around them. A null is an empty item, and keeps its position."""
    cells = tf.strings.strip(_as_valid_utf8(cells))
    separator = list_format.separator.strip()  # Empty for white space.
    if not list_format.brackets:
        items = tf.strings.split(cells, separator or None)
        return items.with_values(tf.strings.strip(items.values))

    stops = r"\[\]{}()" + (re.escape(separator) or r"\s")
    quoted_item = r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'"""
    null_item = rf"(?:null|NULL|None)\s*[{stops}]"
    bare_item = rf"([^\s:{stops}][^{stops}]*)"
    item = rf"(?s)[\s:{stops}]*(?:{quoted_item}|{null_item}|{bare_item})"
    delimited = tf.strings.regex_replace(cells, item, rb"\1\2\3" + _DELIMITER)
    items = tf.strings.split(delimited, _DELIMITER)[:, :-1]
    escaped = tf.where(tf.strings.regex_full_match(items.values, r"(?s).*\\.*"))
    texts = tf.tensor_scatter_nd_update(items.values, escaped, _unescape(tf.gather_nd(items.values, escaped)))
    return items.with_values(tf.strings.strip(texts))


def _as_valid_utf8(texts: Any) -> Any:
    """Replaces bytes that are not UTF-8 with U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")


def _unescape(texts: Any) -> Any:
    """Undoes JSON's escapes. They are UTF-16 code units, of which an emoji takes two, so it joins in UTF-16."""
    delimited = tf.strings.regex_replace(texts, r"(?s)\\u[[:xdigit:]]{4}|\\.", _DELIMITER + rb"\0" + _DELIMITER)
    pieces = tf.strings.split(delimited, _DELIMITER)  # Each is one escape, or the plain text between two.
    flat = pieces.values
    for letter, code in _CONTROL_ESCAPES.items():
        flat = tf.where(flat == f"\\{letter}", f"\\u{code}", flat)

    is_code_unit = tf.strings.regex_full_match(flat, r"\\u[[:xdigit:]]{4}")
    escape_bytes = tf.reshape(tf.io.decode_raw(tf.where(is_code_unit, flat, r"\u0000"), tf.uint8), [-1, 6])
    digits = tf.gather(_HEX_VALUES, tf.cast(escape_bytes[:, 2:], tf.int32))
    all_bytes = tf.constant([bytes([byte]) for byte in range(256)])
    unit_bytes = tf.gather(all_bytes, 16 * digits[:, ::2] + digits[:, 1::2])

    literals = tf.strings.regex_replace(flat, r"(?s)^\\(.)$", r"\1")
    literals = tf.strings.unicode_transcode(literals, "UTF-8", "UTF-16-BE")
    utf16 = tf.where(is_code_unit, unit_bytes[:, 0] + unit_bytes[:, 1], literals)
    return tf.strings.unicode_transcode(tf.strings.reduce_join(pieces.with_values(utf16), 1), "UTF-16-BE", "UTF-8")


def join_items(items: tf.RaggedTensor, list_format: ListFormat) -> Any:
    """Writes each row's items as one text cell: the reverse of `split_items`."""
    texts = as_texts(items).values
    if not list_format.brackets:
        return tf.strings.reduce_join(items.with_values(texts), 1, separator=list_format.separator)
    quoted = '"' + tf.strings.regex_replace(texts, r'["\\]', r"\\\0") + '"'
    return "[" + tf.strings.reduce_join(items.with_values(quoted), 1, separator=list_format.separator) + "]"


def as_texts(items: tf.RaggedTensor) -> tf.RaggedTensor:
    """The items as stripped UTF-8 text. A float keeps the nine digits that identify a float32."""
    if items.dtype == tf.string:
        return items.with_values(tf.strings.strip(_as_valid_utf8(items.values)))
    if items.dtype.is_floating:
        return items.with_values(tf.strings.as_string(items.values, precision=9, shortest=True))
    return items.with_values(tf.strings.as_string(items.values))


def as_numbers(items: tf.RaggedTensor, dtype: Any = tf.float32) -> tf.RaggedTensor:
    """The items as `dtype`. Text that is not a number becomes NaN, or is left out if `dtype` is an integer type."""
    if items.dtype != tf.string:
        return items.with_values(tf.cast(items.values, dtype))
    if dtype.is_integer:
        return _parse_integers(items, dtype)
    texts = tf.strings.regex_replace(items.values, r"(\.\d{20})\d+", r"\1")  # At most 20 decimals.
    is_number = tf.strings.regex_full_match(texts, NUMBER_PATTERN) & (tf.strings.length(texts) <= _MAX_NUMBER_LENGTH)
    return items.with_values(tf.cast(tf.strings.to_number(tf.where(is_number, texts, "nan"), tf.float64), dtype))


def _parse_integers(items: tf.RaggedTensor, dtype: Any) -> tf.RaggedTensor:
    """Parses the last nine digits apart from the rest, as TensorFlow fails a whole batch for one integer too large."""
    items = items.with_values(tf.strings.regex_replace(items.values, r"\.0*$", ""))
    items = filter_items(items, tf.strings.regex_full_match(items.values, r"-?\d{1,19}"))
    digits = "0" * 10 + tf.strings.regex_replace(items.values, "-", "")
    high = tf.strings.regex_replace(digits, r"(\d+)(\d{9})", r"\1")
    low = tf.strings.regex_replace(digits, r"(\d+)(\d{9})", r"\2")
    magnitudes = tf.strings.to_number(high, dtype) * 10**9 + tf.strings.to_number(low, dtype)
    is_negative = tf.strings.substr(items.values, 0, 1) == "-"
    return items.with_values(tf.where(is_negative, -magnitudes, magnitudes))


def list_numbers(items: tf.RaggedTensor, list_format: ListFormat) -> Any:
    """Each row's vector, or its `LIST_SUMMARIES`, as float64 with the shape (rows, list_format.size).

    NaN is missing. A list of another length than the vector's is missing as a whole.
    """
    numbers = as_numbers(items)
    numbers = numbers.with_values(tf.cast(numbers.values, tf.float64))
    if not list_format.length:
        return _summaries(filter_items(numbers, tf.math.is_finite(numbers.values)))
    vectors = numbers.to_tensor(np.float64("nan"), shape=[None, list_format.length])
    return tf.where((numbers.row_lengths() == list_format.length)[:, None], vectors, np.float64("nan"))


def _summaries(numbers: tf.RaggedTensor) -> Any:
    """Each row's count, sum, mean, deviation, minimum, maximum, first and last. An empty row has only the first two."""
    values = numbers.values
    row_ids = numbers.value_rowids()
    row_count = numbers.nrows()
    count = tf.cast(numbers.row_lengths(), tf.float64)
    total = tf.math.unsorted_segment_sum(values, row_ids, row_count)
    mean = total / count
    squares = tf.square(values - tf.gather(mean, row_ids))
    deviation = tf.sqrt(tf.math.unsorted_segment_sum(squares, row_ids, row_count) / count)
    low = tf.math.unsorted_segment_min(values, row_ids, row_count)
    high = tf.math.unsorted_segment_max(values, row_ids, row_count)
    padded = tf.pad(values, [[1, 1]])  # So that an empty row's indexes are in range.
    first = tf.gather(padded, numbers.row_starts() + 1)
    last = tf.gather(padded, numbers.row_limits())
    statistics = tf.where(count[:, None] > 0, tf.stack([mean, deviation, low, high, first, last], 1), np.float64("nan"))
    return tf.concat([count[:, None], total[:, None], statistics], 1)


def item_counts(items: tf.RaggedTensor) -> tuple[pa.BinaryArray, np.ndarray]:
    """The distinct items that are not empty, as text, and how often each occurs."""
    texts = as_texts(items).values
    distinct, _, counts = tf.unique_with_counts(texts[texts != ""])
    return pa.array(distinct.numpy(), pa.binary()), counts.numpy()


def count_malformed_lists(items: tf.RaggedTensor, list_format: ListFormat, are_integers: bool) -> int:
    """Counts the lists with an item that is neither a number of their type nor missing, or with the wrong length.

    Only a vector has a length to keep, and a list with nothing in it counts as missing.
    """
    texts = as_texts(items)
    numbers = as_numbers(items).values
    if are_integers:
        is_not_number = numbers != tf.round(numbers)
    else:
        is_not_number = tf.math.is_nan(numbers)
    is_bad_item = is_not_number & ~tf.strings.regex_full_match(texts.values, MISSING_NUMBER_PATTERN)
    is_malformed = filter_items(texts, is_bad_item).row_lengths() > 0
    if list_format.length:
        has_items = filter_items(texts, texts.values != "").row_lengths() > 0
        is_malformed |= has_items & (items.row_lengths() != list_format.length)
    return int(np.count_nonzero(is_malformed))
