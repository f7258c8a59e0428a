"""The programs beside the weights, and both HTTP APIs, give the answers of `predict`."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import farmhash
import keras
import numpy as np
import pandas
import pytest

from rowmill import pipeline
from rowmill.components.formats.preprocessing import FittedLabel, NumericInput, Preprocessing
from rowmill.components.inference.keras_layers import layers_of
from rowmill.components.records.features import Feature
from rowmill.components.system import events
from rowmill.components.weights_exporter.portable import PROGRAMS
from rowmill.components.weights_exporter.step import export_weights
from servers import serving
from support import PENGUINS, REPOSITORY, program, public_file, rowmill_here, write

needs_octave = [pytest.mark.slow, pytest.mark.ci]
READERS = ["numpy", pytest.param("octave", marks=needs_octave)]


def octave(folder, code, status=0):
    done = subprocess.run(
        [program("octave"), "--quiet", "--no-init-file", "--path", folder, "--eval", code], capture_output=True
    )
    assert done.returncode == status, done.stderr.decode()
    return (done.stderr if status else done.stdout).decode()


def by_program(reader, folder, path):
    """Each label's predictions, and all its values or probabilities side by side."""
    if reader == "numpy":  # With NumPy alone.
        blocking = "import sys, runpy; sys.modules.update(dict.fromkeys(('rowmill', 'tensorflow', 'pandas', 'scipy')))"
        code = f"{blocking}; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
        subprocess.run(
            [sys.executable, "-c", code, folder / "predict.py", path, out := path.with_name("numpy.csv")], check=True
        )
        return pandas.read_csv(out)
    found = json.loads(octave(folder, f"[p, q, c] = rowmill_predict('{path}'); puts(jsonencode({{p, q, c}}));"))
    if not found[2]:
        return pandas.DataFrame(np.array(found[0]).reshape(len(found[0]), -1)).add_prefix("prediction_")
    return pandas.DataFrame(found[1], columns=[f"probability_{name}" for name in found[2]]).assign(prediction=found[0])


def assert_agree(found, wanted):
    if "prediction" in wanted and len(wanted.columns) > 1:
        assert found["prediction"].tolist() == wanted["prediction"].tolist()
        np.testing.assert_allclose(found[wanted.columns[1:]], wanted.iloc[:, 1:], atol=1e-4)
    else:
        np.testing.assert_allclose(found, wanted, atol=1e-4 * max(wanted.std().max(), 1e-9), rtol=0)


def by_predict(run, path, *flags):
    rowmill_here("predict", run.run_id, path, "-o", path.with_name("predict.csv"), "--root", run.root, *flags)
    return pandas.read_csv(path.with_name("predict.csv"))


@pytest.mark.parametrize("reader", READERS)
def test_every_feature_method(messy, new_rows, reader):
    path = write(Path(messy.root, reader, "new.csv"), new_rows[1].read_bytes())
    assert_agree(by_program(reader, Path(messy.run.paths["weights"]).parent, path), by_predict(messy.run, path))


@pytest.mark.parametrize("reader", READERS)
def test_the_fingerprint_is_farmhashs(reader):
    texts = [
        "".join(chr(33 + (at * size) % 90) for at in range(size)) for size in [*range(1, 70), 127, 128, 129, 200]
    ] + ["Köln"]
    if reader == "numpy":
        found = [
            runpy.run_path(str(PROGRAMS / "fingerprint.py"))["fingerprint"](text.encode()) % 999_983 for text in texts
        ]
    else:
        calls = (f"disp(rowmill_fingerprint(char({list(text.encode())}), 999983));" for text in texts)
        found = list(map(int, octave(PROGRAMS, "".join(calls)).split()))
    assert found == [farmhash.fingerprint64(text) % 999_983 for text in texts]


