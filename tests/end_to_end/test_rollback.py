"""Rollbacks and promotions, in copies of a root that has pushed three models and refused a fourth."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas
import pytest
from killing import killed_copies

import bucket
from pages import MARKUP, read_page
from rowmill import pipeline
from rowmill.components.formats.pushed import PushedVersion, PushMarker
from rowmill.components.storage import files
from rowmill.pipeline.commands.rollback import promote, rollback
from rowmill.pipeline.commands.serve import find_target
from rowmill.pipeline.report.wording import figure
from rowmill.pipeline.running.warm_start import with_start_resolved
from rowmill.pipeline.store import runs, serving
from rowmill.pipeline.store.model_runs import find_model_run
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.serving import serving_history
from support import PENGUINS, cached, refusal, rowmill, rowmill_here, write


def config(epochs, *settings):
    given = {"name": "birds", "data": {"path": str(PENGUINS), "label": "species"}, "model": {"type": "linear"}}
    return pipeline.load_config(given, [f"train.epochs={epochs}", *settings])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("made") / "root"
    found = [pipeline.run(config(epochs), root) for epochs in (1, 2, 3)]
    found.append(pipeline.run(config(4, "evaluate.thresholds={accuracy: 2}"), root))
    assert [run.status for run in found] == ["succeeded"] * 3 + ["rejected"]
    return SimpleNamespace(root=root, runs=found, ids=[run.run_id for run in found])


@pytest.fixture
def root(made, tmp_path):
    return shutil.copytree(made.root, tmp_path / "root")


def command(root, *arguments, status=0):
    return json.loads(rowmill_here(*arguments, "--root", root, "--json", status=status).stdout)


def model_in(folder):
    found = files.by_name(str(folder)).items()
    return {name: files.read(path) for name, path in found if not name.startswith((PushMarker.FILE, "weights/"))}


def weights_of(run):
    return model_in(Path(run.paths["weights"]).parent)


def versions(root, made):
    """For each version, which run's SavedModel it holds, byte for byte."""
    models = [model_in(run.paths["model"]) for run in made.runs]
    return {int(one.name): models.index(model_in(one)) for one in Path(root).glob("birds/serving/[0-9]*")}


def test_rollbacks_go_further_and_further_back_and_are_listed(made, root):
    first = command(root, "rollback", "--reason", f"{MARKUP}\x1b[2J größe\n\udcff")
    assert first["serving"] | {"time": ""} == {
        **{"kind": "rollback", "name": "birds", "version": 4, "path": f"{root}/birds/serving/4", "time": ""},
        **{"run_id": made.ids[1], "reason": f"{MARKUP}\x1b[2J größe\n\\udcff", "serving": True},
    }
    assert (first["replaced"]["run_id"], first["changed"], first["warnings"]) == (made.ids[2], True, [])
    assert f"Rolled back to run {made.ids[0]} of birds" in rowmill_here("rollback", "--root", root).stdout
    assert "No other model of birds is left" in command(root, "rollback", status=2)["error"]
    assert not command(root, "rollback", made.ids[0])["changed"]
    assert versions(root, made) == {1: 0, 2: 1, 3: 2, 4: 1, 5: 0}

    shutil.rmtree(root / "birds" / "serving" / "4")  # The store has it too.
    pushes = command(root, "runs")["pushes"]
    assert [(one["kind"], one["version"], one["serving"]) for one in pushes] == [
        *(("push", number, False) for number in (1, 2, 3)),
        *(("rollback", 4, False), ("rollback", 5, True)),
    ]
    assert pushes[3] == first["serving"] | {"serving": False}
    for arguments in (["runs"], ["lineage", made.ids[1]], ["lineage", PENGUINS], ["show", made.ids[1]]):
        (line,) = [one for one in rowmill_here(*arguments, "--root", root).stdout.split("\n") if MARKUP in one]
        assert "rollback" in line and r"\x1b[2J größe\n" in line
    assert "<script" not in rowmill_here("lineage", made.ids[1], "--format=mermaid", "--root", root).stdout


