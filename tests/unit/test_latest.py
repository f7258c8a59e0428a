"""Which model `latest` stands for."""

import pytest

from rowmill.components.system import events
from rowmill.pipeline import load_config
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store import liveness
from rowmill.pipeline.store.model_runs import find_model_run
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run
from support import refusal


def add_run(root, run_id, status, has_model=True):
    """Its name is its id's first letter."""
    run = start_run(load_config({"name": run_id[0]}), store := Store(root), run_id, status=status).run
    run.started = f"2026-01-0{run_id[1]}T00:00:00+00:00"
    if has_model:
        run.hashes["model"] = run.paths["model"] = "model"
        run.evaluation = {"blessed": status != "rejected"}
    save_run(run, store)
    return run


def found(given, root):
    with events.gathered_notes() as notes:
        return find_model_run(given, root).run_id, [note.text for note in notes]


@pytest.mark.parametrize(
    ("status", "has_model", "said"),
    [
        ("rejected", True, "was refused. In place of `latest`, give `serving` once a model is pushed, or a2 to use"),
        ("rejected", False, "was refused, and has no model. In place of `latest`, give `serving`"),
        ("failed", True, "failed. In place"),
        ("failed", False, "failed, and has no model."),
        ("interrupted", True, "was interrupted. In place"),
    ],
)
def test_after_a_run_that_did_not_succeed_latest_is_refused(tmp_path, status, has_model, said):
    add_run(tmp_path, "a1", "succeeded")
    add_run(tmp_path, "a2", status, has_model)
    assert refusal(find_model_run, "latest", tmp_path).startswith(f"The latest run, a2, {said}")
    assert found("a1", tmp_path) == ("a1", [])
    if has_model:
        run_id, (warning,) = found("a2", tmp_path)
        assert run_id == "a2" and "a2" in warning
    add_run(tmp_path, "a3", "succeeded")
    assert found("latest", tmp_path) == ("a3", [])


def test_a_run_that_is_going_or_was_asked_to_stop_early_does_not_count(tmp_path):
    add_run(tmp_path, "a1", "succeeded")
    add_run(tmp_path, "a2", "succeeded", has_model=False)
    assert found("latest", tmp_path) == ("a1", [])
    with liveness.alive(add_run(tmp_path, "a3", "running").folder):
        assert found("latest", tmp_path) == ("a1", ["The later run a3 is still going, so `latest` is run a1."])


def test_each_name_has_its_own_latest(tmp_path):
    add_run(tmp_path, "a1", "succeeded")
    add_run(tmp_path, "b2", "rejected")
    assert "`b:serving`" in refusal(find_model_run, "latest", tmp_path)
    assert found("a:latest", tmp_path) == ("a1", [])


def test_a_model_that_no_gate_has_seen_is_named_as_such(tmp_path):
    run = add_run(tmp_path, "a1", "succeeded")
    run.evaluation = {}
    save_run(run, Store(tmp_path))
    assert found("latest", tmp_path) == (
        "a1",
        ["Run a1 stopped before the Evaluator, so no gate has checked its model."],
    )
