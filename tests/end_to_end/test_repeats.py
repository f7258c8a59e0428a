"""A cached run that does without TFX: it stores what TFX's launcher would, and gives way to that at any difference."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rowmill import pipeline
from rowmill.components.system import events
from rowmill.pipeline.running import known_hashes, lifecycle, parameters, repeats
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store import provenance
from rowmill.pipeline.store.executions import executions_of
from rowmill.pipeline.store.root import Store
from support import cached, write, write_rows

ALL = [
    "ExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "ExampleValidator",
    "Transform",
    "Trainer",
    "WeightsExporter",
    "Evaluator",
    "Pusher",
]
LOSS = "import keras\n\n\ndef loss(label, prediction):\n    return keras.ops.square(label - prediction)\n"
SCRIPT = """
import json, sys
from rowmill import pipeline
run = pipeline.run(json.loads(sys.argv[1]), sys.argv[2])
print(run.status, len(run.steps), "report" in run.paths, {"tensorflow", "tfx", "apache_beam"} & set(sys.modules))
"""


@dataclasses.dataclass
class Launched:
    config: dict
    folder: Path
    run: object

    @property
    def root(self):
        return self.folder / "root"


def write_day(folder, day):
    rows = [[row * day % 97, "ab"[row % 2], row * day % 97 * 2 + row % 5 + 0.5] for row in range(200)]
    return write_rows(folder / f"2026-03-0{day}.csv", [["x", "kind", "y"], *rows])


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeats")
    (folder / "days").mkdir()
    for day in (1, 2):
        write_day(folder / "days", day)
    config = {
        "data": {"path": str(folder / "days"), "label": "y", "window": 3},
        "model": {"members": 2, "hidden": [4], "trees": 0},
        "train": {"epochs": 1, "loss": f"{write(folder / 'own.py', LOSS)}:loss"},
        "evaluate": {"gates": "warn"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(known_hashes, "_MIN_AGE_SECONDS", 0)
        run = pipeline.run(config, folder / "root")
    assert "pushed" in run.paths
    return Launched(config, folder, run)


def repeated(launched, *settings, until=None, cache=True):
    """The steps that a run would record before it turned to TFX. The run goes no further."""
    context = start_run(pipeline.load_config(launched.config, settings), Store(launched.root), cache=cache)
    with contextlib.suppress(KeyboardInterrupt), lifecycle.active_run(context.run, context.store):
        repeats.repeat_last_launch(repeats.setup_hash(context, until), context)
        raise KeyboardInterrupt
    return cached(context.run)


@contextlib.contextmanager
def moved_away(path):
    aside = Path(path).rename(Path(path).parents[1] / "aside")
    try:
        yield
    finally:
        aside.rename(path)


def traces(launched):
    """Runs the config, and returns all that the run said and stored, without its id and its times."""
    said = []
    with events.listening(said.append):
        run = pipeline.run(launched.config, launched.root)
    assert cached(run) == ALL
    said = [getattr(event, "name", event) for event in said if not isinstance(event, events.Progress)]
    record = dataclasses.asdict(run) | {"started": "", "finished": ""}
    record["steps"] = [step | {"seconds": 0} for step in run.steps]
    client = Store(launched.root).client
    executions = []
    for execution in executions_of(run.run_id, Store(launched.root)):
        uses = client.get_events_by_execution_ids([execution.id])
        executions.append(
            {
                "kind": (execution.type, execution.last_known_state),
                "properties": sorted(map(str, [*execution.properties.items(), *execution.custom_properties.items()])),
                "events": sorted((use.artifact_id, use.type, str(use.path)) for use in uses),
                "contexts": sorted((one.type, one.name) for one in client.get_contexts_by_execution(execution.id)),
            }
        )
    context = client.get_context_by_type_and_name("pipeline_run", run.run_id)
    artifacts = sorted(artifact.id for artifact in client.get_artifacts_by_context(context.id))
    last_keys = [str(one.custom_properties["parts"]) for one in client.get_contexts_by_type("rowmill_last_key")]
    everything = [list(map(repr, said)), record, executions, artifacts, last_keys, sorted(os.listdir(run.folder))]
    return json.loads(re.sub(r"as in run [-\w]+|" + run.run_id, "RUN", json.dumps(everything)))


def test_it_says_and_stores_what_the_launcher_would(launched, monkeypatch):
    assert repeated(launched) == ALL
    without_tfx = traces(launched)
    monkeypatch.setattr(repeats, "repeat_last_launch", lambda *_: False)
    for copied, plain in zip(without_tfx, traces(launched), strict=True):
        assert copied == plain


def test_it_imports_no_tensorflow(launched):
    if repeats._has_gpu_driver():
        pytest.skip("Only TensorFlow can say whether a GPU is usable")
    command = [sys.executable, "-c", SCRIPT, json.dumps(launched.config), launched.root]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "succeeded 9 True set()\n"


def test_another_setup_is_left_to_the_launcher(launched, monkeypatch):
    assert repeated(launched, "train.epochs=2") == []
    assert repeated(launched, until="Trainer") == []
    assert repeated(launched, cache=False) == []
    with monkeypatch.context() as patch:
        patch.setattr(provenance, "version", lambda package: "0")
        assert repeated(launched) == []
    with monkeypatch.context() as patch:
        patch.setattr(repeats, "_source_stamps", dict)
        assert repeated(launched) == []
    write(launched.folder / "own.py", LOSS.replace("square", "abs"))
    assert repeated(launched) == []
    write(launched.folder / "own.py", LOSS)
    assert repeated(launched) == ALL


def test_new_data_is_left_to_the_launcher(launched):
    new_day = write_day(launched.folder / "days", 3)
    assert repeated(launched) == []
    new_day.unlink()


def test_it_stops_at_a_damaged_output(launched):
    with moved_away(launched.run.paths["weights"]):
        assert repeated(launched) == ALL[: ALL.index("WeightsExporter")]


def test_it_stops_if_a_gpu_has_come(launched, monkeypatch):
    monkeypatch.setattr(repeats, "_has_gpu_driver", lambda: True)
    monkeypatch.setattr(parameters, "default_effort", lambda *_: "best")
    assert repeated(launched) == ALL[: ALL.index("Trainer")]


def test_it_stops_if_the_serving_folder_has_changed(launched):
    version = Path(launched.run.paths["pushed"])
    foreign = shutil.copytree(version, launched.folder / "foreign", ignore=shutil.ignore_patterns("pushed.json"))
    with moved_away(version):
        assert repeated(launched) == ALL[: ALL.index("Pusher")]
        foreign.rename(version)
        assert repeated(launched) == ALL[: ALL.index("Evaluator")]
        shutil.rmtree(version)


def test_the_launcher_goes_on_from_where_it_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(known_hashes, "_MIN_AGE_SECONDS", 0)
    config = {"data": {"path": write_day(tmp_path, 1), "label": "y"}}
    first = pipeline.run(config, tmp_path / "root", "StatisticsGen")
    shutil.rmtree(first.paths["statistics"])
    second = pipeline.run(config, tmp_path / "root", "StatisticsGen")
    assert [step["cached"] for step in second.steps] == [True, False]
    assert len(executions_of(second.run_id, Store(tmp_path / "root"))) == 2


def test_a_gate_refuses_a_repeated_run_too(tmp_path, monkeypatch):
    monkeypatch.setattr(known_hashes, "_MIN_AGE_SECONDS", 0)
    (tmp_path / "days").mkdir()
    write_day(tmp_path / "days", 1)
    config = {"data": {"path": tmp_path / "days", "label": "y", "window": 1, "max_age": "1h"}}
    pipeline.run(config, tmp_path / "root")
    monkeypatch.delattr("rowmill.pipeline.running.nodes.NodeRunner")
    again = pipeline.run(config, tmp_path / "root")
    assert again.status == "rejected" and "data.max_age" in again.reasons[0] and cached(again) == ["ExampleGen"]


@pytest.mark.slow
def test_the_launcher_loads_no_stock_component_and_they_can_still_be_imported():
    script = """
import sys
import rowmill.pipeline.running.nodes
from rowmill.components import *
assert not {"tensorflow_model_analysis", "kubernetes"} & set(sys.modules)
import tfx.components
assert tfx.components.Trainer and tfx.components.example_gen.utils
"""
    subprocess.run([sys.executable, "-c", script], check=True)
