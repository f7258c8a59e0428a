"""Every way of asking a model answers, warns of and refuses the same rows alike."""

import json
import warnings

import numpy as np
import pandas
import pytest
from fastapi.testclient import TestClient

from rowmill import pipeline
from rowmill.components.system.events import gathered_notes
from rowmill.pipeline.commands.predict.command import predict_file
from rowmill.pipeline.commands.predict.output import PredictionsOutput
from rowmill.pipeline.commands.serve import ServeTarget
from rowmill.pipeline.serving.app import create_app
from rowmill.pipeline.serving.versions import ModelSource
from support import public_file, read_csv, rowmill_here

ROW = {"agent": "a1@example.invalid", "rate": "18%", "zip": "02134", "city": "Logroño", "note": "paid late again"}
TENSORS = ROW | {"rate": 18}
DOORS = ["csv", "parquet", "json_lines", "frame", "loaded", "json_body", "csv_body"]


class Doors:
    """Each of `DOORS` takes a frame, and gives the predictions and the warnings, or None and the refusal."""

    def __init__(self, run, folder):
        self.run, self.folder, self.model = run, folder, pipeline.load(run)
        (source := ModelSource(ServeTarget("loans", run.paths["model"], False))).start()  # It knows nothing of the run.
        self.client = TestClient(create_app(source))

    def csv(self, frame):
        frame.to_csv(path := self.folder / "new.csv", index=False)
        return self.file(path)

    def parquet(self, frame):
        frame.to_parquet(path := self.folder / "new.parquet")
        return self.file(path)

    def json_lines(self, frame):
        frame.to_json(path := self.folder / "new.jsonl", orient="records", lines=True)
        return self.file(path)

    def file(self, path):
        (output := self.folder / "out.csv").unlink(missing_ok=True)
        with gathered_notes() as notes:
            try:
                predict_file(self.run, str(path), PredictionsOutput(str(output)))
            except pipeline.RowmillError as error:
                assert error.exit_code == 2 and not output.exists()
                return None, str(error)
        return [row["prediction"] for row in read_csv(output)], [note.text for note in notes if note.warning]

    def frame(self, frame):
        return self._in_python(lambda: pipeline.predict(self.run, frame))

    def loaded(self, frame):
        return self._in_python(lambda: self.model.predict(frame))

    def _in_python(self, predict):
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            try:
                predictions = predict()["prediction"].tolist()
            except pipeline.RowmillError as error:
                return None, str(error)
        return predictions, [str(warning.message) for warning in heard if warning.category is UserWarning]

    def json_body(self, frame):
        return self._posted(json={"rows": json.loads(frame.to_json(orient="records"))})

    def csv_body(self, frame):
        return self._posted(content=frame.to_csv(index=False), headers={"Content-Type": "text/csv"})

    def _posted(self, **request):
        reply = self.client.post("/predict", **request)
        if reply.status_code == 422:
            return None, reply.json()["error"]
        return [row["prediction"] for row in reply.json()["predictions"]], reply.json()["warnings"]

    def tensors(self, rows):
        return self.client.post("/v1/models/loans:predict", json={"instances": rows})


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    random, folder, count = np.random.default_rng(0), tmp_path_factory.mktemp("doors"), 600
    words, rates = ["paid", "late", "again", "early", "called", "twice", "never", "once"], random.uniform(2, 25, count)
    table = pandas.DataFrame({"agent": [f"a{at % 5}@example.invalid" for at in range(count)], "constant": 7})
    table["rate"] = [f"{rate:.1f}%" for rate in rates]
    table["zip"] = random.choice(["02134", "07030"], count)
    table["city"] = random.choice(["Logroño", "Sevilla"], count)
    table["note"] = [" ".join(random.choice(words, 6)) for _ in range(count)]
    table["y"] = rates + 9 * (table["zip"] == "02134") + 5 * (table["city"] == "Logroño")
    table.to_csv(folder / "rows.csv", index=False)
    config = {"data": {"path": folder / "rows.csv", "label": "y"}, "features": {"columns": {"note": "text"}}}
    return Doors(
        pipeline.run(config | {"model": {"type": "linear"}, "train": {"epochs": 5}}, folder, "Trainer"), folder
    )


def rows(count=1, without=(), **changes):
    return pandas.DataFrame([ROW | changes] * count).drop(columns=list(without))


@pytest.mark.parametrize("door", DOORS)
def test_an_absent_input_is_refused_and_an_empty_one_is_missing(doors, door):
    predictions, said = getattr(doors, door)(rows(without=["note"]))
    assert predictions is None and "'note'" in said
    predictions, said = getattr(doors, door)(rows(note=None, constant="unused"))
    assert (len(predictions), said) == (1, [])