def test_a_refused_model_takes_a_promotion_which_a_rollback_undoes(made, root):
    assert f"`rowmill promote {made.ids[3]}`" in command(root, "rollback", "latest", status=2)["error"]
    assert "Shorten it to 1,000" in refusal(promote, "latest", root, "x" * 1001)
    assert "was not blessed. The test accuracy" in promote("latest", root, "checked by hand")["warnings"][0]
    assert [command(root, "show", role)["run_id"] for role in ("serving", "blessed")] == [made.ids[3], made.ids[2]]
    rollback(root=root)
    assert versions(root, made) == {1: 0, 2: 1, 3: 2, 4: 3, 5: 2}


def test_serving_is_a_run_wherever_one_is_taken(made, root, tmp_path):
    rollback(made.runs[0], root)
    assert command(root, "diff", "serving", "blessed")["runs"] == [made.ids[0], made.ids[2]]
    for arguments in (["lineage", "serving"], ["report", "serving"], ["show", "birds:serving"]):
        assert command(root, *arguments)["run_id"] == made.ids[0]
    assert command(root, "predict", "serving", PENGUINS, "-o", tmp_path / "out.csv")["run_id"] == made.ids[0]
    assert pipeline.read_weights("serving", root).equals(pipeline.read_weights(made.runs[0]))
    for role in ("serving", "latest", "blessed"):  # The run of the last two was rolled back.
        start = with_start_resolved(
            config(1, f"train.start_from={role}"), Store(root), runs.stored_summaries(Store(root))
        ).train.start_from
        assert Path(start).relative_to(root) == Path(made.runs[0].paths["weights"]).relative_to(made.root)


@pytest.mark.slow
def test_names_never_cross_even_in_one_serving_folder(made, root, tmp_path):
    other = pipeline.run(config(3, "name=other", "train.seed=1", f"export.path={root}/birds/serving"), root)
    assert other.status == "rejected" and promote(other)["serving"]["version"] == 4
    for arguments in (["rollback"], ["show", "serving"], ["promote", "blessed"]):
        assert "holds the models of other, birds. Say which" in command(root, *arguments, status=2)["error"]
    assert command(root, "show", "serving", "--name=other")["run_id"] == other.run_id
    assert "no run of birds in this root pushed it" in command(root, "show", "birds:serving", status=2)["error"]
    assert "No other model of other" in command(root, "rollback", "--name=other", status=2)["error"]
    assert "No run of other starts" in command(root, "rollback", made.ids[0], "--name=other", status=2)["error"]
    named = write(tmp_path / "birds.yaml", "name: birds")
    assert command(root, "rollback", "--config", named)["serving"]["run_id"] == made.ids[2]


def test_a_rerun_does_not_undo_a_rollback_and_the_next_run_is_compared_with_what_serves(made, root):
    rollback(root=root)
    pipeline.run(config(3), root)  # The root has moved, so Pusher has not seen this folder yet.
    again = pipeline.run(config(3), root)
    assert len(cached(again)) == len(again.steps) and again.status == "succeeded"
    assert again.warnings[-1] == (
        f"This model is not serving: version 4 is, a rollback to run {made.ids[1]}. "
        f"A rerun does not undo that; `rowmill promote {again.run_id}` does."
    )
    assert "blessed, and another is serving" in read_page(again.paths["report"])["verdict"].text
    shutil.rmtree(root / "birds" / "serving" / "3")
    assert "not serving" in pipeline.run(config(3), root).warnings[-1]
    assert versions(root, made) == {1: 0, 2: 1, 4: 1}
    following = pipeline.run(config(4), root)
    assert following.evaluation["previous"] == made.runs[1].metrics["test"] and versions(root, made)[5] == 3


@pytest.mark.slow
def test_a_rerun_without_the_cache_does_not_undo_a_rollback(made, root):
    rollback(root=root)
    again = pipeline.run(config(3), root, cache=False)
    assert not cached(again) and "not serving" in again.warnings[-1] and max(versions(root, made)) == 4


