"""Predicts from the CSV files in this folder, with NumPy alone.

    python predict.py IN.csv OUT.csv

IN.csv is a plain CSV: UTF-8, commas, a header, decimal points and ISO 8601 dates. In Python, `predict` takes its path,
or a list of dicts. Rowmill wrote this file, which is the same for every model.
"""

from __future__ import annotations

import csv
import hashlib
import io
import json
import math
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
VERSION = 5  # Of the newest weights that this program reads.
FINGERPRINTS = 2**40  # matching.csv has a hashed column's keys as their hashes modulo this.
UNKNOWN_ITEM_ROW = 1  # Of a bag's embedding. Row 0 is padding.
MAX_TEXT_BYTES = 10_000  # The model reads no more of a text.
MAX_SHARE_OUTSIDE = 0.05  # With more values outside training's range, a column that lacks its unit is refused.
BATCH_ROWS = 256
CONVOLUTION_BATCH_ROWS = 8  # Their windows take much memory.
SPACES = " \t\n\r\v\f"
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
MOMENT = re.compile(r"(?:(\d{4})-(\d\d)-(\d\d)[T ]?)?(?:(\d\d?):(\d\d)(?::(\d\d)[.\d]*)?)? ?(?:Z|([-+]\d\d):?(\d\d)?)?")
WORDS = {"true": 1, "false": 0, "inf": math.inf, "-inf": -math.inf} | dict.fromkeys(("", "na", "nan", "null"), math.nan)
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
Step = dict[str, str]  # A row of preprocessing.csv.
Rows = list[dict[str, Any]]  # The rows to predict, each with its cells by column.


def read_table(path: Path | str) -> list[dict[str, str]]:
    """The rows of a CSV file, each with its cells by column."""
    csv.field_size_limit(1 << 24)
    with open(path, newline="", encoding="utf-8-sig") as file:
        try:
            lines = [row for row in csv.reader(file, strict=True) if row]
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8. Save it as CSV in UTF-8") from None
        except csv.Error as error:
            raise ValueError(f"{error}. Close each quote, and double those inside a quoted cell") from None
    if not lines:
        return []
    header = [name.strip(SPACES) for name in lines[0]]
    for number, row in enumerate(lines[1:], 1):
        if len(row) != len(header):
            raise ValueError(
                f"row {number} has {len(row)} cells, and the header {len(header)}. Quote cells with commas"
            )
    return [dict(zip(header, row)) for row in lines[1:]]


def read_steps(path: Path) -> list[Step]:
    """One of the tables beside the weights, without the quotes that guard its cells. A model may not need it."""
    if not path.exists():
        return []
    return [{key: cell.removeprefix("'") for key, cell in row.items()} for row in read_table(path)]


def group_by(steps: list[Step], column: str) -> dict[str, list[Step]]:
    """The steps with each value of `column`, in their order."""
    groups: dict[str, list[Step]] = {}
    for step in steps:
        groups.setdefault(step[column], []).append(step)
    return groups


