"""What each release in releases.txt stored, used with today's code."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas
import pytest

import storing
from pages import read_page
from rowmill import pipeline
from rowmill.components.formats.weights import read_tensors
from rowmill.components.weights_exporter.portable import PROGRAMS
from servers import serving
from storing import RELEASES, RUNS
from support import PENGUINS, program, read_csv, rowmill_here, write

pytestmark = pytest.mark.slow


@dataclass
class Stored:
    """A folder that a release has filled. `storing.fill` describes the last four fields."""

    release: str
    folder: Path
    runs: dict
    earlier: dict
    undone: dict
    said: list

    def now(self, *arguments, status=0):
        """The JSON of one of today's commands."""
        return json.loads(rowmill_here(*arguments, "--json", cwd=self.folder, status=status).stdout)

    def copy_of_root(self, folder):
        """For a test that changes what is serving."""
        return shutil.copytree(self.folder / "rowmill-runs", folder / "root")

    def rows_for(self, name):
        return self.folder / RUNS[name][1]

    def assert_predicts_as_then(self, name, predictions, tolerance):
        """`tolerance` is a share of each column's largest value."""
        wanted = pandas.read_csv(self.folder / f"{name}-then.csv")
        assert len(predictions) == len(wanted)
        for column in wanted:
            expected = wanted[column].tolist()
            if pandas.api.types.is_float_dtype(wanted[column]):
                expected = pytest.approx(expected, abs=tolerance * wanted[column].abs().max())
            assert predictions[column].tolist() == expected, column


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Gives a release's `Stored`, and makes it only once."""
    made = {}

    def by(release):
        if release not in made:
            folder = tmp_path_factory.mktemp(release)
            made[release] = Stored(release, folder, **storing.fill(release, folder))
        return made[release]

    return by


@pytest.fixture
def stored(filled, release):
    return filled(release)


each_release = pytest.mark.parametrize("release", RELEASES)


def each_run(without=()):
    runs = [(release, name) for release in RELEASES for name in storing.names_in(release) if name not in without]
    return pytest.mark.parametrize(("release", "name"), runs)


