"""What a run records, and the commands that look back at it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import ml_metadata
import numpy as np
import pandas
import pytest
from ml_metadata.proto import metadata_store_pb2

from rowmill import pipeline
from rowmill.components.system import events
from rowmill.pipeline import RowmillError
from rowmill.pipeline.cli.reproduce import reproduction_lines
from rowmill.pipeline.commands.reproduce.command import reproduce_run
from rowmill.pipeline.running.warm_start import with_start_resolved
from rowmill.pipeline.store import provenance, runs
from rowmill.pipeline.store.root import Store
from support import PENGUINS, cached, examples, rowmill, rowmill_here, write

SECRET = "hunter2-token"
CODE = """
import tensorflow_transform as tft

def prepare(inputs):
    return {"bill": tft.scale_to_z_score(inputs["bill_length_mm"]), "depth": inputs["bill_depth_mm"] / 20}
"""
CONFIG = f"""
name: birds
data: {{path: data, label: species}}
features: {{preprocessing_fn: "own.py:prepare"}}
model: {{hidden: [4]}}
train: {{epochs: 2, seed: 7}}
beam: {{workers: 2, args: [--s3_secret_access_key={SECRET}]}}
"""


@dataclasses.dataclass
class Project:
    folder: Path
    first: object
    second: object  # With another learning rate.

    @property
    def root(self):
        return self.folder / "root"

    @property
    def data(self):
        return sorted((self.folder / "data").iterdir())

    def text(self, *arguments, root=None, **options):
        done = rowmill_here(*arguments, "--root", root or self.root, cwd=self.folder.parent.parent, **options)
        return done.stdout + done.stderr

    def json(self, *arguments, root=None, **options):
        return json.loads(rowmill_here(*arguments, "--json", "--root", root or self.root, **options).stdout)


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def plain_client(root):
    config = metadata_store_pb2.ConnectionConfig()
    config.sqlite.filename_uri = str(root / "metadata.sqlite")
    return ml_metadata.MetadataStore(config)


@contextlib.contextmanager
def replaced(path, content):
    """Gives a file other content, or with None removes it, for a while."""
    before = path.read_bytes() if path.exists() else None
    path.unlink() if content is None else write(path, content)
    try:
        yield path
    finally:
        path.unlink() if before is None else write(path, before)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    header, *rows = PENGUINS.read_text().splitlines(keepends=True)
    write(folder / "data" / 'a "1".csv', "".join([header, *rows[::2]]))
    write(folder / "data" / "b.csv", "".join([header, *rows[1::2]]))
    write(folder / "own.py", CODE)
    config = write(folder / "birds.yaml", CONFIG)
    if shutil.which("git"):
        for arguments in (["init"], ["add", "own.py"], ["commit", "-m", "Start"]):
            git(folder, *arguments)
    first = pipeline.run(config, folder / "root")
    second = pipeline.run(pipeline.load_config(config, ["train.learning_rate=0.05"]), folder / "root")
    config.rename(folder / "gone.yaml")
    return Project(folder, first, second)


@pytest.fixture
def copy(project, tmp_path):
    """A copy of the root, for a test that changes it."""
    return Path(shutil.copytree(project.root, tmp_path / "copy", copy_function=shutil.copy))


def test_a_run_records_all_that_it_depends_on_and_no_secret(project):
    run = project.json("show", project.first.run_id)
    assert run == json.loads(json.dumps(dataclasses.asdict(project.first)))
    assert [(file["path"], file["sha256"]) for file in run["inputs"]] == [(str(p), sha256(p)) for p in project.data]
    code = run["attached"]["features.preprocessing_fn"]
    assert (code["content"], code["sha256"]) == (CODE, sha256(project.folder / "own.py"))
    assert (run["seed"], run["device"], run["resolved_config"]["data"]["compression"]) == (7, "CPU", "none")
    assert run["resolved_config"]["train"]["effort"] is None  # Only the default model has one.
    assert run["environment"]["tensorflow"] == metadata.version("tensorflow")
    assert run["hashes"]["weights"] == sha256(run["paths"]["weights"])
    assert all(len(output["content_hash"]) == 64 for output in run["outputs"].values())
    assert {output["step"] for output in run["outputs"].values()} == {step["name"] for step in run["steps"]}
    assert ["Transform", "Trainer"] in run["edges"] and "Task: multi-class" in str(run["steps"])
    assert not [path for path in project.root.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    if shutil.which("git"):
        assert run["git"] == {"commit": git(project.folder, "rev-parse", "HEAD"), "dirty": False}


def test_a_new_learning_rate_runs_the_trainer_and_what_follows(project):
    assert cached(project.second) == ["ExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "Transform"]


def test_show_says_why_each_step_ran(project):
    shown = project.text("show", "latest")
    assert re.search(r"Transform +[\d.]+ s +cached", shown) and "train.seed" in shown
    assert f"ran: since run {project.first.run_id}, train.learning_rate went from unset to 0.05\n" in shown
    assert re.search(r"WeightsExporter .* its input model changed", shown)
    assert "2 runs start with '2'" in project.text("show", "2", status=2)


def test_runs_lists_failed_runs_too(project, copy):
    with pytest.raises(RowmillError, match="specis"):
        pipeline.run({"data": {"path": PENGUINS, "label": "specis"}}, copy)
    listed = project.json("runs", root=copy)["runs"]
    assert [run["status"] for run in listed] == ["succeeded", "succeeded", "failed"]
    accuracy = project.second.metrics["test"]["accuracy"]
    table = project.text("runs", "--name=birds", "-n", 1, root=copy).splitlines()
    line = rf"{project.second.run_id} +birds +succeeded .* {accuracy:.4f}  pushed as 2, serving$"
    assert len(table) == 2 and re.match(line, table[1])
    assert re.search(r"error +.*specis(.|\n)*ExampleGen +failed", project.text("show", "latest", root=copy))


@pytest.mark.parametrize("arguments", ["runs", "show latest", "lineage latest", "diff latest latest", "gc --dry-run"])
def test_commands_that_read_load_nothing_heavy(project, arguments):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    shown = rowmill(*arguments.split(), "--root", project.root, env=environment).stderr
    modules = {line.rpartition("|")[2].strip().partition(".")[0] for line in shown.splitlines()}
    assert "ml_metadata" in modules and not modules & {"tensorflow", "tfx", "apache_beam", "pandas"}


def test_lineage_leads_from_a_copy_of_the_weights_or_the_model_to_the_bytes(project, tmp_path):
    weights = shutil.copy(project.second.paths["weights"], tmp_path / "final.csv")
    model = shutil.copytree(project.first.paths["model"], tmp_path / "serving" / "3")
    cases = [(weights, project.second), (model, project.first), (model.parent, project.first)]
    cases += [(project.second.paths["keras"], project.second), (project.second.paths["blocks"], project.first)]
    cases += [(project.second.paths["pushed"], project.second)]
    for path, run in cases:
        found = project.json("lineage", path)
        assert (found["run_id"], found["inputs"]) == (run.run_id, run.inputs)
    tree = project.text("lineage", weights)
    assert all(sha256(path) in tree for path in (*project.data, project.folder / "own.py"))
    assert re.search(rf"examples ← ExampleGen .*\(cached, from run {project.first.run_id}\)", tree)
    write(weights, weights.read_text().replace("0", "1", 1))
    assert "No run" in project.text("lineage", weights, status=2)


def test_lineage_leads_from_data_to_its_models(project, tmp_path):
    for path in (shutil.copy(project.data[1], tmp_path / "renamed.txt"), project.folder / "data"):
        found = project.json("lineage", path)
        assert found["runs"] == [project.first.run_id, project.second.run_id]
        made = [node["path"] for node in found["nodes"].values() if node["label"] == "weights"]
        assert made == [project.first.paths["weights"], project.second.paths["weights"]]
    with replaced(project.data[1], project.data[1].read_text().replace("Adelie", "Adelia", 1)) as path:
        assert f"changed since it was read by {project.second.run_id}" in project.text("lineage", path, status=2)


def test_lineage_as_mermaid_and_dot_keeps_names_as_text(project):
    edges = project.json("lineage", "latest")["edges"]
    mermaid, dot = (project.text("lineage", "latest", "--format", name) for name in ("mermaid", "dot"))
    assert re.findall(r"(\w+) --> (\w+)", mermaid) == re.findall(r"(\w+) -> (\w+);", dot) == list(map(tuple, edges))
    assert mermaid.startswith("flowchart") and "a #34;1#34;.csv" in mermaid and r"a \"1\".csv" in dot


def test_diff_gives_the_config_the_metrics_and_how_far_each_layer_moved(project):
    both = (project.first, project.second)
    found = project.json("diff", *(run.run_id for run in both))
    assert found["config"] == {"train.learning_rate": [None, 0.05]}
    assert (found["data"]["identical"], found["schema"], found["code"]) == (True, {}, {})
    assert found["metrics"]["test.loss"] == [run.metrics["test"]["loss"] for run in both]
    before, after = map(pipeline.read_weights, both)
    moved = ((after["value"] - before["value"]) ** 2).groupby(before["layer"]).sum() ** 0.5
    assert {name: layer["distance"] for name, layer in found["weights"]["layers"].items()} == pytest.approx(dict(moved))
    assert "Data: the same" in (text := project.text("diff", *found["runs"])) and "% of its size" in text


def test_diff_gives_data_schema_code_and_versions(project, copy, monkeypatch):
    monkeypatch.setattr(provenance, "version", lambda name: "0.0" if name == "keras" else metadata.version(name))
    frame = pandas.read_csv(PENGUINS).drop(columns="year").assign(ring=1.5).replace("Dream", "Deception")
    frame.to_csv(path := copy.with_name("new.csv"), index=False)
    with replaced(project.folder / "own.py", CODE.replace("20", "30")):
        other = pipeline.run(
            pipeline.load_config(project.folder / "gone.yaml", [f"data.path={path}"]), copy, "SchemaGen"
        )
    found = project.json("diff", project.first.run_id, other.run_id, root=copy)
    assert (found["data"]["removed"], found["data"]["added"][0]["sha256"]) == (project.first.inputs, sha256(path))
    assert found["schema"]["island"] == {"values": [["Dream"], ["Deception"]]}
    assert (found["schema"]["year"], found["schema"]["ring"]) == ({"type": ["int", None]}, {"type": [None, "float"]})
    assert found["versions"]["keras"] == [metadata.version("keras"), "0.0"] and found["weights"] is None
    text = project.text("diff", *found["runs"], root=copy)
    assert "lost Dream; gained Deception" in text and re.search(r"\n +\+ +return .* / 30}", text)


def test_a_run_reproduces_without_its_config_or_code_with_more_data_and_other_workers(project, copy):
    pushed = sorted(copy.glob("birds/serving/*"))
    with replaced(project.folder / "own.py", None), replaced(project.folder / "data" / "c.csv", PENGUINS.read_text()):
        found = project.json("reproduce", project.first.run_id, "--set=beam.workers=1", root=copy)
    assert (found["identical"], found["original_run_id"], found["differences"]) == (True, project.first.run_id, {})
    assert set(found["hashes"]) == {"examples", "transform", "blocks", "weights"}
    assert found["paths"]["weights"].startswith(str(copy)) and not any(step["cached"] for step in found["steps"])
    assert Path(found["paths"]["weights"]).read_bytes() == Path(project.first.paths["weights"]).read_bytes()
    assert sorted(copy.glob("birds/serving/*")) == pushed and "pushed" not in found["paths"]
    shown = project.json("show", found["run_id"], root=copy)
    assert (shown["inputs"], shown["attached"]) == (project.first.inputs, project.first.attached)
    ids = [output["artifact_id"] for output in shown["outputs"].values()]
    assert {one.custom_properties["reproduction"].int_value for one in plain_client(copy).get_artifacts_by_id(ids)} == {
        1
    }
    # The reproduction is neither the latest model nor a source for the cache.
    assert pipeline.read_weights("latest", copy).equals(pipeline.read_weights(project.second))
    shutil.rmtree(copy / Path(project.first.paths["examples"]).relative_to(project.root))
    assert cached(pipeline.run(project.folder / "gone.yaml", copy, "ExampleGen")) == []


def test_one_changed_byte_is_caught(project):
    with replaced(source := project.data[1], source.read_text().replace("39.5", "39.6", 1)):
        said = project.json("reproduce", project.first.run_id, status=3)["error"]
        assert f"{source} has changed" in said and "--from-records" in said and "--data PATH" in said
        assert "does not have the bytes" in project.text("reproduce", "latest", "--data", source, status=3)


@pytest.mark.slow
def test_the_same_bytes_elsewhere_or_the_records_serve_in_place_of_changed_data(project, copy, tmp_path):
    early = pipeline.run(project.folder / "gone.yaml", copy, "SchemaGen")
    elsewhere = shutil.copy(source := project.data[1], tmp_path / "kept.bak")
    with replaced(source, source.read_text().replace("39.5", "39.6", 1)):
        assert reproduce_run(early.run_id, Store(copy), data=str(elsewhere))["identical"]
        found = reproduce_run(project.first.run_id, Store(copy), from_records=True, overrides=["train.seed=8"])
    assert [step["name"] for step in found["steps"] if step["cached"]] == ["ExampleGen"]
    assert {key: old == new for key, (old, new) in found["hashes"].items()} == {
        "transform": True,
        "blocks": True,
        "weights": False,
    }
    before, after = (
        pipeline.read_weights(paths["weights"])["value"] for paths in (project.first.paths, found["paths"])
    )
    assert found["weights"]["distance"] == pytest.approx(np.linalg.norm(after - before))
    assert not found["identical"] and found["differences"] == {"train.seed": [7, 8]}
    assert "does not reproduce" in "\n".join(reproduction_lines(found))


OWN_MODEL = """
import keras

