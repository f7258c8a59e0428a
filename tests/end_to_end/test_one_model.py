"""The exported model takes what it uses and nothing else, and every door reads a row alike."""

import json
import runpy
import shutil
import subprocess
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pandas
import pytest
import tensorflow as tf

from rowmill import pipeline
from rowmill.components.formats.preprocessing import Preprocessing
from rowmill.components.weights_exporter.portable import PROGRAMS
from servers import serving
from steps import Steps
from support import example, predict_with_numpy, program, public_file, read_csv, rowmill_here, write, write_rows

OCTAVE = pytest.param("octave", marks=[pytest.mark.slow, pytest.mark.ci])
LONG_CODE = 2**55
USED = ["rate", "zip", "city", "grade", "user", "tags", "plant", "code", "review"]


def write_table(path, rows):
    return write_rows(path, [list(rows[0]), *(row.values() for row in rows)])


def claims(count=600):
    """Each used column moves the label, which is often 0."""
    random = np.random.default_rng(0)
    fillers = ["the", "desk", "arrived", "today", "and", "it", "was", "very", "really", "quite", "a", "week"]
    rows = []
    for at in range(count):
        rate, levels = random.uniform(5, 25), random.integers(3, size=8)
        row = {
            "id": f"claim-{at}",
            "constant": 5,
            "empty": "",
            "rate": f"{rate:.1f}%",
            "zip": ["07030", "10001", "08540"][levels[0]],
            "city": ["Sevilla", "Paris", "Logroño"][levels[1]],
            "grade": ["a", "A", "b"][levels[2]],
            "user": ["Ann", "Bo", "Zoë"][levels[3]],
            "tags": ["Red", "Red|007", "Grün|007"][levels[4]],
            "plant": 100_000_001 + int(levels[5]),
            "code": LONG_CODE + int(levels[6]),
            "review": " ".join([*random.choice(fillers, 8), ["broken", "fine", "great"][levels[7]]]),
        }
        rows.append(row | {"paid": round(max(0, 3 * rate + 10 * levels.sum() - 110), 2)})
    return rows


