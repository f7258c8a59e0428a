import json
import runpy

import jsonschema
import pytest
import yaml

from rowmill.pipeline import load_config
from rowmill.pipeline.config.checking import config_keys
from rowmill.pipeline.config.kubeflow import StepOptions
from rowmill.pipeline.config.steps import step_named
from support import REPOSITORY, examples, refusal, write


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("train: {epoch: 3}", "train.epoch is not a config key. Did you mean train.epochs?"),
        ("trian: {}", "Did you mean train?"),
        ("model: {learning_rate: 1}", "Did you mean train.learning_rate?"),
        ("data: {columns: {x: {typ: text}}}", "Did you mean data.columns.x.type?"),
        ("data: {pack: {v: {columns: [a], shap: [1]}}}", "Did you mean data.pack.v.shape?"),
        ("train: {epochs: many}", "train.epochs should be a valid integer"),
        ("train: {epochs: 0}", "train.epochs should be greater than 0, and is 0"),
        ("train: {epochs: 1, steps: 5}", "set epochs or steps, not both"),
        ("data: {compression: lz4}", "data.compression should be 'none', 'gzip' or 'zlib'"),
        ("data: {encoding: klingon}", "data.encoding: should be an encoding"),
        ("data: {encoding: hex}", "data.encoding: should be an encoding"),
        ("beam: {args: [--direct_num_workers=four]}", "--direct_num_workers needs a value, such as"),
        ("beam: {args: [--runner]}", "--runner needs a value"),
        ("split: {key: a, column: b}", "set only one of"),
        ("version: 2", "version should be 1"),
        ("name: ../up", "name should be up to 63 letters"),
        ("data: file.csv", "data should hold keys"),
        ("train: {seed: 1}\ntrain: {seed: 2}", "line 2: train is set twice"),
        ("data:\n  path: [", "line 2"),
    ],
)
def test_a_wrong_config_is_refused_with_its_key(tmp_path, text, said):
    message = refusal(load_config, write(tmp_path / "config.yaml", text))
    assert "config.yaml" in message and said in message


@pytest.mark.parametrize("key", ["data.frobnicate", "train.zzz", "data.columns.x.nonsense", "nonsense"])
def test_a_key_that_is_close_to_none_gets_no_suggestion(key):
    message = refusal(load_config, {}, [f"{key}=1"])
    assert message == f"{key} is not a config key. Remove it, or look up the valid keys in docs/config.md."


def test_a_step_is_suggested_only_if_its_name_is_close():
    assert "Did you mean Trainer? The steps are ExampleGen, " in refusal(step_named, "Trainr")
    assert refusal(step_named, "deploy").startswith("There is no step 'deploy'. The steps are ExampleGen, ")


def test_paths_are_relative_to_the_config_and_overrides_to_the_current_folder(tmp_path, monkeypatch):
    path = write(
        tmp_path / "configs" / "a.yaml", "data: {path: ../rows.csv}\nfeatures: {preprocessing_fn: 'own.py:prepare'}"
    )
    monkeypatch.chdir(tmp_path)
    config = load_config(path)
    assert (config.data.path, config.features.preprocessing_fn) == (
        f"{tmp_path}/rows.csv",
        f"{tmp_path}/configs/own.py:prepare",
    )
    assert load_config(path, ["data.path=other.csv"]).data.path == f"{tmp_path}/other.csv"


def test_a_folder_whose_name_is_a_number_is_relative_to_the_config(tmp_path):
    assert load_config(write(tmp_path / "a.yaml", "data: {path: 2024}")).data.path == f"{tmp_path}/2024"


def test_overrides_are_read_as_yaml():
    overrides = [
        "train.learning_rate=1e-3",
        "model.hidden=[4, 2]",
        "data.delimiter=|",
        "data.label=no",
        'data.columns."a.b"=text',
    ]
    config = load_config({}, [*overrides, "data.missing=[007, -200]"])
    assert (config.train.learning_rate, config.model.hidden, config.data.delimiter, config.data.label) == (
        0.001,
        [4, 2],
        "|",
        "no",
    )
    assert config.data.columns["a.b"].type == "text" and config.data.missing == ["007", "-200"]
    assert "train.epochs=5" in refusal(load_config, {}, ["train.epochs"])


