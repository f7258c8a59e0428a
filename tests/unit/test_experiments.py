"""What `runs` shows of differing settings, and how it ranks. The runs need no pipeline."""

import json
import math

import pytest
from ml_metadata.proto import metadata_store_pb2

from rowmill.components.executors.manifests import ArtifactManifest
from rowmill.components.formats.trainer_scores import TrainerScores
from rowmill.pipeline import load_config
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run
from support import rowmill_here, write


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "root")


def add_run(store, run_id, *settings, test="rows", train="rows", weight="", **metrics):
    """`test` and `train` stand for the hashes of those splits' shards."""
    config = load_config({"name": "a", "data": {"path": "rows.csv", "label": "y"}}, settings)
    run = start_run(config, store, run_id, status="succeeded", rows={"test": 40}, metrics={"test": metrics}).run
    shards = {"Split-test/part": (1, 0.0, test), "Split-train/part": (1, 0.0, train)}
    kind = store.client.put_artifact_type(metadata_store_pb2.ArtifactType(name="Examples"))
    examples = metadata_store_pb2.Artifact(type_id=kind)
    examples.custom_properties["manifest"].string_value = ArtifactManifest(files=shards).text()
    (artifact_id,) = store.client.put_artifacts([examples])
    output = {"step": "", "artifact_id": artifact_id, "uri": store.path(run_id), "content_hash": ""}
    run.outputs = {"examples": output, "model": output}
    run.evaluation = {"weight": weight}
    save_run(run, store)


def runs(store, *flags, status=0):
    return json.loads(rowmill_here("runs", *flags, "--root", store.root, "--json", status=status).stdout)


def rankings(store, metric):
    return [list(ranking["scores"]) for ranking in runs(store, "--sort", metric)["rankings"]]


def test_only_the_keys_in_which_the_listed_runs_differ_are_shown(store):
    add_run(store, "r1", "train.seed=1")
    add_run(store, "r2", "train.seed=1", "train.epochs=5", "beam.workers=2")
    add_run(store, "r3", "train.seed=1", "train.epochs=5", "model.hidden=[4, 2]")
    shown = [run["settings"] for run in runs(store)["runs"]]
    assert shown == [{}, {"train.epochs": 5}, {"train.epochs": 5, "model.hidden": [4, 2]}]
    assert [run["settings"] for run in runs(store, "-n2")["runs"]] == [{}, {"model.hidden": [4, 2]}]
    header, *_, last = rowmill_here("runs", "--root", store.root).stdout.splitlines()
    assert last[header.index("SETTINGS") :] == "model.hidden=[4, 2] train.epochs=5"


def test_an_edited_function_is_a_difference(store, tmp_path):
    for run_id, units in (("r1", 4), ("r2", 8), ("r3", 4)):
        add_run(store, run_id, f"model.function={write(tmp_path / 'net.py', f'UNITS = {units}')}:build")
    first, second, third = (run["settings"]["model.function"] for run in runs(store)["runs"])
    assert first == third != second and "net.py:build@" in first


def test_runs_are_ranked_by_the_metrics_direction_and_only_among_those_on_the_same_rows(store):
    add_run(store, "r1", rmse=3.0, r2=0.5)
    add_run(store, "r2", test="other rows", rmse=0.1, r2=0.9)
    add_run(store, "r3", "data.label=[Y]", train="more rows", rmse=2.0, r2=0.6)
    add_run(store, "r4", rmse=math.nan)
    assert rankings(store, "rmse") == rankings(store, "r2") == [["r2"], ["r3", "r1"]]
    lines = rowmill_here("runs", "--sort=rmse", "--root", store.root).stdout.splitlines()
    assert " ".join(line.split()[0] for line in lines if line) == "RUN Ranking r2 Ranking r3 r1 Without r4"
    assert lines[5].startswith("Ranking 2 of 2, on 40 test rows.") and "test rmse 2" in lines[6]


def test_scores_that_measure_different_things_on_the_same_rows_are_not_ranked_together(store):
    add_run(store, "r1", loss=3.0, mae=3.0)
    add_run(store, "r2", "train.loss=huber", loss=1.0, mae=4.0)
    add_run(store, "r3", "data.label=z", loss=1.0, mae=1.0)
    add_run(store, "r4", weight="size", loss=1.0, mae=1.0)
    assert rankings(store, "mae") == [["r1", "r2"], ["r3"], ["r4"]]
    assert rankings(store, "loss") == [["r1"], ["r2"], ["r3"], ["r4"]]


def test_a_metric_needs_a_known_direction(store):
    add_run(store, "r1", mae=1.0, error=2.0, coverage=0.8)
    add_run(store, "r2", mae=1.0, error=1.0)
    assert "no metric 'auc'. Choose among mae, error" in runs(store, "--sort=auc", status=2)["error"]
    assert "a higher coverage is no better" in runs(store, "--sort=coverage", status=2)["error"]
    assert "not known which way error is better" in runs(store, "--sort=error", status=2)["error"]
    TrainerScores(directions={"error": "lower"}).save(store.path("r2"))
    assert rankings(store, "error") == [["r2", "r1"]]