def exported(folder, *layers):
    """A model of these layers on an image, with random weights. Returns it, and what the export said."""
    values = inputs = keras.Input((7 * 6 * 2,), name="numbers")
    for layer in (keras.layers.Reshape((7, 6, 2)), *layers, keras.layers.Flatten(), keras.layers.Dense(1)):
        values = layer(values)
    model, random = keras.Model(inputs, values, name="layers"), np.random.default_rng(0)
    model.set_weights([random.uniform(-0.5 * ("variance" not in one.path), 0.5, one.shape) for one in model.weights])
    described, tensors = layers_of(model)
    described.save_with(tensors, str(folder / "model"))
    label = FittedLabel(Feature("y", "float"), "regression", means=[0.0], scales=[1.0])
    numbers = [NumericInput("x", at, "none") for at in range(84)]
    fitted = Preprocessing(inputs=[Feature("x", "float", (7, 6, 2))], label=label, numbers=numbers, categories=[])
    fitted.save(str(folder / "model/Format-Serving/assets.extra"))
    with events.gathered_notes() as notes:
        export_weights(str(folder / "model"), str(folder / "weights"))
    return model, " ".join(note.text for note in notes)


def common_layers():
    own = keras.layers
    activations = "relu relu6 leaky_relu elu selu gelu silu softplus tanh sigmoid softmax"
    yield (
        own.Conv2D(3, (2, 3), (2, 1), "same", activation="relu"),
        own.BatchNormalization(),
        own.MaxPooling2D(2, padding="same"),
    )
    yield (
        own.Conv2D(4, 2, dilation_rate=2, use_bias=False),
        own.AveragePooling2D((3, 2), 2, "same"),
        own.Dropout(0.5),
        own.ReLU(),
    )
    yield own.AveragePooling2D(2), own.Conv2D(1, 2), own.BatchNormalization(center=False), own.GlobalMaxPooling2D()
    yield own.MaxPooling2D(3, 2), own.GlobalAveragePooling2D(), own.Softmax()
    yield from ((own.Dense(5, name),) for name in activations.split())


@pytest.mark.parametrize("reader", READERS)
def test_common_keras_layers(tmp_path, reader):
    rows = np.random.default_rng(0).normal(0, 3, (11, 84)).astype(np.float32)
    pandas.DataFrame(rows, columns=[f"x[{at}]" for at in range(84)]).to_csv(path := tmp_path / "new.csv", index=False)
    for at, layers in enumerate(common_layers()):
        model, said = exported(tmp_path / str(at), *layers)
        assert not said
        np.testing.assert_allclose(
            by_program(reader, tmp_path / str(at) / "weights", path), model(rows), atol=1e-4, rtol=1e-5
        )


@pytest.mark.parametrize(
    ("layer", "said"),
    [
        (lambda: keras.layers.LayerNormalization(name="odd"), "the layer 'odd' (LayerNormalization)."),
        (lambda: keras.layers.LayerNormalization(name="pooled"), "the layer 'pooled' (LayerNormalization)."),
        (lambda: keras.layers.Dense(2, "mish", name="odd"), "the layer 'odd' (Dense), with its activation."),
        (lambda: keras.layers.BatchNormalization(1, name="odd"), "(BatchNormalization), with its axis."),
        (lambda: keras.layers.MaxPooling2D(data_format="channels_first"), "with its data_format."),
    ],
)
def test_for_another_layer_they_are_not_written(tmp_path, layer, said):
    assert exported(tmp_path, layer())[1].endswith(said) and not list((tmp_path / "weights").glob("*predict*"))


