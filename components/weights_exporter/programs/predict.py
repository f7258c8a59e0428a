"""Predicts from the CSV files in this folder, with NumPy alone.

    python predict.py IN.csv OUT.csv

IN.csv is a plain CSV: UTF-8, commas, a header, decimal points and ISO 8601 dates. In Python, `predict` takes its path,
or a list of dicts. Rowmill wrote this file, which is the same for every model.
"""

from __future__ import annotations

import csv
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
VERSION = 4  # Of the newest weights that this program reads.
FINGERPRINTS = 2**40  # matching.csv has a hashed column's keys as their hashes modulo this.
SPACES = " \t\n\r\v\f"
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
MOMENT = re.compile(r"(?:(\d{4})-(\d\d)-(\d\d)[T ]?)?(?:(\d\d?):(\d\d)(?::(\d\d)[.\d]*)?)? ?(?:Z|([-+]\d\d):?(\d\d)?)?")
WORDS = {"true": 1, "false": 0, "inf": math.inf, "-inf": -math.inf} | dict.fromkeys(("", "na", "nan", "null"), math.nan)
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
Step = dict[str, str]  # A row of preprocessing.csv.


def read_table(path: Path | str) -> list[Step]:
    csv.field_size_limit(1 << 24)
    with open(path, newline="", encoding="utf-8-sig") as file:
        try:
            header, *rows = [row for row in csv.reader(file, strict=True) if row] or [[]]
        except csv.Error as error:
            raise ValueError(f"{error}. Close each quote, and double those inside a quoted cell") from None
    for at, row in enumerate(rows):
        if len(row) != len(header):
            raise ValueError(
                f"row {at + 1} has {len(row)} cells, and the header {len(header)}. Quote cells with commas"
            )
    return [dict(zip((name.strip(SPACES) for name in header), row)) for row in rows]


def read_steps(path: Path) -> list[Step]:
    """One of the tables beside the weights. A model that does not need it has none."""
    rows = read_table(path) if path.exists() else []
    return [{key: cell.removeprefix("'") for key, cell in row.items()} for row in rows]


