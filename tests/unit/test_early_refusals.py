"""What is refused, or warned of, as soon as it can be known."""

import resource
import subprocess
import sys

import pytest

from rowmill import pipeline
from rowmill.components.evaluator.checks import check_slices
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.init.command import write_config
from rowmill.pipeline.running import preflight
from rowmill.pipeline.store.record import Run
from steps import Steps, with_warnings
from support import PENGUINS, convert, refusal, rowmill, write


def aliases(first, repeated, count):
    """A mapping whose every value is made of the one before it."""
    later = (f"a{at}: &a{at} {repeated.replace('*', f'*a{at - 1}')}" for at in range(1, count))
    return "{" + ", ".join([f"a0: &a0 {first}", *later]) + "}"


BOMB = aliases("[x]", "[*, *, *, *, *, *, *, *, *]", 12)
TOO_MUCH = {
    "aliases": (BOMB, "over 100,000 values or 2.0 MB"),
    "merges": (aliases("{x: 1}", "{<<: [*, *, *, *, *, *, *, *, *]}", 12), "over 100,000 values or 2.0 MB"),
    "a long text, repeated": (aliases("x" * 10_000, "[*, *, *, *, *, *]", 5), "over 100,000 values or 2.0 MB"),
    "nesting": ("[" * 5000 + "]" * 5000, "nested over 32 levels deep"),
    "nesting by aliases": (aliases("[]", "[[[[*]]]]", 150), "nested over 32 levels deep"),
    "a ring": ("&a [*a]", "the alias a is inside itself"),
}


@pytest.mark.parametrize(("value", "said"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_yaml_has_limits(tmp_path, value, said):
    path = write(tmp_path / "a.yaml", f"name: a\ntrain: {{optimizer: {value}}}\n")
    assert (message := refusal(load_config, path)).startswith(f"{path}, line 2: ") and said in message
    assert said in (message := refusal(load_config, {}, [f"train.optimizer={value}"])) and len(message) < 400


def test_a_bomb_is_refused_in_seconds_under_a_memory_cap(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    path = write(tmp_path / "a.yaml", f"model: {{layers: [{BOMB}]}}")
    assert "over 100,000 values" in rowmill("run", path, status=2, preexec_fn=cap, timeout=30, cwd=tmp_path).stderr


def test_other_yaml_that_cannot_be_read(tmp_path):
    assert "is over 2.0 MB" in refusal(load_config, write(tmp_path / "a.yaml", "#" * 2_000_001))
    assert "line 1: this value cannot be read as int" in refusal(load_config, write(tmp_path / "a.yaml", "a: !!int x"))
    assert "write it as key.path=value" in refusal(load_config, {}, ["train.optimizer" + ".a" * 5000 + "=1"])
    shared = write(tmp_path / "a.yaml", "features: {exclude: &both [a, b]}\nevaluate: {slices: *both}")
    assert load_config(shared).evaluate.slices == ["a", "b"]


def configured(*settings):
    return load_config({"data": {"path": PENGUINS, "label": "sex"}}, settings)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["evaluate.metric=acuracy"], "evaluate.metric: this model has no metric 'acuracy'. Choose among loss, rmse"),
        (["evaluate.thresholds.AUC=0.9"], "evaluate.thresholds: this model has no metric 'AUC'"),
        (["evaluate.metric=auc", "model.task=regression"], "Choose among loss, rmse, mae, r2, deviance, coverage."),
        (["evaluate.metric=auc/sex"], "has no metric 'auc/sex'"),
        (["evaluate.metric=r2/mass", "data.label=[sex, year]"], "has no metric 'r2/mass'"),
        ([f"export.path={PENGUINS}/models"], "penguins.csv is a file. Give another folder as export.path."),
    ],
)
def test_a_run_is_refused_before_anything_is_written(tmp_path, settings, said):
    assert said in refusal(pipeline.run, configured(*settings), tmp_path / "root")
    assert not (tmp_path / "root").exists()


def before(step, config, steps=("ExampleValidator", "Transform", "Trainer", "Evaluator"), **paths):
    config.check_runnable()
    with preflight.checking_step(step, config, Run("id", "name", paths=paths), steps):
        return "passed"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["model.layers=[Flatten, Dence]"], "model.layers[1]: Keras has no 'Dence'. Did you mean Dense?"),
        (["model.layers=[{Dense: {units: 1, activation: rellu}}]"], "model.layers[0] (Dense): Could not interpret"),
        (["train.optimizer={SGD: {momentun: 0.9}}"], "train.optimizer (SGD): "),
        (["train.loss=hubert"], "train.loss: Keras has no 'hubert'"),
        (["train.schedule=ExponentialDecay"], "train.schedule (ExponentialDecay): "),
        (["train.tuner.search={train.optimizer: [SGD, Adamm]}"], "train.optimizer: Keras has no 'Adamm'"),
        (["train.metrics=Recal"], "train.metrics: Keras has no 'Recal'"),
        (["train.metrics=Recall", "evaluate.thresholds.hinge=0.5"], "has no metric 'hinge'"),
        (["train.metrics=Hinge", "evaluate.metric=hinge"], "evaluate.metric cannot go by hinge, from train.metrics"),
        (["evaluate.tfma=true", "data.compression=zlib"], "TFMA does not read ZLIB"),
        (["model.function=own.py:bild"], "own.py has no function bild"),
        (["features.preprocessing_fn=broken.py"], "broken.py, line 2: SyntaxError"),
        (["evaluate.pinned_schema=own.py"], "Fix the schema"),
    ],
)
def test_settings_are_refused_before_the_data_is_read(tmp_path, monkeypatch, settings, said):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "own.py", "def build(blueprint):  # Not bild.\n    pass\n")
    write(tmp_path / "broken.py", "import os\ndef preprocessing_fn(:\n")
    assert said in refusal(before, "ExampleGen", configured(*settings))
    assert before("ExampleGen", configured(*settings), ["ExampleGen"]) == "passed"