class InputEncoder:
    """Turns raw rows into the network's inputs, as preprocessing.csv says."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder = folder
        self.steps = group_by(read_steps(folder / "preprocessing.csv"), "input")
        self.lists = {step["column"]: step for step in self.steps.get("list", [])}
        self.sizes = {feature["name"]: math.prod(feature["shape"]) for feature in manifest["preprocessing"]["inputs"]}
        self.missing = {(row["column"], row["value"]) for row in read_steps(folder / "missing.csv")}
        self.units = {row["column"]: row for row in read_steps(folder / "units.csv")}
        self.foldings = {ord(row["character"]): row["folded"] for row in read_steps(folder / "characters.csv")}
        self.matches = {(row["column"], row["key"]): int(row["row"]) for row in read_steps(folder / "matching.csv")}

    def encode(self, rows: Rows) -> dict[str, np.ndarray]:
        """The network's inputs by name, each with a row for each of `rows`."""
        numbers = [self.encode_number(rows, step) for step in self.steps.get("numbers", [])]
        steps_by_category = group_by(self.steps.get("categories", []), "index")
        categories = [self.encode_category(rows, steps) for steps in steps_by_category.values()]
        inputs = {"numbers": np.array(numbers, np.float32).T, "categories": np.array(categories).T}
        for name, steps in self.steps.items():
            if name.startswith("tokens"):
                inputs[name] = self.encode_tokens(rows, steps)
        return inputs

    def read_cells(self, rows: Rows, step: Step, parse: Callable[[Any], Any]) -> Iterator[Any]:
        """What `parse` makes of each row's cell in the step's column. It is given a missing cell as empty text."""
        name = step["column"]
        is_element = bool(step["element"]) and name not in self.lists
        key = name
        if is_element and not any(name in row for row in rows):  # A vector may come as a column for each element.
            key = f"{name}[{step['element']}]"
        if not any(key in row for row in rows):
            advice = "Add it, empty if it is unknown. A file's first line must be its header, with commas"
            raise ValueError(f"there is no column {key!r}. {advice}")
        for number, row in enumerate(rows, 1):
            cell = row.get(key)
            if is_element and key == name and cell is not None:
                if isinstance(cell, str) or np.ndim(cell) == 0 or np.size(cell) != self.sizes[name]:
                    raise ValueError(f"row {number}: give {name!r} as a list of {self.sizes[name]}, or as {name}[0], …")
                cell = np.ravel(np.array(cell, object))[int(step["element"])]
            if isinstance(cell, str):
                cell = cell.strip(SPACES)
            if self.is_missing(cell, step):
                cell = ""
            try:
                yield parse(cell)
            except (ValueError, OverflowError, TypeError):
                raise ValueError(f"row {number}, column {key!r}: {cell!r} is no plain {step['type']}") from None

    def is_missing(self, cell: Any, step: Step) -> bool:
        """Whether it is None, NaN, or text that meant missing in training."""
        if not isinstance(cell, str):
            return cell is None or (isinstance(cell, float) and math.isnan(cell))
        if step["type"] != "text":
            cell = cell.lower()
        return (step["column"], cell) in self.missing

    def parse_value(self, cell: Any, step: Step) -> Any:
        """A number, or NaN if it is missing. A date is its UTC seconds, or one `part` of it."""
        name = step["column"]
        if step["type"] == "list":
            return summarize_list(split_list(cell, self.lists[name]), step, self.lists[name]["element"])
        value = cell
        if isinstance(cell, str) and cell and step["type"] in ("date", "time"):
            value = parse_seconds(cell, step["type"])
        elif isinstance(cell, str):
            value = parse_number(cell, self.units.get(name, {}).get("unit", ""))
        if value != value or (name, f"{float(value):.17g}") in self.missing:
            return math.nan
        if step["part"]:
            return calendar_part(value, step["part"])
        if step["type"] == "float":
            return float(np.float32(value))  # Training saw it as a float32.
        return value

    def encode_number(self, rows: Rows, step: Step) -> np.ndarray:
        """One numeric input for each row: filled, scaled and clipped, or a flag for a missing cell."""
        values = np.array(list(self.read_cells(rows, step, lambda cell: self.parse_value(cell, step))), float)
        is_present = np.isfinite(values)
        self.check_unit(rows, step, values[is_present])
        if step["method"] == "is_missing":
            return ~is_present
        is_exposure = is_present & (values >= 0)
        if step["method"] == "offset" and not is_exposure.all():
            raise ValueError(
                f"row {is_exposure.argmin() + 1}, column {step['column']!r}: the exposure must be 0 or more"
            )
        values = np.where(is_present, values, float(step["fill"]))
        if step["method"] == "log":
            values = np.sign(values) * np.log1p(np.abs(values))
        values = (values - float(step["mean"])) / float(step["scale"])
        return values.clip(float(step["low"] or "-inf"), float(step["high"] or "inf"))

    def check_unit(self, rows: Rows, step: Step, values: np.ndarray) -> None:
        """Refuses a column that has lost its unit, if its values also leave training's range, as 0.18 does for 18%."""
        name = step["column"]
        if name not in self.units or not len(values):
            return
        limits = self.units[name]
        unit = limits["unit"]
        if any(unit in str(row.get(name)) for row in rows):
            return
        is_outside = (values < float(limits["low"])) | (values > float(limits["high"]))
        are_fractions = 0 < np.abs(values).max() <= float(limits["fraction"])
        if is_outside.mean() > MAX_SHARE_OUTSIDE or are_fractions:
            example = values[is_outside.argmax()]
            problem = f"{name!r} was in {unit} in training, and its numbers, like {example:g}, are not like those"
            raise ValueError(f"{problem}. Write them in {unit}, with that unit")

    def loose_key(self, text: str) -> str:
        """What is left of a text without letter case, Unicode form, leading zeros and a final `.0`."""
        key = text.translate(self.foldings).strip(SPACES)
        key = re.sub(r"^(-?)0+([0-9])", r"\1\2", key)
        return re.sub(r"([0-9])\.0+$", r"\1", key)

    def near_match(self, step: Step, text: str, unknown_row: int) -> int:
        """The embedding row of the one known value that is written nearly like `text`, or else `unknown_row`."""
        return self.matches.get((step["column"], self.loose_key(text)), unknown_row)

    def hashed_rows(self, step: Step, texts: set[str]) -> dict[str, int]:
        """Each text's embedding row: that of the known value that is written nearly like it, or that of its hash."""
        fingerprint = runpy.run_path(str(self.folder / "fingerprint.py"))["fingerprint"]
        embedding_rows = {}
        for text in texts:
            hashed_row = int(step["row"]) + fingerprint(text.encode()) % int(step["value"])
            key = fingerprint(self.loose_key(text).encode() or b" ") % FINGERPRINTS
            embedding_rows[text] = self.matches.get((step["column"], str(key)), hashed_row)
        return embedding_rows

    def encode_category(self, rows: Rows, steps: list[Step]) -> list[int]:
        """Each row's embedding row. `steps` are for an unknown value, a missing one, and each known value or bucket."""
        unknown, missing, *cases = steps
        unknown_row = int(unknown["row"])
        first_row = int(cases[0]["row"])
        known: list[Any] = [case["value"] for case in cases]
        if unknown["type"] == "text":
            values = list(self.read_cells(rows, unknown, lambda cell: str(cell) or None))
        else:
            numbers = self.read_cells(rows, unknown, lambda cell: self.parse_value(cell, unknown))
            values = [number if math.isfinite(number) else None for number in numbers]
            known = [parse_known_value(value) for value in known]
        present = set(values) - {None}

        if cases[0]["method"] == "hash":
            embedding_rows = self.hashed_rows(cases[0], {text for text in present if text})
        elif cases[0]["method"] == "buckets":
            embedding_rows = {value: first_row + bucket_of(value, known) for value in present}
        else:
            embedding_rows = {value: row for row, value in enumerate(known, first_row)}
            for value in present:
                if isinstance(value, str) and value not in embedding_rows:
                    embedding_rows[value] = self.near_match(unknown, value, unknown_row)
        rows_by_value: dict[Any, int] = {None: int(missing["row"]), **embedding_rows}
        return [rows_by_value.get(value, unknown_row) for value in values]

    def encode_tokens(self, rows: Rows, steps: list[Step]) -> np.ndarray:
        """For each row, the embedding rows of its items or of its text's tokens, padded with 0 to the bag's width."""
        bag = steps[0]
        width = int(bag["value"])
        known = {step["value"]: int(step["row"]) for step in steps if step["method"] == "token"}
        foldings = {step["value"]: step["part"] for step in steps if step["method"] == "character"}

        def read_items(cell: Any) -> list[str]:
            if bag["column"] in self.lists:
                return split_list(cell, self.lists[bag["column"]])
            return [cell]

        matrix = np.zeros((len(rows), width), int)
        for index, items in enumerate(self.read_cells(rows, bag, read_items)):
            if bag["method"] == "bag":
                tokens = [known.get(item) or self.near_match(bag, item, UNKNOWN_ITEM_ROW) for item in items if item]
            else:
                tokens = text_tokens(" ".join(items), known, foldings)
            matrix[index, : len(tokens)] = tokens[:width]
        return matrix