class Inputs:
    """Turns raw rows into the network's inputs, as preprocessing.csv says."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.steps = folder, dict[str, list[Step]]()
        for step in read_steps(folder / "preprocessing.csv"):
            self.steps.setdefault(step["input"], []).append(step)
        self.lists = {step["column"]: step for step in self.steps.get("list", [])}
        features = json.loads((folder / "manifest.json").read_text("utf-8"))["preprocessing"]["inputs"]
        self.sizes = {feature["name"]: math.prod(feature["shape"]) for feature in features}
        self.missing = {(mark["column"], mark["value"]) for mark in read_steps(folder / "missing.csv")}
        self.units = {unit["column"]: unit for unit in read_steps(folder / "units.csv")}
        self.foldings = {ord(row["character"]): row["folded"] for row in read_steps(folder / "characters.csv")}
        self.matches = {(row["column"], row["key"]): int(row["row"]) for row in read_steps(folder / "matching.csv")}

    def of(self, rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        categories = dict[str, list[Step]]()
        for step in self.steps.get("categories", []):
            categories.setdefault(step["index"], []).append(step)
        found: dict[str, Any] = {
            "numbers": np.float32([self.number(rows, step) for step in self.steps.get("numbers", [])]).T,  # type: ignore[arg-type]
            "categories": np.array([self.category(rows, *cases) for cases in categories.values()]).T,
        }
        return found | {name: self.tokens(rows, own) for name, own in self.steps.items() if name.startswith("tokens")}

    def cells(self, rows: list[dict[str, Any]], step: Step, read: Callable[[Any], Any]) -> Iterator[Any]:
        name = step["column"]
        element = "" if name in self.lists else step["element"]
        key = f"{name}[{element}]" if element and not any(name in row for row in rows) else name
        if not any(key in row for row in rows):
            remedy = "Add it, empty if it is unknown. A file's first line must be its header, with commas"
            raise ValueError(f"there is no column {key!r}. {remedy}")
        for at, row in enumerate(rows):
            cell = row.get(key)
            if key == name and element and cell is not None:
                if isinstance(cell, str) or np.ndim(cell) == 0 or np.size(cell) != self.sizes[name]:
                    raise ValueError(f"row {at + 1}: give {name!r} as a list of {self.sizes[name]}, or as {name}[0], …")
                cell = np.ravel(np.array(cell, object))[int(element)]
            cell = cell.strip(SPACES) if isinstance(cell, str) else cell
            is_missing = cell is None or (isinstance(cell, float) and cell != cell)
            is_marked = (
                isinstance(cell, str) and (name, cell if step["type"] == "text" else cell.lower()) in self.missing
            )
            try:
                yield read("" if is_missing or is_marked else cell)
            except (ValueError, OverflowError, TypeError):
                raise ValueError(f"row {at + 1}, column {key!r}: {cell!r} is no plain {step['type']}") from None

    def value(self, cell: Any, step: Step) -> Any:
        """A number, or NaN. A date is its UTC seconds, or one `part` of it."""
        if step["type"] == "list":
            return summary(items_of(cell, self.lists[step["column"]]), step, self.lists[step["column"]]["element"])
        if isinstance(cell, str) and cell and step["type"] in ("date", "time"):
            cell = seconds_of(cell, step["type"])
        elif isinstance(cell, str):
            cell = number_of(cell, self.units.get(step["column"], {}).get("unit", ""))
        if cell != cell or (step["column"], f"{float(cell):.17g}") in self.missing:
            return math.nan
        if not step["part"]:
            return float(np.float32(cell)) if step["type"] == "float" else cell
        moment = EPOCH + timedelta(seconds=cell)
        parts = {"weekday": moment.weekday(), "week": (moment.timetuple().tm_yday - 1) // 7}
        return parts[step["part"]] if step["part"] in parts else getattr(moment, step["part"])

    def number(self, rows: list[dict[str, Any]], step: Step) -> np.ndarray:
        values = np.array(list(self.cells(rows, step, lambda cell: self.value(cell, step))), float)
        self.check_unit(rows, step, values[np.isfinite(values)])
        if step["method"] == "is_missing":
            return ~np.isfinite(values)
        values = np.where(np.isfinite(values), values, float(step["fill"]))
        values = np.sign(values) * np.log1p(np.abs(values)) if step["method"] == "log" else values
        values = (values - float(step["mean"])) / float(step["scale"])
        return values.clip(float(step["low"] or "-inf"), float(step["high"] or "inf"))

    def check_unit(self, rows: list[dict[str, Any]], step: Step, values: np.ndarray) -> None:
        """Refuses a column that has lost its unit, if its values also leave training's range, as 0.18 does for 18%."""
        name, unit = step["column"], self.units.get(step["column"])
        if not unit or not len(values) or any(unit["unit"] in str(row.get(name)) for row in rows):
            return
        outside = (values < float(unit["low"])) | (values > float(unit["high"]))
        if outside.mean() > 0.05 or 0 < np.abs(values).max() <= float(unit["fraction"]):
            example = values[outside.argmax()]
            problem = (
                f"{name!r} was in {unit['unit']} in training, and its numbers, like {example:g}, are not like those"
            )
            raise ValueError(f"{problem}. Write them in {unit['unit']}, with that unit")

    def loose_key(self, text: str) -> str:
        """What is left of a text without letter case, Unicode form, leading zeros and a final `.0`."""
        key = text.translate(self.foldings).strip(SPACES)
        key = re.sub(r"^(-?)0+([0-9])", r"\1\2", key)
        return re.sub(r"([0-9])\.0+$", r"\1", key)

    def near_match(self, step: Step, text: str, unknown: int) -> int:
        """The row of the one known value that is spelled nearly like `text`."""
        return self.matches.get((step["column"], self.loose_key(text)), unknown)

    def hashed(self, step: Step, texts: set[str]) -> dict[str, int]:
        """Each text's row: that of the known value that is spelled nearly like it, or else that of its own hash."""
        fingerprint = runpy.run_path(str(self.folder / "fingerprint.py"))["fingerprint"]
        places = {}
        for text in texts:
            place = int(step["row"]) + fingerprint(text.encode()) % int(step["value"])
            key = fingerprint(self.loose_key(text).encode() or b" ") % FINGERPRINTS
            places[text] = self.matches.get((step["column"], str(key)), place)
        return places

    def category(self, rows: list[dict[str, Any]], unknown: Step, missing: Step, *cases: Step) -> list[int]:
        """Each row's row of the embedding."""
        method, first, known = cases[0]["method"], int(cases[0]["row"]), [case["value"] for case in cases]
        if unknown["type"] == "text":
            values = list(self.cells(rows, unknown, lambda cell: str(cell) or None))
        else:
            found = self.cells(rows, unknown, lambda cell: self.value(cell, unknown))
            values = [value if math.isfinite(value) else None for value in found]
            known = [int(value) if value.lstrip("-").isdigit() else float(value) for value in known]  # type: ignore[misc]
        if method == "hash":
            places = self.hashed(cases[0], set(filter(None, values)))
        elif method == "buckets":
            rounded: Any = round if isinstance(known[-1], int) else lambda value: float(np.float32(value))
            places = {one: first + sum(bound <= rounded(one) for bound in known[1:]) for one in set(values) - {None}}
        else:
            places = {value: first + at for at, value in enumerate(known)}
            for text in {value for value in values if isinstance(value, str)} - set(places):
                places[text] = self.near_match(unknown, text, int(unknown["row"]))
        return [int(missing["row"]) if value is None else places.get(value, int(unknown["row"])) for value in values]

    def tokens(self, rows: list[dict[str, Any]], steps: list[Step]) -> np.ndarray:
        known = {step["value"]: int(step["row"]) for step in steps if step["method"] == "token"}
        folded = {step["value"]: step["part"] for step in steps if step["method"] == "character"}
        matrix, form = np.zeros((len(rows), int(steps[0]["value"])), int), self.lists.get(steps[0]["column"])
        for at, cell in enumerate(self.cells(rows, steps[0], lambda cell: items_of(cell, form) if form else [cell])):
            if steps[0]["method"] == "bag":
                found = [known.get(item) or self.near_match(steps[0], item, 1) for item in cell if item]
            else:
                text = " ".join(cell).encode()[:10_000].decode(errors="replace")
                words = [word for word in "".join(folded.get(one, " ") for one in text).split(" ") if word]
                pairs = [f"{one} {other}" for one, other in zip(words, words[1:])]
                grams = ["#" + f"<{word}>"[i : i + 3] for word in words if word not in known for i in range(len(word))]
                found = list(dict.fromkeys(known[token] for token in words + pairs + grams if token in known))
            matrix[at, : len(found)] = found[: matrix.shape[1]]
        return matrix


