"""Runs in a store, made without a pipeline: their summaries, why a step's key changed, and which `gc` frees."""

import datetime

import pytest
from ml_metadata.proto import metadata_store_pb2

from rowmill.components.system import events
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.gc import free_runs
from rowmill.pipeline.running import lifecycle, recovery, reuse
from rowmill.pipeline.running.cache_keys import CacheKey, describe_change, save_as_last
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store.lookup import find_run
from rowmill.pipeline.store.record import Run, RunSummary
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run
from support import refusal


@pytest.mark.parametrize(
    ("metrics", "wanted"),
    [
        ({"test": {"loss": 1, "rmse": 2, "mae": 3, "r2": 0.5}}, ("test", "r2", 0.5)),
        ({"test": {"loss": 1, "rmse": 2}}, ("test", "rmse", 2)),
        ({"eval": {"auc": 0.25}, "test": {"loss": 1, "accuracy": 0.5, "auc": 0.75}}, ("test", "auc", 0.75)),
        ({"eval": {"loss": 1, "accuracy": 0.5}, "test": {}}, ("eval", "accuracy", 0.5)),
        ({"test": {"loss": 1, "accuracy": 0.5, "rmse": 2, "r2": 0.5}}, ("test", "loss", 1)),
        ({}, ()),
    ],
)
def test_a_summary_has_the_main_metric(metrics, wanted):
    found = RunSummary.of(Run("id", "name", metrics=metrics)).metric
    assert found == dict(zip(("split", "name", "value"), wanted, strict=False))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def launch(store, run_id, name="p", rate=0.1, shards=1, own="1", blocks="b", hidden=0, **versions):
    """What a launch of the Trainer says has changed. It does not read `shards`, and no config key names `hidden`."""
    identity = {"train_options": f'{{"learning_rate": {rate}}}', "derived": hidden}
    key = CacheKey(
        executor="e", versions={"code": "1", "keras": "3.0"} | versions, inputs={"blocks": [blocks]}, identity=identity
    )
    config = {"train": {"learning_rate": rate}, "data": {"shards": shards}}
    attached = {"model.function": {"sha256": own}, "evaluate.pinned_schema": {"sha256": run_id}}
    run = Run(run_id, name, resolved_config=config, attached=attached)
    change = describe_change(key, "Trainer", {}, run, store)
    save_as_last(key, "Trainer", {}, run, store)
    return change


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"rate": 0.5, "shards": 2}, "train.learning_rate went from 0.1 to 0.5"),
        ({"own": "2"}, "the file of model.function changed"),
        ({"blocks": "new"}, "its input blocks changed"),
        ({"hidden": 1}, "its settings changed"),
        ({"code": "2"}, "Rowmill's code changed"),
        ({"blocks": "new", "keras": "3.1", "numpy": "2"}, "its input blocks changed; keras went from 3.0 to 3.1"),
    ],
)
def test_why_a_key_changed(store, change, said):
    assert launch(store, "r1") == "there was no earlier result to reuse"
    assert launch(store, "r2", **change) == f"since run r1, {said}"


def test_a_key_is_compared_with_the_last_of_its_name(store):
    launch(store, "r1", rate=0.5)
    launch(store, "r2")
    assert launch(store, "r3", "other") == "there was no earlier result to reuse"
    assert launch(store, "r4", shards=2) == "it had not finished in run r2"


def test_a_cached_step_says_again_what_it_said_of_its_outputs_and_an_alert_stays_one():
    said = [events.Note("A fact."), events.Note("A doubt.", warning=True), events.Alert("Waived.", warning=True)]
    artifact = metadata_store_pb2.Artifact()
    reuse.store_notes([events.TransientNote("Resuming."), *said], artifact)
    with events.gathered_notes() as notes:
        reuse.show_notes({"blessing": [artifact]})
    assert notes == said

    artifact.custom_properties[reuse.NOTES].string_value = '[{"text": "Of a release.", "warning": true}]'
    with events.gathered_notes() as notes:
        reuse.show_notes({"blessing": [artifact]})
    assert notes == [events.Note("Of a release.", warning=True)]


def add_run(store, run_id, days, **fields):
    """A run of the name that is its id's first letter, which ended so many days ago."""
    config = load_config({"name": run_id[0], "data": {"path": "rows.csv", "label": "y"}})
    run = start_run(config, store, run_id, status="succeeded", **fields).run
    run.started = run.finished = (datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days)).isoformat()
    save_run(run, store)
    return run


@pytest.fixture
def history(store):
    for run_id, days in {"a1": 30, "b1": 20, "a2": 10, "a3": 3, "b2": 2}.items():
        add_run(store, run_id, days)
    add_run(store, "a4", 1, reproduction={"of": "a3"})
    return store


@pytest.mark.parametrize(
    ("keep", "older_than", "name", "freed"),
    [
        (None, None, None, ""),
        (1, None, None, "a1 b1 a2"),  # The reproduction does not push out the run that it checked.
        (2, None, None, "a1"),
        (0, None, "b", "b1 b2"),
        (None, "1w", None, "a1 b1 a2"),
        (None, "60h", None, "a1 b1 a2 a3"),
        (1, "15d", None, "a1 b1"),
        (2, "1s", None, "a1"),
    ],
)
def test_gc_frees_a_run_only_if_each_rule_lets_it_go(history, keep, older_than, name, freed):
    found = free_runs(history, keep, older_than, name, True)
    assert found["runs"] == freed.split()
    assert sorted(found["runs"] + found["kept_runs"]) == ["a1", "a2", "a3", "a4", "b1", "b2"]


def test_gc_keeps_ten_runs_by_default_and_frees_each_once(store):
    for at in range(12):
        add_run(store, f"a{at:02}", 20 - at)
    assert [free_runs(store, None, None, None, False)["runs"] for _ in range(2)] == [["a00", "a01"], []]
    assert find_run("a01", store).freed and not find_run("a02", store).freed


def test_gc_keeps_a_run_that_is_going(store):
    with lifecycle.active_run(add_run(store, "a1", 9), store):
        assert free_runs(store, 0, None, None, True)["kept_runs"] == ["a1"]
    assert free_runs(store, 0, None, None, True)["runs"] == ["a1"]


def test_gc_explains_a_wrong_age_or_name(history):
    assert "--older-than soon: give a number and one of" in refusal(free_runs, history, None, "soon", None, True)
    assert "holds no run named c." in refusal(free_runs, history, None, None, "c", True)


def test_a_summary_leads_with_the_split_that_the_gates_judged():
    run = Run("id", "name", metrics={"eval": {"auc": 0.25}, "test": {"auc": 0.75}}, evaluation={"split": "eval"})
    assert RunSummary.of(run).metric == {"split": "eval", "name": "auc", "value": 0.25}


def test_a_root_keeps_the_tls_settings_of_its_last_run(tmp_path):
    def joined(**keys):
        config = load_config({"metadata": {"path": str(tmp_path / "store.sqlite"), **keys}})
        recovery.prepare_root(Store(tmp_path / "root", config.metadata))
        return {key: value for key, value in Store(tmp_path / "root").metadata.stated.items() if key != "path"}

    assert joined() == {} and joined(tls_ca="/ca.pem") == joined() == {"tls_ca": "/ca.pem"}
    assert joined(tls=True, tls_ca=None) == {"tls": True}