def text_tokens(text: str, known: dict[str, int], foldings: dict[str, str]) -> list[int]:
    """The distinct embedding rows of a text's words, its word pairs, and its unknown words' character trigrams.

    `foldings` maps each word character to its normal form, and any other character separates words. `known` has each
    token's row. Other tokens are dropped.
    """
    text = text.encode()[:MAX_TEXT_BYTES].decode(errors="replace")
    folded = "".join(foldings.get(character, " ") for character in text)
    words = [word for word in folded.split(" ") if word]
    tokens = words + [f"{first} {second}" for first, second in zip(words, words[1:])]
    for word in words:
        if word not in known:
            marked = f"<{word}>"
            tokens += ["#" + marked[start : start + 3] for start in range(len(word))]
    return list(dict.fromkeys(known[token] for token in tokens if token in known))


def parse_known_value(text: str) -> float:
    """A number in preprocessing.csv. An integer stays one."""
    if text.lstrip("-").isdigit():
        return int(text)
    return float(text)


def bucket_of(value: float, lower_bounds: list[float]) -> int:
    """The index of the bucket that holds `value`, once that is rounded as the bounds were."""
    if isinstance(lower_bounds[-1], int):
        value = round(value)
    else:
        value = float(np.float32(value))
    return sum(bound <= value for bound in lower_bounds[1:])