@pytest.mark.slow
def test_a_freed_run_is_rolled_back_to_and_compared_with(made, root):
    command(root, "gc", "--keep=0")
    kept = [Path(command(root, "show", run_id)["paths"]["weights"]).exists() for run_id in made.ids]
    assert kept == [False, False, True, False]
    write(root / "birds" / "serving" / "1" / "variables" / "variables.index", "changed")
    write(root / "birds" / "serving" / "1" / "weights" / "weights.csv", "changed")
    assert f"`rowmill reproduce {made.ids[0]}` makes them again" in rollback(made.ids[0], root)["warnings"][0]
    assert model_in(root / "birds" / "serving" / "4") == model_in(made.runs[0].paths["model"])
    assert not (root / "birds" / "serving" / "4" / "weights").exists()
    assert "was freed, and no whole copy is left" in refusal(promote, made.ids[3], root)
    assert pipeline.run(config(4), root).evaluation["previous"] == made.runs[0].metrics["test"]


def test_a_version_keeps_its_weights_through_gc_and_rollbacks(made, root):
    folder = root / "birds" / "serving"
    assert model_in(folder / "1" / "weights") == weights_of(made.runs[0])
    command(root, "gc", "--keep=0")
    assert not rollback(root=root)["warnings"] and model_in(folder / "4" / "weights") == weights_of(made.runs[1])
    assert pipeline.read_weights("serving", root).equals(pipeline.read_weights(made.runs[1]))
    os.remove(root / "metadata.sqlite")
    rollback(made.ids[0][-11:], root)
    assert model_in(folder / "5" / "weights") == weights_of(made.runs[0])
    start = with_start_resolved(config(1, "train.start_from=serving"), Store(root), []).train.start_from
    assert start == str(folder / "5" / "weights" / "weights.csv")