def test_underscores_make_a_number_only_between_thousands():
    config = load_config({}, ["data.drop=[2020_01, 1_2]", "train.steps=20_000"])
    assert (config.data.drop, config.train.steps) == (["2020_01", "1_2"], 20_000)


def test_history_is_named_after_the_data_and_the_label():
    assert (
        load_config({"data": {"path": "in/sales 2024.csv.gz", "label": "Mass (g)"}}).resolved_name
        == "sales_2024-Mass_g"
    )
    assert load_config({"data": {"path": "in/sales/*.csv", "label": "y"}}).resolved_name == "sales-y"


def test_the_manual_and_the_schema_are_not_stale():
    for name, text in runpy.run_path(str(REPOSITORY / "docs" / "generate.py"))["pages"]().items():
        assert (REPOSITORY / "docs" / name).read_text(encoding="utf-8") == text, "Run `make docs`."


def test_every_key_is_described():
    assert [key for key, field in config_keys() if not field.description] == []


@pytest.fixture(scope="module")
def editor():
    schema = json.loads((REPOSITORY / "docs" / "config.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize(
    "text",
    [
        "data: {drop: id, missing: -200, label: 2020, compression: GZIP}",
        "data: {drop: [id, 7], missing: [-200, n/a], header: 2}",
        "data: {columns: {zip: text, day: {type: date, date_order: dmy}}}",
        "data: {pack: {image: {columns: 'pixel*', shape: [28, 28]}}}",
        "split: {key: user}\nfeatures: {exclude: id, columns: {fare: log, city: {method: hash, size: 9}}}",
        "train:\nmodel:",
        *(pytest.param(path.read_text(), id=path.name) for path in sorted((REPOSITORY / "configs").glob("*.yaml"))),
    ],
)
def test_the_schema_accepts_what_rowmill_accepts(editor, text):
    load_config(yaml.safe_load(text))
    editor.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "trian: {}",
        "train: {epochs: 0}",
        "data: {compression: LZ4}",
        "data: {columns: {zip: txt}}",
        "data: {columns: {zip: {typ: text}}}",
        "features: {columns: {fare: {size: 3}}}",
        "model: {hidden: 8}",
        "beam: {args: --runner=FlinkRunner}",
    ],
)
def test_the_schema_refuses_what_rowmill_refuses(editor, text):
    refusal(load_config, yaml.safe_load(text))
    assert not editor.is_valid(yaml.safe_load(text))


@pytest.mark.parametrize("page", ["features", "gates", "input", "models", "scale"])
def test_the_manuals_settings_are_valid(page, editor):
    documents = list(map(yaml.safe_load, examples(f"docs/{page}.md", "yaml")))
    assert documents
    for document in documents:
        editor.validate(document)
        assert load_config(document) != load_config({})


@pytest.mark.parametrize(
    "text",
    [
        "metadata: mysql://me:hunter2@db/x",
        "metadata: {host: 'mysql://me:hunter2@db/x'}",
        "beam: [--s3_secret_access_key=hunter2]",
        "kubeflow: {secrets: {AWS_SECRET_ACCESS_KEY: hunter2}}",
    ],
)
def test_a_password_in_the_wrong_place_is_refused_and_not_repeated(tmp_path, text):
    message = refusal(load_config, write(tmp_path / "config.yaml", text))
    assert text.partition(":")[0] in message and "hunter2" not in message


def test_a_splits_files_are_relative_to_the_config_when_the_path_is_null(tmp_path):
    config = load_config(write(tmp_path / "sub" / "a.yaml", "data: {path: null}\nsplit: {files: {train: a.csv}}"))
    assert config.split.files == {"train": str(tmp_path / "sub" / "a.csv")}


def test_a_nodes_own_memory_goes_before_the_usual():
    cluster = load_config({"kubeflow": {"steps": {"Summary": {"memory": "8Gi"}}}}).kubeflow
    found = cluster.pod_settings("Summary", StepOptions(cpu=0.5, memory="2Gi"))
    assert (found.cpu, found.memory) == (0.5, "8Gi")