def number_of(text: str, unit: str) -> float:
    """An integer stays one, as a code may be too long for a float."""
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    text = text.replace(unit, "", 1).strip(SPACES)
    if re.fullmatch(r"-?[0-9]+(\.0+)?", text):
        return int(text.partition(".")[0])
    return float(text)


def seconds_of(text: str, kind: str) -> int:
    if not (found := MOMENT.fullmatch(text)) or bool(found[1]) != (kind == "date"):
        raise ValueError(text)
    year, month, day, hour, minute, second, zone, zone_minutes = (int(part or 0) for part in found.groups())
    if minute > 59 or second > 60 or hour * 3600 + minute * 60 + second > 86400 or abs(zone) > 14 or zone_minutes > 59:
        raise ValueError(text)
    days = (datetime(year, month, day, tzinfo=timezone.utc) - EPOCH).days if found[1] else 0
    zone_minutes *= -1 if (found[7] or "").startswith("-") else 1
    return days * 86400 + (hour - zone) * 3600 + (minute - zone_minutes) * 60 + second


def items_of(cell: Any, form: Step) -> list[str]:
    if not isinstance(cell, str):
        return ["" if item is None else str(item).strip(SPACES) for item in cell]
    if form["method"] == "split":
        return [item.strip(SPACES) for item in cell.split(form["value"].strip() or None)]
    stops, items = r"\[\]{}()" + (re.escape(form["value"].strip()) or r"\s"), []
    for item in re.findall(rf"""(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s:{stops}][^{stops}]*""", cell, re.ASCII):
        if item[0] == item[-1] and item[0] in "\"'" and item[1:]:
            plain = re.sub(r'(?s)\\([^"\\bfnrtu])|(\\.)|(")', lambda one: one[1] or one[2] or '\\"', item[1:-1])
            items.append(json.loads(f'"{plain}"', strict=False).strip(SPACES))
        else:
            items.append("" if item.strip(SPACES) in ("null", "NULL", "None") else item.strip(SPACES))
    return items