def test_a_copy_of_a_version_needs_no_root(made, tmp_path):
    run, frame = made.runs[1], pandas.read_csv(PENGUINS)
    copy = shutil.copytree(run.paths["pushed"], tmp_path / "model")
    done = rowmill_here("predict", "model", PENGUINS, "-o", "copy.csv", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["run_id"] == run.run_id and not (tmp_path / "rowmill-runs").exists()
    command(made.root, "predict", run.run_id, PENGUINS, "-o", tmp_path / "run.csv")
    assert (tmp_path / "copy.csv").read_text() == (tmp_path / "run.csv").read_text()
    assert pipeline.load(copy).predict(frame).equals(pipeline.load(run).predict(frame))
    assert pipeline.read_weights(copy).equals(pipeline.read_weights(run))
    assert run.config["data"]["path"] not in (copy / PushMarker.FILE).read_text()
    assert find_model_run(made.root / "birds" / "serving").run_id == made.ids[2]
    write(copy / "variables" / "variables.index", "")
    assert "Copy the whole version again" in refusal(pipeline.load, copy)
    assert "holds no pushed model" in refusal(pipeline.load, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("has_defaults", [True, False])
def test_a_version_without_its_config_takes_the_same_cells_for_missing(tmp_path, has_defaults):
    settings = f"data.default_missing={has_defaults}", "data.missing=[NA, '181']", "evaluate.gates=warn"
    run = pipeline.run(config(1, *settings), tmp_path / "root")
    strip_marks(Path(run.paths["pushed"]).parent, ("record",))
    for given, output in ((run.run_id, "run.csv"), (run.paths["pushed"], "folder.csv")):
        command(run.root, "predict", given, PENGUINS, "-o", tmp_path / output)
    assert (tmp_path / "folder.csv").read_text() == (tmp_path / "run.csv").read_text()


@pytest.mark.parametrize("lacking", [(), ("hashes", "record")], ids=["of today", "without hashes"])
def test_gc_frees_an_old_version_and_the_pushers_copy_even_after_it_was_killed(made, root, lacking):
    folder = root / "birds" / "serving"
    if lacking:
        strip_marks(folder, lacking)
        shutil.rmtree(folder / "1" / "weights")
    os.remove(folder / "1" / "saved_model.pb")
    assert command(root, "gc", "--keep=0", "--keep-versions=2")["versions"] == [str(folder / "1")]
    assert versions(root, made) == {2: 1, 3: 2} and len(list(root.glob("birds/Pusher/pushed_model/*"))) == 2
    assert rollback(root=root)["serving"]["run_id"] == made.ids[1]
    assert "no whole copy is left" in refusal(rollback, root=root)


@pytest.mark.slow
def test_a_version_names_the_run_that_pushed_it_and_not_the_one_that_blessed_it(made, root):
    unpushed = pipeline.run(config(4, "export.push=false"), root)
    pushing = pipeline.run(config(4), root)
    assert "Evaluator" in cached(pushing)
    folder = str(root / "birds" / "serving" / "4")
    assert PushedVersion.at(folder).run_id == command(root, "runs")["pushes"][-1]["run_id"] == pushing.run_id
    PushMarker.load(folder).model_copy(update={"run_id": unpushed.run_id, "record": None}).save(folder)
    assert find_target(None, None, lambda: Store(root)).run_id_of(PushedVersion.at(folder)) == pushing.run_id


@pytest.mark.slow
def test_a_run_that_started_from_a_tag_is_reproduced_after_the_tag_has_moved_and_gc_has_run(made, root):
    command(root, "tag", made.ids[0], "start")
    run = pipeline.run(config(1, "train.start_from=start", "export.push=false"), root)
    command(root, "tag", made.ids[1], "start")
    command(root, "gc", "--keep=0")
    assert not os.path.exists(run.setting("train.start_from"))
    assert command(root, "reproduce", run.run_id)["identical"]


@pytest.mark.slow
def test_reproducing_a_freed_run_lets_it_be_promoted_and_started_from(made, root):
    command(root, "gc", "--keep=0")
    again = command(root, "reproduce", made.ids[3])
    assert f"Give its original, {made.ids[3]}" in refusal(promote, again["run_id"], root)
    promote(made.ids[3], root)
    frame = pandas.read_csv(PENGUINS)
    with pytest.warns(UserWarning, match="not blessed"):
        assert pipeline.predict("serving", frame, root).equals(pipeline.predict(made.runs[3], frame))
    assert pipeline.run(config(1, "train.start_from=serving"), root).evaluation["previous"]


@pytest.mark.slow
@pytest.mark.ci
def test_a_kill_at_any_moment_of_a_rollback_leaves_a_whole_version_that_is_known_or_none(made, tmp_path):
    setup = "import ml_metadata; from rowmill.pipeline.commands.rollback import rollback"
    copies = killed_copies(made.root, tmp_path, setup, "rollback(root=folder, reason='why')")
    outcomes = set()
    for copy in copies:
        store, found = Store(copy), versions(copy, made)
        push = serving_history("birds", store).serving
        assert found | {4: 1} == {1: 0, 2: 1, 3: 2, 4: 1}
        assert (push.run_id, push.reason) == ((made.ids[1], "why") if 4 in found else (made.ids[2], ""))
        outcomes.add((4 in found, len(serving.recorded_pushes(store, runs.runs_named("birds", store)))))
    assert outcomes == {(False, 3), (True, 3), (True, 4)}  # Some came between the version and its record.
    rollback(root=copies[-2])
    store = Store(copies[-2])
    assert [push.number for push in serving.recorded_pushes(store, runs.runs_named("birds", store))] == [1, 2, 3, 4, 5]


@pytest.mark.slow
@pytest.mark.ci
def test_a_run_that_dies_between_its_push_and_its_record_is_serving(made, root, monkeypatch):
    def die(source, target):
        raise KeyboardInterrupt

    monkeypatch.setattr("rowmill.components.pusher.component.copy_model", die)
    with pytest.raises(KeyboardInterrupt):
        pipeline.run(config(4), root)
    died = command(root, "show", "serving")
    assert died["status"] == "interrupted" and "pushed" not in died["paths"] and versions(root, made)[4] == 3
    monkeypatch.undo()
    assert pipeline.run(config(4), root).pushed_before
    assert command(root, "runs")["pushes"][-1]["run_id"] == PushedVersion.at(f"{root}/birds/serving/4").run_id
    assert rollback(root=root)["serving"]["run_id"] == made.ids[2]


@pytest.mark.parametrize("marks", ["of today", "without name and experience", "without run"])
def test_rollbacks_need_only_the_serving_folder(made, root, marks):
    os.remove(root / "metadata.sqlite")
    lacking = {"of today": (), "without name and experience": ("name", "experience", "record")}
    strip_marks(root / "birds" / "serving", lacking.get(marks, ("name", "experience", "run_id", "record")))
    assert command(root, "rollback")["serving"]["run_id"] == ("" if marks == "without run" else made.ids[1])
    elsewhere = root / "elsewhere"
    assert rowmill_here("rollback", "--root", elsewhere, f"--set=export.path={root}/birds/serving").stdout
    assert "No other model of birds is left" in command(root, "rollback", status=2)["error"]
    assert versions(root, made) == {1: 0, 2: 1, 3: 2, 4: 1, 5: 0}
    first, last = (PushMarker.load(f"{root}/birds/serving/{number}") for number in (1, 5))
    assert (last.name, last.experience) == (first.name, first.experience)
    if marks != "without run":
        assert command(root, "promote", made.ids[2])["serving"]["version"] == 6 and versions(root, made)[6] == 2


def strip_marks(folder, keys):
    for path in folder.glob(f"*/{PushMarker.FILE}"):
        write(path, json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key not in keys}))


