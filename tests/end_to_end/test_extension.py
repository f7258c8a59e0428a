"""Steps that `graph.extend` adds to a run."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import tensorflow_data_validation as tfdv

from pages import read_page
from rowmill import pipeline
from rowmill.pipeline.commands.gc import free_runs
from rowmill.pipeline.commands.lineage import trace
from rowmill.pipeline.commands.reproduce.command import reproduce_run
from rowmill.pipeline.display.trees import DRAWINGS
from rowmill.pipeline.store.lookup import find_run
from rowmill.pipeline.store.root import Store
from support import PENGUINS, REPOSITORY, cached, examples, rowmill_here, write

HEAD = """
import json, os
from tfx import v1 as tfx
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, OutputDict, Parameter
from tfx.types import component_spec, standard_artifacts as kinds
"""
# A stock component, a function with a value for its output, a class, and a function with no output.
STEPS = f"""{HEAD}
@tfx.dsl.components.component
def Count(examples: InputArtifact[kinds.Examples]) -> OutputDict(rows=int):
    return {{"rows": examples.get_int_custom_property("rows_train")}}

class Spec(component_spec.ComponentSpec):
    PARAMETERS = {{}}
    INPUTS = {{"rows": component_spec.ChannelParameter(type=kinds.Integer)}}
    OUTPUTS = {{"examples": component_spec.ChannelParameter(type=kinds.Examples)}}

class Executor(base_executor.BaseExecutor):
    def Do(self, inputs, outputs, parameters):
        with open(os.path.join(outputs["examples"][0].uri, "twice.txt"), "w") as file:
            file.write(str(2 * inputs["rows"][0].value))

class Twice(base_component.BaseComponent):
    SPEC_CLASS, EXECUTOR_SPEC = Spec, executor_spec.ExecutorClassSpec(Executor)

@tfx.dsl.components.component
def Tell(rows: int):
    print("There are", rows)

def extend(steps):
    examples = steps["ExampleGen"].outputs["examples"]
    count = Count(examples=examples)
    twice = Twice(Spec(rows=count.outputs["rows"], examples=tfx.dsl.Channel(kinds.Examples)))
    added = [tfx.components.StatisticsGen(examples).with_id("Full"), count, twice, Tell(rows=count.outputs["rows"])]
    steps["StatisticsGen"].add_upstream_nodes(added)
    return added
