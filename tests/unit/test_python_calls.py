"""What `rowmill.pipeline` makes of its arguments, and how a run's record shows itself."""

import html
import pickle
import pydoc
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import polars
import pytest

from rowmill import components, pipeline
from rowmill.components.system import events
from rowmill.pipeline.display.notebook import Board
from rowmill.pipeline.python.functions import source_of
from rowmill.pipeline.python.request import RunRequest
from support import PENGUINS, refusal, write

FRAME = pandas.DataFrame({"x": [1, 2, 3], "y": [0, 1, 0]})
RUN = pipeline.Run("20240131-120000-abcd", "churn")


def stored(source, root, label="y", overrides=None):
    return RunRequest(source, label, overrides).stored(root)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: pipeline.run(), "missing a required argument: 'config'. It takes (config, root=None,"),
        (lambda: pipeline.run(None), "config should be a pandas or Polars DataFrame"),
        (lambda: pipeline.run(FRAME), "Say which column to predict, with label="),
        (lambda: pipeline.run(FRAME, "y"), "Say which column to predict, with label="),
        (lambda: pipeline.run(PENGUINS), "Say which column to predict, with label="),
        (lambda: pipeline.run("gone.csv", label="y"), "gone.csv"),
        (lambda: pipeline.run(FRAME["x"], label="y"), "is a pandas Series. Give the whole frame"),
        (lambda: pipeline.run(FRAME.to_numpy(), label="y"), "is a numpy ndarray. Name its columns"),
        (lambda: pipeline.run(polars.LazyFrame({"y": [1]}), label="y"), "Give its .collect()"),
        (lambda: pipeline.run({"data": {"path": polars.LazyFrame()}}), "Give its .collect()"),
        (lambda: pipeline.run(FRAME.to_dict("list"), label="y"), "a dict of columns. Make a frame"),
        (lambda: pipeline.run(FRAME.to_dict("records"), label="y"), "is a list. Make a frame"),
        (lambda: pipeline.run(FRAME[["x"]], FRAME["y"]), "pipeline.run(X.assign(y=y), label='y')"),
        (lambda: pipeline.run(FRAME, label=FRAME["y"]), "label should be the name of a column"),
        (lambda: pipeline.run(FRAME, label=[]), "label should be the name of a column"),
        (lambda: pipeline.run(FRAME, label="z"), "label: there is no column 'z'"),
        (lambda: pipeline.run(FRAME[:0], label="y"), "The frame is empty: it has 0 rows and 2 columns"),
        (lambda: pipeline.run(pandas.DataFrame(), label="y"), "The frame is empty"),
        (lambda: pipeline.run(FRAME, target="y"), "Name the column to predict with label="),
        (lambda: pipeline.run(FRAME, label="y", epochs=3), "overrides={'train.epochs': ...}"),
        (lambda: pipeline.run(FRAME, label="y", override={}), "Did you mean overrides?"),
        (lambda: pipeline.run(FRAME, label="y", gpu=1), "has no argument 'gpu'. It takes config,"),
        (lambda: pipeline.run(FRAME, label="y", overrides="train.epochs=3"), "overrides should be a dict such as"),
        (lambda: pipeline.run(FRAME, label="y", overrides=[("a", 1)]), "overrides should be a dict such as"),
        (lambda: pipeline.run(FRAME, label="y", overrides={1: 2}), "1 is no config key"),
        (lambda: pipeline.run(FRAME, label="y", overrides={"epochs": 3}), "Did you mean train.epochs?"),
        (
            lambda: pipeline.run(FRAME, label="y", overrides={"train.schedule": len}),
            "train.schedule cannot be recorded",
        ),
        (lambda: pipeline.run(FRAME, label="y", overrides=["train.loss=[a"]), "overrides: train.loss=[a: "),
        (lambda: pipeline.run(FRAME, label="y", until=3), "until should be the name of a step"),
        (lambda: pipeline.run(FRAME, label="y", until="Trainr"), "Did you mean Trainer?"),
        (lambda: pipeline.run(FRAME, label="y", cache="no"), "cache should be True or False, and is a str"),
        (lambda: pipeline.run(FRAME, label="y", root=b"runs"), "root should be the path of"),
        (lambda: pipeline.run(FRAME, label="y", root="a\0"), "root should be the path of"),
        (lambda: pipeline.run(FRAME, label="y", root=PENGUINS), "is a file. Choose another folder with root="),
        (lambda: pipeline.predict(FRAME, RUN), "run should be what pipeline.run returned"),
        (lambda: pipeline.predict(RUN, FRAME.iloc[0]), "frame should be a pandas or Polars DataFrame"),
        (lambda: pipeline.predict(RUN, "new.csv"), "rowmill predict RUN FILE"),
        (lambda: pipeline.predict(RUN, FRAME, tables={"a": 1}), "frames or paths, by the tables' names, and a is a"),
        (lambda: pipeline.read_weights(3), "the path of a weights.csv"),
        (lambda: pipeline.write_report("latest"), "rowmill report RUN"),
        (lambda: pipeline.create_pipeline({}), "what pipeline.load_config returned"),
        (lambda: pipeline.load_config(3), "source should be the path of a YAML file, or a dict"),
        (lambda: pipeline.load_config({}, {"train.epochs": 3}), "a list such as ['train.epochs=5']"),
        (lambda: pipeline.load_config({"model": {"function": stored}}), "Give this dict to pipeline.run itself"),
        (lambda: pipeline.rollback(3), "run should be what pipeline.run returned"),
        (lambda: pipeline.promote(RUN, reason=3), "reason should be a sentence"),
        (lambda: pipeline.run_so_far(1), "It takes no argument"),
    ],
)
def test_a_wrong_call_gets_the_remedy_and_writes_nothing(call, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert said in refusal(call)
    assert not list(tmp_path.iterdir())


def test_checking_overrides_does_not_use_up_an_iterator():
    for overrides in (iter(["train.epochs=3"]), {"train.epochs=3"}, ("train.epochs=3",)):
        assert pipeline.load_config({"data": {"path": PENGUINS}}, overrides).train.epochs == 3


def test_a_file_alone_is_a_config_whatever_its_name_and_with_a_label_it_is_data(tmp_path):
    for name in ("own.yaml", "own.json", "own"):
        request = RunRequest(write(tmp_path / name, '{"data": {"path": "a.csv", "label": "y"}}'), None, None)
        assert (request.stored(None).data.path, request.folder) == (str(tmp_path / "a.csv"), str(tmp_path))
    assert stored(tmp_path / "own.yaml", None, "z").data.label == "z"
    assert stored(PENGUINS, None, ("a", "b")).stated == {"data": {"path": str(PENGUINS), "label": ["a", "b"]}}


def test_overrides_mean_the_same_in_each_form():
    wanted = {"data": {"path": str(PENGUINS), "label": "y", "missing": ["no", "\x85😀"]}, "train": {"epochs": 3}}
    wanted["train"]["learning_rate"] = 1e-05
    for overrides in (
        {"data.missing": ("no", "\x85😀"), "train.epochs": np.int64(3), "train.learning_rate": 1e-5},
        {"data": {"missing": np.array(["no", "\x85😀"])}, "train": {"epochs": 3, "learning_rate": 1e-5}},
        ['data.missing=[no, "\\x85😀"]', "train.epochs=3", "train.learning_rate=1e-5"],
    ):
        for source in (PENGUINS, {"data": {"path": PENGUINS}}, pipeline.load_config({"data": {"path": PENGUINS}})):
            assert stored(source, None, overrides=overrides).stated == wanted


def test_frames_share_a_name_if_they_share_their_columns_and_label(tmp_path):
    first = stored(FRAME, tmp_path)
    assert first.name.startswith("frame-y-") and Path(first.data.path).parent == tmp_path / first.name / "given"
    edited = stored(polars.from_pandas(FRAME[["y", "x"]][:2]), tmp_path)
    assert edited.name == first.name and edited.data.path != first.data.path
    others = stored(FRAME.assign(z=1), tmp_path), stored(FRAME, tmp_path, "x")
    assert len({first.name, *(one.name for one in others)}) == 3
    assert stored(FRAME, tmp_path, overrides={"name": "churn"}).name == "churn"
    assert len(stored(FRAME.rename(columns={"y": "é" * 90}), tmp_path, "é" * 90).name.encode()) <= 60


def test_a_stored_frame_is_written_once_and_mended_if_it_has_changed(tmp_path):
    path = Path(stored(FRAME, tmp_path).data.path)
    before = path.stat()
    assert stored(FRAME.copy(), tmp_path).data.path == str(path) and path.stat().st_ino == before.st_ino
    path.write_text("spoilt")
    assert pandas.read_parquet(stored(FRAME, tmp_path).data.path).equals(FRAME)
    assert list(path.parent.iterdir()) == [path]


def test_labels_are_named_as_the_frame_names_them(tmp_path):
    assert stored(FRAME.set_axis([0, 1], axis=1), tmp_path, 0).data.label == "0"
    levels = FRAME.set_axis(pandas.MultiIndex.from_tuples([("a", "sum"), ("b", "")]), axis=1)
    assert stored(levels, tmp_path, ("a", "sum")).data.label == "a.sum"
    assert stored(FRAME, tmp_path, FRAME.columns).data.label == ["x", "y"]


def test_numbers_in_a_categorical_are_categories_unless_the_config_says_otherwise(tmp_path):
    config = stored(FRAME.astype("category"), tmp_path)
    assert (config.data.columns["x"].type, config.model.task) == ("text", "classification")
    config = stored(FRAME.astype("category"), tmp_path, "y", {"data.columns.x": "float", "model.task": "regression"})
    assert (config.data.columns["x"].type, config.model.task) == ("float", "regression")


def test_the_tables_of_a_query_may_be_frames(tmp_path):
    data = {"tables": {"a": FRAME, "b": PENGUINS}, "query": "SELECT * FROM a"}
    tables = stored({"data": data}, tmp_path).data.tables
    assert pandas.read_parquet(tables["a"]).equals(FRAME) and tables["b"] == str(PENGUINS)


def cell(source, tmp_path):
    return runpy.run_path(str(write(tmp_path / "cell.py", source)), run_name="__main__")


CELL = '''
import os.path
import xml.dom.minidom
import numpy as np
from math import floor as down

SIZES, LIMIT, UNUSED = {"a": (1,), "b": [2.5, None, {"x"}]}, np.float32("inf"), object()

def double(x, times=len(SIZES)):
    return x * times

twice = double

def make(offset):
    def build(x: "Unknown", *, text="a") -> np.ndarray:
        class Inner:
            size = SIZES["a"][0]
        lines = """1
        2"""
        tag = xml.dom.minidom.parseString("<p/>").firstChild.tagName
        return [down(twice(one)) + offset for one in x], Inner.size, str(LIMIT), SIZES["b"], lines, text, tag, np.e
    return build

SIZES["c"] = 0
'''


def test_an_override_replaces_the_configs_own_frame_and_function(tmp_path):
    functions = cell("def first(x):\n    return 1\n\ndef second(x):\n    return 2\n", tmp_path)
    source = {"data": {"path": FRAME}, "model": {"function": functions["first"]}}
    config = stored(source, tmp_path, overrides={"data.path": FRAME[:1], "model.function": functions["second"]})
    assert len(pandas.read_parquet(config.data.path)) == 1 and config.model.function.endswith(":second")


def test_a_cells_function_takes_along_what_it_uses(tmp_path):
    function = cell(CELL, tmp_path)["make"](10)
    source = source_of(function, "model.function")
    assert "UNUSED" not in source and "import os" not in source
    program = write(tmp_path / "alone.py", source + "print(build([1.3]))")
    assert subprocess.check_output([sys.executable, program], text=True) == f"{function([1.3])}\n"
    assert function([1.3])[0] == [12]


CLASSES = """
import math

FACTOR = 3

class Base:
    def size(self):
        return math.floor(2.5)

class Scaled(Base):
    def size(self):
        return super().size() * FACTOR

Alias = Scaled

class Scaled:
    def size(self):
        return 0

def build():
    return Alias().size()
"""


def test_a_cells_function_takes_along_its_classes(tmp_path):
    source = source_of(cell(CLASSES, tmp_path)["build"], "train.function")
    assert cell(source, tmp_path / "alone")["build"]() == 6


def test_a_function_runs_again_only_if_what_it_uses_has_changed(tmp_path):
    def reference(units):
        return stored(FRAME, tmp_path, "y", {"model.function": cell(CELL, tmp_path)["make"](units)}).model.function

    assert reference(1) == reference(1) != reference(2) and reference(1).endswith(".py:build")
    assert stored(PENGUINS, None, "y", {"model.function": pydoc.locate}).model.function == "pydoc:locate"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("f = lambda given: 1", "a lambda"),
        ("import pandas\nrows = pandas.DataFrame()\ndef f(given): return rows", "rows, which is a pandas DataFrame"),
        ("class Own: pass\ndef f(given): return Own()", "Own, a class that has no method"),
        ("parts = [object()]\ndef f(given): return parts", "parts, which holds an object"),
        ("def f(given, x=object()): pass", "a default of f"),
        ("many = list(range(10**5))\ndef f(given): return many", "over 100,000 characters"),
        ("def same(g): return g\n@same\ndef f(given): pass", "f has a decorator"),
        ("import functools\nf = functools.partial(print)", "a functools partial"),
        ("exec('def f(given): pass')", "has not kept the source"),
        (
            "def g(n=0):\n    def f(given):\n        nonlocal n\n        n += 1\n    return f\nf = g()",
            "changes a variable",
        ),
    ],
)
def test_a_function_that_cannot_be_stored_is_refused_with_the_way_to_do_it(source, said, tmp_path):
    message = refusal(source_of, cell(source, tmp_path)["f"], "model.function")
    assert said in message and "`%%writefile own.py`" in message


