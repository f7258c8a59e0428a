"""Finds the columns of text and of lists, and fits what each becomes: a bag of tokens, a vector or summaries."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ...formats.preprocessing import JSON_LIST, ListFormat, TokenBag
from ...preprocessing import lists
from ...preprocessing.text_kinds import detect_list_format, likeliest_list_format, why_not_prose
from ...preprocessing.type_hints import type_hint
from ...records.features import Feature
from ...records.rows import NO_TEXT, Rows, Slots
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import quoted
from ...tables.list_cells import ABBREVIATED, ABBREVIATED_REMEDY, is_abbreviated
from ..options import LIST_METHODS, FeatureOptions, TransformOptions
from .analysis import TrainingSummary
from .columns import ColumnFitter
from .sample import TrainingSample, holds_lists
from .vocabularies import MAX_FITTED_BYTES, fit_items, fit_text

_MAX_EXAMINED_CELLS = 2000  # Python's regular expressions run on each.
# Where many rows say "none" or "ok", the others may still be prose, if enough rows have a rare cell.
_MAX_RARE_CELL_ROWS = 4
_MIN_RARE_CELLS = 30
_MIN_RARE_ROW_SHARE = 0.2
_MIN_NUMBER_SHARE = 0.95  # Of the items, for a list to count as numbers.
_MIN_VECTOR_SHARE = 0.99  # Of the lists that have one length, for them to count as vectors.
_MIN_ITEMS_PER_CODE = 10  # On average, for integer items to count as codes too.
_DESCRIPTIONS = {"bag": "a bag of categories", "summary": "summaries", "vector": "a vector"}


class BagFitter:
    """`fit` appends to `bags`. The numbers that come from lists, and any warnings, go to `columns`."""

    def __init__(self, sample: TrainingSample, options: TransformOptions, columns: ColumnFitter) -> None:
        self._sample = sample
        self._options = options
        self._columns = columns
        self.bags: list[TokenBag] = []
        self.list_formats: dict[str, ListFormat] = {}
        self.handled: list[str] = []  # The columns that were read as text or as lists.
        self.not_prose_reasons: dict[str, str] = {}  # What a column with rare cells looks like, if not prose.

    def fit(
        self, methods: Mapping[str, FeatureOptions], configured: Collection[str], mostly_unique: Collection[str]
    ) -> None:
        """Fits those of the columns that hold text or lists.

        Nothing is guessed about the columns `configured` in `features.columns`. `mostly_unique` names the columns
        whose values repeat too little to be categories.
        """
        may_guess = self._options.text or self._options.lists
        for name, column in methods.items():
            feature = self._sample.slots.by_name[name]
            if column.method == "text":
                self._add_text(feature, column)
            elif column.method in LIST_METHODS or holds_lists(feature):
                self._add_lists(feature, column, self._stated_format(feature, column), name not in configured)
            elif feature.type == "text" and name not in configured and may_guess:
                self._add_if_lists_or_prose(feature, column, name in mostly_unique)

    def _distinct_cells(self, feature: Feature, max_rows: float = np.inf) -> tuple[list[str], float]:
        """Some of the distinct cells that occur in at most `max_rows` rows, and the share of rows with such a cell."""
        counts = self._sample.text_counts(feature.name)
        rare = counts.take(np.flatnonzero(counts.counts <= max_rows))
        cells = rare.values.take(np.arange(0, len(rare), len(rare) // _MAX_EXAMINED_CELLS + 1)).to_pylist()
        return [cell.strip() for cell in cells if cell.strip()], rare.counts.sum() / max(counts.counts.sum(), 1)

    def _add_if_lists_or_prose(self, feature: Feature, column: FeatureOptions, is_mostly_unique: bool) -> None:
        cells, _ = self._distinct_cells(feature)
        if not cells:
            return
        if self._options.lists:
            self._refuse_abbreviated(feature)
        list_format = detect_list_format(cells, is_mostly_unique)
        if list_format and self._options.lists:
            self._add_lists(feature, column, list_format, is_guess=True)
        elif not list_format and self._options.text:
            self._add_if_prose(feature, column, is_mostly_unique)

    def _refuse_abbreviated(self, feature: Feature) -> None:
        """Raises `DataError` if the column has lists whose middle NumPy left out."""
        cells = self._sample.text_counts(feature.name).values.cast(pa.binary())
        abbreviated = cells.filter(pa.array(is_abbreviated(cells)))
        if len(abbreviated):
            raise DataError(
                f"In column {feature.name!r}, {quoted(abbreviated[0].as_py())} {ABBREVIATED}. {ABBREVIATED_REMEDY} "
                "Or add the column to features.exclude."
            )

    def _add_if_prose(self, feature: Feature, column: FeatureOptions, is_mostly_unique: bool) -> None:
        name = feature.name
        rare_cells, rare_share = self._distinct_cells(feature, _MAX_RARE_CELL_ROWS)
        has_many_rare_cells = rare_share > _MIN_RARE_ROW_SHARE and len(rare_cells) >= _MIN_RARE_CELLS
        if not rare_cells or not (is_mostly_unique or has_many_rare_cells):
            return
        if type_hint(rare_cells).startswith(("dates", "numbers")):
            return
        min_words = 2 if is_mostly_unique else 4
        reason = why_not_prose(name, rare_cells, min_words)
        if reason:
            self.not_prose_reasons[name] = reason
        elif self._add_text(feature, column):
            events.note(f"{name!r} is read as text, word by word (features.columns.{name}, or features.exclude).")

    def _add_text(self, feature: Feature, column: FeatureOptions) -> bool:
        """Fits a bag of words, and returns whether it has any. A list of texts is read as one text."""
        sample = self._sample
        if holds_lists(feature):
            self.list_formats[feature.name] = JSON_LIST
            items = lists.stored_items(sample.rows, sample.slots, feature.name)
            cells = tf.strings.reduce_join(items, 1, separator=" ")
        else:
            cells = lists.text_cells(sample.rows, sample.slots, feature.name)
        self.handled.append(feature.name)
        return self._add_bag(fit_text(feature.name, cells, column, self._options))

    def _add_bag(self, bag: TokenBag) -> bool:
        """Returns whether the bag was added. An empty one gets a warning instead."""
        if not bag.values:
            warning = "Hardly any word or item repeats in {}, so the model leaves it out (features.min_count)."
            self._columns.warnings[warning].append(bag.feature)
            return False
        self.bags.append(bag)
        return True

    def _stated_format(self, feature: Feature, column: FeatureOptions) -> ListFormat:
        """The format of a column that is stored as lists, or that the config says holds them."""
        if feature.is_list or feature.shape:
            return JSON_LIST
        self._refuse_abbreviated(feature)
        cells, _ = self._distinct_cells(feature)
        list_format = likeliest_list_format(cells or ["[]"])
        return dataclasses.replace(list_format, separator=column.separator or list_format.separator)

    def _add_lists(self, feature: Feature, column: FeatureOptions, list_format: ListFormat, is_guess: bool) -> None:
        """Fits a bag of the items, numbers from them, or both. A guess is shown to the user."""
        name = feature.name
        items = lists.list_items(self._rows_to_fit(feature), self._sample.slots, name, list_format)
        texts = lists.as_texts(items)
        filled = lists.filter_items(texts, texts.values != "")
        lengths = items.row_lengths().numpy()[filled.row_lengths().numpy() > 0]
        usual_length = int(np.bincount(lengths, minlength=1).argmax())
        methods: list[str] = [column.method]
        if column.method not in LIST_METHODS:
            have_one_length = usual_length > 1 and np.mean(lengths == usual_length) >= _MIN_VECTOR_SHARE
            methods = _suitable_methods(filled, have_one_length)

        if "vector" in methods:
            list_format = dataclasses.replace(list_format, has_numbers=True, length=usual_length)
        elif "summary" in methods:
            list_format = dataclasses.replace(list_format, has_numbers=True)
        if list_format.has_numbers:
            if not np.isfinite(lists.as_numbers(items).values).any():
                raise ConfigError(
                    f"features.columns.{name}: {column.method} needs lists of numbers, and there are none. "
                    "Choose bag, or set the separator."
                )
            self._add_numbers(name, lists.list_numbers(items, list_format).numpy())
        self.list_formats[name] = list_format
        self.handled.append(name)
        if "bag" in methods and not self._add_bag(fit_items(name, filled, column, self._options)):
            return
        if is_guess:
            events.note(_describe_lists(feature, list_format, methods))

    def _rows_to_fit(self, feature: Feature) -> Rows:
        """The sample, thinned evenly if the feature has more than `MAX_FITTED_BYTES` of text in it."""
        rows = self._sample.rows
        if feature.slot_kind != "bytes":
            return rows
        size = rows.text(self._sample.slots[feature.name].start).nbytes
        if size <= MAX_FITTED_BYTES:
            return rows
        return rows.take(np.arange(0, len(rows), size // MAX_FITTED_BYTES + 1))

    def _add_numbers(self, name: str, values: np.ndarray) -> None:
        """Scales `values`, with the shape (rows, size), just as a stored vector of them would be scaled."""
        floats = np.ascontiguousarray(values.T)
        no_slots = np.empty((0, len(values)), bool)
        rows = Rows(floats, no_slots.astype(np.int64), no_slots, NO_TEXT, no_slots)
        slots = Slots([Feature(name, "float", (len(floats),))])
        summary = TrainingSummary.of(rows, slots)
        column = FeatureOptions(method="auto")
        if self._options.numbers in ("z_score", "min_max", "none"):
            column = FeatureOptions(method=self._options.numbers)
        fitter = ColumnFitter(summary, dataclasses.replace(self._sample, rows=rows, slots=slots), self._options)
        fitter.fit({name: column})
        self._columns.numbers += fitter.numbers
        self._columns.clipped += fitter.clipped
        for warning, feature_names in fitter.warnings.items():
            self._columns.warnings[warning] += feature_names


def _suitable_methods(items: tf.RaggedTensor, have_one_length: bool) -> list[str]:
    """Chooses among `bag`, `vector` and `summary` for lists of these text items.

    Integers with leading zeros are codes. Those that recur often may be codes as well as amounts, and get two methods.
    """
    values = items.values
    if not len(values):
        return ["bag"]
    is_missing = tf.strings.regex_full_match(values, lists.MISSING_NUMBER_PATTERN)
    is_number = is_missing | tf.math.is_finite(lists.as_numbers(items).values)
    if np.mean(is_number) < _MIN_NUMBER_SHARE or np.any(tf.strings.regex_full_match(values, r"0\d+")):
        return ["bag"]
    if have_one_length:
        return ["vector"]
    are_integers = np.all(tf.strings.regex_full_match(values, r"-?\d+"))
    if are_integers and len(tf.unique(values).y) * _MIN_ITEMS_PER_CODE <= len(values):
        return ["bag", "summary"]
    return ["summary"]


def _describe_lists(feature: Feature, list_format: ListFormat, methods: list[str]) -> str:
    if feature.is_list or feature.shape:
        read_as = "lists"
    elif list_format.brackets:
        read_as = "lists in brackets"
    else:
        read_as = f"lists split at {list_format.separator!r}"
    becomes = " and ".join(_DESCRIPTIONS[method] for method in methods)
    if list_format.length:
        becomes += f" of {list_format.length:,}"
    return f"{feature.name!r} is read as {read_as}, and becomes {becomes} (features.columns.{feature.name})."