def build_model(given):
    return keras.Model(given.inputs, keras.layers.Dense(given.outputs)(given.features))
"""


@pytest.mark.slow
def test_an_endless_run_reproduces_without_its_model_function_and_pinned_schema(tmp_path):
    def press_ctrl_c(event):
        if isinstance(event, events.EpochFinished) and event.number == 3:
            signal.raise_signal(signal.SIGINT)

    rowmill_here("init", PENGUINS, "--label=species", "--schema=schema.txt", cwd=tmp_path)
    own = [write(tmp_path / "own.py", OWN_MODEL), tmp_path / "schema.txt"]
    config = {
        "data": {"path": PENGUINS, "label": "species"},
        "model": {"function": own[0]},
        "train": {"epochs": "endless"},
        "evaluate": {"pinned_schema": own[1]},
    }
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with events.listening(press_ctrl_c):
        original = pipeline.run(config, tmp_path / "root", "WeightsExporter")
    signal.signal(signal.SIGINT, handler)
    for path in own:
        path.unlink()
    found = reproduce_run("latest", Store(tmp_path / "root"))
    assert found["identical"] and found["hashes"]["weights"][0] == original.hashes["weights"]


@pytest.mark.slow
def test_a_gate_does_not_stop_a_reproduction(tmp_path):
    def run(path):
        config = {"name": "p", "data": {"path": path, "label": "species"}, "evaluate": {"max_drift": 0.1}}
        return pipeline.run(config, tmp_path, "Transform" if path == PENGUINS else "ExampleValidator")

    original = run(PENGUINS)
    pandas.read_csv(PENGUINS).assign(island="Elsewhere").to_csv(drifted := tmp_path / "new.csv", index=False)
    assert run(drifted).status == "rejected"
    # Once the drifted data has been let through, the original data is what drifts.
    pipeline.run({"name": "p", "data": {"path": drifted, "label": "species"}}, tmp_path, "ExampleValidator")
    assert run(PENGUINS).status == "rejected"
    assert reproduce_run(original.run_id, Store(tmp_path))["identical"]
    assert run(PENGUINS).status == "rejected"  # The reproduction has not moved the baseline.


def test_a_reproduction_lists_the_versions_that_differ(project, copy, monkeypatch):
    early = pipeline.run(project.folder / "gone.yaml", copy, "ExampleGen")
    monkeypatch.setattr(provenance, "version", lambda name: "0.0" if name == "keras" else metadata.version(name))
    assert reproduce_run(early.run_id, Store(copy))["differences"] == {"keras": [metadata.version("keras"), "0.0"]}


def files_in(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file() and path.suffix != ".sqlite"}


def test_gc_frees_what_no_kept_run_shares_and_leaves_the_lineage(project, copy):
    def here(path):
        return copy / Path(path).relative_to(project.root)

    other = pipeline.run(pipeline.load_config(project.folder / "gone.yaml", ["train.learning_rate=0.05"]), copy)
    assert "Trainer" in cached(other)
    original, before = files_in(project.root), files_in(copy)
    assert project.json("gc", "--older-than=1d", root=copy)["freed"] == []
    planned = project.json("gc", "--keep=1", "--dry-run", root=copy)
    assert files_in(copy) == before and planned["runs"] == [project.first.run_id, project.second.run_id]
    assert project.json("gc", "--keep=1", root=copy) == {**planned, "dry_run": False}
    assert planned["bytes"] == sum(before.values()) - sum(files_in(copy).values()) > 0
    assert not here(project.first.paths["weights"]).exists() and all(map(os.path.exists, other.paths.values()))
    assert files_in(project.root) == original
    assert "freed" in project.text("lineage", project.first.paths["weights"], root=copy)
    assert project.json("diff", project.first.run_id, "latest", root=copy)["weights"]["layers"] is None
    assert pipeline.read_weights(project.first.run_id, copy).equals(pipeline.read_weights(project.first))
    shutil.rmtree(here(project.first.paths["pushed"]) / "weights")
    with pytest.raises(RowmillError, match=f"rowmill reproduce {project.first.run_id}"):
        pipeline.read_weights(project.first.run_id, copy)

    outside = shutil.move(other.paths["blocks"], copy.with_name("outside"))
    Path(other.paths["blocks"]).symlink_to(outside)
    kept = files_in(Path(outside)), files_in(copy / "birds" / "serving")
    project.text("gc", "--older-than=0s", root=copy)
    assert (files_in(Path(outside)), files_in(copy / "birds" / "serving")) == kept
    assert not os.path.exists(other.paths["examples"])
    assert all(os.path.exists(other.paths[baseline]) for baseline in ("model", "weights", "statistics"))
    frame = pandas.read_csv(PENGUINS)  # The freed model predicts through its pushed copy.
    assert pipeline.predict(project.first.run_id, frame, copy).equals(pipeline.predict(project.first, frame))
    assert "freed or changed" in project.text("reproduce", "latest", "--from-records", root=copy, status=3)
    again = pipeline.run(project.folder / "gone.yaml", copy, "ExampleGen")
    assert again.steps[0]["why"] == "gc freed its earlier output"


def test_gc_keeps_the_model_that_the_next_run_is_compared_with(project, copy):
    again = pipeline.run(project.folder / "gone.yaml", copy)  # The last run, with the older model.
    assert "Trainer" in cached(again)
    project.text("gc", "--keep=1", root=copy)
    assert (copy / Path(project.second.paths["model"]).relative_to(project.root) / "saved_model.pb").exists()


def test_diff_and_report_withstand_damaged_files_and_keep_the_users_code(project, copy):
    write(next(copy.glob("birds/WeightsExporter/*/*/weights.csv")), "1,2\n3")
    assert project.json("diff", project.first.run_id, "latest", root=copy)["weights"]["layers"] is None
    assert "is not a page as Rowmill" in project.text("report", "latest", "-o", project.folder / "own.py", status=2)


def test_training_starts_from_the_last_run_of_its_name_that_ended(project, copy):
    store = Store(copy)
    runs.save_run(dataclasses.replace(runs.load_run(project.second.run_id, store), status="interrupted"), store)
    config, other = (
        pipeline.load_config(project.folder / "gone.yaml", [f"name={name}", "train.start_from=latest"])
        for name in ("birds", "fish")
    )
    start = with_start_resolved(config, store, runs.stored_summaries(store)).train.start_from
    assert Path(start).relative_to(copy) == Path(project.first.paths["weights"]).relative_to(project.root)
    with pytest.raises(RowmillError, match="as in birds:latest"):
        with_start_resolved(other, store, runs.stored_summaries(store))
    runs.save_run(dataclasses.replace(runs.load_run(project.first.run_id, store), status="failed"), store)
    with pytest.raises(RowmillError, match="Run once without that key"):
        with_start_resolved(config, store, runs.stored_summaries(store))


def test_a_default_name_with_a_superscript_reproduces(tmp_path):
    config = {"data": {"path": write(tmp_path / "flats.csv", "x,m²\n1,2\n3,4\n"), "label": "m²"}, "split": {"train": 1}}
    assert pipeline.run(config, tmp_path, "ExampleGen").name == "flats-m²"
    assert reproduce_run("latest", Store(tmp_path))["identical"]


def test_a_moved_root_still_works(project, copy):
    pipeline.run(project.folder / "gone.yaml", copy, "ExampleGen")
    root = Path(shutil.move(copy, copy.with_name("größer")))
    weights = project.json("show", project.first.run_id, root=root)["paths"]["weights"]
    assert weights.startswith(str(root)) and sha256(weights) == project.first.hashes["weights"]
    again = pipeline.run(project.folder / "gone.yaml", root, "WeightsExporter")
    assert cached(again) == [step["name"] for step in again.steps] and again.paths["weights"] == weights
    assert all(artifact.uri.startswith(str(root)) for artifact in plain_client(root).get_artifacts())


def test_the_manuals_example_reads_the_store_with_the_plain_client(project, tmp_path):
    (tmp_path / "rowmill-runs").symlink_to(project.root)
    (example,) = examples("docs/lineage.md", "python")
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"{project.second.run_id} succeeded" in done.stdout and project.second.paths["examples"] in done.stdout