@pytest.mark.parametrize("package", [pipeline, components])
def test_dir_and_an_editor_see_the_public_names(package):
    import jedi

    assert sorted(package._HOMES) == package.__all__ == [name for name in dir(package) if name[0] != "_"]
    offered = jedi.Script(Path(package.__file__).read_text()).get_names()
    assert set(package.__all__) <= {name.name for name in offered}


def test_public_functions_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(pipeline.run)) is pipeline.run


def test_a_record_shows_itself_briefly_and_keeps_text_as_text():
    odd = '<img src=x onerror="a()"> $x$ \x1b[2J'
    many = {f"{odd}{at}": at / 7 for at in range(500)}
    run = pipeline.Run("id", "churn", "rejected", {"train": 1200}, 3, {"test": {"auc": 0.91234, **many}})
    run.reasons, run.warnings, run.paths = [odd], [odd] * 200, {"weights": odd}
    assert repr(run).startswith("<Run id of churn: rejected; test auc 0.9123,") and len(repr(run)) < 400
    board = Board()
    for event in (events.StepStarted(odd), events.Note(odd, True), events.EpochFinished(1, 2, {odd: 1}, 1)):
        board.hear(event)
    for page in run._repr_html_(), board.bundle()["text/html"]:
        assert "<img" not in page and "\x1b" not in page and "mathjax_ignore" in page and len(page) < 4000
        assert html.unescape(page).count(odd.replace("\x1b", "\\x1b")) >= 3
    assert "1,200 train, 3 rejected" in run._repr_html_() and "\x1b" not in repr(run) + board.bundle()["text/plain"]
