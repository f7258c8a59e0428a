"""Retired config keys, and runs that another release recorded. tests/release/ uses what the releases really stored."""

import json

import pytest

from rowmill import components
from rowmill.components.formats import upgrade
from rowmill.components.system.errors import DataError
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.reproduce.command import _naming_release, other_release, recorded_config, with_settings
from rowmill.pipeline.config.recorded import config_for_record
from rowmill.pipeline.kubeflow.task import KubeflowPlan
from rowmill.pipeline.store import provenance
from rowmill.pipeline.store.record import Run
from support import PENGUINS, read_records, refusal, write

DATA = {"path": "rows.csv", "label": "y"}


def run_of_a02a771(task="binary", **sections):
    """Its resolved config has `gates: null` unless that was set, and the retired keys."""
    config = {"data": DATA, **sections}
    defaults = {
        "data": {"cut": "rows", "window": None},
        "split": {"train": None, "seed": 0, "key": [], "common_rows": "train"},
        "model": {"task": None, "embedding_size": 8},
        "evaluate": {"gates": None},
    }
    resolved = {name: keys | config.get(name, {}) for name, keys in defaults.items()}
    environment = {"rowmill": "0.1.0", "duckdb": "1.5.0"}
    return Run("id", "name", config=config, resolved_config=resolved, environment=environment, training={"task": task})


@pytest.mark.parametrize(("key", "step"), upgrade.RETIRED_KEYS.items())
def test_a_file_an_override_and_a_dict_with_a_retired_key_are_told_the_step(tmp_path, key, step):
    section, name = key.split(".")
    message = f"{key} has been retired. {step}"
    path = write(tmp_path / "rowmill.yaml", f"{section}: {{{name}: rows}}")
    assert refusal(load_config, path) == f"{path}: {message}"
    assert refusal(load_config, {}, [f"{key}=rows"]) == message
    assert refusal(load_config, {section: {name: "rows"}}) == message


def test_a_compiled_plan_drops_its_retired_keys():
    config = {"data": DATA | {"cut": "bytes"}, "split": {"common_rows": "hash", "seed": 3}}
    plan = KubeflowPlan.parse(json.dumps({"version": 1, "config": config}))
    assert plan.config == {"data": DATA, "split": {"seed": 3}}


def test_an_executor_runs_with_retired_keys_in_its_properties(tmp_path):
    component = components.ExampleGen({"path": str(PENGUINS)})
    properties = component.exec_properties | {
        "data": json.dumps({"path": str(PENGUINS), "cut": "bytes"}),
        "split": json.dumps({"train": 1, "common_rows": "hash"}),
    }
    examples = component.outputs["examples"].type()
    examples.uri = str(tmp_path)
    component.executor_spec.executor_class().Do({}, {"examples": [examples]}, properties)
    assert len(read_records(tmp_path.glob("Split-train/*"))) == 344


def test_a_compiled_trainers_properties_lose_the_models_retired_keys():
    upgraded = upgrade.execution_properties({"model_options": json.dumps({"lean": False, "shared": True, "bins": 4})})
    assert json.loads(upgraded["model_options"]) == {"bins": 4}


def test_a_recorded_config_opens_without_the_models_retired_keys():
    assert {"model.lean", "model.shared"} <= set(upgrade.RETIRED_KEYS)  # So a user's config with them is told the step.
    config = recorded_config(run_of_a02a771(model={"lean": False, "shared": True, "bins": 4}))
    assert config.stated["model"] == {"bins": 4, "task": "classification", "embedding_size": 8}


@pytest.mark.parametrize("ignored", [{}, {"hidden": [8], "activation": "tanh", "dropout": 0.1}])
def test_a_recorded_linear_model_runs_without_the_keys_that_it_ignored(ignored):
    config = recorded_config(run_of_a02a771(model={"type": "linear", **ignored}))
    config.check_runnable()
    assert config.stated["model"] == {"type": "linear", "task": "classification"}


def test_a_compiled_linear_model_keeps_its_tuner_without_the_keys_that_it_ignored():
    train = {"tuner": {"search": {"model.dropout": [0, 0.1]}}}
    config = {"data": DATA, "model": {"type": "linear", "embedding_size": 4}, "train": train}
    upgraded = load_config(KubeflowPlan.parse(json.dumps({"version": 1, "config": config})).config)
    upgraded.check_runnable()
    assert upgraded.train.tuner.count == 10


def test_an_earlier_run_is_reproduced_with_the_split_the_gates_and_the_task_that_it_had():
    config = recorded_config(run_of_a02a771(data=DATA | {"cut": "bytes"}, split={"seed": 3, "common_rows": "hash"}))
    assert config.stated["split"] == {"train": 0.8, "seed": 3}
    assert (config.evaluate.gates, config.model.task) == ("warn", "classification")


def test_what_an_earlier_run_stated_is_kept():
    run = run_of_a02a771("regression", split={"key": ["patient"]}, evaluate={"gates": "strict"})
    config = recorded_config(run)
    assert config.stated["split"] == {"key": ["patient"]}
    assert (config.evaluate.gates, config.model.task) == ("strict", "regression")
    assert recorded_config(run_of_a02a771(data=DATA | {"window": 3})).evaluate.gates == "strict"
    assert recorded_config(run_of_a02a771(split={"test": 0})).stated["split"] == {"test": 0}


def test_a_run_of_this_release_is_reproduced_with_its_own_config():
    config = load_config({"name": "name", "data": DATA})
    documents = {"config": config_for_record(config), "resolved_config": config_for_record(config, with_defaults=True)}
    run = Run("id", "name", environment=provenance.environment(), training={"task": "binary"}, **documents)
    assert recorded_config(run).stated == config.stated
    assert other_release(run) is None


def test_the_release_that_made_a_run_is_named():
    assert other_release(run_of_a02a771()) == "Rowmill 0.1.0 at commit a02a771"
    assert other_release(Run("id", "name", environment={"rowmill": "0.1.0"})) == "Rowmill 0.1.0 at commit 0d98ac1"
    assert other_release(Run("id", "name", environment={"rowmill": "99.0.0"})) == "Rowmill 99.0.0"


def test_a_refusal_of_data_that_another_release_took_names_that_release():
    def reproduce(run):
        with _naming_release(run):
            raise DataError("The column has words.")

    assert "words. The original was made by Rowmill 0.1.0 at commit a02a771" in refusal(reproduce, run_of_a02a771())
    assert refusal(reproduce, Run("id", "name", environment=provenance.environment())) == "The column has words."


def test_a_whole_files_hash_is_not_compared_with_one_of_ranges():
    whole, ranges = {"bytes": 9, "sha256": "ab"}, {"bytes": 9, "sha256": "cd-2"}
    assert not upgrade.can_compare_hashes([whole], [ranges])
    assert upgrade.can_compare_hashes([whole], [whole | {"sha256": "ef"}])
    assert upgrade.can_compare_hashes([whole], [ranges | {"bytes": 10}])


@pytest.mark.parametrize(("setting", "effort"), [("model.type=mlp", None), ("train.seed=3", "quick")])
def test_a_recorded_effort_holds_only_for_the_default_model(setting, effort):
    recorded = load_config({"data": {"path": "rows.csv", "label": "y"}, "train": {"effort": "quick"}})
    config = with_settings(recorded, [setting])
    config.check_runnable()
    assert config.train.effort == effort
