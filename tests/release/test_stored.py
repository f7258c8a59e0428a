"""What each release in releases.txt stored, used with today's code. The release is installed from git's history."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from pages import read_page
from rowmill import pipeline
from rowmill.components.weights_exporter.portable import PROGRAMS
from servers import serving
from support import PENGUINS, REPOSITORY, program, read_csv, rowmill, write

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
OWN = """
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    return {"bill": tft.scale_to_z_score(inputs["bill_length_mm"]), "depth": inputs["bill_depth_mm"] / 20}
"""
# A default classifier from the config that `init` writes, and a regression with a tuner and a user's function.
RUNS = {
    "default": ["--set=train.epochs=5"],
    "own": [
        *("--set=name=own", "--label=body_mass_g", "--task=regression", "--set=train.epochs=3"),
        *("--set=features.preprocessing_fn=own.py", "--set=train.tuner.trials=2", "--set=model.hidden=[4]"),
    ],
}


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.fixture(scope="module", params=(HERE / "releases.txt").read_text().split())
def installed(request, tmp_path_factory):
    """The bin folder of an environment that has the release, with its own pins."""
    folder, uv = tmp_path_factory.mktemp("release"), program("uv")
    call("tar", "-x", cwd=folder, input=call(program("git"), "archive", request.param, cwd=REPOSITORY))
    call(uv, "venv", "--python", sys.executable, "env", cwd=folder)
    pins = f"constraints/python{sys.version_info.major}.{sys.version_info.minor}.txt"
    call(uv, "pip", "install", "--python", "env/bin/python", "--constraints", pins, ".[kubeflow]", cwd=folder)
    yield folder / "env" / "bin"
    shutil.rmtree(folder)  # Gigabytes.


@pytest.fixture(scope="module")
def stored(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")

    def then(*arguments):
        return json.loads(call(installed / "rowmill", *arguments, "--json", cwd=folder))

    def now(*arguments):
        return json.loads(rowmill(*arguments, "--json", cwd=folder).stdout)

    shutil.copy(PENGUINS, folder)
    write(folder / "own.py", OWN)
    then("init", "penguins.csv", "--label=species", "--schema=schema.pbtxt")
    runs = {name: then("run", "rowmill.yaml", *flags) for name, flags in RUNS.items()}
    shutil.copytree(Path(runs["default"]["paths"]["weights"]).parent, folder / "weights")
    return SimpleNamespace(folder=folder, then=then, now=now, runs=runs)


def within(old, new):
    """Whether `new` says all that `old` does. It may have more fields."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_the_committed_surface_has_all_of_the_releases(installed, tmp_path):
    call(installed / "python", HERE / "surface.py", tmp_path / "surface.txt")
    own, listed = (set((folder / "surface.txt").read_text().splitlines()) for folder in (tmp_path, HERE))
    assert not own - listed


def test_the_commands_that_read_say_what_the_release_said(stored):
    first, second = (run["run_id"] for run in stored.runs.values())
    for arguments in (
        *(["show", first], ["show", second], ["lineage", second], ["lineage", "weights/weights.csv"]),
        *(["lineage", "penguins.csv"], ["diff", first, second]),
    ):
        old, new = stored.then(*arguments), stored.now(*arguments)
        assert within(old, new), (arguments, old, new)
    old, new = (side("runs")["runs"] for side in (stored.then, stored.now))
    assert within([run | {"metric": {"split": "test"}} for run in old], new)


@pytest.mark.parametrize("name", RUNS)
def test_the_report_has_the_same_sections_and_figures(stored, name):
    run = stored.runs[name]
    old = read_page(run["paths"]["report"])
    new = read_page(stored.now("report", run["run_id"], "-o", f"{name}.html")["path"])
    assert new.sections == old.sections and not new.all(style="notice")
    assert all(new[part].rows == old[part].rows for part in ("metrics", "errors", "importance", "data"))


@pytest.mark.parametrize("name", RUNS)
def test_predict_gives_the_same_numbers(stored, name):
    old, new = (
        read_csv(side("predict", stored.runs[name]["run_id"], "penguins.csv", "-o", f"{name}-{at}.csv")["path"])
        for at, side in enumerate((stored.then, stored.now))
    )
    assert new == old and len(new) == 344