def parse_number(text: str, unit: str) -> float:
    """A number, without its `unit`. An integer stays one, as a code may be too long for a float."""
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    text = text.replace(unit, "", 1).strip(SPACES)
    if re.fullmatch(r"-?[0-9]+(\.0+)?", text):
        return int(text.partition(".")[0])
    return float(text)


def parse_seconds(text: str, kind: str) -> int:
    """The UTC seconds of a `date` since 1970, or of a `time` since midnight. Raises `ValueError` unless it is one."""
    match = MOMENT.fullmatch(text)
    if not match:
        raise ValueError(text)
    has_date = bool(match[1])
    year, month, day, hour, minute, second, zone_hours, zone_minutes = (int(part or 0) for part in match.groups())
    clock = hour * 3600 + minute * 60 + second
    is_valid_clock = minute <= 59 and second <= 60 and clock <= 86400
    is_valid_zone = abs(zone_hours) <= 14 and zone_minutes <= 59
    if has_date != (kind == "date") or not is_valid_clock or not is_valid_zone:
        raise ValueError(text)
    days = 0
    if has_date:
        days = (datetime(year, month, day, tzinfo=timezone.utc) - EPOCH).days
    if match[7] and match[7].startswith("-"):  # The zone's sign is that of its minutes too.
        zone_minutes = -zone_minutes
    return days * 86400 + clock - zone_hours * 3600 - zone_minutes * 60


def calendar_part(seconds: float, part: str) -> int:
    """A moment's weekday from Monday as 0, its week of the year from 0, or a part such as its month or hour."""
    moment = EPOCH + timedelta(seconds=seconds)
    if part == "weekday":
        return moment.weekday()
    if part == "week":
        return (moment.timetuple().tm_yday - 1) // 7
    return getattr(moment, part)


def split_list(cell: Any, step: Step) -> list[str]:
    """The items of a list, or of text that holds one in the way that `step` says. A missing item is empty."""
    if not isinstance(cell, str):
        return ["" if item is None else str(item).strip(SPACES) for item in cell]
    separator = step["value"].strip()  # It is empty if white space separates the items.
    if step["method"] == "split":
        return [item.strip(SPACES) for item in cell.split(separator or None)]
    stops = r"\[\]{}()" + (re.escape(separator) or r"\s")
    double_quoted = r'"(?:[^"\\]|\\.)*"'
    single_quoted = r"'(?:[^'\\]|\\.)*'"
    bare = rf"[^\s:{stops}][^{stops}]*"
    items = re.findall(f"{double_quoted}|{single_quoted}|{bare}", cell, re.ASCII | re.DOTALL)
    return [unquote(item) for item in items]


def unquote(item: str) -> str:
    """An item of a list in brackets, without its quotes and escapes. A bare null is empty."""
    is_quoted = len(item) > 1 and item[0] in "\"'" and item[-1] == item[0]
    if is_quoted:
        # To make it JSON: drop the backslash of an escape that JSON lacks, keep the others, and escape a bare quote.
        escapes = r'(?s)\\([^"\\bfnrtu])|(\\.)|(")'
        as_json = re.sub(escapes, lambda match: match[1] or match[2] or '\\"', item[1:-1])
        return json.loads(f'"{as_json}"', strict=False).strip(SPACES)
    item = item.strip(SPACES)
    if item in ("null", "NULL", "None"):
        return ""
    return item