@pytest.mark.slow
def test_a_new_root_is_compared_with_what_an_old_folder_serves(made, root, tmp_path):
    new_root, folder = tmp_path / "new", root / "birds" / "serving"
    untrained = config(1, "train.learning_rate=1e-9", "evaluate.gates=strict", f"export.path={folder}")
    run = pipeline.run(untrained, new_root)
    assert run.status == "rejected" and run.evaluation["previous"] == made.runs[2].metrics["test"]
    assert "that neither model was trained on" in run.reasons[0] and "worse by" in run.reasons[0]
    assert str(folder / "3") in rowmill_here("lineage", run.paths["blessing"], "--root", new_root).stdout
    assert f"`rowmill serve {folder}`" in command(new_root, "show", "serving", status=2)["error"]
    assert command(new_root, "rollback")["replaced"]["run_id"] == made.ids[2]
    assert versions(root, made) == {1: 0, 2: 1, 3: 2, 4: 1}


@pytest.mark.slow
def test_a_version_that_cannot_be_judged_or_is_another_names_makes_the_gate_say_no(made, root):
    folder = root / "birds" / "serving"

    def reasons(*settings):
        run = pipeline.run(config(1, "train.learning_rate=1e-9", "evaluate.gates=strict", *settings), root)
        assert run.status == "rejected"
        return " ".join(run.reasons)

    other = ("name=other", f"export.path={folder}")
    assert "serving/3 belongs to the name birds, and this run to other" in reasons(*other)
    strip_marks(folder, ("name", "experience", "run_id"))
    assert "serving/3 belongs to the name birds" in reasons(*other)
    os.remove(root / "metadata.sqlite")
    assert "the serving model may have been trained on" in reasons()
    graph = folder / "3" / "saved_model.pb"
    write(graph, bytes(graph.stat().st_size))
    assert "cannot be compared with this one" in reasons("train.seed=1")
    write(folder / "4" / "saved_model.pb", "theirs")
    assert "serving/4 is not a model that Rowmill exported" in reasons()


def test_latest_is_refused_after_a_refused_run(made, root, tmp_path):
    arguments = PENGUINS, "-o", tmp_path / "out.csv"
    said = command(root, "predict", "latest", *arguments, status=2)["error"]
    assert "give `serving` for the model that is serving" in said and f"or {made.ids[3]} to use" in said
    assert not (tmp_path / "out.csv").exists() and made.ids[3] in refusal(pipeline.read_weights, "latest", root)
    assert command(root, "predict", made.ids[3], *arguments)["run_id"] == made.ids[3]
    promote("latest", root)
    assert find_model_run("latest", root).run_id == made.ids[3]


