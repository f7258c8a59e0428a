"""Which run a rollback goes to, and which run a role stands for, in stores that were made without a pipeline."""

from pathlib import Path

import pytest

from rowmill.components.system import events
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.rollback import _withdrawn
from rowmill.pipeline.running import attachments
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.running.warm_start import with_start_resolved
from rowmill.pipeline.store import lookup, runs
from rowmill.pipeline.store.lookup import find_run
from rowmill.pipeline.store.pushes import Push, ServingHistory
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run, stored_summaries
from support import refusal, write


def after(steps):
    """A letter is a push of that model, `<` a rollback, `<a` one to a, and `^a` a promotion."""
    history = ServingHistory("name", "/serving")
    for number, step in enumerate(steps.split(), 1):
        kind = {"<": "rollback", "^": "promotion"}.get(step[0], "push")
        model = history.previous.model if step == "<" else step[-1]
        withdrawn = [] if kind == "push" else _withdrawn(kind, model, history)
        place = {"number": number, "folder": f"/serving/{number}", "time": "", "name": "name", "run_id": model}
        history.serving = Push(kind=kind, model=model, withdrawn=withdrawn, **place)
        history.pushes.append(history.serving)
    return history


@pytest.mark.parametrize(
    ("steps", "serving", "previous"),
    [
        ("a", "a", None),
        ("a b c", "c", "b"),
        ("a b c <", "b", "a"),
        ("a b c < <", "a", None),  # A second rollback goes further back, and not to and fro.
        ("a b c < d", "d", "b"),
        ("a b c < d < <", "a", None),
        ("a b c d <b", "b", "a"),
        ("a b c < ^c", "c", "b"),
        ("a b c ^a", "a", "c"),
        ("a b c ^a < <", "b", None),
        ("a ^x <", "a", None),
    ],
)
def test_where_a_rollback_goes(steps, serving, previous):
    history = after(steps)
    assert (history.serving.model, history.previous and history.previous.model) == (serving, previous)


def test_deleted_versions_and_those_of_another_folder_are_not_gone_back_to():
    history = after("a b c d")
    history.pushes[1].folder, history.serving = "/elsewhere/2", history.pushes[2]
    assert history.previous.model == "a"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "root")


def configured(name, start=None):
    return load_config({"name": name, "data": {"path": "rows.csv", "label": "y"}, "train": {"start_from": start}})


def add_runs(store, **statuses):
    """Each is of the name that is its id's first letter. A run that `stopped` succeeded without an Evaluator."""
    for at, (run_id, status) in enumerate(statuses.items()):
        run = start_run(configured(run_id[0]), store, run_id, status=status.replace("stopped", "succeeded")).run
        run.started, run.hashes = f"2026-01-{at + 1:02}T00:00:00+00:00", {"weights": run_id, "model": run_id}
        run.paths |= {"model": "model", "weights": str(write(Path(store.root, run_id, "weights.csv"), run_id))}
        run.evaluation = {} if status == "stopped" else {"blessed": status != "rejected"}
        save_run(run, store)


def start(store, name, given):
    """The run whose weights training starts from, and what is said of it."""
    with events.gathered_notes() as notes:
        path = with_start_resolved(configured(name, given), store, stored_summaries(store)).train.start_from
    return path and path.split("/")[-2], " ".join(note.text for note in notes)


def test_latest_starts_from_no_run_that_was_rejected_or_failed(store):
    add_runs(store, a1="succeeded", a2="rejected", a3="failed", a4="interrupted", b1="succeeded", c1="rejected")
    assert start(store, "a", "latest") == ("a1", "Run a2 was rejected, so train.start_from takes a1.")
    assert start(store, "c", "latest")[0] is None and "Every run of c was rejected" in start(store, "c", "latest")[1]
    assert refusal(start, store, "d", "latest").endswith(
        "To start from another name's weights, say so, as in b:latest."
    )
    assert start(store, "d", "a:latest")[0] == "a1"
    assert start(store, "a", "a2") == ("a2", "The model of run a2 was not blessed. ")


def test_a_quiet_run_says_that_it_has_no_weights_to_start_from(store):
    add_runs(store, a1="rejected")
    with events.gathered_notes() as notes:
        with_start_resolved(configured("a", "latest"), store, stored_summaries(store))
    assert [type(note) for note in notes] == [events.Alert]


@pytest.mark.parametrize("role", ["serving", "blessed"])
def test_the_first_day_starts_afresh_in_every_pod_whatever_other_names_have(store, role, tmp_path):
    said = f"No run of a is {role} yet, so train.start_from has no weights, and training starts afresh."
    assert start(store, "a", role) == (None, said)
    add_runs(store, b1="succeeded", a1="rejected")
    assert start(store, "a", role) == (None, said)
    run = start_run(configured("a", role), store).run
    assert attachments.with_recorded_files(configured("a", role), run, str(tmp_path)).train.start_from is None


def test_blessed_is_the_last_blessed_run_of_one_name(store):
    add_runs(store, a1="succeeded", a2="succeeded", a3="rejected", a4="stopped", a5="failed")
    assert find_run("blessed", store).run_id == start(store, "a", "blessed")[0] == "a2"
    add_runs(store, b1="succeeded", c1="rejected")
    assert "Say which you mean, with --name " in refusal(find_run, "blessed", store)
    assert [find_run(given, store).run_id for given in ("a:blessed", "b:blessed", "a:latest")] == ["a2", "b1", "a5"]
    assert start(store, "a", "b:blessed")[0] == "b1"
    for given, said in {
        "c:blessed": "No run of c was blessed.",
        "a:serving": f"No run of a is serving: {store.root}/a/serving holds no version.",
        "d:serving": f"{store.root} holds no run named d.",
        "a:b1": "No run of a starts with 'b1', ends with it or has that tag.",
    }.items():
        assert refusal(find_run, given, store).startswith(said)


@pytest.mark.parametrize("given", ["latest", "blessed", "serving", "a1"])
def test_a_start_lists_the_earlier_runs_once(store, given, monkeypatch):
    add_runs(store, a1="succeeded", a2="rejected")
    listings = []

    def listing(store):
        listings.append(store)
        return stored_summaries(store)

    monkeypatch.setattr(runs, "stored_summaries", listing)
    monkeypatch.setattr(lookup, "stored_summaries", listing)
    context = start_run(configured("a", given), store)
    assert len(listings) == 1
    wanted = None if given == "serving" else f"{store.root}/a1/weights.csv"
    assert context.config.train.start_from == context.run.setting("train.start_from") == wanted