@pytest.mark.parametrize(
    "settings",
    [
        ["train.metrics=[r2, Recall, Recall, {AUC: {name: pr_2}}]", "evaluate.thresholds={recall: 0.5, pr_2: 0.5}"],
        ["data.label=[SEX, year]", "evaluate.metric=auc/sex", "evaluate.thresholds={rmse/year: 1, loss: 1}"],
        ["model.layers=[Normalization, {Dropout: 0.1}, {LSTM: 4}, BatchNormalization]", "train.schedule=constant"],
    ],
)
def test_sound_settings_pass(settings):
    assert before("ExampleGen", configured(*settings)) == "passed"


@pytest.mark.slow
def test_checking_keras_names_leaves_the_devices_open():
    script = (
        "import tensorflow as tf; from rowmill.pipeline import load_config\n"
        "from rowmill.components.trainer.checks import check_keras_names\n"
        "config = load_config({}, ['model.layers=[{Dropout: 0.1}]', 'train={optimizer: SGD, metrics: [AUC, f1]}'])\n"
        "print(*check_keras_names(config.model, config.train))\n"
        "tf.config.threading.set_inter_op_parallelism_threads(3)"  # It raises once an operation has run.
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "auc f1_score\n"), done.stderr


@pytest.mark.parametrize(
    "setting",
    ["evaluate.slices=iland", "features.exclude=iland", "features.columns.iland=hash", "train.sample_weight=iland"],
)
def test_a_wrong_column_is_refused_before_the_conversion(tmp_path, setting):
    with preflight.checking_step("ExampleGen", configured(setting), Run("id", "name"), ["Transform", "Evaluator"]):
        said = refusal(convert, PENGUINS, tmp_path / "out")
    assert "there is no column 'iland'. Did you mean 'island'?" in said and not (tmp_path / "out").exists()


def test_what_the_data_settles_is_refused_before_training(tmp_path):
    text = "id,x,y\n" + "".join(f"n{row},{row % 7},{'abc'[row % 3]}\n" for row in range(1200))
    steps = Steps.on(tmp_path, text, "split={train: 0.5, eval: 0.5}").transform()
    table, statistics = ExamplesMetadata.load(steps.path("examples")), steps.statistics()
    assert "'id' has over 500 values" in refusal(check_slices, ["x", "id"], table, ["y"], statistics)
    config = load_config(steps.config.stated, ["evaluate.thresholds.auc=0.9"])
    said = refusal(before, "Trainer", config, transform_graph=steps.path("graph"))
    assert said.startswith("evaluate.thresholds: this model has no metric 'auc'. Choose among loss, accuracy, prec")


ROWS = "x,part,y\n" + "".join(f"{row},train,{row % 2}\n" for row in range(200))


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        (ROWS + "1,train\n2,train,1\n", [], "{}, line 202: 3 cells expected and 2 found."),
        (ROWS + "1,tset,1\n", ["split.column=part"], "{}, line 202: "),
        (ROWS, ["features.exclude=z"], "features.exclude: there is no column 'z'."),
        (ROWS + "1,train\n2,train,1\n", ["data.max_bad_rows=1"], None),
        ("x,y\n1,a\n2,a\n", [], "The label 'y' is 'a' in every sampled row."),
        ("x,y\n1,\n2,\n", [], "The label 'y' is blank in every sampled row."),
        ("x,y\n1,a\n2,b\n", ["model.task=regression"], "The label 'y' is read as text, so regression"),
    ],
    ids=["a short row", "a row of no split", "a wrong column", "an allowed bad row", "one class", "no label", "text"],
)
def test_init_says_what_a_run_would_refuse(tmp_path, text, settings, said):
    config = load_config({"data": {"path": (path := write(tmp_path / "a.csv", text)), "label": "y"}}, settings)
    _, warnings = with_warnings(write_config, config, str(tmp_path / "a.yaml"))
    start = f"`rowmill run` will refuse this, and the guesses may be wrong. {(said or '').format(path)}"
    assert [warning[: len(start)] for warning in warnings] == ([start] if said else [])
    assert load_config(tmp_path / "a.yaml").data.labels == config.data.labels


def test_init_leaves_the_task_open_for_a_text_of_many_values(tmp_path):
    path = write(tmp_path / "a.csv", "x,y\n" + "".join(f"{row},about {row}\n" for row in range(99)))
    for name, task in (("a.yaml", None), ("b.yaml", "classification")):
        config = load_config({"data": {"path": path, "label": "y"}, "model": {"task": task}})
        written, warnings = with_warnings(write_config, config, str(tmp_path / name))
        assert written["model"]["task"] == task
        assert any("it looks like numbers" in text for text in warnings) == (not task)


def test_init_compresses_the_records_of_large_data(tmp_path, monkeypatch):
    def written(name, **data):
        config = load_config(
            {"data": {"path": str(write(tmp_path / "rows.csv", "x,y\n1,2\n3,5\n")), "label": "y", **data}}
        )
        return write_config(config, str(tmp_path / name))["data"]["compression"]

    assert written("small.yaml") == "none"
    monkeypatch.setattr("rowmill.pipeline.commands.init.guesses._LARGE_BYTES", 10)
    assert written("large.yaml") == "gzip" and written("stated.yaml", compression="zlib") == "zlib"