def summarize_list(items: list[str], step: Step, length: str) -> float:
    """The step's `part` of a list of numbers: a summary, or an item if the list has the `length` of a vector."""
    numbers = [item if NUMBER.fullmatch(item) else "nan" for item in items]
    values = np.array(numbers, float).astype(np.float32).astype(float)
    part = step["part"]
    if part == "item":
        if len(values) != int(length):
            return math.nan
        return values[int(step["element"])]
    values = values[np.isfinite(values)]
    if not len(values) and part not in ("count", "sum"):
        return math.nan
    return LIST_SUMMARIES[part](values)


LIST_SUMMARIES: dict[str, Callable[[Any], Any]] = {
    "count": len,
    "sum": np.sum,
    "mean": np.mean,
    "sd": np.std,
    "min": np.min,
    "max": np.max,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}


def sigmoid(x: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that does not overflow."""
    return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "linear": lambda x: x,
    "relu": lambda x: x.clip(0),
    "relu6": lambda x: x.clip(0, 6),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "elu": lambda x: x.clip(0) + np.expm1(x.clip(max=0)),
    "selu": lambda x: 1.05070098 * (x.clip(0) + 1.67326324 * np.expm1(x.clip(max=0))),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "tanh": np.tanh,
    "exponential": np.exp,
    "sigmoid": sigmoid,
    "softmax": lambda x: np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True)),
}


def windows(x: np.ndarray, layer: dict[str, Any], size: Any, fill: float) -> np.ndarray:
    """What each output of a convolution or a pooling sees: (rows, height, width, channels, *size)."""
    strides = layer["strides"]
    dilations = layer.get("dilation_rate", (1, 1))
    extents = []
    paddings = []
    for axis in (0, 1):
        extent = (size[axis] - 1) * dilations[axis] + 1
        lacking = max((layer["shape"][axis] - 1) * strides[axis] + extent - x.shape[1 + axis], 0)
        extents.append(extent)
        paddings.append((lacking // 2, lacking - lacking // 2))
    x = np.pad(x, [(0, 0), *paddings, (0, 0)], constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(x, extents, (1, 2))  # type: ignore[call-overload]
    return views[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]


def batch_normalize(x: np.ndarray, layer: dict[str, Any], weights: dict[str, np.ndarray]) -> np.ndarray:
    """Keras's BatchNormalization, as it is outside training."""
    z_scores = (x - weights["moving_mean"]) / np.sqrt(weights["moving_variance"] + layer["epsilon"])
    return weights.get("beta", 0) + z_scores * weights.get("gamma", 1)


def full_shape(layer: dict[str, Any], rows: int) -> list[int]:
    """The shape of a layer's output. The rows' axis is the first, unless a null stands for it."""
    if None not in layer["shape"]:
        return [rows, *layer["shape"]]
    return [size or rows for size in layer["shape"]]


def apply_layer(layer: dict[str, Any], inputs: list[np.ndarray], weights: dict[str, Any], rows: int) -> np.ndarray:
    """The output of one layer of manifest.json: its own operation, then its shape, its bias and its activation."""
    x = inputs[0]
    other = weights.get("constant", inputs[-1])
    kernel = weights.get("kernel", np.empty(0))
    operations: dict[str, Callable[[], Any]] = {
        "Dense": lambda: x @ kernel,
        "EinsumDense": lambda: np.einsum(layer["equation"], x, kernel, optimize=True),
        "Embedding": lambda: weights["embeddings"][x.astype(int)],
        "Conv2D": lambda: np.tensordot(windows(x, layer, kernel.shape[:2], 0), kernel, ((4, 5, 3), (0, 1, 2))),
        "MaxPooling2D": lambda: windows(x, layer, layer["pool_size"], -np.inf).max((4, 5)),
        "AveragePooling2D": lambda: np.nanmean(windows(x, layer, layer["pool_size"], np.nan), (4, 5)),
        "GlobalAveragePooling1D": lambda: x.mean(1),
        "GlobalAveragePooling2D": lambda: x.mean((1, 2)),
        "GlobalMaxPooling2D": lambda: x.max((1, 2)),
        "BatchNormalization": lambda: batch_normalize(x, layer, weights),
        "UnitNormalization": lambda: x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12),
        "Dot": lambda: np.einsum("bki,bkj->bij", *inputs),
        "Add": lambda: sum(inputs) + weights.get("constant", 0),
        "Subtract": lambda: x - other,
        "Multiply": lambda: x * other,
        "Greater": lambda: x > other,
        "Square": lambda: x * x,
        "Clip": lambda: x.clip(layer["x_min"], layer["x_max"]),
        "Sum": lambda: x.sum(tuple(np.ravel(layer["axis"]))),
        "Sort": lambda: np.sort(x),
        "Take": lambda: x.take(other.astype(int), layer["axis"]),
        "Transpose": lambda: x.transpose(layer["axes"]),
        "Concatenate": lambda: np.concatenate(inputs, -1),
        "RepeatVector": lambda: np.repeat(x[:, None], layer["shape"][0], 1),
        "Permute": lambda: x.transpose(0, *layer["dims"]),
        "Rescaling": lambda: x * layer["scale"] + layer["offset"],
        "Log": lambda: np.log(x),
        "ReLU": lambda: x.clip(0),
        "Softmax": lambda: ACTIVATIONS["softmax"](x),
    }
    if layer["type"] in ("Activation", "Dropout", "SpatialDropout2D", "Flatten", "Reshape", "Identity", "Cast"):
        output = x
    else:
        output = operations[layer["type"]]()
    output = output.reshape(full_shape(layer, rows)) + weights.get("bias", 0)
    return ACTIVATIONS[layer.get("activation", "linear")](output)