@pytest.mark.parametrize("reader", READERS)
def test_they_are_the_templates_and_name_a_bad_cell(messy, new_rows, tmp_path, reader):
    folder = Path(messy.run.paths["weights"]).parent
    assert all((folder / one.name).read_bytes() == one.read_bytes() for one in PROGRAMS.glob("*.*"))
    table = pandas.read_csv(new_rows[1], dtype=str)
    for changed, said in (
        (table.replace({"a_b": {table["a_b"][0]: "1,5"}}), "ow 1, column 'a_b': '1,5'"),
        (table.assign(day="2024-01-01T25:99"), "ow 1, column 'day'"),
        (table.drop(columns="day"), "no column 'day'"),
        ('a,b\n1,12" pipe\n2,"open\n3,x\n', "quote"),
    ):
        path = write(tmp_path / "new.csv", changed if isinstance(changed, str) else changed.to_csv(index=False))
        command = [sys.executable, folder / "predict.py", path, tmp_path / "out.csv"]
        found = (
            subprocess.run(command, capture_output=True, text=True).stderr
            if reader == "numpy"
            else octave(folder, f"rowmill_predict('{path}')", 1)
        )
        assert said in found and "Traceback" not in found
    kept = subprocess.run([sys.executable, folder / "predict.py", new_rows[1], path], capture_output=True, text=True)
    assert "is not as this program wrote it" in kept.stderr and path.read_text() == changed
    own = write(tmp_path / "own.csv", table.assign(prediction_day=1).iloc[:, ::-1].to_csv(index=False))
    kept = subprocess.run([sys.executable, folder / "predict.py", own, own], capture_output=True, text=True)
    assert "is not as this program wrote it" in kept.stderr and own.read_text().startswith("prediction_day,")


