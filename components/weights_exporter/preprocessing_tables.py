"""Writes preprocessing.csv and the tables beside it: missing.csv, units.csv, matching.csv and characters.csv."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..formats.matching import foldings_of, loosely_matched_inputs, rows_by_key
from ..formats.preprocessing import (
    FIRST_VALUE_ROW,
    LIST_SUMMARIES,
    MISSING_ROW,
    UNKNOWN_ITEM_ROW,
    UNKNOWN_ROW,
    CategoricalInput,
    FittedLabel,
    NumericInput,
    Preprocessing,
    TokenBag,
)
from ..formats.spreadsheet import escape_formula
from ..records.features import Feature
from ..storage import files
from ..tables.csv.literals import TYPED_MISSING
from ..validation.training import training_profiles

Row = dict[str, Any]  # Of a table, by column. A column that it lacks stays empty.

_PREPROCESSING_HEADER = [
    *("input", "index", "column", "element", "type", "method"),
    *("fill", "mean", "scale", "value", "row", "low", "high", "part"),
]


class CategoryCase(NamedTuple):
    """One way in which a categorical input is given a row of the embedding."""

    method: str
    value: Any  # A known value, or a bucket's lower bound. For hashing, the count of buckets.
    row: int  # For hashing, that of the first bucket.


def write_table(path: str, header: list[str], rows: Iterable[Row]) -> None:
    """Writes a CSV file in which no cell is a formula to a spreadsheet."""
    with io.TextIOWrapper(files.writer(path), "utf-8", newline="") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows({key: escape_formula(cell) for key, cell in row.items()} for row in rows)


def source_cells(name: str, element: int, features: Mapping[str, Feature]) -> Row:
    """The cells that say which column a feature's element came from, even if it was packed into a vector on the way."""
    feature = features.get(name)
    if feature is None:  # A user's own preprocessing_fn made it.
        return {"column": name, "element": element}
    if feature.columns:
        return {"column": feature.columns[element], "type": feature.type}
    if feature.shape:
        return {"column": name, "element": element, "type": feature.type}
    return {"column": name, "type": feature.type}


def number_source_cells(number: NumericInput, fitted: Preprocessing, features: Mapping[str, Feature]) -> Row:
    """Like `source_cells`. A number that comes from a list has a `part`: a summary, or an `item` of a vector."""
    if fitted.is_custom or number.feature not in fitted.lists:
        return source_cells(number.feature, number.element, features)
    if fitted.lists[number.feature].length:
        return {"column": number.feature, "type": "list", "part": "item", "element": number.element}
    return {"column": number.feature, "type": "list", "part": LIST_SUMMARIES[number.element]}


def category_cases(category: CategoricalInput) -> Iterator[CategoryCase]:
    """The cases of an unknown and a missing value, then one for each known value or bucket, or one for hashing."""
    yield CategoryCase("unknown", "", category.first_row + UNKNOWN_ROW)
    yield CategoryCase("missing", "", category.first_row + MISSING_ROW)
    first_row = category.first_row + FIRST_VALUE_ROW
    if category.method in ("hash", "custom"):
        yield CategoryCase(category.method, category.size, first_row)
        return
    values = category.values
    if category.method != "vocabulary":
        values = [-np.inf, *values]  # The first bucket has no lower bound.
    for row, value in enumerate(values, first_row):
        yield CategoryCase(category.method, value, row)


def bag_cases(bag: TokenBag) -> Iterator[Row]:
    """The bag's width, how it folds characters, and the embedding row of each token."""
    method = "bag"
    if bag.pooling == "text":
        method = "text"
    yield {"method": method, "value": bag.width}
    for character, folded in bag.characters.items():
        yield {"method": "character", "value": character, "part": folded}
    if bag.pooling == "sum":
        yield {"method": "unknown", "row": UNKNOWN_ITEM_ROW}
    for row, token in enumerate(bag.values, FIRST_VALUE_ROW):
        yield {"method": "token", "value": token, "row": row}


def write_preprocessing(fitted: Preprocessing, path: str) -> None:
    """Writes preprocessing.csv: how each input is made from a column, and how the outputs become predictions."""
    rows = itertools.chain(
        _input_rows(fitted),
        *(_label_rows(label) for label in fitted.labels),
        *(_decision_rows(label) for label in fitted.labels),
    )
    write_table(path, _PREPROCESSING_HEADER, rows)


