"""Rowmill installed as docs/install.md says, used outside the checkout, and taken through the manual."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rowmill import pipeline
from support import PENGUINS, REPOSITORY, examples, program, read_csv, write

pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """The files of the working tree, committed to a repository of their own."""
    git, folder = program("git"), tmp_path / "clone"
    listed = call(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    for name in (name for name in listed.split("\0") if (REPOSITORY / name).is_file()):
        write(folder / name, (REPOSITORY / name).read_bytes())
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Everything"]):
        call(git, *command, cwd=folder)
    return folder


@pytest.fixture
def environment(tmp_path):
    """In it, uv installs commands into a folder of the test's."""
    kept = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MAKEFLAGS")}
    path = os.pathsep.join([str(tmp_path / "bin"), os.path.dirname(program("uv")), os.environ["PATH"]])
    yield kept | {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin"), "PATH": path}
    shutil.rmtree(tmp_path / "tools", ignore_errors=True)  # Gigabytes.


def run_as_typed(commands, folder, environment):
    assert "rowmill " in commands
    if "rowmill serve" in commands:
        socket.create_server(("127.0.0.1", 8501)).close()  # The port must be free, so that curl reaches our own server.
    ending = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    return call("bash", "-e", "-c", ending + commands, cwd=folder, env=environment | {"no_proxy": "127.0.0.1"})


@pytest.mark.ci
def test_the_readmes_first_example_goes_from_a_csv_to_an_answer(tmp_path):
    write(tmp_path / "configs/data/penguins.csv", PENGUINS.read_bytes())
    path = os.pathsep.join([os.path.dirname(sys.executable), os.path.dirname(program("curl")), os.environ["PATH"]])
    printed = run_as_typed(examples("README.md", "sh")[0], tmp_path, os.environ | {"PATH": path})
    answer = json.JSONDecoder().raw_decode(printed, printed.index('{"version"'))[0]
    assert answer["version"] == 1 and answer["predictions"][0]["prediction"] == "Gentoo"


def test_the_manuals_commands_work_as_typed(clone, environment):
    """Those of kubeflow.md and scale.md need a cluster, and install.md's have tests of their own."""

    def typed(page):
        return run_as_typed("".join(examples(page, "sh")), clone, environment)

    call("make", "install", cwd=clone, env=environment)
    typed("README.md")
    assert len(read_csv(clone / "predictions.csv")) == 344
    (clone / ".venv").symlink_to(sys.prefix)  # As after `make setup`.
    assert typed("docs/serving.md").count('"Adelie"') > 100
    typed("docs/predicting.md")
    assert list(read_csv(clone / "predictions.csv")[0])[:3] == ["island", "year", "prediction"]
    for page in ("gates", "lineage", "models"):
        typed(f"docs/{page}.md")
    shutil.rmtree(clone / "rowmill-runs")  # With the penguins' runs there too, `rollback` would ask for a name.
    typed("docs/daily.md")
    assert len(list((clone / "rowmill-runs" / "deliveries" / "serving").iterdir())) == 4
    assert "<html" in (clone / "penguins.html").read_text()
    code = "".join(
        [
            *examples("docs/notebooks.md", "python")[:1],
            *examples("docs/predicting.md", "python"),
            *examples("docs/input.md", "python"),
        ]
    )
    printed = call(sys.executable, "-c", code + "print(len(next(iter(batches))['island']))", cwd=clone, env=environment)
    assert "weights.csv" in printed and printed.split()[-1] == "344"


def test_the_tutorial_goes_from_a_csv_to_octave(tmp_path):
    write(tmp_path / "clicks.csv", PENGUINS.read_text().replace("species", "clicked"))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    run_as_typed("".join(examples("docs/tutorial.md", "sh")), tmp_path, os.environ | {"PATH": path})
    (code,) = examples("docs/tutorial.md", "matlab")
    assert call(program("octave"), "--quiet", "--eval", code, cwd=tmp_path).split() == ["100", "3"]


def test_the_manuals_functions_train_a_model(tmp_path):
    (preprocessing_fn,) = examples("docs/features.md", "python")
    build_model, *_ = examples("docs/own-model.md", "python")
    own = write(tmp_path / "own.py", preprocessing_fn + build_model)
    settings = [f"features.preprocessing_fn={own}", f"model={{function: {own}}}"]
    found = pipeline.run(pipeline.load_config(REPOSITORY / "configs" / "penguins.yaml", settings), tmp_path)
    assert found.metrics["test"]["accuracy"] > 0.8


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_beside_a_users_own_pipeline_and_components(clone, environment, tmp_path, way):
    uv, version = program("uv"), f"{sys.version_info.major}.{sys.version_info.minor}"
    install = [uv, "tool", "install", "--python", version]
    if way == "wheel":
        call(uv, "build", cwd=clone, env=environment)
        call(*install, *clone.glob("dist/*.whl"), cwd=tmp_path, env=environment)
    else:
        call(*install, f"git+file://{clone}", cwd=tmp_path, env=environment)
    shutil.rmtree(clone)

    project = tmp_path / "project"
    for name in ("pipeline.py", "components/__init__.py"):
        write(project / name, "raise SystemExit('Rowmill imported a module of the user')")
    shutil.copy(PENGUINS, project)
    rowmill, there = tmp_path / "bin" / "rowmill", {"cwd": project, "env": environment}
    run = json.loads(call(rowmill, "run", "penguins.csv", "--label", "species", "--json", **there))
    assert run["status"] == "succeeded" and run["metrics"]["test"]["accuracy"] > 0.9
    assert {row["layer"] for row in read_csv(run["paths"]["weights"])} >= {"member_output"}
    call(rowmill, "predict", "latest", "penguins.csv", "-o", "predictions.csv", **there)
    assert len(read_csv(project / "predictions.csv")) == 344
    # Beam's worker processes look in the current folder first.
    processes = "--set=beam={workers: 2, args: [--direct_running_mode=multi_processing]}"
    converted = call(rowmill, "convert", "penguins.csv", "records", "--set=data.shards=2", processes, "--json", **there)
    assert json.loads(converted)["rows"] == 344


def test_the_documented_pipeline_of_ones_own_exports_weights_that_classify(tmp_path):
    printed = call(sys.executable, "docs/own_pipeline.py", "configs/data/penguins.csv", tmp_path, cwd=REPOSITORY)
    weights = Path(printed.splitlines()[-1])
    assert len(read_csv(weights)) == 9
    kernel, bias = (
        np.loadtxt(weights.parent / "matrices" / f"species.{name}.csv", delimiter=",") for name in ("kernel", "bias")
    )
    rows = [row for row in read_csv(PENGUINS) if row["bill_length_mm"] != "NA"]
    bills = (np.array([[row["bill_length_mm"], row["bill_depth_mm"]] for row in rows], float) - [44, 17]) / [5, 2]
    guessed = np.array(["Adelie", "Chinstrap", "Gentoo"])[np.argmax(bills @ kernel + bias, axis=1)]
    assert np.mean(guessed == [row["species"] for row in rows]) > 0.9