def test_the_folder_has_the_last_word(made, root):
    folder = root / "birds" / "serving"
    shutil.rmtree(folder / "3")
    assert command(root, "show", "serving")["run_id"] == made.ids[1]
    os.remove(folder / "2" / "saved_model.pb")
    done = rowmill_here("runs", "--root", root, "--json")
    assert "serving/2 is not whole" in done.stderr
    assert [one["run_id"] for one in json.loads(done.stdout)["pushes"] if one["serving"]] == made.ids[:1]
    assert promote("serving", root)["serving"]["version"] == 3


@pytest.mark.slow
def test_commands_at_once_get_a_version_each(made, root):
    with ThreadPoolExecutor(3) as pool:
        done = pool.map(lambda at: rowmill("promote", made.ids[at], "--root", root, "--json"), (0, 1, 3))
    numbers = [json.loads(one.stdout)["serving"]["version"] for one in done]
    assert versions(root, made) == {1: 0, 2: 1, 3: 2} | dict(zip(numbers, (0, 1, 3), strict=True))
    assert sorted(one["version"] for one in command(root, "runs")["pushes"]) == [1, 2, 3, 4, 5, 6]


def test_another_folder_may_be_named_and_is_then_the_one_that_counts(made, root, tmp_path):
    folder = f"ram://{tmp_path.name}/models"
    command(root, "promote", made.ids[0], f"--set=export.path={folder}")
    command(root, "promote", made.ids[1])
    assert command(root, "rollback")["serving"]["path"] == f"{folder}/3"
    assert model_in(f"{folder}/3") == model_in(made.runs[0].paths["model"]) and max(versions(root, made)) == 3
    bucket.Bucket(None).delete([f"ram://{tmp_path.name}/"])


def test_the_page_has_the_history_up_to_its_run(made, root):
    rollback(root=root, reason=MARKUP)
    page = read_page(command(root, "report", "latest")["path"])
    accuracies = [run.metrics["test"]["accuracy"] for run in made.runs]
    listed = [row[1:] for row in page["history"].rows[1:] if len(row) > 1]
    assert listed == [
        [made.ids[1], "", "", "rollback, as 4 serving"],
        [made.ids[3], "344", figure(accuracies[3]), "rejected"],
        *([made.ids[at], "344", figure(accuracies[at]), f"pushed as {at + 1}"] for at in (2, 1, 0)),
    ]
    assert MARKUP in page["history"].text and made.runs[3].reasons[0] in page["history"].text and not page.all("script")
    chart = page.titled("Accuracy by run")
    drawn = [*chart.points("first"), *chart.points("second")]
    assert [value for point in drawn for value in point] == pytest.approx(
        [value for point in enumerate(accuracies, 1) for value in point], abs=0.002
    )
    assert len(read_page(command(root, "report", made.ids[1])["path"])["history"].rows) == 3
    assert "history" not in read_page(command(root, "report", made.ids[0])["path"]).sections


@pytest.mark.slow
@pytest.mark.ci
def test_a_root_in_a_bucket_with_its_store_on_a_server(mariadb, tmp_path):
    root = f"ram://{tmp_path.name}/root"
    found = [pipeline.run(config(epochs, f"metadata={json.dumps(mariadb)}"), root) for epochs in (1, 2)]
    reason = 'it\'s a \\ "größe" 🐧'
    assert command(root, "rollback", "--reason", reason)["serving"]["path"] == f"{root}/birds/serving/3"
    assert model_in(f"{root}/birds/serving/3") == model_in(found[0].paths["model"])
    assert command(root, "show", "serving")["run_id"] == found[0].run_id
    bucket.Bucket(None).delete([f"{root}/birds/serving/"])
    assert command(root, "runs")["pushes"][-1]["reason"] == reason
    bucket.Bucket(None).delete([f"ram://{tmp_path.name}/"])