def test_only_the_programs_own_unedited_output_is_replaced(tmp_path):
    exported(tmp_path)
    main = runpy.run_path(str(tmp_path / "weights" / "predict.py"))["main"]
    source = write(tmp_path / "new.csv", ",".join(f"x[{at}]" for at in range(84)) + "\n" + ",".join(["1"] * 84))
    main(source, tmp_path / "out.csv")
    main(source, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("prediction\n")
    for name in ("out.csv", "mine.csv"):
        with pytest.raises(ValueError, match="is not as this program wrote it"):
            main(source, write(tmp_path / name, "prediction\n7\n"))
        assert (tmp_path / name).read_text() == "prediction\n7\n"


@pytest.mark.slow
@pytest.mark.ci
def test_octave_refuses_just_the_bytes_that_are_not_utf8_and_by_its_own_check(tmp_path):
    exported(tmp_path)
    cells = [b"K\xf6ln", b"caf\xe9", b"\x80", b"\xc0\xaf", b"\xe0\x80\xaf", b"\xe2\x82", b"\xed\xa0\x80"]
    cells += [b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80", b"\xff\xfe", b"\xc3\xa9\xa9"]
    valid = [text.encode() for text in ("Köln", "\u0800\ud7ff€", "😀\U00010000\U0010ffff")]
    start = (",".join(f"x[{at}]" for at in range(84)) + ",note\n" + "1," * 84).encode()
    paths = [write(tmp_path / f"{at}.csv", start + cell) for at, cell in enumerate(cells + valid)]
    calls = (f"try rowmill_predict('{path}'); disp('read'); catch e; disp(e.message); end;" for path in paths)
    refusals = [f"{path} is not UTF-8, on line 2. Save it as CSV in UTF-8." for path in paths[: len(cells)]]
    assert octave(tmp_path / "weights", "".join(calls)).splitlines() == refusals + ["read"] * len(valid)


def lists_of_all_kinds():
    random = np.random.default_rng(0)
    tags = [random.choice(["red", "a,b", 'say "x"', "größe"], random.integers(4), False).tolist() for _ in range(400)]
    table = pandas.DataFrame({"tags": map(json.dumps, tags), "words": ["; ".join(one[::-1]) for one in tags]})
    table["steps"] = [" ".join(map(str, random.normal(size=random.integers(5)).round(2))) for _ in tags]
    table["point"] = [str(random.normal(size=3).round(3).tolist()) for _ in tags]
    table["at"] = [f"{random.integers(24)}:{random.integers(10, 60)}" for _ in tags]
    table["code"] = (2**60 + random.integers(4, size=400)).astype(str)
    return table.assign(y=[f"{len(one)}ü" for one in tags])


def case_of(name):
    """A table with its label last, and further config."""
    few = {"train": {"epochs": 2}, "model": {"trees": 100}}
    if name == "penguins":
        return pandas.read_csv(PENGUINS).iloc[:, ::-1], {}
    if name == "lists":
        methods = {"tags": "bag", "words": {"method": "bag", "separator": ";"}, "steps": "summary", "point": "vector"}
        return lists_of_all_kinds(), {
            "features": {"columns": methods},
            "train": {"epochs": 3, "class_weights": "balanced"},
        }
    if name == "adult":
        table = pandas.read_csv(public_file("adult.data.gz"), header=None, skipinitialspace=True).add_prefix("col")
        return table, few | {"evaluate": {"decision": "f1"}}
    if name == "walmart":
        table = pandas.read_csv(public_file("walmart_train.csv.gz")).query("Store < 4").iloc[:, [0, 1, 2, 4, 3]]
        return table, few | {"split": {"time": "Date", "eval_last": "8w", "test_last": "8w"}}
    if name == "sms":
        return pandas.read_csv(public_file("sms.tsv.gz"), sep="\t", names=["y", "text"], quoting=3).iloc[:, ::-1], few
    table = pandas.read_csv(public_file("mnist_test_10k.csv.gz"), header=None, nrows=300).add_prefix("col")
    config = pipeline.load_config(REPOSITORY / "configs/digits.yaml", ["train.epochs=1", "data.header=true"]).stated
    return table[[*table.columns[1:], "col0"]], config


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [*(pytest.param(one, marks=pytest.mark.ci) for one in ("penguins", "lists")), "walmart", "sms", "adult", "digits"],
)
def test_every_way_of_asking_agrees(tmp_path, name):
    table, config = case_of(name)
    table.to_csv(tmp_path / "rows.csv", index=False)
    run = pipeline.run(
        config
        | {"evaluate": config.get("evaluate", {}) | {"gates": "warn"}}
        | {"name": name, "data": config.get("data", {}) | {"path": tmp_path / "rows.csv", "label": table.columns[-1]}},
        tmp_path,
    )
    new, random = (
        table.iloc[:, :-1].sample(20 if name == "digits" else 300, random_state=0).astype(object),
        np.random.default_rng(0),
    )
    for column in new:  # Gaps, and unknown categories.
        unknowns = {
            "Date": "2013-06-07",
            "Store": 99,
            "Dept": 1000,
            "at": None,
            "code": "7",
            "point": None,
            "steps": None,
        }
        unknown = unknowns.get(column, "Zoë's 😀")
        if table[column].dtype == object or column in ("Store", "Dept"):
            new[column] = new[column].mask(random.random(len(new)) < 0.1, unknown)
        new[column] = new[column].where(new[column].notna() & (random.random(len(new)) > 0.1), None)
    new.assign(extra=1).to_csv(path := tmp_path / "new.csv", index=False)
    wanted, rows = by_predict(run, path), new.to_dict("records")
    for reader in ("numpy", "octave"):
        assert_agree(by_program(reader, Path(run.paths["weights"]).parent, path), wanted)
    with serving(run.run_id, "--root", tmp_path) as server:
        for body in ({"json": {"rows": rows}}, {"content": path.read_bytes(), "headers": {"Content-Type": "text/csv"}}):
            assert_agree(pandas.DataFrame(server.post("/predict", **body).json()["predictions"]), wanted)
        signatures = server.get(f"/v1/models/{name}/metadata").json()["metadata"]["signature_def"]["signature_def"]
        inputs = {
            key: new[key].replace("?", None).fillna("").tolist()
            if info["dtype"] == "DT_STRING"
            else new[key].astype(float).tolist()
            for key, info in signatures["serving_default"]["inputs"].items()
            if key not in ("image", "at")
        }
        inputs |= {"image": new.to_numpy(float).reshape(-1, 28, 28, 1).tolist()} if name == "digits" else {}
        inputs |= {"at": pandas.to_timedelta(new["at"] + ":00").dt.total_seconds().tolist()} if name == "lists" else {}
        outputs = server.post(f"/v1/models/{name}:predict", content=json.dumps({"inputs": inputs})).json()["outputs"]
    if isinstance(outputs, dict):
        outputs = pandas.DataFrame(outputs["probabilities"], columns=wanted.columns[1:]).assign(
            prediction=outputs["prediction"]
        )
    assert_agree(pandas.DataFrame(outputs), wanted)
