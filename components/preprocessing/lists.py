"""Lists as TensorFlow operations: from a cell's text to its items and back, and from items to numbers."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.preprocessing import NUMBER_PATTERN, ListFormat, Preprocessing
from ..records.rows import Rows, Slots, binary_buffers

NO_NUMBER = "(?i)[-+]?(nan|inf|infinity|null|none|na|)"  # What stands in a list for a number that is missing.
_CUT = b"\xff"  # No UTF-8 has this byte.
_CONTROLS = {"b": "0008", "t": "0009", "n": "000a", "f": "000c", "r": "000d"}
_HEX = np.array([int(chr(code), 16) if chr(code) in "0123456789abcdefABCDEF" else 0 for code in range(128)], np.int32)
_VALUES_AT_ONCE = 1 << 20
_LONGEST_NUMBER = 31  # TensorFlow fails on a longer one.


def split_large_batches(batches: Iterable[Rows], fitted: Preprocessing) -> Iterator[Rows]:
    """Cuts up batches whose tokens would take much memory: a character becomes a string, and a short cell is padded."""
    width = sum(bag.width for bag in fitted.bags) + sum(form.size for form in fitted.lists.values())
    for rows in batches:
        offsets = binary_buffers(rows.texts)[0]
        count = (int(offsets[-1] - offsets[0]) + width * len(rows)) // _VALUES_AT_ONCE + 1 if width else 1
        parts = np.array_split(np.arange(len(rows)), max(1, min(count, len(rows))))
        yield from map(rows.take, parts) if count > 1 else [rows]


def text_tensor(cells: pa.Array, present: np.ndarray | bool = True) -> Any:
    """The cells are cut out of one string, so that Python never makes an object for each. An absent one is empty."""
    offsets, text = binary_buffers(cells)
    whole = text[offsets[0] : offsets[-1]].tobytes()
    return tf.strings.substr(whole, offsets[:-1] - offsets[0], np.diff(offsets) * present)


def text_cells(rows: Rows, slots: Slots, name: str) -> Any:
    """A feature of single texts, empty where it is missing."""
    return text_tensor(rows.text(slots[name].start), rows.present(slots, name)[0])


def stored_items(rows: Rows, slots: Slots, name: str) -> tf.RaggedTensor:
    """A feature that is stored as a list or a vector."""
    lists = rows.lists(slots, name)
    flat, lengths = lists.flatten(), lists.value_lengths().fill_null(0).to_numpy()
    is_text = slots.by_name[name].kind == "bytes"
    values = text_tensor(flat.cast(pa.binary())) if is_text else tf.constant(flat.to_numpy(zero_copy_only=False))
    return tf.RaggedTensor.from_row_lengths(values, lengths.astype(np.int64), validate=False)


def list_items(rows: Rows, slots: Slots, name: str, form: ListFormat) -> tf.RaggedTensor:
    """A list's items, be it stored as one or spelled in text."""
    feature = slots.by_name[name]
    is_stored = feature.is_list or feature.shape
    return stored_items(rows, slots, name) if is_stored else split_items(text_cells(rows, slots, name), form)


def to_ragged(tensor: tf.SparseTensor) -> tf.RaggedTensor:
    """Each row's values, whatever gaps and further axes there are between them."""
    return tf.RaggedTensor.from_value_rowids(tensor.values, tensor.indices[:, 0], tensor.dense_shape[0], validate=False)


def filter_items(items: tf.RaggedTensor, mask: Any) -> tf.RaggedTensor:
    """The items for which the flat `mask` holds."""
    places = tf.where(mask)[:, 0]
    values, rows = tf.gather(items.values, places), tf.gather(items.value_rowids(), places)
    return tf.RaggedTensor.from_value_rowids(values, rows, items.nrows(), validate=False)


def split_items(cells: Any, form: ListFormat) -> tf.RaggedTensor:
    """Each cell's items as text, without the spaces around them. A null is an empty item, and keeps its place."""
    cells = tf.strings.strip(_sound(cells))
    if not form.brackets:
        items = tf.strings.split(cells, form.separator.strip() or None)
        return items.with_values(tf.strings.strip(items.values))
    stops = r"\[\]{}()" + (re.escape(form.separator.strip()) or r"\s")
    in_quotes = r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'"""
    item = rf"(?s)[\s:{stops}]*(?:{in_quotes}|(?:null|NULL|None)\s*[{stops}]|([^\s:{stops}][^{stops}]*))"
    items = tf.strings.split(tf.strings.regex_replace(cells, item, rb"\1\2\3" + _CUT), _CUT)[:, :-1]
    places = tf.where(tf.strings.regex_full_match(items.values, r"(?s).*\\.*"))
    plain = tf.tensor_scatter_nd_update(items.values, places, _unescaped(tf.gather_nd(items.values, places)))
    return items.with_values(tf.strings.strip(plain))


