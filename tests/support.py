"""Ways to drive Rowmill, and independent readers of what it writes."""

import csv
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from rowmill.components import events
from rowmill.pipeline import RowmillError, load_config
from rowmill.pipeline.conversion import convert_table

REPOSITORY = Path(__file__).parent.parent
PENGUINS = REPOSITORY / "configs" / "data" / "penguins.csv"
ROWMILL = Path(sys.executable).with_name("rowmill")


def public_file(name):
    """A file in the folder of public test data, or with `../` in a folder beside it."""
    folder = os.environ.get("ROWMILL_TEST_DATA")
    if not folder:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("ROWMILL_TEST_DATA is not set")
    return (Path(folder) / name).resolve()


def rowmill(*arguments, status=0, **options):
    done = subprocess.run([ROWMILL, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_rows(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_records(paths):
    """Rows as dicts, by TensorFlow's reader and protobuf's parser. A missing value has no key."""
    import tensorflow as tf

    rows = []
    for path in map(str, paths):
        compression = "GZIP" if path.endswith(".gz") else "ZLIB" if path.endswith(".zlib") else ""
        for record in tf.compat.v1.io.tf_record_iterator(path, tf.io.TFRecordOptions(compression)):
            row = {}
            for name, feature in tf.train.Example.FromString(record).features.feature.items():
                values = getattr(feature, feature.WhichOneof("kind")).value
                values = [value.decode() if isinstance(value, bytes) else value for value in values]
                row[name] = values[0] if len(values) == 1 else values
            rows.append(row)
    return rows


def example(row):
    import tensorflow as tf

    made = tf.train.Example()
    for name, given in row.items():
        values = list(given) if isinstance(given, list | np.ndarray) else [given]
        feature = made.features.feature[name]
        if values and isinstance(values[0], str):
            feature.bytes_list.value.extend(value.encode() for value in values)
        elif values:
            (feature.int64_list if isinstance(values[0], int) else feature.float_list).value.extend(values)
    return made.SerializeToString()


def write_records(path, rows, compression=""):
    import tensorflow as tf

    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            writer.write(row if isinstance(row, bytes) else example(row))
    return path


@dataclass
class Converted:
    report: dict
    notes: str

    def split(self, name):
        return read_records(self.report["splits"][name]["files"])

    @property
    def rows(self):
        return self.split("all")

    @property
    def features(self):
        return self.report["features"]

    def column(self, name):
        return [row.get(name) for row in self.rows]


def convert(path, folder, split=None, workers=1, exclude=(), **data):
    document = {
        "data": {"path": str(path), **data},
        "split": split,
        "beam": {"workers": workers},
        "features": {"exclude": list(exclude)},
    }
    notes = []
    with events.listening(lambda event: notes.append(event) if isinstance(event, events.Note) else None):
        report = convert_table(load_config(document), str(folder))
    return Converted(report, "\n".join(("warning: " if note.warning else "") + note.text for note in notes))


def refusal(function, *arguments, **options):
    """The message of the error that a call must raise, which must be one for wrong data or config."""
    with pytest.raises(RowmillError) as caught:
        function(*arguments, **options)
    assert caught.value.exit_code == 2
    return str(caught.value)


def f32(value):
    return float(np.float32(value))


def cached(run):
    return [step["name"] for step in run.steps if step["cached"]]


def predict_with_numpy(folder, rows):
    """The model's outputs for rows of raw values, from the exported CSV files alone, as docs/weights.md describes."""
    import farmhash

    folder = Path(folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    steps = [
        {key: cell.removeprefix("'") for key, cell in step.items()} for step in read_csv(folder / "preprocessing.csv")
    ]

    def raw(row, step):
        value = row.get(step["column"])
        return value if step["element"] == "" or value is None else value[int(step["element"])]

    def number(row, step):
        value = np.nan if raw(row, step) is None else float(raw(row, step))
        if step["method"] == "is_missing":
            return float(not np.isfinite(value))
        value = value if np.isfinite(value) else float(step["fill"])
        value = np.sign(value) * np.log1p(abs(value)) if step["method"] == "log" else value
        return (value - float(step["mean"])) / float(step["scale"])

    def embedding_row(row, cases):
        unknown, missing, *known = cases
        value = raw(row, unknown)
        if value is None:
            return int(missing["row"])
        if known[0]["method"] == "hash":
            return int(known[0]["row"]) + farmhash.fingerprint64(value.strip()) % int(known[0]["value"])
        if known[0]["method"] == "buckets":
            return int([case for case in known if float(case["value"]) <= f32(value)][-1]["row"])
        matches = (
            case
            for case in known
            if (case["value"] == value.strip() if case["type"] == "text" else float(case["value"]) == value)
        )
        return int(next(matches, unknown)["row"])

    categories = {}
    for step in steps:
        if step["input"] == "categories":
            categories.setdefault(step["index"], []).append(step)
    values = {
        "numbers": np.array([[number(row, step) for step in steps if step["input"] == "numbers"] for row in rows]),
        "categories": np.array([[embedding_row(row, cases) for cases in categories.values()] for row in rows]),
    }
    activations = {
        "linear": lambda x: x,
        "relu": lambda x: np.maximum(x, 0),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "softmax": lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True),
    }
    for layer in manifest["layers"]:
        inputs = [values[name] for name in layer["inputs"]]
        weights = {
            w["name"]: np.loadtxt(folder / w["file"], delimiter=",").reshape(w["shape"]) for w in layer["weights"]
        }
        if layer["type"] == "Dense":
            values[layer["name"]] = activations[layer["activation"]](inputs[0] @ weights["kernel"] + weights["bias"])
        elif layer["type"] == "Embedding":
            values[layer["name"]] = weights["embeddings"][inputs[0]]
        elif inputs:  # Flatten, Concatenate and Dropout.
            values[layer["name"]] = np.concatenate([part.reshape(len(rows), -1) for part in inputs], axis=1)
    outputs, label = values[manifest["outputs"][0]], [step for step in steps if step["input"] == "label"]
    if manifest["task"] == "regression":
        return outputs * [float(step["scale"]) for step in label] + [float(step["mean"]) for step in label]
    return np.hstack([1 - outputs, outputs]) if manifest["task"] == "binary" else outputs
