"""`predict` with a trained model, as a command and from Python."""

import csv
import json
import subprocess
import warnings

import pandas
import pytest
import tensorflow as tf

from rowmill import pipeline
from support import ROWMILL, read_csv, rowmill, write, write_rows


def test_a_frame_gets_python_warnings_only_where_it_differs(messy):
    frame = pandas.read_csv(messy.config["data"]["path"], nrows=500)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert len(pipeline.predict(messy.run, frame)) == 500
    with pytest.warns(UserWarning) as caught:
        pipeline.predict(messy.run, frame.assign(kind="Oslo", größe=1000))
    far, unknown = (one for one in caught if one.category is UserWarning)
    assert "500 of 500 values of 'größe' are far outside" in str(far.message)
    assert "unknown to the model, such as 'Oslo'" in str(unknown.message) and unknown.filename == __file__


def test_the_json_has_the_warnings_and_a_bad_row_keeps_its_place(messy, tmp_path):
    frame = pandas.read_csv(messy.config["data"]["path"], nrows=50).assign(key=["=1+1", *range(1, 50)])
    frame["a_b"] = [*frame["a_b"][:20], "many", *frame["a_b"][21:]]
    frame.assign(kind="new").to_csv(data := tmp_path / "new.csv", index=False)
    output = write(tmp_path / "out.csv", "prediction\n1\n")
    settings = "--keep=key", "--set=data.max_bad_rows=1", "--json", "--force", "--root", messy.root
    document = json.loads(rowmill("predict", messy.run.run_id, data, "-o", output, *settings).stdout)
    assert (document["rows"], document["rejected_rows"]) == (50, 1)
    unknown, rejected, formulas = document["warnings"]
    assert "49 of 49 values of 'kind'" in unknown and "1 of 50 rows" in rejected and "--keep: 1 cell" in formulas
    rows = read_csv(output)
    assert [row["key"] for row in rows] == ["'=1+1", *map(str, range(1, 50))]
    assert [at for at, row in enumerate(rows) if not row["prediction"] or row["error"]] == [20]
    assert rows[20]["error"] == "new.csv, line 22: in column 'a_b', 'many' is not a number"


def test_the_output_is_checked_before_the_run_is_looked_for(tmp_path):
    command = "predict", "latest", "absent.csv", "-o"
    assert "is a folder" in rowmill(*command, tmp_path, status=2, cwd=tmp_path).stderr
    assert "cannot both go to" in rowmill(*command, "/dev/stdout", "--json", status=2, cwd=tmp_path).stderr


@pytest.mark.slow
def test_standard_output_gets_the_csv_alone_and_may_close_early(messy, new_rows):
    command = ["predict", messy.run.run_id, new_rows[1], "-o", "/dev/stdout", "--root", messy.root]
    done = rowmill(*command)
    header, *rows = csv.reader(done.stdout.splitlines())
    assert header == ["prediction"] and [len(row) for row in rows] == [1] * 40 and "Wrote 40" in done.stderr
    with subprocess.Popen([ROWMILL, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        assert "error" not in process.stderr.read().lower() and process.wait() == 0


@pytest.mark.slow
def test_a_bad_row_stops_it_with_the_remedy_and_nothing_is_left(messy, tmp_path):
    command = "predict", messy.run.run_id, messy.config["data"]["path"], "--root", messy.root, "-o"
    said = rowmill(*command, tmp_path / "out.csv", status=2).stderr
    assert "line 3,002" in said and "--set data.max_bad_rows=N" in said and not list(tmp_path.iterdir())
    assert "Wrote 3,000" in rowmill(*command, "/dev/null", "--set=data.max_bad_rows=1").stdout


@pytest.mark.slow
def test_classes_stay_text_in_a_file_and_as_they_are_in_a_frame(tmp_path):
    classes = ["=cmd|calc!A1", "-1"]
    path = write_rows(
        tmp_path / "rows.csv", [["x", "y"], *([at % 2 + at / 1000, classes[at % 2]] for at in range(200))]
    )
    run = pipeline.run({"data": {"path": path, "label": "y"}, "model": {"type": "linear"}}, tmp_path, "Trainer")
    rowmill("predict", run.run_id, path, "-o", tmp_path / "out.csv", "--root", tmp_path)
    assert [row["prediction"] for row in read_csv(tmp_path / "out.csv")[:2]] == ["'=cmd|calc!A1", "-1"]
    assert pipeline.predict(run, pandas.read_csv(path))["prediction"][:2].tolist() == classes


def test_a_signature_refuses_columns_of_unequal_length(messy):
    signature = tf.saved_model.load(messy.run.paths["model"]).signatures["serving_default"]
    specs = signature.structured_input_signature[1]
    given = {name: tf.zeros(2, spec.dtype) for name, spec in specs.items()}
    assert len(signature(**given)["prediction"]) == 2
    with pytest.raises(tf.errors.InvalidArgumentError):
        signature(**given | {"raw": tf.zeros(3), "arg_1st": tf.zeros(1)})
