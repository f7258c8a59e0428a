"""Writes preprocessing.csv, and a linear model's coefficients.csv."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..formats.network import Tensors
from ..formats.preprocessing import FIRST_VALUE, MISSING, UNKNOWN, Category, Label, Preprocessing
from ..formats.spreadsheet import escaped
from ..records.features import Feature
from ..system import files


def _write(path: str, header: list[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with io.TextIOWrapper(files.writer(path), "utf-8", newline="") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows({key: escaped(cell) for key, cell in row.items()} for row in rows)


def _origin(name: str, element: int, features: Mapping[str, Feature]) -> dict[str, Any]:
    """The column that a value came from, even if it was packed into a vector on the way."""
    if (feature := features.get(name)) is None:
        return {"column": name, "element": element}
    if feature.columns:
        return {"column": feature.columns[element], "type": feature.type}
    return {"column": name, "element": element if feature.shape else "", "type": feature.type}


def _category_rows(category: Category) -> Iterator[tuple[str, Any, int]]:
    """The method, value and embedding row of each case. Hashing has one case, with its count and its first row."""
    yield "unknown", "", category.first_row + UNKNOWN
    yield "missing", "", category.first_row + MISSING
    first = category.first_row + FIRST_VALUE
    if category.method in ("hash", "custom"):
        yield category.method, category.size, first
    else:
        values = category.values if category.method == "vocabulary" else [-np.inf, *category.values]
        yield from ((category.method, value, first + at) for at, value in enumerate(values))


def write_preprocessing(fitted: Preprocessing, path: str) -> None:
    features = {} if fitted.is_custom else {feature.name: feature for feature in fitted.inputs}

    def rows() -> Iterator[dict[str, Any]]:
        for index, number in enumerate(fitted.numbers):
            row = {"input": "numbers", "index": index, **_origin(number.feature, number.element, features)}
            keys = () if number.method in ("is_missing", "custom") else ("fill", "mean", "scale", "low", "high")
            yield row | {key: getattr(number, key) for key in ("method", *keys)}
        for index, category in enumerate(fitted.categories):
            origin = {"input": "categories", "index": index, **_origin(category.feature, category.element, features)}
            origin["part"] = category.part
            for method, value, place in _category_rows(category):
                yield {**origin, "method": method, "value": value, "row": place}
        for label in fitted.labels:
            name, own = label.feature.name, {label.feature.name: label.feature}
            for index, value in enumerate(label.classes):
                yield {"input": "label", "index": index, **_origin(name, 0, own), "method": "class", "value": value}
            for index, (mean, scale) in enumerate(zip(label.means, label.scales, strict=True)):
                constants = {"method": "z_score", "mean": mean, "scale": scale}
                yield {"input": "label", "index": index, **_origin(name, index, own), **constants}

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
        terms.append(({**_origin(number.feature, number.element, features), "term": term}, slope))
    for index, category in enumerate(fitted.categories):
        table, origin = tensors["embedding", "embeddings"], _origin(category.feature, 0, features)
        own = kernel[len(means) + index * table.shape[1] :][: table.shape[1]]
        cases = list(_category_rows(category))
        if category.method == "hash":
            cases[-1:] = [("hash", bucket, cases[-1][2] + bucket) for bucket in range(category.size)]
        for method, value, row in cases:
            kind = category.part if category.part and method == "vocabulary" else method
            terms.append(({**origin, "term": kind, "value": value}, table[row] @ own))
    for at, output in enumerate(_output_names(label, bool(fitted.further_labels))):
        for described, values in terms:
            cells = {key: cell for key, cell in described.items() if key != "type"}
            yield {"output": output, **cells, "coefficient": float(values[at])}


def _output_names(label: Label, is_among_several: bool) -> Sequence[Any]:
    name = label.feature.name
    if label.classes:
        return ([f"{name}={one}" for one in label.class_names] if is_among_several else label.classes)[-label.outputs :]
    return label.feature.columns or [name + (f"[{at}]" if label.feature.shape else "") for at in range(label.outputs)]
