"""Writes preprocessing.csv and the tables beside it, and a linear model's coefficients.csv."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..formats.matching import foldings_of, loosely_matched_inputs, rows_by_key
from ..formats.network import Tensors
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
    numbered_name,
)
from ..formats.spreadsheet import escape_formula
from ..records.features import Feature
from ..storage import files
from ..tables.csv.literals import TYPED_MISSING
from ..validation.training import training_profiles


def _write(path: str, header: list[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with io.TextIOWrapper(files.writer(path), "utf-8", newline="") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows({key: escape_formula(cell) for key, cell in row.items()} for row in rows)


def _origin(name: str, element: int, features: Mapping[str, Feature]) -> dict[str, Any]:
    """The column that a value came from, even if it was packed into a vector on the way."""
    if (feature := features.get(name)) is None:
        return {"column": name, "element": element}
    if feature.columns:
        return {"column": feature.columns[element], "type": feature.type}
    return {"column": name, "element": element if feature.shape else "", "type": feature.type}


def _number_origin(number: NumericInput, fitted: Preprocessing, features: Mapping[str, Feature]) -> dict[str, Any]:
    """One that comes from a list has a `part`: a summary, or an `item` of a vector."""
    if fitted.is_custom or not (form := fitted.lists.get(number.feature)):
        return _origin(number.feature, number.element, features)
    place = {"part": "item", "element": number.element} if form.length else {"part": LIST_SUMMARIES[number.element]}
    return {"column": number.feature, "type": "list", **place}


def _bag_rows(bag: TokenBag) -> Iterator[dict[str, Any]]:
    yield {"method": "text" if bag.pooling == "text" else "bag", "value": bag.width}
    yield from ({"method": "character", "value": one, "part": folded} for one, folded in bag.characters.items())
    if bag.pooling == "sum":
        yield {"method": "unknown", "row": UNKNOWN_ITEM_ROW}
    yield from (
        {"method": "token", "value": value, "row": row} for row, value in enumerate(bag.values, FIRST_VALUE_ROW)
    )


def _category_rows(category: CategoricalInput) -> Iterator[tuple[str, Any, int]]:
    """The method, value and embedding row of each case. Hashing has one case, with its count and its first row."""
    yield "unknown", "", category.first_row + UNKNOWN_ROW
    yield "missing", "", category.first_row + MISSING_ROW
    first = category.first_row + FIRST_VALUE_ROW
    if category.method in ("hash", "custom"):
        yield category.method, category.size, first
    else:
        values = category.values if category.method == "vocabulary" else [-np.inf, *category.values]
        yield from ((category.method, value, first + at) for at, value in enumerate(values))


def _decision_rows(fitted: Preprocessing) -> Iterator[dict[str, Any]]:
    for label in fitted.labels:
        row, decision = {"input": "decision", "column": label.feature.name}, label.decision
        for index, factor in enumerate(decision.factors if decision else ()):
            yield {**row, "index": index, "method": "factor", "value": factor}
        if decision and not decision.factors:
            yield {**row, "index": decision.positive, "method": "threshold", "value": decision.threshold}


def write_missing(fitted: Preprocessing, path: str) -> None:
    """The cells that meant missing in training. A packed vector's are left to the usual words, as they are many."""
    used, rows = set(fitted.used), []
    read = used | {name for one in fitted.inputs for name in one.columns}
    for column in (column for column in fitted.spellings if column.name in read):
        words = column.missing if column.type == "text" else [word.lower() for word in column.missing]
        words = [word for word in words if column.name in used or word not in TYPED_MISSING]
        values = [*words, *(f"{number:.17g}" for number in column.missing_numbers)]
        rows += [{"column": column.name, "value": value} for value in values if value]
    _write(path, ["column", "value"], rows)


def write_units(fitted: Preprocessing, folder: str) -> None:
    """The unit that training dropped from a column's cells, and the limits of numbers that may be in that unit."""
    ranges = {expected.feature.name: expected.range for expected in training_profiles(fitted)}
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
        _write(os.path.join(folder, "units.csv"), ["column", "unit", "low", "high", "fraction"], rows)


def write_matching(fitted: Preprocessing, folder: str) -> None:
    """The tables by which a category that is spelled nearly like a known value gets that value's row."""
    parts = loosely_matched_inputs(fitted)
    if not parts:
        return
    keys = ({"column": part.feature, "key": key, "row": row} for part in parts for key, row in _key_rows(part))
    _write(os.path.join(folder, "matching.csv"), ["column", "key", "row"], keys)
    foldings = foldings_of(fitted).items()
    changes = ({"character": character, "folded": folded} for character, folded in foldings if folded != character)
    _write(os.path.join(folder, "characters.csv"), ["character", "folded"], changes)


def _key_rows(part: CategoricalInput | TokenBag) -> Iterable[tuple[str | int, int]]:
    """Each key, or for a hashed column its fingerprint, with its row of the embedding."""
    if isinstance(part, TokenBag):
        return rows_by_key(part).items()
    if part.method == "hash":
        rows = [part.first_row + FIRST_VALUE_ROW + bucket for bucket in part.buckets]
        return zip(part.fingerprints, rows, strict=True)
    return [(key, part.first_row + row) for key, row in rows_by_key(part).items()]


