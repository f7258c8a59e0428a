"""What a RUN may be besides a keyword or a whole id: a tag, or a part of an id. The runs need no pipeline."""

import json

import pytest

from rowmill.pipeline import load_config
from rowmill.pipeline.config.references import is_path
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store.lookup import find_run
from rowmill.pipeline.store.model_runs import find_model_run
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run
from support import refusal, rowmill_here, write

FIRST, SECOND, OTHER = "20260101-090000-5b55", "20260102-090000-77aa", "20260103-090000-77aa"


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "root")
    for run_id, name in ((FIRST, "churn"), (SECOND, "churn"), (OTHER, "fraud")):
        run = start_run(load_config({"name": name}), store, run_id, status="succeeded").run
        run.hashes = {"weights": run_id}
        run.paths["weights"] = str(write(tmp_path / run_id / "weights.csv", run_id))
        save_run(run, store)
    return store


def command(store, *arguments, status=0):
    return json.loads(rowmill_here(*arguments, "--root", store.root, "--json", status=status).stdout)


def test_the_start_or_the_end_of_an_id_is_a_run(store):
    for given in ("5b55", "090000-5b55", "20260101", "churn:5b55"):
        assert find_run(given, store).run_id == FIRST
    assert find_run("fraud:77aa", store).run_id == OTHER
    assert refusal(find_run, "77aa", store).startswith("2 runs start with '77aa' or end with it.")
    assert refusal(find_run, "b55", store).startswith("No run starts with 'b55'")


def test_a_tag_is_a_run_until_it_is_moved_or_removed(store):
    assert command(store, "tag", "5b55", "v1.2")["moved_from"] is None
    assert [command(store, name, "v1.2")["run_id"] for name in ("show", "lineage")] == [FIRST, FIRST]
    assert [run["tags"] for run in command(store, "runs")["runs"]] == [["v1.2"], [], []]
    assert "v1.2" in rowmill_here("show", FIRST, "--root", store.root).stdout
    assert "Did you mean v1.2?" in refusal(find_run, "v1.3", store)

    assert command(store, "tag", SECOND, "v1.2")["moved_from"] == FIRST
    assert find_run("v1.2", store).run_id == SECOND
    assert "has no tag 'v1.2'. It has none." in command(store, "tag", FIRST, "v1.2", "--remove", status=2)["error"]
    for removal in ([SECOND, "v1.2", "--remove"], ["--remove", "v1.2"]):
        command(store, "tag", SECOND, "v1.2")
        assert command(store, "tag", *removal)["removed"]
        assert "has that tag" in refusal(find_run, "v1.2", store)


def test_each_name_has_its_own_tags(store):
    command(store, "tag", FIRST, "best")
    assert command(store, "tag", OTHER, "best")["moved_from"] is None
    assert refusal(find_run, "best", store) == "Runs of churn, fraud have the tag best. Say which, as in churn:best."
    assert command(store, "show", "best", "--name=fraud")["run_id"] == OTHER


def test_a_run_records_the_weights_that_its_own_names_tag_stood_for(store, tmp_path):
    command(store, "tag", FIRST, "best")
    command(store, "tag", OTHER, "best")
    run = start_run(load_config({"name": "churn", "train": {"start_from": "best"}}), store).run
    weights = str(tmp_path / FIRST / "weights.csv")
    assert run.setting("train.start_from") == run.resolved_config["train"]["start_from"] == weights
    assert run.attached["train.start_from"]["reference"] == weights


@pytest.mark.parametrize(
    ("tag", "said"),
    [
        ("serving", "stands for a run already"),
        ("5b55", "could be part of a run's id. Write v5b55"),
        ("7", "could be part of a run's id"),
        ("best.csv", "could be a file's name. Write best-csv."),
        ("a:b", "is no tag"),
        ("a/b", "is no tag"),
        ("best\n", "is no tag"),
        ("", "is no tag"),
        ("x" * 65, "Shorten it to 64"),
    ],
)
def test_a_tag_that_could_be_something_else_is_refused(store, tag, said):
    assert said in command(store, "tag", FIRST, tag, status=2)["error"]


def test_gc_keeps_a_tagged_run(store):
    command(store, "tag", FIRST, "best")
    freed = command(store, "gc", "--keep=0")
    assert (freed["runs"], freed["kept_runs"]) == ([SECOND, OTHER], [FIRST])
    assert "has freed run" in rowmill_here("tag", SECOND, "best", "--root", store.root).stderr
    assert command(store, "gc", "--keep=0")["runs"] == [FIRST]


def test_a_bare_word_is_a_path_only_if_what_is_wanted_lies_there():
    paths = ["a/b", "gs://bucket/model", "rows.csv", "day-*", "~", ".", "here"]
    runs = ["best", "v1.2", "churn.v2:latest", FIRST, "serving"]
    holds = {"here", "serving"}.__contains__
    assert [text for text in paths + runs if is_path(text, holds, reserved=["serving"])] == paths


def test_a_word_that_is_both_a_models_folder_and_a_tag_is_refused(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "best" / "saved_model.pb", "graph")
    command(store, "tag", FIRST, "best")
    assert "Write ./best, or :best for the tag" in refusal(find_model_run, "best", store.root)
    assert f"Run {FIRST} made no model" in refusal(find_model_run, ":best", store.root)
    assert "not a model that Rowmill exported" in refusal(find_model_run, "./best", store.root)


@pytest.mark.parametrize("word", ["1.10", "12e3"])
def test_a_run_that_yaml_would_respell_needs_quotes(word):
    assert "Put it in quotes" in refusal(load_config, {}, [f"train.start_from={word}"])
    assert load_config({}, [f"train.start_from='{word}'"]).train.start_from == word