def summary(items: list[str], step: Step, length: str) -> float:
    values = np.array([item if NUMBER.fullmatch(item) else "nan" for item in items], float).astype("f4").astype(float)
    if step["part"] == "item":
        return values[int(step["element"])] if len(values) == int(length) else math.nan
    values = values[np.isfinite(values)]
    if not len(values):
        return 0 if step["part"] in ("count", "sum") else math.nan
    found = len(values), values.sum(), values.mean(), values.std(), values.min(), values.max(), values[0], values[-1]
    return found[("count", "sum", "mean", "sd", "min", "max", "first", "last").index(step["part"])]


def sigmoid(x: np.ndarray) -> np.ndarray:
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
    "sigmoid": sigmoid,
    "softmax": lambda x: np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True)),
}


def windows(x: np.ndarray, layer: dict[str, Any], size: Any, padding: float) -> np.ndarray:
    """What each output of a convolution or a pooling sees: (rows, height, width, channels, *size)."""
    steps, gaps = layer["strides"], layer.get("dilation_rate", (1, 1))
    spans = [(one - 1) * gap + 1 for one, gap in zip(size, gaps)]
    needs = [
        max((out - 1) * step + span - had, 0) for out, step, span, had in zip(layer["shape"], steps, spans, x.shape[1:])
    ]
    x = np.pad(x, [(0, 0), *((need // 2, need - need // 2) for need in needs), (0, 0)], constant_values=padding)
    every = np.lib.stride_tricks.sliding_window_view(x, spans, (1, 2))  # type: ignore[call-overload]
    return every[:, :: steps[0], :: steps[1], :, :: gaps[0], :: gaps[1]]


def apply_layer(layer: dict[str, Any], inputs: list[np.ndarray], weights: dict[str, np.ndarray]) -> np.ndarray:
    x, kernel = inputs[0], weights.get("kernel", np.empty(0))
    ways: dict[str, Callable[[], Any]] = {
        "Dense": lambda: x @ kernel,
        "EinsumDense": lambda: np.einsum(layer["equation"], x, kernel, optimize=True),
        "Embedding": lambda: weights["embeddings"][x.astype(int)],
        "Conv2D": lambda: np.tensordot(windows(x, layer, kernel.shape[:2], 0), kernel, ((4, 5, 3), (0, 1, 2))),
        "MaxPooling2D": lambda: windows(x, layer, layer["pool_size"], -np.inf).max((4, 5)),
        "AveragePooling2D": lambda: np.nanmean(windows(x, layer, layer["pool_size"], np.nan), (4, 5)),
        "GlobalAveragePooling1D": lambda: x.mean(1),
        "GlobalAveragePooling2D": lambda: x.mean((1, 2)),
        "GlobalMaxPooling2D": lambda: x.max((1, 2)),
        "BatchNormalization": lambda: (
            weights.get("beta", 0)
            + (x - weights["moving_mean"])
            / np.sqrt(weights["moving_variance"] + layer["epsilon"])
            * weights.get("gamma", 1)
        ),
        "UnitNormalization": lambda: x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12),
        "Dot": lambda: np.einsum("bki,bkj->bij", *inputs),
        "Add": lambda: sum(inputs),
        "Concatenate": lambda: np.concatenate(inputs, -1),
        "RepeatVector": lambda: np.repeat(x[:, None], layer["shape"][0], 1),
        "Permute": lambda: x.transpose(0, *layer["dims"]),
        "Rescaling": lambda: x * layer["scale"] + layer["offset"],
        "Log": lambda: np.log(x),
        "ReLU": lambda: x.clip(0),
        "Softmax": lambda: ACTIVATIONS["softmax"](x),
    } | dict.fromkeys(("Activation", "Dropout", "SpatialDropout2D", "Flatten", "Reshape", "Identity"), lambda: x)
    summed = ways[layer["type"]]().reshape(len(x), *layer["shape"]) + weights.get("bias", 0)
    return ACTIVATIONS[layer.get("activation", "linear")](summed)


def unscaled(outputs: np.ndarray, step: Step) -> np.ndarray:
    """In the label's own units. One that is never negative has the `low` 0."""
    values = outputs * float(step["scale"]) + float(step["mean"])
    return np.maximum(values, float(step["low"] or "-inf"))


def answers_of(outputs: np.ndarray, label: dict[str, Any], steps: list[Step], suffix: str) -> dict[str, np.ndarray]:
    """One label's columns, named as `rowmill predict` names them."""
    own = {
        method: [step for step in steps if step["method"] == method]
        for method in ("z_score", "class", "factor", "threshold")
    }
    if label["task"] == "regression":
        names = [step["element"] or step["column"] for step in own["z_score"]]
        endings = [""] if names == [label["name"]] else [f"_{name}" for name in names]
        values = map(unscaled, outputs.T, own["z_score"])
        return {f"prediction{suffix}{ending}": column for ending, column in zip(endings, values)}
    shares = np.hstack([1 - outputs, outputs]) if label["task"] == "binary" else outputs
    chosen = (shares * ([float(step["value"]) for step in own["factor"]] or 1)).argmax(1)
    for step in own["threshold"]:
        positive = int(step["index"])
        chosen = np.where(shares[:, positive] > float(step["value"]), positive, 1 - positive)
    names = [step["value"] for step in own["class"]]
    names = [str(np.float32(name)) if "." in name and own["class"][0]["type"] != "text" else name for name in names]
    classes = np.array(names if own["class"][0]["type"] == "text" else list(map(json.loads, names)))
    return {f"prediction{suffix}": classes[chosen]} | {
        f"probability{suffix}_{name}": one for name, one in zip(names, shares.T)
    }


def predict(rows: Path | str | list[dict[str, Any]], folder: Path | str = HERE) -> dict[str, np.ndarray]:
    """The columns that `rowmill predict` would write, for a CSV file or for a list of dicts. Raises `ValueError`."""
    folder, rows = Path(folder), rows if isinstance(rows, list) else read_table(rows)
    if not rows:
        raise ValueError("there are no rows below the header")
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    if manifest["version"] > VERSION:
        raise ValueError("the weights are newer than this program. Use the predict.py that came with them")
    inputs = Inputs(folder)
    layers, prepared, parts = [layer for layer in manifest["layers"] if layer["inputs"]], inputs.of(rows), []

    def matrix(weight: dict[str, Any]) -> np.ndarray:
        return np.loadtxt(folder / weight["file"], np.float32, delimiter=",").astype(float).reshape(weight["shape"])

    weights = {layer["name"]: {weight["name"]: matrix(weight) for weight in layer["weights"]} for layer in layers}
    step = 8 if any(layer["type"] == "Conv2D" for layer in layers) else 256  # Their windows take much memory.
    for start in range(0, len(rows), step):
        values = {name: one[start : start + step].astype(float) for name, one in prepared.items()}
        for layer in layers:
            values[layer["name"]] = apply_layer(
                layer, [values[name] for name in layer["inputs"]], weights[layer["name"]]
            )
        parts.append(values[manifest["outputs"][0]])
    outputs, answers, steps = np.concatenate(parts), dict[str, np.ndarray](), inputs.steps["label"]
    for label in manifest["labels"]:
        count = max(label["outputs"], 2) if label["task"] != "regression" else label["outputs"]
        own = steps[:count] + [step for step in inputs.steps.get("decision", []) if step["column"] == label["name"]]
        answers |= answers_of(
            outputs[:, : label["outputs"]], label, own, f"_{label['name']}" * (len(manifest["labels"]) > 1)
        )
        outputs, steps = outputs[:, label["outputs"] :], steps[count:]
    return answers


def main(source: str, target: str) -> None:
    def spelled(cell: Any) -> Any:
        """A spreadsheet would run text that starts as a formula does."""
        is_risky = isinstance(cell, str) and cell.startswith(tuple("=+-@'\t\r\n")) and not NUMBER.fullmatch(cell)
        return "'" + cell if is_risky else f"{cell:.9g}" if isinstance(cell, float) and abs(cell) < 1e7 else cell

    answers = predict(source)
    if Path(target).is_file() and Path(target).stat().st_size:
        with open(target, newline="", encoding="utf-8", errors="replace") as file:
            if next(csv.reader(file)) != list(answers) or Path(target).samefile(source):
                raise ValueError(
                    f"{target} exists, and does not hold such predictions. Remove it, or name another file"
                )
    with open(target, "w", newline="", encoding="utf-8") as file:
        rows = [answers, *zip(*(column.tolist() for column in answers.values()))]
        csv.writer(file, lineterminator="\n").writerows(map(spelled, row) for row in rows)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python predict.py IN.csv OUT.csv")
    try:
        main(*sys.argv[1:])
    except (ValueError, OSError, csv.Error) as error:
        sys.exit(f"error: {sys.argv[1]}: {error}.")
