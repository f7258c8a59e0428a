"""The example notebook in a real kernel, followed by cells that a user might add."""

import collections
import json
import os
import shutil
import signal
from types import SimpleNamespace

import nbclient
import nbformat
import pytest

from support import PENGUINS, REPOSITORY, rowmill_here

pytestmark = [pytest.mark.slow, pytest.mark.ci]
EXAMPLE = REPOSITORY / "configs" / "penguins.ipynb"
ADDED = {
    "again": 'pipeline.run(penguins, label="species", until="SchemaGen")',
    "wrong": 'pipeline.run(penguins, label="specis")',
    "interrupted": 'pipeline.run(penguins, label="species", overrides={"train.epochs": 9999, "train.patience": 9999})',
    "prepared": """
import tensorflow_transform as tft
from tensorflow import strings

SCALED = ["bill_length_mm", "bill_depth_mm"]

def prepare(inputs):
    print("said in prepare")
    island = tft.compute_and_apply_vocabulary(strings.lower(inputs["island"]), num_oov_buckets=1)
    return {"island": island, **{name: tft.scale_to_z_score(inputs[name]) for name in SCALED}}

settings = {"features.preprocessing_fn": "prepare"}
prepared = pipeline.run(penguins.dropna(), label="species", overrides=settings, until="Transform", verbose=True)
""",
    "after": """
import logging
logging.warning("mine")
print(own.run_id, prepared.run_id)
""",
}


class Client(nbclient.NotebookClient):
    """Keeps every state of each cell's progress, and presses the stop button once training is seen to be going."""

    shown = collections.defaultdict(list)

    def process_message(self, message, cell, index):
        if message["msg_type"].endswith("display_data"):
            states = self.shown[cell.id]
            states.append(message["content"]["data"].get("text/plain", ""))
            if cell.id == "interrupted" and "after epoch" in states[-1] and "after epoch" not in states[-2]:
                os.kill(self.km.provisioner.pid, signal.SIGINT)
        return super().process_message(message, cell, index)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "data").mkdir()
    shutil.copy(PENGUINS, folder / "data")
    notebook = nbformat.read(EXAMPLE, 4)
    own = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in own)
    for name, source in ADDED.items():
        tags = ["raises-exception"] * (name in ("wrong", "interrupted"))
        notebook.cells.append(nbformat.v4.new_code_cell(source, id=name, metadata={"tags": tags}))
    # Under pytest the kernel would leave out what C++ prints.
    environment = {
        key: value for key, value in os.environ.items() if key not in ("PYTEST_CURRENT_TEST", "ROWMILL_ROOT")
    }
    (client := Client(notebook, timeout=900)).execute(cwd=folder, env=environment)
    outputs = {cell.id: cell.get("outputs") for cell in notebook.cells}
    return SimpleNamespace(folder=folder, own=own, outputs=outputs, shown=client.shown)


def streamed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def test_each_cell_of_the_example_has_one_output_and_no_noise(ran):
    assert [[output.output_type for output in cell.outputs] for cell in ran.own] == [
        [kind] for kind in ("execute_result", "display_data") * 2 + ("execute_result",) * 2
    ]
    assert "probability_Gentoo" in ran.own[2].outputs[0].data["text/plain"]


def test_progress_shows_before_the_libraries_load_and_ends_in_the_summary(ran):
    states, final = ran.shown[ran.own[1].id], ran.own[1].outputs[0].data
    assert states[0] == "Starting · 0 s" and any(state.startswith("Loading TFX") for state in states)
    assert any("Transform  done in" in state and "succeeded" not in state for state in states)
    for text in final["text/plain"], final["text/html"]:
        assert all(words in text for words in ("multi-class", "succeeded", "accuracy", "weights.csv"))
    assert "<progress" not in final["text/html"]
    assert "Transform  cached" in ran.shown[ran.own[3].id][-1]


def test_a_cell_that_ends_in_the_call_has_the_summary_once(ran):
    steps, result = ran.outputs["again"]
    assert "ExampleGen  cached" in steps.data["text/plain"] and "succeeded" not in steps.data["text/html"]
    assert "succeeded" in result.data["text/html"] and len(result.data["text/plain"]) < 200


def test_an_error_and_an_interruption_take_a_line_each(ran):
    (line,) = ran.outputs["wrong"][-1].traceback
    assert line.startswith("RowmillError: label: there is no column 'specis'. Did you mean 'species'?")
    steps, error = ran.outputs["interrupted"]
    assert "Trainer  interrupted" in steps.data["text/plain"] and error.ename == "KeyboardInterrupt"
    assert error.traceback == ["Interrupted. Finished steps are kept for the next run."]
    listed = rowmill_here("runs", cwd=ran.folder).stdout
    assert listed.count("interrupted") == 1 and "running" not in listed


def test_verbose_shows_the_log_and_the_streams_are_the_users_again(ran):
    assert 1 <= streamed(ran.outputs["prepared"]).count("said in prepare") < 20
    assert "WARNING:root:mine" in streamed(ran.outputs["after"])


def test_runs_with_a_cells_function_reproduce_without_the_notebook(ran):
    for run_id in streamed(one for one in ran.outputs["after"] if one.name == "stdout").split():
        assert json.loads(rowmill_here("reproduce", run_id, "--json", cwd=ran.folder).stdout)["identical"]
