"""Trains the default network of a large table on any Keras backend, and prints its test score and rows/s.

    python -m benchmarks.gpu_tables export KEPT/large flights-3m > flights-3m.pickle
    KERAS_BACKEND=jax python -m benchmarks.gpu_tables train flights-3m.pickle

KEPT is the folder of `benchmarks.quality large --keep`. `export` runs the pipeline up to Transform, and writes the rows
and the Trainer's plan. `train` needs no TensorFlow, and so leaves out what follows the network: trees and calibration.
"""

import argparse
import io
import itertools
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas
from sklearn import metrics

from components.trainer.networks.building import build_network
from components.trainer.options import ModelOptions, TrainOptions
from components.trainer.training.fit_loop import FitHooks, compile_model, fit
from components.trainer.training.objective import make_optimizer, row_loss_functions

from .backends import device
from .large_tables import LARGE

_SCORED_BATCH = 16_384


def export(folder: Path, table: str, effort: str) -> dict[str, Any]:
    """What the Trainer would train on: its plan, and each split's rows as Parquet."""
    from components.feeding.blocks import load_blocks, whole_matrix
    from components.formats.preprocessing import Preprocessing
    from components.trainer.plan import plan_model
    from components.trainer.training.folds import pooled_rows

    from .measure import ROWMILL
    from .quality import run_options

    with tempfile.TemporaryDirectory(prefix="rowmill-") as root:
        command = [ROWMILL, "run", folder / table, "--root", root, "--until=Transform", "--json"]
        run = json.loads(subprocess.check_output([*command, *run_options(LARGE[table], folder / table)]))
        blocks = load_blocks(run["paths"]["blocks"])
        fitted = Preprocessing.load(run["paths"]["transform_graph"])
        plan = plan_model(blocks, fitted, ModelOptions(), TrainOptions(effort=effort), None)
        splits = {name: whole_matrix(blocks, name) for name in blocks.splits}
        if plan.sizes.folds:
            pool, keys = pooled_rows(blocks, has_weight=False)
            folds = (keys % plan.sizes.folds).astype(np.float32)
            splits = {"train": np.c_[pool, folds], "test": splits["test"]}
    return {
        "table": table,
        "plan": (plan.spec, plan.sizes, plan.bins, plan.residual_offset),
        "widths": blocks.inputs,
        "splits": {name: _as_parquet(matrix) for name, matrix in splits.items()},
    }


def _as_parquet(matrix: np.ndarray) -> bytes:
    return pandas.DataFrame(matrix).rename(columns=str).to_parquet(compression="zstd", row_group_size=len(matrix))


def _inputs_and_targets(matrix: np.ndarray, widths: dict[str, int]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    *parts, targets = np.split(matrix, list(itertools.accumulate(widths.values())), axis=1)
    inputs = {name: part for name, part in zip(widths, parts, strict=True) if widths[name]}
    if "categories" in inputs:
        inputs["categories"] = inputs["categories"].astype(np.int32)
    return inputs, targets


def _score(metric: str, labels: np.ndarray, outputs: np.ndarray) -> float:
    if metric == "accuracy":
        return metrics.accuracy_score(labels, outputs.argmax(axis=1))
    if metric == "auc":
        return metrics.roc_auc_score(labels, outputs[:, -1])
    return metrics.r2_score(labels, outputs[:, 0])


def train(exported: dict[str, Any], precision: str) -> dict[str, Any]:
    """Trains as the Trainer does, with early stopping on the eval rows or out of fold."""
    spec, sizes, bins, offset = exported["plan"]
    widths = exported["widths"]
    splits = {}
    for name, parquet in exported["splits"].items():
        splits[name] = np.ascontiguousarray(pandas.read_parquet(io.BytesIO(parquet)))
    options = TrainOptions()
    keras.utils.set_random_seed(options.seed)
    network = build_network(spec, ModelOptions(), sizes, bins, offset, precision)
    losses = row_loss_functions(spec.labels, False, options, sizes.folds)
    compile_model(network, losses, make_optimizer(sizes, options, "ensemble"), xla=True, steps_per_execution=1)
    (held_out_loss,) = row_loss_functions(spec.labels, False, options)

    def batches() -> Iterator[Any]:
        random = np.random.default_rng(options.seed)
        while True:
            order = random.permutation(sizes.rows)
            for rows in np.resize(order, (sizes.steps_per_epoch, sizes.batch_size)):  # One shape, compiled once.
                yield _inputs_and_targets(splits["train"][rows], widths)

    def validate() -> dict[str, float]:
        if sizes.folds:
            inputs, targets = _inputs_and_targets(splits["train"][: sizes.rows // 5], widths)
            by_member = network.trained.predict(inputs, _SCORED_BATCH, verbose=0)
            outputs = by_member[np.arange(len(targets)), targets[:, -1].astype(int)]
        else:
            inputs, targets = _inputs_and_targets(splits["eval"], widths)
            outputs = network.model.predict(inputs, _SCORED_BATCH, verbose=0)
        return {"loss": float(keras.ops.mean(held_out_loss(targets, outputs)))}

    began = time.perf_counter()
    history = fit(network.trained, batches(), sizes, options, FitHooks(validate=validate, is_quiet=True))
    seconds = time.perf_counter() - began
    inputs, targets = _inputs_and_targets(splits["test"], widths)
    outputs = network.model.predict(inputs, _SCORED_BATCH, verbose=0)
    return {
        "table": exported["table"],
        "device": device(),
        "precision": precision,
        "weights": network.model.count_params(),
        "batch_size": sizes.batch_size,
        "epochs": [history.best_epoch, len(history.epochs), sizes.epochs],  # The best, the last and the planned.
        "seconds": round(seconds),
        "rows_per_second": round(history.rows_per_second),
        "score": round(_score(LARGE[exported["table"]].metric, targets[:, 0], outputs), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    exporting = commands.add_parser("export")
    exporting.add_argument("folder", type=Path)
    exporting.add_argument("table", choices=LARGE)
    exporting.add_argument("--effort", choices=["quick", "normal", "best"], default="best")
    training = commands.add_parser("train")
    training.add_argument("file", type=Path, help="written by `export` of the same commit")
    training.add_argument("--precision", choices=["float32", "mixed_float16"], default="float32")
    arguments = parser.parse_args()
    if arguments.command == "export":
        pickle.dump(export(arguments.folder, arguments.table, arguments.effort), sys.stdout.buffer)
    else:
        print(json.dumps(train(pickle.loads(arguments.file.read_bytes()), arguments.precision)))


if __name__ == "__main__":
    main()