def read_weights(folder: Path, layer: dict[str, Any]) -> dict[str, np.ndarray]:
    """One layer's weights by name. They are stored as float32, and computed with as float64."""
    weights = {}
    for weight in layer["weights"]:
        values = np.loadtxt(folder / weight["file"], np.float32, delimiter=",")
        weights[weight["name"]] = values.astype(float).reshape(weight["shape"])
    return weights


def run_network(folder: Path, manifest: dict[str, Any], inputs: dict[str, np.ndarray], row_count: int) -> np.ndarray:
    """The network's outputs, with a row for each row of the `inputs` and the labels side by side."""
    layers = [layer for layer in manifest["layers"] if layer["inputs"]]
    weights = {layer["name"]: read_weights(folder, layer) for layer in layers}
    batch_rows = BATCH_ROWS
    if any(layer["type"] == "Conv2D" for layer in layers):
        batch_rows = CONVOLUTION_BATCH_ROWS
    batches = []
    for start in range(0, row_count, batch_rows):
        values = {name: matrix[start : start + batch_rows].astype(float) for name, matrix in inputs.items()}
        rows = min(batch_rows, row_count - start)
        for layer in layers:
            layer_inputs = [values[name] for name in layer["inputs"]]
            values[layer["name"]] = apply_layer(layer, layer_inputs, weights[layer["name"]], rows)
        batches.append(values[manifest["outputs"][0]])
    return np.concatenate(batches)


def in_label_units(z_scores: np.ndarray, step: Step) -> np.ndarray:
    """One output as the label's values. The step's `low` is 0 for a label that is never negative."""
    return np.maximum(z_scores * float(step["scale"]) + float(step["mean"]), float(step["low"] or "-inf"))


def regression_columns(outputs: np.ndarray, label: str, steps: list[Step], suffix: str) -> dict[str, np.ndarray]:
    """One label's predictions in its own units, named as `rowmill predict` names them."""
    columns = {}
    for z_scores, step in zip(outputs.T, steps):
        element = step["element"] or step["column"]
        name = f"prediction{suffix}"
        if len(steps) > 1 or element != label:
            name += f"_{element}"
        columns[name] = in_label_units(z_scores, step)
    return columns