def test_the_programs_read_its_weights_and_the_server_its_pushed_model(stored, tmp_path):
    run, rows = stored.runs["default"], read_csv(PENGUINS)
    wanted = read_csv(stored.then("predict", run["run_id"], "penguins.csv", "-o", tmp_path / "old.csv")["path"])
    wanted = [float(row["probability_Adelie"]) for row in wanted]
    plain = [{name: None if cell == "NA" else cell for name, cell in row.items()} for row in rows]
    found = runpy.run_path(str(PROGRAMS / "predict.py"))["predict"](plain, stored.folder / "weights")
    assert found["probability_Adelie"] == pytest.approx(wanted, abs=1e-5)
    with serving(Path(run["paths"]["pushed"]).parent) as server:
        answers = server.post("/predict", json={"rows": rows}).json()["predictions"]
        assert [one["probability_Adelie"] for one in answers] == pytest.approx(wanted, abs=1e-6)
        assert "an earlier Rowmill trained it" in server.post("/predict?explain=1", json={"rows": rows}).json()["error"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reproduces_bit_for_bit(stored, name):
    found = stored.now("reproduce", stored.runs[name]["run_id"])
    assert found["identical"] and set(found["hashes"]) == {"examples", "transform", "blocks", "weights"}


@pytest.mark.parametrize("start", ["run", "folder"])
def test_the_config_trains_on_from_the_weights(stored, start):
    earlier = stored.runs["default"]
    settings = ["train.epochs=1", "train.learning_rate=1e-12", "export.push=false"]
    settings.append(f"train.start_from={earlier['run_id'] if start == 'run' else 'weights'}")
    run = stored.now("run", "rowmill.yaml", *(f"--set={one}" for one in settings))
    for found in (run["metrics"]["test"], run["evaluation"]["previous"]):
        assert {name: found[name] for name in earlier["metrics"]["test"]} == pytest.approx(
            earlier["metrics"]["test"], abs=1e-5
        )
    assert len(pipeline.read_weights(stored.folder / "weights")) == len(read_csv(earlier["paths"]["weights"]))


def test_the_compiled_yaml_runs(stored, mariadb, tmp_path):
    components, local = (pytest.importorskip(f"kfp.{name}") for name in ("components", "local"))
    data, root = shutil.copy(PENGUINS, tmp_path), tmp_path / "runs"
    settings = [
        f"data.path={data}",
        f"kubeflow={{image: python, root: {root}, volumes: {{rowmill: {tmp_path}}}, cpu: 1}}",
        f"metadata={{host: '127.1', port: {mariadb['port']}}}",  # A spelling of loopback that compiling lets pass.
    ]
    flags = [*RUNS["default"], *(f"--set={one}" for one in settings)]
    compiled = components.load_component_from_file(stored.then("kubeflow", "compile", "rowmill.yaml", *flags)["path"])
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "kfp"))
    compiled(data=str(data), overrides=[])
    run = stored.now("show", "latest", "--root", root)
    local_run = stored.now(
        "run", "rowmill.yaml", *RUNS["default"], "--root", tmp_path / "local"
    )  # With today's defaults.
    assert (run["status"], run["hashes"]["weights"]) == ("succeeded", local_run["hashes"]["weights"])


def test_its_pushes_are_known_and_can_be_rolled_back_to(stored, tmp_path):
    root = shutil.copytree(stored.folder / "rowmill-runs", tmp_path / "root")
    first, flags = stored.runs["own"]["run_id"], ["--name=own", "--root", root]
    assert stored.now("show", "serving", *flags)["run_id"] == first
    later = stored.then("run", "rowmill.yaml", *RUNS["own"], "--set=train.epochs=4", "--root", root)
    done = stored.now("rollback", *flags)
    assert (done["serving"]["run_id"], done["replaced"]["run_id"]) == (first, later["run_id"])


def test_gc_frees_the_runs_and_keeps_their_pushed_models(stored, tmp_path):
    root = shutil.copytree(stored.folder / "rowmill-runs", tmp_path / "root")
    run_id = stored.runs["own"]["run_id"]
    freed = stored.now("gc", "--keep=0", "--root", root)
    assert run_id in freed["runs"] and not list(root.glob("*/ExampleGen/examples/*/*"))
    assert stored.now("predict", run_id, "penguins.csv", "-o", tmp_path / "out.csv", "--root", root)["rows"] == 344