def write_preprocessing(fitted: Preprocessing, path: str) -> None:
    features = {} if fitted.is_custom else {feature.name: feature for feature in fitted.inputs}

    def rows() -> Iterator[dict[str, Any]]:
        for name, form in fitted.lists.items():
            spelling = {"method": "brackets" if form.brackets else "split", "value": form.separator}
            yield {"input": "list", "column": name, "element": form.length or "", "type": "list", **spelling}
        for index, number in enumerate(fitted.numbers):
            row = {"input": "numbers", "index": index, **_number_origin(number, fitted, features)}
            keys = () if number.method in ("is_missing", "custom") else ("fill", "mean", "scale", "low", "high")
            yield row | {key: getattr(number, key) for key in ("method", *keys)}
        for index, category in enumerate(fitted.categories):
            origin = {"input": "categories", "index": index, **_origin(category.feature, category.element, features)}
            origin["part"] = category.part
            for method, value, place in _category_rows(category):
                yield {**origin, "method": method, "value": value, "row": place}
        for name, bag in fitted.named_bags.items():
            kind = "list" if bag.feature in fitted.lists else "text"
            yield from ({"input": name, "column": bag.feature, "type": kind, **row} for row in _bag_rows(bag))
        for label in fitted.labels:
            name, own = label.feature.name, {label.feature.name: label.feature}
            for index, value in enumerate(label.classes):
                yield {"input": "label", "index": index, **_origin(name, 0, own), "method": "class", "value": value}
            for index, (mean, scale) in enumerate(zip(label.means, label.scales, strict=True)):
                constants = {
                    "method": "z_score",
                    "mean": mean,
                    "scale": scale,
                    "low": 0 if label.never_negative else "",
                }
                yield {"input": "label", "index": index, **_origin(name, index, own), **constants}
        yield from _decision_rows(fitted)

    header = ["input", "index", "column", "element", "type", "method", "fill", "mean", "scale", "value", "row"]
    _write(path, [*header, "low", "high", "part"], rows())


def write_coefficients(fitted: Preprocessing, tensors: Tensors, path: str) -> None:
    """The linear model in the columns' own units: it gives the label itself, or the classes' logits."""
    rows = (row for at in range(len(fitted.labels)) for row in _coefficients(fitted, at, tensors))
    _write(path, ["output", "column", "element", "term", "value", "coefficient"], rows)


def _coefficients(fitted: Preprocessing, place: int, tensors: Tensors) -> Iterator[dict[str, Any]]:
    label, layer = fitted.labels[place], f"output_{place + 1}" if place else "output"
    features, units = {feature.name: feature for feature in fitted.inputs}, np.array(label.scales or 1.0)
    kernel = tensors[layer, "kernel"].astype(np.float64) * units
    means, scales = np.array([(number.mean, number.scale) for number in fitted.numbers]).reshape(-1, 2).T
    slopes = kernel[: len(means)] / scales[:, None]
    intercept = tensors[layer, "bias"] * units + np.array(label.means or 0.0) - means @ slopes
    terms: list[tuple[dict[str, Any], np.ndarray]] = [({"term": "intercept"}, intercept)]
    for number, slope in zip(fitted.numbers, slopes, strict=True):
        term = number.method if number.method in ("log", "is_missing") else "value"
        origin = _number_origin(number, fitted, features)
        if origin.get("part") in LIST_SUMMARIES:
            origin["element"] = origin["part"]
        terms.append(({**origin, "term": term}, slope))
    for index, category in enumerate(fitted.categories):
        table, origin = tensors["embedding", "embeddings"], _origin(category.feature, 0, features)
        own = kernel[len(means) + index * table.shape[1] :][: table.shape[1]]
        cases = list(_category_rows(category))
        if category.method == "hash":
            cases[-1:] = [("hash", bucket, cases[-1][2] + bucket) for bucket in range(category.size)]
        for method, value, row in cases:
            kind = category.part if category.part and method == "vocabulary" else method
            terms.append(({**origin, "term": kind, "value": value}, table[row] @ own))
    for index, bag in enumerate(fitted.bags):
        table = tensors[numbered_name("token_embedding", index), "embeddings"]
        weights = tensors[numbered_name("token_weights", index), "embeddings"]
        effects = table @ kernel[len(means) + (len(fitted.categories) + index) * table.shape[1] :][: table.shape[1]]
        for case in (case for case in _bag_rows(bag) if "row" in case):
            described = {"column": bag.feature, "term": case["method"], "value": case.get("value")}
            terms.append((described, effects[case["row"]] * weights[case["row"]]))
    for at, output in enumerate(_output_names(label, bool(fitted.further_labels))):
        for described, values in terms:
            cells = {key: cell for key, cell in described.items() if key not in ("type", "part")}
            yield {"output": output, **cells, "coefficient": float(values[at])}


def _output_names(label: FittedLabel, is_among_several: bool) -> Sequence[Any]:
    name = label.feature.name
    if label.classes:
        return ([f"{name}={one}" for one in label.class_names] if is_among_several else label.classes)[-label.outputs :]
    return label.feature.columns or [name + (f"[{at}]" if label.feature.shape else "") for at in range(label.outputs)]