def class_columns(outputs: np.ndarray, steps: list[Step], decision: list[Step], suffix: str) -> dict[str, np.ndarray]:
    """One label's predicted class and its classes' probabilities, named as `rowmill predict` names them."""
    probabilities = outputs
    if outputs.shape[1] < len(steps):  # Two classes have one output, for the second.
        probabilities = np.hstack([1 - outputs, outputs])
    if not decision:
        chosen = probabilities.argmax(1)
    elif decision[0]["method"] == "factor":
        chosen = (probabilities * [float(step["value"]) for step in decision]).argmax(1)
    else:
        positive = int(decision[0]["index"])
        chosen = np.where(probabilities[:, positive] > float(decision[0]["value"]), positive, 1 - positive)

    names = [step["value"] for step in steps]
    if steps[0]["type"] == "text":
        classes = np.array(names)
    else:
        names = [str(np.float32(name)) if "." in name else name for name in names]
        classes = np.array([json.loads(name) for name in names])
    columns = {f"prediction{suffix}": classes[chosen]}
    for name, column in zip(names, probabilities.T):
        columns[f"probability{suffix}_{name}"] = column
    return columns


def predict(rows: Path | str | Rows, folder: Path | str = HERE) -> dict[str, np.ndarray]:
    """The columns that `rowmill predict` would write, for a CSV file or for a list of dicts. Raises `ValueError`."""
    folder = Path(folder)
    if not isinstance(rows, list):
        rows = read_table(rows)
    if not rows:
        raise ValueError("there are no rows below the header")
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    if manifest["version"] > VERSION:
        raise ValueError("the weights are newer than this program. Use the predict.py that came with them")
    encoder = InputEncoder(folder, manifest)
    outputs = run_network(folder, manifest, encoder.encode(rows), len(rows))

    # Each label in turn takes its own from the front of the outputs and of the steps.
    steps = encoder.steps["label"]
    decisions = group_by(encoder.steps.get("decision", []), "column")
    columns: dict[str, np.ndarray] = {}
    for label in manifest["labels"]:
        suffix = ""
        if len(manifest["labels"]) > 1:
            suffix = f"_{label['name']}"
        label_outputs = outputs[:, : label["outputs"]]
        if label["task"] == "regression":
            label_steps = steps[: label["outputs"]]
            columns |= regression_columns(label_outputs, label["name"], label_steps, suffix)
        else:
            label_steps = steps[: max(label["outputs"], 2)]
            columns |= class_columns(label_outputs, label_steps, decisions.get(label["name"], []), suffix)
        outputs = outputs[:, label["outputs"] :]
        steps = steps[len(label_steps) :]
    for z_scores, step in zip(outputs.T, encoder.steps.get("quantile", [])):
        columns[f"quantile_{step['value']}"] = in_label_units(z_scores, step)
    return columns


def format_cell(cell: Any) -> Any:
    """A cell of the output file. Text that starts as a formula does gets a quote, or a spreadsheet would run it."""
    if isinstance(cell, str) and cell.startswith(tuple("=+-@'\t\r\n")) and not NUMBER.fullmatch(cell):
        return "'" + cell
    if isinstance(cell, float) and abs(cell) < 1e7:
        return f"{cell:.9g}"
    return cell


def main(source: str, target: str) -> None:
    """Writes the predictions for the CSV file `source` to `target`, with their hash in a hidden file beside it.

    That hash is the proof without which no file is replaced.
    """
    path = Path(target)
    receipt = path.with_name(f".{path.name}.sha256")
    if path.is_file() and path.stat().st_size:
        is_ours = receipt.is_file() and receipt.read_text() == hashlib.sha256(path.read_bytes()).hexdigest()
        if not is_ours or path.samefile(source):
            raise ValueError(f"{target} exists, and is not as this program wrote it. Remove it, or name another file")
    columns = predict(source)
    rows = [list(columns), *zip(*(column.tolist() for column in columns.values()))]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(format_cell, row) for row in rows)
    content = text.getvalue().encode()
    path.write_bytes(content)
    if path.is_file() and not path.is_symlink():  # Not for /dev/stdout.
        receipt.write_text(hashlib.sha256(content).hexdigest())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python predict.py IN.csv OUT.csv")
    try:
        main(*sys.argv[1:])
    except (ValueError, OSError, csv.Error) as error:
        sys.exit(f"error: {sys.argv[1]}: {error}.")