KNOWN = {"rate": "18%", "zip": "08540", "city": "Logroño", "grade": "A", "user": "Zoë", "tags": "Grün|007"}
KNOWN |= {"plant": 100_000_003, "code": str(LONG_CODE + 2), "review": "the desk was great"}
RESPELLED = [
    {"zip": "8540"},
    {"zip": "8540.0"},
    {"city": "LOGROÑO"},
    {"city": unicodedata.normalize("NFD", "Logroño")},
    {"user": "ZOË"},
    {"tags": "GRÜN|7"},
    {"code": f"0{LONG_CODE + 2}"},
]
DIFFERENT = [{"grade": "a"}, {"grade": "Ａ"}, {"city": "Logrono"}, {"plant": 100_000_002}, {"review": "it was broken"}]
LOWEST = {"rate": "5%", "zip": "07030", "city": "Sevilla", "user": "Ann", "tags": "Red", "review": "it was broken"}
NEW_ROWS = [KNOWN | change for change in ({}, *RESPELLED, *DIFFERENT, LOWEST)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claims")
    methods = {"user": "hash", "tags": {"method": "bag", "separator": "|"}, "plant": "vocabulary"}
    methods["code"] = "vocabulary"
    config = {
        "data": {"path": write_table(folder / "rows.csv", claims()), "label": "paid"},
        "features": {"columns": methods},
        "model": {"type": "linear"},
    }
    return pipeline.run(config, folder / "root")


def weights_of(run):
    return Path(run.paths["weights"]).parent


def signature_inputs(run):
    signature = tf.saved_model.load(run.paths["pushed"]).signatures["serving_default"]
    return {name: spec.dtype.name for name, spec in signature.structured_input_signature[1].items()}


def bare(row):
    """A signature takes a number without its unit."""
    return row | {"rate": float(row["rate"].removesuffix("%"))} if "rate" in row else row


def by_signature(run, rows):
    model = tf.saved_model.load(run.paths["pushed"])
    specs = model.signatures["serving_default"].structured_input_signature[1]
    columns = {name: [bare(row)[name] for row in rows] for name in specs}
    tensors = {name: tf.constant(np.array(columns[name], spec.dtype.as_numpy_dtype)) for name, spec in specs.items()}
    return model.signatures["serving_default"](**tensors)["prediction"].numpy().tolist()


def by_examples(run, rows):
    rows = [bare(row) | ({"code": int(row["code"])} if "code" in row else {}) for row in rows]
    model = tf.saved_model.load(run.paths["pushed"])
    return model.signatures["serving_examples"](tf.constant(list(map(example, rows))))["prediction"].numpy().tolist()


def by_predict(run, path):
    with tempfile.TemporaryDirectory() as folder:
        rowmill_here("predict", run.run_id, path, "-o", Path(folder, "out.csv"), "--root", run.root)
        return [float(row["prediction"]) for row in read_csv(Path(folder, "out.csv"))]


def by_program(name, folder, path):
    """The first label's predictions. Raises `ValueError` with the program's message."""
    if name == "numpy":
        return runpy.run_path(str(PROGRAMS / "predict.py"))["predict"](path, folder)["prediction"].tolist()
    code = f"puts(jsonencode(rowmill_predict('{path}')));"
    command = [program("octave"), "--quiet", "--no-init-file", "--path", folder, "--eval", code]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return json.loads(done.stdout)


def test_the_default_signature_takes_each_used_column_exactly_and_no_other(run):
    assert run.status == "succeeded"
    wanted = dict.fromkeys(USED, "string") | {"rate": "float32", "plant": "float64"}
    assert signature_inputs(run) == wanted
    signatures = set(tf.saved_model.load(run.paths["pushed"]).signatures)
    assert signatures == {"serving_default", "serving_examples", "serving_bulk", "tfma_labels"}
    manifest = json.loads((weights_of(run) / "manifest.json").read_text())
    assert [feature["name"] for feature in manifest["preprocessing"]["inputs"]] == USED


def test_a_respelled_category_is_the_known_one_and_no_prediction_is_negative(run):
    known, *others, lowest = by_signature(run, NEW_ROWS)
    assert others[: len(RESPELLED)] == pytest.approx([known] * len(RESPELLED), abs=1e-4)
    assert all(abs(other - known) > 0.01 for other in others[len(RESPELLED) :])
    assert known > 10 and lowest == 0


def test_the_other_doors_agree_with_the_default_signature(run, tmp_path):
    wanted = pytest.approx(by_signature(run, NEW_ROWS), abs=1e-3)
    assert by_examples(run, NEW_ROWS) == wanted
    assert by_predict(run, write_table(tmp_path / "new.csv", NEW_ROWS)) == wanted
    assert [answer["prediction"] for answer in pipeline.load(run).predict(NEW_ROWS)] == wanted


@pytest.mark.parametrize("name", ["numpy", OCTAVE])
def test_the_programs_agree_with_the_default_signature(run, tmp_path, name):
    answers = by_program(name, weights_of(run), write_table(tmp_path / "new.csv", NEW_ROWS))
    assert answers == pytest.approx(by_signature(run, NEW_ROWS), abs=1e-3) and answers[-1] == 0


@pytest.mark.parametrize("name", ["numpy", OCTAVE])
def test_the_programs_refuse_an_absent_column_a_lost_unit_and_newer_weights(run, tmp_path, name):
    without_review = {column: cell for column, cell in KNOWN.items() if column != "review"}
    with pytest.raises(ValueError, match="no column 'review'"):
        by_program(name, weights_of(run), write_table(tmp_path / "new.csv", [without_review]))
    for rate in (0.18, 60):
        with pytest.raises(ValueError, match="'rate' was in % in training"):
            by_program(name, weights_of(run), write_table(tmp_path / "new.csv", [KNOWN | {"rate": rate}]))
    with_unit, plain = by_program(name, weights_of(run), write_table(tmp_path / "new.csv", [KNOWN, bare(KNOWN)]))
    assert with_unit == plain

    manifest = shutil.copytree(weights_of(run), tmp_path / "weights") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(ValueError, match="newer than this program"):
        by_program(name, manifest.parent, tmp_path / "new.csv")


def test_a_hashed_column_leaves_none_of_its_text_in_the_weights(run):
    assert not any("zoë" in path.read_text().lower() for path in weights_of(run).glob("*.*"))


def test_effects_add_up_to_the_prediction_that_is_given(run):
    table = pandas.DataFrame(pipeline.load(run).predict(NEW_ROWS, explain=len(USED)))
    averages = table["prediction"] - table.filter(like="effect_").sum(axis=1)
    assert averages.tolist() == pytest.approx([averages[0]] * len(NEW_ROWS), abs=0.01)


OWN = """
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    outputs = dict(inputs)
    del outputs["note"]
    outputs["kind"] = tft.compute_and_apply_vocabulary(inputs["kind"])
    outputs["x"] = inputs["x"] - tft.mean(outputs.pop("centre"))
    return outputs
"""


def test_a_column_that_a_users_function_ignores_or_only_analyses_is_no_input(tmp_path):
    lines = (f"{at}.5,{at % 7}.5,k{at % 3},n{at % 5},{at}.5\n" for at in range(50))
    function = f"features.preprocessing_fn={write(tmp_path / 'own.py', OWN)}"
    steps = Steps.on(tmp_path, "x,centre,kind,note,y\n" + "".join(lines), function).transform()
    fitted = Preprocessing.load(steps.path("graph"))
    assert [feature.name for feature in fitted.inputs] == ["x", "kind"] and list(fitted.fills) == ["x"]


@pytest.mark.parametrize(
    ("labels", "never_negative"),
    [(["0", "1.5", "2.5"], True), (["-0.5", "1.5", "2.5"], False), (["1980-01-01", "1990-01-01", "1999-01-01"], None)],
)
def test_only_an_amount_with_no_negative_row_is_never_negative(tmp_path, labels, never_negative):
    text = "x,y\n" + "".join(f"{at}.5,{label}\n" for at, label in enumerate(labels))
    assert Steps.on(tmp_path, text).fit().label.never_negative is never_negative


def case(name):
    return public_file(f"../cases/defaults/{name}")


@pytest.mark.slow
def test_reviews_score_behind_every_door_as_in_the_run(tmp_path):
    run = pipeline.run({"name": "reviews", "data": {"path": case("reviews.csv"), "label": "verdict"}}, tmp_path)
    new = pandas.read_csv(case("reviews_new.csv"))
    rows = new.drop(columns="verdict").to_dict("records")
    with serving(run.run_id, "--root", tmp_path) as server:
        served = server.post("/v1/models/reviews:predict", json={"instances": rows}).json()["predictions"]
    answers = [
        [verdict.decode() for verdict in by_signature(run, rows)],
        [answer["prediction"] for answer in served],
        *(by_program(name, weights_of(run), case("reviews_new.csv")) for name in ("numpy", "octave")),
    ]
    for verdicts in answers:
        assert (new["verdict"] == verdicts).mean() == pytest.approx(run.metrics["test"]["accuracy"], abs=0.02)
    for name in ("numpy", "octave"):
        with pytest.raises(ValueError, match="no column 'review'"):
            by_program(name, weights_of(run), case("reviews_notext.csv"))


@pytest.mark.slow
def test_loans_cost_the_same_however_their_categories_are_spelled(tmp_path):
    run = pipeline.run({"name": "loans", "data": {"path": case("loans.csv"), "label": "cost"}}, tmp_path)
    wanted = pytest.approx(by_predict(run, case("loans_ok.csv")), abs=0.01)
    with serving(run.run_id, "--root", tmp_path) as server:
        for path in map(case, ("loans_zero.csv", "loans_case.csv")):
            rows = read_csv(path)
            assert by_predict(run, path) == wanted
            assert pipeline.predict(run, pandas.read_csv(path))["prediction"].tolist() == wanted
            assert by_signature(run, rows) == wanted and by_examples(run, rows) == wanted
            assert all(by_program(name, weights_of(run), path) == wanted for name in ("numpy", "octave"))
            for url, body in (
                ("/predict", {"rows": rows}),
                ("/v1/models/loans:predict", {"instances": list(map(bare, rows))}),
            ):
                answers = server.post(url, json=body).json()["predictions"]
                assert [answer["prediction"] if url == "/predict" else answer for answer in answers] == wanted


@pytest.mark.slow
def test_no_claim_is_paid_a_negative_amount(tmp_path):
    run = pipeline.run({"data": {"path": case("claims.csv"), "label": "paid"}}, tmp_path)
    rows = pandas.read_csv(case("claims.csv")).to_dict("records")
    wanted = by_predict(run, case("claims.csv"))
    assert run.status == "succeeded" and min(wanted) == 0
    octave = by_program("octave", weights_of(run), case("claims.csv"))
    for answers in (by_signature(run, rows), predict_with_numpy(weights_of(run), rows)[:, 0], octave):
        assert min(answers) == 0 and list(answers) == pytest.approx(wanted, abs=0.01)
