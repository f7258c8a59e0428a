"""Predicts from the exported CSV files alone, as docs/weights.md describes, with nothing of Rowmill or TensorFlow."""

import csv
import datetime
import itertools
import json
import re
from pathlib import Path

import farmhash
import numpy as np

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True),
}


SUMMARIES = {"count": len, "sum": np.sum, "mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}
SUMMARIES |= {"first": lambda values: values[0], "last": lambda values: values[-1]}
SPACES = " \t\n\r\v\f"


def items_of(cell, step):
    """The items of a list, or of a cell that spells one. Of the spellings in brackets, this reads JSON."""
    if isinstance(cell, str):
        cell = cell.strip(SPACES)
        separator = step["value"].strip() or None
        cell = json.loads(cell or "[]") if step["method"] == "brackets" else cell.split(separator)
    return ["" if item is None else str(item).strip(SPACES) for item in cell or ()]


def from_list(items, step, length):
    is_number = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?").fullmatch
    values = np.array([item if is_number(item) else "nan" for item in items], float).astype(np.float32).astype(float)
    if step["part"] == "item":
        return values[int(step["element"])] if len(values) == int(length) else None
    values = values[np.isfinite(values)]
    return SUMMARIES[step["part"]](values) if len(values) or step["part"] in ("count", "sum") else None


def tokens(row, steps):
    """The rows of the embedding for a cell of text or a list, padded with 0."""
    cell, width = row.get(steps[0]["column"]) or "", int(steps[0]["value"])
    known = {step["value"]: int(step["row"]) for step in steps if step["method"] == "token"}
    cell = cell[0] if steps[0]["type"] == "list" else cell
    if steps[0]["method"] == "bag":
        found = [known.get(item, 1) for item in cell if item]
    else:
        folded = {step["value"]: step["part"] for step in steps if step["method"] == "character"}
        cell = " ".join(cell) if isinstance(cell, list) else cell
        text = (cell if isinstance(cell, bytes) else cell.encode())[:10_000].decode(errors="replace")
        words = [word for word in "".join(folded.get(character, " ") for character in text).split(" ") if word]
        pairs = [f"{first} {second}" for first, second in itertools.pairwise(words)]
        trigrams = ["#" + f"<{word}>"[at : at + 3] for word in words if word not in known for at in range(len(word))]
        found = list(dict.fromkeys(known[token] for token in words + pairs + trigrams if token in known))
    return (found + [0] * width)[:width]


def raw(row, step):
    value = row.get(step["column"])
    if step["type"] == "list":
        return from_list(value[0], step, value[1])
    value = value if step["element"] == "" or value is None else value[int(step["element"])]
    if value is None or not step["part"]:
        return value
    moment = datetime.datetime.fromtimestamp(value, datetime.timezone.utc)
    parts = {"weekday": moment.weekday(), "week": (moment.timetuple().tm_yday - 1) // 7}
    return parts[step["part"]] if step["part"] in parts else getattr(moment, step["part"])


def number(row, step):
    value = np.nan if raw(row, step) is None else float(raw(row, step))
    if step["method"] == "is_missing":
        return float(not np.isfinite(value))
    value = value if np.isfinite(value) else float(step["fill"])
    value = np.sign(value) * np.log1p(abs(value)) if step["method"] == "log" else value
    value = (value - float(step["mean"])) / float(step["scale"])
    return np.clip(value, float(step["low"] or "-inf"), float(step["high"] or "inf"))


def exact(cell):
    return int(cell) if cell.lstrip("-").isdecimal() else float(cell)


def embedding_row(row, cases):
    unknown, missing, *known = cases
    value = raw(row, unknown)
    if value is None:
        return int(missing["row"])
    if known[0]["method"] == "hash":
        return int(known[0]["row"]) + farmhash.fingerprint64(value.strip()) % int(known[0]["value"])
    if known[0]["method"] == "buckets":
        value = value if isinstance(exact(known[-1]["value"]), int) else float(np.float32(value))
        return int([case for case in known if exact(case["value"]) <= value][-1]["row"])
    matches = (
        case
        for case in known
        if (case["value"] == value.strip() if case["type"] == "text" else exact(case["value"]) == value)
    )
    return int(next(matches, unknown)["row"])


def apply_layer(layer, inputs, weights):
    if layer["type"] == "Embedding":
        return weights["embeddings"][inputs[0]]
    if layer["type"] in ("Dense", "EinsumDense", "Activation"):
        equation = layer.get("equation", "bi,io->bo")
        product = np.einsum(equation, inputs[0], weights["kernel"]) if weights else inputs[0]
        return ACTIVATIONS[layer["activation"]](product + weights.get("bias", 0))
    if layer["type"] == "UnitNormalization":
        return inputs[0] / np.maximum(np.linalg.norm(inputs[0], axis=1, keepdims=True), 1e-12)
    if layer["type"] == "Dot":
        return np.einsum("bki,bkj->bij", *inputs)
    if layer["type"] == "GlobalAveragePooling1D":
        return inputs[0].mean(axis=1)
    if layer["type"] == "RepeatVector":
        return np.repeat(inputs[0][:, None], layer["shape"][0], axis=1)
    if layer["type"] == "Dropout":
        return inputs[0]
    assert layer["type"] in ("Flatten", "Concatenate")
    return np.concatenate([part.reshape(len(part), -1) for part in inputs], axis=1)


def predict_with_numpy(folder, rows):
    """Each label's values or probabilities side by side, for rows of raw values with None for missing."""
    folder = Path(folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    with open(folder / "preprocessing.csv", newline="", encoding="utf-8") as file:
        steps = [{key: cell.removeprefix("'") for key, cell in step.items()} for step in csv.DictReader(file)]
    categories, bags = {}, {}
    for step in steps:
        if step["input"] == "list":
            rows = [row | {step["column"]: (items_of(row.get(step["column"]), step), step["element"])} for row in rows]
        elif step["input"] == "categories":
            categories.setdefault(step["index"], []).append(step)
        elif step["input"].startswith("tokens"):
            bags.setdefault(step["input"], []).append(step)
    values = {
        "numbers": np.array([[number(row, step) for step in steps if step["input"] == "numbers"] for row in rows]),
        "categories": np.array([[embedding_row(row, cases) for cases in categories.values()] for row in rows]),
        **{name: np.array([tokens(row, own) for row in rows]) for name, own in bags.items()},
    }
    for layer in (layer for layer in manifest["layers"] if layer["inputs"]):
        weights = {
            w["name"]: np.loadtxt(folder / w["file"], delimiter=",").reshape(w["shape"]) for w in layer["weights"]
        }
        values[layer["name"]] = apply_layer(layer, [values[name] for name in layer["inputs"]], weights)
    outputs, answers = values[manifest["outputs"][0]], []
    scalings = [step for step in steps if (step["input"], step["method"]) == ("label", "z_score")]
    for label in manifest["labels"]:
        own, outputs = outputs[:, : label["outputs"]], outputs[:, label["outputs"] :]
        if label["task"] == "regression":
            used, scalings = scalings[: label["outputs"]], scalings[label["outputs"] :]
            own = own * [float(step["scale"]) for step in used] + [float(step["mean"]) for step in used]
        answers.append(np.hstack([1 - own, own]) if label["task"] == "binary" else own)
    return np.hstack(answers)
