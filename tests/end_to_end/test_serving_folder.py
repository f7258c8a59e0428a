"""What is pushed, and what the next model is compared with, through whole runs."""

import json
import os
import shutil
import stat

import numpy as np
import pytest

from rowmill import pipeline
from rowmill.components.formats.pushed import PushMarker, find_serving_version, version_folders
from rowmill.pipeline.commands.serve import find_target
from rowmill.pipeline.store.root import Store
from support import PENGUINS, public_file, refusal, rowmill_here, write, write_rows

VETO = """
from tfx import v1 as tfx
from tfx.types.standard_artifacts import Model, ModelBlessing

@tfx.dsl.components.component
def Veto(model: tfx.dsl.components.InputArtifact[Model], blessing: tfx.dsl.components.OutputArtifact[ModelBlessing]):
    blessing.set_int_custom_property("blessed", 0)

def extend(steps):
    gate = Veto(model=steps["Trainer"].outputs["model"])
    steps["Pusher"].add_upstream_node(gate)
    return [gate]
"""


def case(name):
    return public_file(f"../cases/defaults/{name}")


def run(data, label, root, *settings):
    return pipeline.run(pipeline.load_config({"data": {"path": str(data), "label": label}}, settings), root)


def test_a_backfill_is_kept_and_not_pushed(tmp_path):
    random = np.random.default_rng(0)
    (days := tmp_path / "days").mkdir()
    for day in (1, 2, 3):
        rows = [(x, round(3 * x + random.normal(), 2)) for x in random.uniform(0, 9, 200).round(2)]
        write_rows(days / f"2026-03-0{day}.csv", [("x", "y"), *rows])
    settings = "data.window=2", "model.type=linear", "train.epochs=1", "evaluate.gates=warn"
    run(days, "y", tmp_path / "root", *settings)
    folder = tmp_path / "root" / "days-y" / "serving"
    mark = folder / "1" / PushMarker.FILE
    write(mark, json.dumps(json.loads(mark.read_text()) | {"experience": None}))  # As earlier releases left it.
    os.remove(days / "2026-03-03.csv")
    older = run(days, "y", tmp_path / "root", *settings)
    assert older.status == "succeeded" and "pushed" not in older.paths and list(version_folders(str(folder))) == [1]
    assert "Its window ends at 2026-03-02, and the serving model's at 2026-03-03." in older.warnings[-2]
    assert f"`rowmill promote {older.run_id}`" in older.warnings[-1]
    assert "is a backfill" in refusal(pipeline.read_weights, "latest", root=tmp_path / "root")
    pipeline.promote(older)
    assert find_serving_version(str(folder)).mark.experience.spans[-1].name == "2026-03-02"
    os.remove(tmp_path / "root" / "metadata.sqlite")
    assert find_target(None, None, lambda: Store(tmp_path / "root")).folder == str(folder)


@pytest.mark.slow
def test_an_earlier_until_is_not_pushed_even_from_a_new_root(tmp_path):
    settings = "data.window=3", f"export.path={tmp_path}/models"
    assert "pushed" in run(case("days"), "y", tmp_path / "root", *settings, "data.until=2026-03-06").paths
    for root in ("root", "new"):
        older = run(case("days"), "y", tmp_path / root, *settings, "data.until=2026-03-04")
        assert "model" in older.paths and "pushed" not in older.paths
        assert "is a backfill" in " ".join(older.warnings)
    assert list(version_folders(f"{tmp_path}/models")) == [1]


@pytest.mark.slow
@pytest.mark.ci
def test_a_model_that_a_users_step_stops_is_no_baseline(tmp_path):
    root, settings = tmp_path / "root", ("model.type=linear", "train.epochs=2", "evaluate.gates=warn")
    stopped = run(PENGUINS, "species", root, *settings, f"graph.extend={write(tmp_path / 'veto.py', VETO)}")
    assert stopped.status == "rejected" and stopped.evaluation["blessed"]
    early = "--label=species", "--until=Evaluator", *(f"--set={setting}" for setting in settings)
    rowmill_here("run", PENGUINS, *early, "--root", root)  # It shares the stopped run's blessing.
    unpushed = run(PENGUINS, "species", root, *settings, "train.seed=1", "export.push=false")
    assert unpushed.evaluation["previous"] is None
    assert run(PENGUINS, "species", root, *settings, "train.seed=2").evaluation["previous"] == unpushed.metrics["test"]


@pytest.mark.slow
def test_after_shuffled_labels_latest_is_refused(tmp_path):
    root = tmp_path / "root"
    good, shuffled = (run(case(f"{name}/churn.csv"), "y", root) for name in ("good", "shuffled"))
    assert (good.status, shuffled.status) == ("succeeded", "rejected")
    arguments = case("good/churn.csv"), "-o", tmp_path / "out.csv", "--root", root
    said = rowmill_here("predict", "latest", *arguments, status=2).stderr
    assert "`serving`" in said and shuffled.run_id in said
    assert json.loads(rowmill_here("predict", "serving", *arguments, "--json").stdout)["run_id"] == good.run_id


@pytest.mark.slow
def test_private_loans_give_a_private_root_and_serving_folder(tmp_path):
    os.chmod(data := shutil.copy(case("loans.csv"), tmp_path), 0o600)
    assert "pushed" in run(data, "cost", tmp_path / "root", f"export.path={tmp_path}/models").paths
    assert [stat.S_IMODE(os.stat(tmp_path / name).st_mode) for name in ("root", "models")] == [0o700, 0o700]