"""
ADDED = ["Full", "Count", "Twice", "Tell"]


def config_in(folder, code, **sections):
    own = write(folder / "own.py", code)
    data = {"path": write(folder / "rows.csv", "x,y\n" + "".join(f"{at},{at % 2}\n" for at in range(40))), "label": "y"}
    return {"data": data, "split": {"train": 1}, "evaluate": {"gates": "warn"}, "graph": {"extend": own}, **sections}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    config = config_in(folder, STEPS)
    return SimpleNamespace(config=config, root=folder / "root", run=pipeline.run(config, folder / "root", "Tell"))


@pytest.fixture
def root(first, tmp_path):
    return shutil.copytree(first.root, tmp_path / "root")


def test_stock_components_functions_and_classes_run_and_are_recorded(first):
    run = first.run
    assert [step["name"] for step in run.steps] == ["ExampleGen", *ADDED] and ["Count", "Twice"] in run.edges
    assert (
        tfdv.load_stats_binary(f"{run.paths['Full.statistics']}/Split-train/FeatureStats.pb").datasets[0].num_examples
        == 40
    )
    assert Path(run.paths["Twice.examples"], "twice.txt").read_text() == "80" and run.rows == {"train": 40}
    assert run.attached["graph.extend"]["content"] == STEPS and "statistics" not in run.outputs
    assert [node.text.split()[0] for node in read_page(run.paths["report"]).all("g", "ran")] == ["ExampleGen", *ADDED]


def test_they_are_cached_until_their_code_or_their_files_change(first, root, tmp_path):
    def run(**sections):
        return pipeline.run({**first.config, **sections}, root, "Tell")

    again = run()
    assert cached(again) == ["ExampleGen", *ADDED]
    write(Path(again.paths["Count.rows"]), "41")
    assert cached(run()) == ["ExampleGen", "Full", "Twice", "Tell"]
    edited = run(graph={"extend": write(tmp_path / "own.py", STEPS.replace("2 *", "3 *"))})
    assert cached(edited) == ["ExampleGen", "Full"] and "the file of graph.extend changed" in edited.steps[-1]["why"]
    assert Path(edited.paths["Twice.examples"], "twice.txt").read_text() == "120"


def test_they_are_traced(first):
    found = trace(first.run.paths["Twice.examples"], Store(first.root))
    assert {node["label"] for node in found.nodes.values() if node["kind"] == "step"} == {
        "Twice",
        "Count",
        "ExampleGen",
    }
    assert {node["label"] for node in found.nodes.values() if node["kind"] == "file"} == {"data", "graph.extend"}
    assert trace(first.run.paths["Count.rows"], Store(first.root)).run_id == first.run.run_id
    for drawing in DRAWINGS.values():
        assert all(name in "\n".join(drawing(trace("latest", Store(first.root)))) for name in ADDED)


def test_they_are_reproduced_without_their_file_and_then_freed(first, root):
    own = first.config["graph"]["extend"]
    away = own.rename(own.with_name("away.py"))
    try:
        found = reproduce_run("latest", Store(root))
    finally:
        away.rename(own)
    assert found["identical"] and [step["name"] for step in found["steps"] if not step["cached"]][1:] == ADDED
    assert all(len(set(found["added_hashes"][key])) == 1 for key in ("Count.rows", "Twice.examples"))
    freed = {folder["path"]: folder["bytes"] for folder in free_runs(Store(root), 0, None, None, False)["freed"]}
    made = [found["paths"][key] for key in ("Full.statistics", "Count.rows", "Twice.examples")]
    assert all(freed[path] > 0 and not os.path.exists(path) for path in made)


def test_a_step_that_fails_is_named_with_the_users_traceback(tmp_path):
    code = STEPS.replace('print("There are", rows)', "helper(rows)") + "\ndef helper(rows):\n    return {}[rows]\n"
    config = config_in(tmp_path, code.replace('tfx.components.StatisticsGen(examples).with_id("Full"), ', ""))
    with pytest.raises(
        pipeline.RowmillError, match=r"^The step Tell failed with KeyError, at .*own.py, line"
    ) as caught:
        pipeline.run(config, tmp_path)
    lines = caught.value.details.splitlines()
    assert [line.split()[-1] for line in lines if "File" in line] == ["Tell", "helper"] and lines[-1] == "KeyError: 40"
    run = find_run("latest", Store(tmp_path))
    assert (run.status, run.unfinished_step, run.error) == ("failed", "Tell", str(caught.value))


def test_an_imported_file_is_keyed_by_its_content_and_a_condition_skips_its_step(tmp_path):
    code = f"""{HEAD}
@tfx.dsl.components.component
def Size(given: InputArtifact[kinds.Schema]) -> OutputDict(size=int):
    return {{"size": os.path.getsize(given.uri)}}

def extend(steps):
    importer = tfx.dsl.Importer({str(tmp_path / "mine.txt")!r}, kinds.Schema).with_id("Mine")
    size = Size(given=importer.outputs["result"])
    with tfx.dsl.Cond(size.outputs["size"].future()[0].value > 1):
        large = Size(given=importer.outputs["result"]).with_id("Large")
    steps["StatisticsGen"].add_upstream_nodes([size, large])
    return [importer, size, large]