@pytest.mark.parametrize("door", DOORS)
def test_a_near_miss_is_the_known_category(doors, door):
    wanted = doors.model.predict(ROW)["prediction"]
    assert doors.loaded(rows(zip="99999"))[0] != pytest.approx([wanted], abs=0.01)
    for changes in ({"zip": 2134, "city": "LOGROÑO"}, {"zip": 2134.0, "city": "Logron\u0303o"}):
        predictions, said = getattr(doors, door)(rows(**changes))
        assert (float(predictions[0]), said) == (pytest.approx(wanted, abs=1e-4), [])


@pytest.mark.parametrize("door", DOORS)
def test_a_fraction_for_a_percentage_is_refused(doors, door):
    for given in (rows(rate=0.18), rows(20, rate="0.18")):
        predictions, said = getattr(doors, door)(given)
        assert predictions is None and said.startswith("'rate' had a percent sign (%) in training and has none here")


@pytest.mark.parametrize("door", DOORS)
def test_one_row_gets_the_same_warnings(doors, door):
    given = rows(rate="18000%", city="Oslo")
    far, unknown = getattr(doors, door)(given)[1]
    assert [far, unknown] == doors.loaded(given)[1]
    assert "'rate' is far outside training's range, such as 18000" in far and "such as 'Oslo'" in unknown


def test_the_command_and_the_server_refuse_with_their_codes(doors):
    rows(rate=0.18).to_csv(path := doors.folder / "fractions.csv", index=False)
    output = doors.folder / "refused" / "out.csv"
    said = rowmill_here("predict", doors.run.run_id, path, "-o", output, "--root", doors.folder, status=2).stderr
    assert "'rate'" in said and not output.parent.exists()
    reply = doors.client.post("/predict", json={"rows": [ROW | {"rate": 0.18}]})
    assert (reply.status_code, reply.json()["column"]) == (422, "rate")


def test_tf_servings_api_needs_every_input_and_no_other(doors):
    given = [TENSORS, TENSORS | {"constant": "unused"}, TENSORS | {"zip": "2134", "city": "LOGROÑO"}]
    wanted = doors.model.predict(ROW)["prediction"]
    assert doors.tensors(given).json()["predictions"] == pytest.approx([wanted] * 3, abs=1e-4)
    reply = doors.tensors([{name: value for name, value in TENSORS.items() if name != "note"}])
    assert (reply.status_code, reply.json()["column"]) == (400, "note")


def test_no_page_of_the_servers_shows_an_address_or_a_code(doors):
    pages = [doors.client.get(path).text for path in ("/openapi.json", "/metrics", "/v1/models/loans/metadata")]
    assert not [secret for secret in ("@example", "02134", "07030") if secret in "".join(pages)]
    row = json.loads(pages[0])["components"]["schemas"]["Row"]
    assert row["required"] == list(ROW) and sorted(row["properties"]["city"]["examples"]) == ["Logroño", "Sevilla"]


def on_case(folder, name, label):
    return Doors(pipeline.run(public_file(f"../cases/defaults/{name}.csv"), folder, label=label), folder)


def case(name):
    return pandas.read_csv(public_file(f"../cases/defaults/{name}.csv"), dtype=str)


@pytest.mark.slow
def test_the_loans_case(tmp_path):
    doors = on_case(tmp_path, "loans", "cost")
    wanted = pytest.approx(doors.loaded(case("loans_ok"))[0], rel=1e-5)
    for door in (getattr(doors, name) for name in DOORS):
        for name in ("loans_zero", "loans_case"):
            predictions, said = door(case(name))
            assert (list(map(float, predictions)), said) == (wanted, [])
        predictions, said = door(case("loans_unit"))
        assert predictions is None and "'rate' had a percent sign" in said
    assert "@" not in doors.client.get("/openapi.json").text


@pytest.mark.slow
def test_the_reviews_case(tmp_path):
    doors, new = on_case(tmp_path, "reviews", "verdict"), case("reviews_new").astype({"price": float})
    for door in (getattr(doors, name) for name in DOORS):
        assert np.mean(door(new)[0] == new["verdict"]) > 0.97
        predictions, said = door(case("reviews_notext"))
        assert predictions is None and "'review'" in said
    answers = doors.tensors(new.to_dict("records")).json()["predictions"]
    assert np.mean([answer["prediction"] for answer in answers] == new["verdict"]) > 0.97
    assert doors.tensors([{"price": 1.5}]).json()["column"] == "review"
