"""Finds the columns of text and of lists, and fits what each becomes: a bag, a vector or summaries."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ...formats.preprocessing import JSON_LIST, ListFormat, TokenBag
from ...preprocessing import lists
from ...preprocessing.text_kinds import detect_list_format, likeliest_list_format, why_not_prose
from ...preprocessing.type_hints import type_hint
from ...records.features import Feature
from ...records.rows import NO_TEXT, Rows, Slots
from ...records.summaries import Moments
from ...system import events
from ...system.errors import ConfigError
from ..options import POOLED, FeatureOptions, TransformOptions
from .analysis import TrainingSummary
from .columns import ColumnFitter
from .sample import TrainingSample, holds_lists
from .vocabularies import FITTED_BYTES, fit_items, fit_text

_JUDGED_CELLS, _LEAST_RARE_CELLS = 2000, 30
_ROWS_FOR_EACH_CODE = 10
_BECOMES = {"bag": "a bag of categories", "summary": "summaries", "vector": "a vector"}


class BagFitter:
    """The numbers that come from lists, and any doubts, go to `columns`."""

    def __init__(self, sample: TrainingSample, options: TransformOptions, columns: ColumnFitter) -> None:
        self._sample, self._options, self._columns = sample, options, columns
        self.bags: list[TokenBag] = []
        self.forms: dict[str, ListFormat] = {}
        self.taken: list[str] = []
        self.reasons: dict[str, str] = {}  # Why a column whose cells hardly repeat is no text either.

    def fit(self, methods: Mapping[str, FeatureOptions], asked: Collection[str], distinct: Collection[str]) -> None:
        """`distinct` names the columns whose values repeat too little to be categories."""
        for name, own in methods.items():
            feature = self._sample.slots.by_name[name]
            if own.method == "text":
                self._add_text(feature, own)
            elif own.method in POOLED or holds_lists(feature):
                self._add_lists(feature, own, self._stated_form(feature, own), name not in asked)
            elif feature.type == "text" and name not in asked and (self._options.text or self._options.lists):
                self._guess(feature, own, name in distinct)

    def _cells(self, feature: Feature, most_rows: float = np.inf) -> tuple[list[str], float]:
        """Some of the distinct cells that come in at most so many rows, and the share of the rows that have such."""
        rows, slot = self._sample.rows, self._sample.slots[feature.name].start
        cells, counted = rows.text(slot).filter(pa.array(rows.has_text[slot])).value_counts().flatten()
        counts = counted.to_numpy()
        places = np.flatnonzero(counts <= most_rows)
        chosen = cells.take(places[:: len(places) // _JUDGED_CELLS + 1]).to_pylist()
        texts = [text for cell in chosen if (text := cell.decode(errors="replace").strip())]
        return texts, counts[places].sum() / max(counts.sum(), 1)

    def _guess(self, feature: Feature, own: FeatureOptions, is_distinct: bool) -> None:
        name, (cells, _) = feature.name, self._cells(feature)
        if cells and (form := detect_list_format(cells, is_distinct)):
            if self._options.lists:
                self._add_lists(feature, own, form, True)
            return
        # Where many rows say "none" or "ok", the others may still be prose.
        rare, share = self._cells(feature, 4)
        if not self._options.text or not rare or not (is_distinct or (share > 0.2 and len(rare) >= _LEAST_RARE_CELLS)):
            return
        if type_hint(rare).startswith(("dates", "numbers")):
            return
        if reason := why_not_prose(name, rare, 2 if is_distinct else 4):
            self.reasons[name] = reason
        elif self._add_text(feature, own):
            events.note(f"{name!r} is read as text, word by word (features.columns.{name}, or features.exclude).")

    def _add_text(self, feature: Feature, own: FeatureOptions) -> bool:
        rows, slots = self._sample.rows, self._sample.slots
        if holds_lists(feature):
            self.forms[feature.name] = JSON_LIST
            cells = tf.strings.reduce_join(lists.stored_items(rows, slots, feature.name), 1, separator=" ")
        else:
            cells = lists.text_cells(rows, slots, feature.name)
        self.taken.append(feature.name)
        return self._keep(fit_text(feature.name, cells, own, self._options))

    def _keep(self, bag: TokenBag) -> bool:
        if bag.values:
            self.bags.append(bag)
        else:
            doubt = "Hardly any word or item repeats in {}, so the model leaves it out (features.min_count)."
            self._columns.doubts[doubt].append(bag.feature)
        return bool(bag.values)

    def _stated_form(self, feature: Feature, own: FeatureOptions) -> ListFormat:
        if feature.is_list or feature.shape:
            return JSON_LIST
        form = likeliest_list_format(self._cells(feature)[0] or ["[]"])
        return dataclasses.replace(form, separator=own.separator or form.separator)

    def _add_lists(self, feature: Feature, own: FeatureOptions, form: ListFormat, is_guess: bool) -> None:
        name, rows, slots = feature.name, self._sample.rows, self._sample.slots
        if feature.slot_kind == "bytes" and (size := rows.text(slots[name].start).nbytes) > FITTED_BYTES:
            rows = rows.take(np.arange(0, len(rows), size // FITTED_BYTES + 1))
        items, is_stored = lists.list_items(rows, slots, name, form), feature.is_list or feature.shape
        texts = lists.as_texts(items)
        filled = lists.filter_items(texts, texts.values != "")
        lengths = items.row_lengths().numpy()[filled.row_lengths().numpy() > 0]
        length = int(np.bincount(lengths, minlength=1).argmax())
        is_even = length > 1 and np.mean(lengths == length) >= 0.99
        methods = [own.method] if own.method in POOLED else _suitable(filled, is_even)
        if methods[-1] != "bag":
            if not np.isfinite(lists.as_numbers(items).values).any():
                raise ConfigError(
                    f"features.columns.{name}: {own.method} needs lists of numbers, and there are none. "
                    "Choose bag, or set the separator."
                )
            form = dataclasses.replace(form, has_numbers=True, length=length * (methods[-1] == "vector"))
            self._add_numbers(name, lists.list_numbers(items, form).numpy())
        self.forms[name] = form
        self.taken.append(name)
        if "bag" in methods and not self._keep(fit_items(name, filled, own, self._options)):
            return
        if is_guess:
            spelling = "" if is_stored else " in brackets" if form.brackets else f" split at {form.separator!r}"
            becomes = " and ".join(map(_BECOMES.__getitem__, methods)) + f" of {form.length:,}" * bool(form.length)
            events.note(f"{name!r} is read as lists{spelling}, and becomes {becomes} (features.columns.{name}).")

    def _add_numbers(self, name: str, values: np.ndarray) -> None:
        """They are prepared just as a stored vector of these `values`, with the shape (rows, size), would be."""
        floats, none = np.ascontiguousarray(values.T), np.empty((0, len(values)), bool)
        rows = Rows(floats, none.astype(np.int64), none, NO_TEXT, none)
        slots = Slots([Feature(name, "float", (len(floats),))])
        summary = TrainingSummary(len(rows), Moments.of(floats), Moments.of(none.astype(np.float64)), {}, {}, [])
        method = self._options.numbers if self._options.numbers in ("z_score", "min_max", "none") else "auto"
        own = ColumnFitter(summary, dataclasses.replace(self._sample, rows=rows, slots=slots), self._options)
        own.fit({name: FeatureOptions(method=method)})
        self._columns.numbers += own.numbers
        self._columns.clipped += own.clipped
        for doubt, names in own.doubts.items():
            self._columns.doubts[doubt] += names


def _suitable(items: tf.RaggedTensor, is_even: bool) -> list[Any]:
    """Integers that come again and again may be codes as well as amounts, and those with leading zeros are codes."""
    values = items.values
    is_number = tf.strings.regex_full_match(values, lists.MISSING_NUMBER_PATTERN) | tf.math.is_finite(lists.as_numbers(items).values)
    if not len(values) or np.mean(is_number) < 0.95 or np.any(tf.strings.regex_full_match(values, r"0\d+")):
        return ["bag"]
    if is_even:
        return ["vector"]
    are_whole = np.all(tf.strings.regex_full_match(values, r"-?\d+"))
    are_codes = are_whole and len(tf.unique(values).y) * _ROWS_FOR_EACH_CODE <= len(values)
    return ["bag", "summary"] if are_codes else ["summary"]