def losses(old, new, path=""):
    """The paths at which `new` does not say what `old` does. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from losses(value, new.get(key, "absent"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{path}[{index}]")
    elif old != new:
        yield f"{path}: {old!r} became {new!r}"


# Opening


@each_release
def test_the_commands_that_read_say_what_the_release_said(stored):
    for arguments, old in stored.said:
        new = stored.now(*arguments)
        if arguments == ["runs"]:
            new["runs"] = new["runs"][: len(old["runs"])]  # Other tests add theirs.
            for run in old["runs"]:
                run["metric"] = {"split": "test"}  # Which metric leads is worked out anew.
        assert not list(losses(old, new)), arguments


@each_run()
def test_the_report_opens_with_the_runs_scores(stored, name, tmp_path):
    run = stored.runs[name]
    page = read_page(stored.now("report", run["run_id"], "-o", tmp_path / "report.html")["path"])
    assert not page.all(style="notice")  # One would stand for a part that could not be read.
    old_cells = {cell for row in read_page(run["paths"]["report"])["metrics"].rows for cell in row}
    scores = {cell for cell in old_cells if cell.replace(".", "").replace(",", "").isdigit()}
    assert scores and all(score in page["metrics"].text for score in scores)


# Predicting


@each_run()
def test_predict_gives_the_same_numbers(stored, name, tmp_path):
    stored.now("predict", f"{name}:serving", stored.rows_for(name), "-o", tmp_path / "now.csv")
    assert read_csv(tmp_path / "now.csv") == read_csv(stored.folder / f"{name}-then.csv")


@each_run(without=["query"])  # Its versions do not hold the query.
def test_a_copy_of_its_version_predicts_the_same_with_no_root(stored, name, tmp_path):
    copy = shutil.copytree(stored.runs[name]["paths"]["pushed"], tmp_path / "copy")
    rowmill_here("predict", copy, stored.rows_for(name), "-o", "now.csv", cwd=tmp_path)
    assert read_csv(tmp_path / "now.csv") == read_csv(stored.folder / f"{name}-then.csv")


@each_run(without=["query"])
def test_the_server_gives_the_same_numbers(stored, name):
    with serving(Path(stored.runs[name]["paths"]["pushed"]).parent) as server:
        answer = server.post("/predict", json={"rows": read_csv(stored.rows_for(name))})
    assert answer.status_code == 200, answer.text
    stored.assert_predicts_as_then(name, pandas.DataFrame(answer.json()["predictions"]), 1e-6)


@pytest.mark.parametrize("release", ["a02a771"])
def test_its_text_model_takes_its_text_by_either_signature_and_requires_it(stored):
    table = pandas.read_csv(stored.rows_for("text"))
    verdicts = table.pop("verdict").tolist()
    request = {"inputs": table.to_dict("list")}
    without_text = table.drop(columns="review").to_dict("records")
    with serving(Path(stored.runs["text"]["paths"]["pushed"]).parent, "--name=text") as server:
        for signature in ("serving_default", "serving_full"):
            answer = server.post("/v1/models/text:predict", json=request | {"signature_name": signature})
            assert answer.json()["outputs"]["prediction"] == verdicts
        for path, key in (("/predict", "rows"), ("/v1/models/text:predict", "instances")):
            assert server.post(path, json={key: without_text}).json()["column"] == "review"


@pytest.mark.parametrize("release", ["a02a771"])
def test_a_client_of_serving_exact_keeps_its_answers(stored):
    inputs = pandas.read_csv(stored.rows_for("exact")).drop(columns="load").to_dict("list")
    with serving(Path(stored.runs["exact"]["paths"]["pushed"]).parent, "--name=exact") as server:
        answer = server.post("/v1/models/exact:predict", json={"signature_name": "serving_exact", "inputs": inputs})
    stored.assert_predicts_as_then("exact", pandas.DataFrame({"prediction": answer.json()["outputs"]}), 1e-6)


@each_run(without=["tuned", "query"])  # The programs run neither a user's function nor SQL.
@pytest.mark.parametrize("language", ["python", "octave"])
def test_todays_programs_read_its_weights(stored, name, language, tmp_path):
    weights = shutil.copytree(Path(stored.runs[name]["paths"]["weights"]).parent, tmp_path / "weights")
    shutil.copytree(PROGRAMS, weights, dirs_exist_ok=True)
    rows = stored.rows_for(name)
    if stored.release == "0d98ac1":  # Its weights do not list the markers of a missing cell.
        rows = write(tmp_path / "rows.csv", rows.read_text().replace("NA", ""))
    if language == "python":
        storing.call(sys.executable, weights / "predict.py", rows, tmp_path / "now.csv")
        predictions = pandas.read_csv(tmp_path / "now.csv")
    else:
        code = f"[p, q, c] = rowmill_predict('{rows}'); puts(jsonencode({{p, q, c}}));"
        printed = storing.call(program("octave"), "--quiet", "--no-init-file", "--path", weights, "--eval", code)
        values, probabilities, classes = json.loads(printed)
        predictions = pandas.DataFrame({"prediction": values})
        for index, label in enumerate(classes):
            predictions[f"probability_{label}"] = [row[index] for row in probabilities]
    stored.assert_predicts_as_then(name, predictions, 1e-4)


# Training again


@each_run()
def test_reproduce_runs_on_the_same_splits_and_names_the_release(stored, name, tmp_path):
    original, root = stored.runs[name], stored.copy_of_root(tmp_path)
    reproduced = stored.now("reproduce", original["run_id"], "--root", root, status=3)
    assert f"Rowmill 0.1.0 at commit {stored.release}" in reproduced["advice"]
    assert all(today for _, today in reproduced["hashes"].values())
    run = stored.now("show", reproduced["run_id"], "--root", root)
    assert (run["status"], run["rows"]) == ("succeeded", original["rows"])


@each_run(without=["tuned", "query"])
def test_a_worse_model_of_the_same_name_is_refused_beside_its_serving_model(stored, name, tmp_path):
    root = stored.copy_of_root(tmp_path)
    untrained = ["--set=train.epochs=1", "--set=train.learning_rate=1e-12", "--set=model.type=mlp"]
    if name == "window":  # The serving model is judged on rows that it has not seen.
        shutil.copytree(stored.folder / "days", tmp_path / "days")
        storing.write_day(tmp_path, 5)
        untrained.append(f"--set=data.path={tmp_path / 'days'}")
    run = stored.now("run", *RUNS[name][0], *untrained, f"--set=name={name}", "--root", root, status=3)
    metric = "r2" if "r2" in run["metrics"]["test"] else "accuracy"
    assert run["evaluation"]["previous"][metric] > max(0.8, run["metrics"]["test"][metric])
    assert "serving" in " ".join(run["reasons"])
    assert stored.now("show", f"{name}:serving", "--root", root)["run_id"] == stored.runs[name]["run_id"]


@pytest.mark.parametrize("release", ["a02a771"])
def test_the_next_day_of_its_window_is_pushed(stored, tmp_path):
    root = stored.copy_of_root(tmp_path)
    days = shutil.copytree(stored.folder / "days", tmp_path / "days")
    storing.write_day(tmp_path, 5)
    run = stored.now("run", days, *RUNS["window"][0][1:], "--set=name=window", "--root", root)
    assert run["evaluation"]["previous"]["r2"] > 0.8
    assert stored.now("show", "window:serving", "--root", root)["run_id"] == run["run_id"]


@each_release
@pytest.mark.parametrize("start", ["run", "folder"])
def test_its_mlp_trains_on_from_its_weights(stored, start, tmp_path):
    earlier = stored.runs["tuned"]
    weights = shutil.copytree(Path(earlier["paths"]["weights"]).parent, tmp_path / "weights")
    origin = {"run": earlier["run_id"], "folder": weights}[start]
    settings = ["name=tuned", "train.tuner={}", "train.epochs=1", "train.learning_rate=1e-12", "export.push=false"]
    flags = [f"--set={setting}" for setting in (*settings, "evaluate.gates=warn", f"train.start_from={origin}")]
    run = stored.now("run", *RUNS["tuned"][0], *flags, "--root", stored.copy_of_root(tmp_path))
    for metrics in (run["metrics"]["test"], run["evaluation"]["previous"]):
        shared = {name: metrics[name] for name in earlier["metrics"]["test"]}
        assert shared == pytest.approx(earlier["metrics"]["test"], rel=1e-5, abs=1e-5)
    assert len(pipeline.read_weights(weights)) == len(read_csv(earlier["paths"]["weights"]))


@each_release
def test_a_nightly_start_from_its_default_model_starts_afresh_once_and_says_so(stored, tmp_path):
    root = stored.copy_of_root(tmp_path)

    def night(*settings):
        flags = [f"--set={setting}" for setting in ("name=default", "train.start_from=serving", *settings)]
        done = rowmill_here("run", "rowmill.yaml", *flags, "--root", root, "--json", cwd=stored.folder)
        return json.loads(done.stdout), " ".join(done.stderr.split())

    first, said = night()
    assert said.count("so this run starts afresh") == 1 and "Starting from" not in said
    earlier = stored.runs["default"]["metrics"]["test"]
    assert {name: first["evaluation"]["previous"][name] for name in earlier} == pytest.approx(earlier, abs=1e-5)
    assert stored.now("show", "default:serving", "--root", root)["run_id"] == first["run_id"]

    second, said = night("train.epochs=1", "train.learning_rate=1e-12")
    assert "afresh" not in said and "Starting from" in said
    before, after = (read_tensors(run["paths"]["weights"])["member_output", "kernel"] for run in (first, second))
    np.testing.assert_allclose(after, before, atol=1e-6)
    assert len(pipeline.read_weights(stored.folder / "weights")) == len(
        read_csv(stored.runs["default"]["paths"]["weights"])
    )


@each_release
def test_its_compiled_pipeline_runs(stored, mariadb, tmp_path):
    components, local = (pytest.importorskip(f"kfp.{name}") for name in ("components", "local"))
    data, root = shutil.copy(PENGUINS, tmp_path), tmp_path / "runs"
    settings = [
        f"data.path={data}",
        f"kubeflow={{image: python, root: {root}, volumes: {{rowmill: {tmp_path}}}, cpu: 1}}",
        f"metadata={{host: '127.1', port: {mariadb['port']}}}",  # A spelling of loopback that compiling lets pass.
        f"name=compiled-{stored.release}",
    ]
    flags = [*RUNS["default"][0], *(f"--set={setting}" for setting in settings), "-o", tmp_path / "pipeline.yaml"]
    if stored.release == "a02a771":
        flags += storing.RETIRED
    path = storing.ask(stored.release, stored.folder, "kubeflow", "compile", *flags)["path"]
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "kfp"))
    components.load_component_from_file(path)(data=str(data), overrides=[])
    run = stored.now("show", f"compiled-{stored.release}:serving", "--root", root)
    assert (run["status"], run["orchestrator"]) == ("succeeded", "kubeflow")
    assert run["metrics"]["test"]["accuracy"] > 0.8


# Rolling back, and freeing


@each_release
def test_a_rollback_goes_to_the_model_that_it_pushed_before(stored, tmp_path):
    root = stored.copy_of_root(tmp_path)
    for name, earlier in stored.earlier.items():
        done = stored.now("rollback", f"--name={name}", "--root", root)
        assert done["serving"]["run_id"] == earlier["run_id"]
        assert done["replaced"]["run_id"] == stored.runs[name]["run_id"]


@pytest.mark.parametrize("release", ["a02a771"])
def test_its_own_rollback_holds_and_can_be_undone(stored, tmp_path):
    flags = ["--name=exact", "--root", stored.copy_of_root(tmp_path)]
    pushes = stored.now("runs", *flags)["pushes"]
    assert [push["kind"] for push in pushes] == ["push", "push", "rollback"]
    assert (pushes[-1]["reason"], pushes[-1]["serving"]) == ("Too high at night", True)
    undone = stored.undone["exact"]["run_id"]
    done = stored.now("promote", undone, *flags)
    assert (done["serving"]["run_id"], done["replaced"]["run_id"]) == (undone, stored.runs["exact"]["run_id"])


@each_release
def test_gc_frees_the_runs_and_keeps_their_pushed_models(stored, tmp_path):
    root = stored.copy_of_root(tmp_path)
    run_id = stored.runs["tuned"]["run_id"]
    freed = stored.now("gc", "--keep=0", "--root", root)
    assert run_id in freed["runs"] and not list(root.glob("tuned/ExampleGen/examples/*/*"))
    assert stored.now("predict", run_id, "penguins.csv", "-o", tmp_path / "out.csv", "--root", root)["rows"] == 344