def _sound(texts: Any) -> Any:
    """Bytes that are no UTF-8 become U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")


def _unescaped(texts: Any) -> Any:
    """Undoes JSON's escapes. They count in UTF-16, where an emoji takes two, so the pieces are joined in that."""
    pieces = tf.strings.split(
        tf.strings.regex_replace(texts, r"(?s)\\u[[:xdigit:]]{4}|\\.", _CUT + rb"\0" + _CUT), _CUT
    )
    flat = pieces.values
    for letter, code in _CONTROLS.items():
        flat = tf.where(flat == f"\\{letter}", f"\\u{code}", flat)
    is_code = tf.strings.regex_full_match(flat, r"\\u[[:xdigit:]]{4}")
    letters = tf.reshape(tf.io.decode_raw(tf.where(is_code, flat, r"\u0000"), tf.uint8), [-1, 6])
    digits = tf.gather(_HEX, tf.cast(letters[:, 2:], tf.int32))
    units = tf.gather(tf.constant([bytes([byte]) for byte in range(256)]), 16 * digits[:, ::2] + digits[:, 1::2])
    others = tf.strings.unicode_transcode(tf.strings.regex_replace(flat, r"(?s)^\\(.)$", r"\1"), "UTF-8", "UTF-16-BE")
    joined = tf.strings.reduce_join(pieces.with_values(tf.where(is_code, units[:, 0] + units[:, 1], others)), 1)
    return tf.strings.unicode_transcode(joined, "UTF-16-BE", "UTF-8")


def join_items(items: tf.RaggedTensor, form: ListFormat) -> Any:
    """Cells that `split` takes apart into these items."""
    texts = as_texts(items).values
    if not form.brackets:
        return tf.strings.reduce_join(items.with_values(texts), 1, separator=form.separator)
    quoted = '"' + tf.strings.regex_replace(texts, r'["\\]', r"\\\0") + '"'
    return "[" + tf.strings.reduce_join(items.with_values(quoted), 1, separator=form.separator) + "]"


def as_texts(items: tf.RaggedTensor) -> tf.RaggedTensor:
    if items.dtype == tf.string:
        return items.with_values(tf.strings.strip(_sound(items.values)))
    digits = {"precision": 9, "shortest": True} if items.dtype.is_floating else {}
    return items.with_values(tf.strings.as_string(items.values, **digits))


def as_numbers(items: tf.RaggedTensor, dtype: Any = tf.float32) -> tf.RaggedTensor:
    """A text that is no number gives NaN. Among integers it is left out."""
    if items.dtype != tf.string:
        return items.with_values(tf.cast(items.values, dtype))
    if dtype.is_integer:
        items = items.with_values(tf.strings.regex_replace(items.values, r"\.0*$", ""))
        items = filter_items(items, tf.strings.regex_full_match(items.values, r"-?\d{1,19}"))
        # In two halves, as TensorFlow would fail the whole batch for one that is too large.
        digits = "0" * 10 + tf.strings.regex_replace(items.values, "-", "")
        high, low = (tf.strings.regex_replace(digits, r"(\d+)(\d{9})", half) for half in (r"\1", r"\2"))
        whole = tf.strings.to_number(high, dtype) * 10**9 + tf.strings.to_number(low, dtype)
        return items.with_values(tf.where(tf.strings.substr(items.values, 0, 1) == "-", -whole, whole))
    texts = tf.strings.regex_replace(items.values, r"(\.\d{20})\d+", r"\1")
    is_number = tf.strings.regex_full_match(texts, NUMBER_PATTERN) & (tf.strings.length(texts) <= _LONGEST_NUMBER)
    return items.with_values(tf.cast(tf.strings.to_number(tf.where(is_number, texts, "nan"), tf.float64), dtype))


def list_numbers(items: tf.RaggedTensor, form: ListFormat) -> Any:
    """The vectors or the `SUMMARIES`, as float64 with the shape (rows, form.size) and NaN for missing."""
    numbers, nan = as_numbers(items), np.float64("nan")
    numbers = numbers.with_values(tf.cast(numbers.values, tf.float64))
    if form.length:
        vectors = numbers.to_tensor(nan, shape=[None, form.length])
        return tf.where((numbers.row_lengths() == form.length)[:, None], vectors, nan)
    numbers = filter_items(numbers, tf.math.is_finite(numbers.values))
    values, by_row = numbers.values, (numbers.value_rowids(), numbers.nrows())
    count, total = tf.cast(numbers.row_lengths(), tf.float64), tf.math.unsorted_segment_sum(values, *by_row)
    mean = total / count
    spread = tf.sqrt(tf.math.unsorted_segment_sum(tf.square(values - tf.gather(mean, by_row[0])), *by_row) / count)
    low, high = tf.math.unsorted_segment_min(values, *by_row), tf.math.unsorted_segment_max(values, *by_row)
    padded = tf.pad(values, [[1, 1]])
    first, last = tf.gather(padded, numbers.row_starts() + 1), tf.gather(padded, numbers.row_limits())
    others = tf.where(count[:, None] > 0, tf.stack([mean, spread, low, high, first, last], 1), nan)
    return tf.concat([count[:, None], total[:, None], others], 1)


def item_counts(items: tf.RaggedTensor) -> tuple[pa.BinaryArray, np.ndarray]:
    """The distinct items that are not empty, and how often each comes."""
    texts = as_texts(items).values
    distinct, _, counts = tf.unique_with_counts(texts[texts != ""])
    return pa.array(distinct.numpy(), pa.binary()), counts.numpy()


def count_malformed_lists(items: tf.RaggedTensor, form: ListFormat, are_integers: bool) -> int:
    """How many lists have an item that is neither such a number nor empty, or another length than a vector's."""
    texts = as_texts(items)
    is_filled = texts.values != ""
    numbers = as_numbers(items).values
    is_wrong = numbers != tf.round(numbers) if are_integers else tf.math.is_nan(numbers)
    is_word = is_wrong & ~tf.strings.regex_full_match(texts.values, NO_NUMBER)
    is_odd = (
        (items.row_lengths() != form.length) & (filter_items(texts, is_filled).row_lengths() > 0) & bool(form.length)
    )
    return int(np.count_nonzero(is_odd | (filter_items(texts, is_word).row_lengths() > 0)))