"""
    config = config_in(tmp_path, code)
    for text, steps in (("a", ["Size"]), ("ab", ["Size", "Large"])):
        write(tmp_path / "mine.txt", text)
        run = pipeline.run(config, tmp_path / "root", "Large")
        assert [step["name"] for step in run.steps][1:] == steps and Path(run.paths["Size.size"]).read_text() == str(
            len(text)
        )
    free_runs(Store(tmp_path / "root"), 0, None, None, False)
    assert (tmp_path / "mine.txt").read_text() == "ab"


@pytest.mark.slow
@pytest.mark.ci
def test_the_manuals_gate_stops_the_push_and_its_stock_steps_move_no_baseline(tmp_path):
    code, _ = examples("docs/extending.md", "python")
    settings = [f"graph.extend={tmp_path / 'own.py'}", "train.epochs=2", "model={type: linear}", "evaluate.gates=warn"]

    def run(limit, *flags):
        write(tmp_path / "own.py", code.replace("50_000", limit))
        command = ["run", PENGUINS, "--label=species", *(f"--set={one}" for one in settings), *flags, "--json"]
        return json.loads(rowmill_here(*command, cwd=tmp_path, status=3 if limit == "1" else 0).stdout)

    refused = run("1")
    assert refused["status"] == "rejected" and "pushed" not in refused["paths"] and refused["evaluation"]["blessed"]
    assert refused["reasons"][0].startswith("SmallEnough did not bless the model. It has ")
    assert "SmallEnough stopped the run" in read_page(refused["paths"]["report"])["verdict"].text
    pushed = run("50_000")
    assert [step["name"] for step in pushed["steps"]][-4:] == [
        "SmallEnough",
        "Pusher",
        "FullStatistics",
        "StockValidator",
    ]
    later = run("50_000", "--set=split.seed=2", "--until=ExampleValidator")
    assert "No drift since the last accepted run" in str(later["steps"][3]["notes"])


@pytest.mark.slow
def test_a_stock_module_file_is_packed_and_a_stock_pusher_is_not_reproduced(tmp_path):
    code = f"""{HEAD}
def extend(steps):
    examples, schema = steps["ExampleGen"].outputs["examples"], steps["SchemaGen"].outputs["schema"]
    module = {str(REPOSITORY / "tests" / "stock_module.py")!r}
    place = tfx.proto.PushDestination(filesystem={{"base_directory": {str(tmp_path / "theirs")!r}}})
    return [
        tfx.components.Pusher(steps["Trainer"].outputs["model"], push_destination=place).with_id("TheirPusher"),
        tfx.components.Transform(examples, schema, module_file=module).with_id("Theirs"),
    ]
"""
    config = config_in(tmp_path, code, train={"epochs": 1}) | {
        "data": {"path": PENGUINS, "label": "species"},
        "split": {},
    }
    assert Path(pipeline.run(config, tmp_path).paths["Theirs.transform_graph"], "transform_fn").exists()
    assert cached(pipeline.run(config, tmp_path))[-2:] == ["TheirPusher", "Theirs"]
    assert [step["name"] for step in reproduce_run("latest", Store(tmp_path))["steps"]][-2:] == ["Evaluator", "Theirs"]
    assert len(os.listdir(tmp_path / "theirs")) == 1


@pytest.mark.slow
@pytest.mark.ci
def test_the_example_logs_to_a_real_mlflow_store_once_for_each_model(tmp_path, monkeypatch):
    import mlflow

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    settings = [f"graph.extend={REPOSITORY / 'configs' / 'mlflow_step.py'}", "train.epochs=3", "evaluate.gates=warn"]
    config = pipeline.load_config(REPOSITORY / "configs" / "penguins.yaml", settings)
    run = pipeline.run(config, tmp_path / "root")
    assert "LogToMlflow" in cached(pipeline.run(config, tmp_path / "root"))
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    (logged,) = client.search_runs([client.get_experiment_by_name("penguins").experiment_id])
    assert (logged.info.run_name, logged.info.status) == (run.run_id, "FINISHED")
    assert logged.info.run_id == Path(run.paths["LogToMlflow.mlflow_run"]).read_text()
    assert (logged.data.params["train.epochs"], logged.data.params["data.label"]) == ("3", "species")
    assert logged.data.metrics == {f"{split}_{name}": own[name] for split, own in run.metrics.items() for name in own}
    page = read_page(client.download_artifacts(logged.info.run_id, "report.html", str(tmp_path)))
    assert "blessed and pushed" in page["verdict"].text and page["metrics"] == read_page(run.paths["report"])["metrics"]