def _input_rows(fitted: Preprocessing) -> Iterator[Row]:
    features = {}
    if not fitted.is_custom:
        features = {feature.name: feature for feature in fitted.inputs}

    for name, list_format in fitted.lists.items():
        method = "brackets" if list_format.brackets else "split"
        row: Row = {"input": "list", "column": name, "element": list_format.length or "", "type": "list"}
        yield row | {"method": method, "value": list_format.separator}

    for index, number in enumerate(fitted.numbers):
        row = {"input": "numbers", "index": index, "method": number.method}
        row |= number_source_cells(number, fitted, features)
        if number.method not in ("is_missing", "custom"):
            row |= {key: getattr(number, key) for key in ("fill", "mean", "scale", "low", "high")}
        yield row

    for index, category in enumerate(fitted.categories):
        row = {"input": "categories", "index": index, "part": category.part}
        row |= source_cells(category.feature, category.element, features)
        for case in category_cases(category):
            yield row | case._asdict()

    for name, bag in fitted.named_bags.items():
        row = {"input": name, "column": bag.feature, "type": "text"}
        if bag.feature in fitted.lists:
            row["type"] = "list"
        for cells in bag_cases(bag):
            yield row | cells


def _label_rows(label: FittedLabel) -> Iterator[Row]:
    name = label.feature.name
    features = {name: label.feature}
    for index, value in enumerate(label.classes):
        yield {"input": "label", "index": index, "method": "class", "value": value} | source_cells(name, 0, features)
    for index, (mean, scale) in enumerate(zip(label.means, label.scales, strict=True)):
        row: Row = {"input": "label", "index": index, "method": "z_score", "mean": mean, "scale": scale}
        if label.never_negative:
            row["low"] = 0
        row |= source_cells(name, index, features)
        yield row
        for position, level in enumerate(label.quantiles, label.outputs):
            yield row | {"input": "quantile", "index": position, "value": level}


def _decision_rows(label: FittedLabel) -> Iterator[Row]:
    decision = label.decision
    if not decision:
        return
    row: Row = {"input": "decision", "column": label.feature.name}
    for index, factor in enumerate(decision.factors):
        yield row | {"index": index, "method": "factor", "value": factor}
    if not decision.factors:
        yield row | {"index": decision.positive, "method": "threshold", "value": decision.threshold}


def write_missing(fitted: Preprocessing, path: str) -> None:
    """Writes missing.csv: by column, the cells that meant missing in training."""
    used = set(fitted.used)
    packed = {name for feature in fitted.inputs for name in feature.columns}
    rows = []
    for column in fitted.spellings:
        if column.name not in used and column.name not in packed:
            continue
        words = list(column.missing)
        if column.type != "text":
            words = [word.lower() for word in words]
        if column.name not in used:  # A vector's columns are many, and the programs know the usual words anyway.
            words = [word for word in words if word not in TYPED_MISSING]
        numbers = [f"{number:.17g}" for number in column.missing_numbers]
        rows += [{"column": column.name, "value": value} for value in words + numbers if value]
    write_table(path, ["column", "value"], rows)


def write_units(fitted: Preprocessing, folder: str) -> None:
    """Writes units.csv if training dropped a unit from any column: the unit, and the limits of numbers that have it."""
    ranges = {profile.feature.name: profile.range for profile in training_profiles(fitted)}
    rows = []
    for column in fitted.spellings:
        limits = ranges.get(column.name)
        is_plain = column.form in ("", "unit") and column.decimal != ","
        if not (column.unit and is_plain and limits):
            continue
        row = {"column": column.name, "unit": column.unit, "fraction": 0.0}
        if column.unit == "%":
            row["fraction"] = limits.largest_fraction
        rows.append(row | {"low": float(limits.near.min()), "high": float(limits.near.max())})
    if rows:
        write_table(os.path.join(folder, "units.csv"), ["column", "unit", "low", "high", "fraction"], rows)


def write_matching(fitted: Preprocessing, folder: str) -> None:
    """Writes matching.csv and characters.csv, by which text that is nearly a known value gets that value's row."""
    inputs = loosely_matched_inputs(fitted)
    if not inputs:
        return
    keys = ({"column": part.feature, "key": key, "row": row} for part in inputs for key, row in _key_rows(part))
    write_table(os.path.join(folder, "matching.csv"), ["column", "key", "row"], keys)
    foldings = foldings_of(fitted).items()
    changes = ({"character": character, "folded": folded} for character, folded in foldings if folded != character)
    write_table(os.path.join(folder, "characters.csv"), ["character", "folded"], changes)


def _key_rows(part: CategoricalInput | TokenBag) -> Iterable[tuple[str | int, int]]:
    """Each key, or for a hashed column its fingerprint, with its row of the embedding."""
    if isinstance(part, TokenBag):
        return rows_by_key(part).items()
    if part.method == "hash":
        rows = [part.first_row + FIRST_VALUE_ROW + bucket for bucket in part.buckets]
        return zip(part.fingerprints, rows, strict=True)
    return [(key, part.first_row + row) for key, row in rows_by_key(part).items()]
