"""`pipeline.dataset` on runs, and the manual's programs that train a model of the user's own on it."""

import dataclasses
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest

from rowmill import pipeline
from rowmill.components.feeding.blocks import stored_chunks
from rowmill.components.formats.blocks import BlocksMetadata
from rowmill.components.formats.weights import read_tensors
from support import PENGUINS, REPOSITORY, convert, examples, refusal, write

_, TAPE, RAW_COLUMNS = examples("docs/own-model.md", "python")
PROGRAMS = REPOSITORY / "configs" / "programs"
TASK_NAMES = ("digits", "numeric_table", "housing", "records_classifier", "linear_records")
LOOK_ALIKE = runpy.run_path(str(REPOSITORY / "configs" / "look_alike.py"))


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs a program in an empty folder, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROWMILL_ROOT", raising=False)
    keras.utils.set_random_seed(0)
    return lambda code: runpy.run_path(str(write(tmp_path / "program.py", code)))


def whole(dataset):
    """The inputs and the labels of one pass."""
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *dataset.as_numpy_iterator())


def assert_numpy_repeats_the_regressor(model, weights_path, dataset):
    weights = read_tensors(str(weights_path))
    inputs, label = whole(dataset)
    categories = weights["embedding", "embeddings"][inputs["categories"]].sum(axis=1)
    hidden = np.c_[inputs["numbers"], categories] @ weights["hidden", "kernel"] + weights["hidden", "bias"]
    outputs = np.maximum(hidden, 0) @ weights["last", "kernel"] + weights["last", "bias"]
    np.testing.assert_allclose(outputs, model(inputs), atol=1e-5)
    assert np.mean(np.square(outputs - label)) < 0.3 * label.var()


def test_numpy_repeats_a_subclassed_model_that_a_tape_has_trained(messy, execute):
    run_line = next(line for line in TAPE.splitlines() if line.startswith("run = "))
    code = TAPE.replace(run_line, "").replace('(run, "train")', f"({messy.run.run_id!r}, root={str(messy.root)!r})")
    model = execute(code.replace("range(10)", "range(3)"))["model"]
    assert_numpy_repeats_the_regressor(model, "weights/weights.csv", pipeline.dataset(messy.run, "test"))


def test_it_gives_the_trainers_rows_and_says_what_they_mean(messy):
    test = pipeline.dataset("latest", "test", root=messy.root)
    inputs, label = whole(test)
    blocks = BlocksMetadata.load(messy.run.paths["blocks"])
    np.testing.assert_equal([(inputs, label)], list(stored_chunks(blocks, "test")))
    assert len(test) == len(list(test)) == -(-len(label) // 32)

    (price,) = test.spec.labels
    mass = inputs["numbers"][:, test.spec.columns["Mass (g)"]["numbers"][0]]
    prices = np.round((label * price.scales + price.means)[:, 0], 1)
    assert set(prices) <= {row["Price"] for row in messy.rows} and np.corrcoef(mass, prices)[0, 1] > 0.7
    assert inputs["categories"].max() < test.spec.embedding_rows


def test_a_run_without_those_rows_is_refused(messy, tmp_path):
    run = messy.run
    assert "no rows in a split 'valid'. It has train, eval" in refusal(pipeline.dataset, run, "valid")
    freed = dataclasses.replace(run, paths=run.paths | {"blocks": str(tmp_path)})
    assert f"are gone. Run it again, or `rowmill reproduce {run.run_id}`" in refusal(pipeline.dataset, freed)
    assert "Run it as far as Transform" in refusal(pipeline.dataset, dataclasses.replace(run, paths={}))


@pytest.mark.slow
def test_the_manuals_loop_runs_as_it_is_written(execute):
    write(Path("configs/data/penguins.csv"), PENGUINS.read_text())
    convert(PENGUINS, "records")
    names = execute(TAPE + RAW_COLUMNS)
    assert "model" not in names["run"].paths and len(names["pairs"]) == 6
    assert_numpy_repeats_the_regressor(names["model"], "weights/weights.csv", pipeline.dataset("latest", "test"))
    pipeline.run(PENGUINS, label="species", until="ExampleGen")
    assert "has no transformed rows" in refusal(pipeline.dataset, "latest")


@pytest.mark.slow
def test_the_tutorial_goes_from_a_csv_to_the_weights_of_ones_own_model(execute):
    write(Path("clicks.csv"), PENGUINS.read_text().replace("species", "clicked"))
    (code,) = examples("docs/tutorial.md", "python")
    model = execute(code)["model"]
    assert len(code.splitlines()) <= 15 and model.history.history["val_accuracy"][-1] > 0.85
    assert len(pipeline.read_weights("my-weights")) == model.count_params()


@pytest.mark.parametrize("name", TASK_NAMES)
def test_each_task_is_as_short_as_its_config(name):
    _, code = (PROGRAMS / f"{name}.py").read_text().split("from rowmill import pipeline\n\n")
    config = (REPOSITORY / "configs" / f"{name}.yaml").read_text().splitlines()
    settings = [line for line in config if line and not line.startswith("#")]
    assert name in code and len(code.splitlines()) <= len(settings)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The structure of `inputs`")
@pytest.mark.parametrize(
    ("name", "rows", "metric", "low", "high"),
    [
        ("digits", 300, "val_accuracy", 0.15, 1),
        ("numeric_table", 10_000, "val_auc", 0.8, 1),
        ("housing", 2000, "val_loss", 0, 0.35),
        ("records_classifier", 1000, "val_accuracy", 0.9, 1),
        ("linear_records", 4000, "loss", 0, 0.1),
    ],
    ids=TASK_NAMES,
)
def test_each_task_learns(execute, name, rows, metric, low, high):
    folder = Path("configs/data")
    folder.mkdir(parents=True)
    LOOK_ALIKE[name](folder, np.random.default_rng(0), rows)
    code = (PROGRAMS / f"{name}.py").read_text().replace("model.fit(", "history = model.fit(")
    names = execute(code)
    assert low < names["history"].history[metric][-1] <= high
    assert len(pipeline.read_weights(name)) == names["model"].count_params()
    if name == "linear_records":
        np.testing.assert_allclose(names["coefficients"], LOOK_ALIKE["COEFFICIENTS"], atol=0.02)
