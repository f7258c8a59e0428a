"""`rowmill serve`, as a process that is asked over HTTP."""

import base64
import encodings
import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pandas
import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from rowmill import pipeline
from rowmill.components.storage import files
from rowmill.pipeline.commands.serve import ServeTarget
from rowmill.pipeline.serving import limits, row_costs, rows_api, versions
from rowmill.pipeline.serving.app import create_app
from rowmill.pipeline.serving.versions import ModelSource
from servers import serving, serving_in_thread, wait_until
from support import example, refusal, rowmill

ROW = {"mass": 3.5, "count": 2, "kind": "red", "day": "2024-02-03", "sale": True, "tags": ["a", "c"]}
INSTANCE = ROW | {"sale": 1, "tags": "a|c"}
TOKEN = {"ROWMILL_SERVE_TOKEN": "s3cret"}


def train(root, seed):
    random = np.random.default_rng(0)
    table = pandas.DataFrame({"mass": random.normal(4, 1, 400).round(2), "count": random.integers(5, size=400)})
    table = table.assign(kind=random.choice(["red", "blue"], 400), sale=random.random(400) < 0.5)
    table["day"] = (np.datetime64("2024-01-01") + random.integers(90, size=400)).astype(str)
    table["tags"] = ["|".join(random.choice(list("abcd"), 2, replace=False)) for _ in range(400)]
    table.assign(y=np.where(table["mass"] + random.normal(size=400) > 4, "yes", "no")).to_csv(
        root / "rows.csv", index=False
    )
    config = {"name": "shop", "data": {"path": root / "rows.csv", "label": "y"}, "evaluate": {"decision": 0.3}}
    return pipeline.run(config | {"features": {"columns": {"tags": "bag"}}, "train": {"epochs": 2, "seed": seed}}, root)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = train(root := tmp_path_factory.mktemp("served"), 0)
    return SimpleNamespace(run=run, root=root, model=pipeline.load(run))


@pytest.fixture(scope="module")
def server(trained):
    with serving("--root", trained.root, **TOKEN) as started:
        started.headers["Authorization"] = "Bearer s3cret"
        yield started


def test_rows_as_people_have_them_get_predicts_answers(trained, server):
    rows = [
        ROW | {"extra": {"any": [1]}},
        dict.fromkeys(ROW),
        {"MASS": "1e1", "count": "NA", "kind": 7, "sale": "false"},
    ]
    rows[2] = {name.lower(): value for name, value in rows[2].items()} | {
        "day": "2024-02-03T23:30:00-05:00",
        "tags": "b|new",
    }
    frame = pandas.DataFrame(
        [
            ROW | {"tags": "a|c"},
            dict.fromkeys(ROW),
            dict(mass=10, kind="7", sale=False, day="2024-02-04T04:30:00", tags="b|new"),
        ]
    )
    with pytest.warns(UserWarning) as heard:
        wanted = pipeline.predict(trained.run, frame, explain=2).to_dict("records")
    warnings = [str(warning.message) for warning in heard if warning.category is UserWarning]
    found = server.post("/predict", json={"rows": rows, "explain": 2}).json()
    assert found.pop("predictions") == [pytest.approx(row, abs=1e-6) for row in wanted]
    assert found.pop("warnings") == warnings
    assert found == {"version": 1, "run_id": trained.run.run_id, "positive": "yes", "threshold": 0.3}
    text = frame.to_csv(index=False, sep=";", decimal=",").encode("utf-16")
    by_csv = server.post("/predict?explain=2", content=text, headers={"Content-Type": "text/csv"}).json()
    assert by_csv["predictions"] == [pytest.approx(row, abs=1e-6) for row in wanted]
    assert by_csv["warnings"] == warnings
    with pytest.warns(UserWarning, match="unknown to the model|far outside"):
        assert trained.model.predict(rows, 2) == [pytest.approx(row, abs=1e-6) for row in wanted]
    assert server.post("/predict", json={"rows": []}).json()["predictions"] == []


def test_a_loaded_model_answers_in_kind_and_predict_keeps_its_model(trained, monkeypatch):
    monkeypatch.setattr(tf.saved_model, "load", None)
    frame = pandas.DataFrame([INSTANCE], index=[7]).astype({"day": "datetime64[ns]", "sale": bool})
    wanted = pytest.approx(trained.model.predict(ROW), abs=1e-6)
    assert pipeline.predict(trained.run, frame).loc[7].to_dict() == wanted
    assert trained.model.predict(frame).loc[7].to_dict() == wanted
    assert "row 1, column 'mass': 'heavy' is not a number" in refusal(
        trained.model.predict, [ROW, ROW | {"mass": "heavy"}]
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"mass": "heavy"}, "'heavy' is not a number"),
        ({"mass": [1]}, "a list is not a number"),
        ({"mass": 1e39}, "too large"),
        ({"count": 10**400}, "too large"),
        ({"mass": "1" * 20 + "e299"}, "too large"),
        ({"mass": "1e999"}, "is not a number"),
        ({"day": "2024-02-30"}, "is not a date"),
        ({"day": 20240203}, "is not a date"),
        ({"sale": 2}, "is not a boolean"),
        ({"kind": {"a": 1}}, "an object is not text"),
        ({"kind": "\ud800"}, "no valid Unicode"),
        ({"tags": [{}]}, "an object is not text"),
    ],
)
def test_a_bad_value_is_named_by_its_row_and_column(server, change, said):
    response = server.post("/predict", content=json.dumps({"rows": [ROW, ROW | change]}))
    assert (response.status_code, response.json()["row"], response.json()["column"]) == (422, 1, *change)
    assert said in response.json()["error"]


@pytest.mark.parametrize(
    ("body", "kind", "status", "said"),
    [
        (b"{", "", 400, "not JSON"),
        (b"\xff", "", 400, "UTF-8"),
        (b"[]", "", 422, '{"rows"'),
        (b'{"rows": [1]}', "", 422, "row 0: 1 is no row"),
        (b'{"rows": [{"mass": 1}]}', "", 422, "column 'count': the model needs this column"),
        (json.dumps({"rows": [ROW], "explain": -1}), "", 422, "explain should be"),
        (b'{"rows": ' + b"[" * 100_000, "", 400, "nested more than 16 deep"),
        (json.dumps({"rows": [{}] * 10_001}), "", 413, "10,000 rows"),
        (json.dumps({"rows": [ROW, ROW | {"tags": "a|" * 2**19}]}), "", 413, "Row 1 has over 1 MiB of text"),
        (json.dumps({"rows": [ROW]}).replace("3.5", "-1e999"), "", 422, "too large for a float32"),
        (",".join(ROW) + "\n1e999,1,red,,,a\n", "text/csv", 422, "too large for a float32"),
        (b"mass\n1\n", 'text/csv; charset="PunyCode"', 415, "charset is unknown"),
        (b"mass\n1\n", "text/csv;charset=idna", 415, "charset is unknown"),
        (b"mass\n1\n", "text/csv; charset=base64", 415, "charset is unknown"),
        (b"[" + b"[]," * 500_000, "", 413, "over 500,000 lists and objects"),
        (b" " * (limits.MAX_BODY_BYTES + 1), "", 413, "over 8 MiB"),
        (
            ",".join(ROW) + "\n1,1,red,2024-01-01,true,a\nheavy,1,red,2024-01-01,true,a\n",
            "text/csv",
            422,
            "line 3 of the CSV, in column 'mass'",
        ),
        (",".join(ROW) + "\n1,1,red,,,a" * 10_001, "text/csv", 413, "10,000 rows"),
        (b"mass\n1\n", "text/csv", 422, "The CSV"),
        (b"", "text/csv", 422, "The CSV"),
        (b"\x1f\x8b\x08" + bytes(20), "text/csv", 415, "not plain text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused(server, body, kind, status, said):
    response = server.post("/predict", content=body, headers={"Content-Type": kind})
    assert response.status_code == status and said in response.json()["error"] and "/tmp" not in response.text


def test_brackets_in_text_are_no_nesting_and_a_body_of_unstated_length_has_the_same_limit(server):
    assert server.post("/predict", json={"rows": [ROW | {"kind": '\\"' + "[" * 99}]}).status_code == 200
    assert server.post("/predict", content=iter([bytes(1 << 20)] * 9)).status_code == 413


def test_tf_servings_api(trained, server):
    def asked(path=":predict", **body):
        response = server.post(f"/v1/models/shop{path}", content=json.dumps(body))
        return response.status_code, response.json()

    own = trained.model.predict([ROW, ROW | {"mass": None}])
    wanted = [
        {"prediction": one["prediction"], "probabilities": pytest.approx(list(one.values())[1:], abs=1e-6)}
        for one in own
    ]
    rows = [INSTANCE, INSTANCE | {"mass": float("nan"), "kind": {"b64": "cmVk"}, "other": 1}]
    assert asked(instances=rows) == asked("/versions/1:predict", instances=rows) == (200, {"predictions": wanted})
    by_columns = asked(inputs={name: [row[name] for row in rows] for name in ROW})[1]
    assert by_columns == {"outputs": {name: [one[name] for one in wanted] for name in wanted[0]}}
    record = base64.b64encode(example(INSTANCE | {"day": 1706918400})).decode()
    assert asked(signature_name="serving_examples", instances=[{"b64": record}])[1] == {"predictions": wanted[:1]}
    for change in ({"mass": None}, {"sale": True}, {"kind": 1}, {"mass": 1e39}, {"day": "yesterday"}):
        status, found = asked(instances=[INSTANCE, INSTANCE, INSTANCE | change, INSTANCE])
        assert (status, found["row"], found["column"]) == (400, 2, *change)
    assert asked(signature_name="serving_examples", instances=["no-example-4711"])[0] == 400
    refused = asked(), asked(instances=[]), asked(instances=rows, signature_name="x"), asked(":classify", examples=[])
    assert [status for status, _ in refused] == [400] * 4 and asked("/versions/2:predict", instances=rows)[0] == 404
    available = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert server.get("/v1/models/shop").json() == {"model_version_status": [available]}
    assert server.get("/v1/models/other").status_code == 404
    described = server.get("/v1/models/shop/versions/1/metadata").json()
    signature = described["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert described["model_spec"] == {"name": "shop", "signature_name": "", "version": "1"}
    assert signature["inputs"]["mass"]["tensor_shape"] == {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    assert "4711" not in "".join(server.log) and "yesterday" not in "".join(server.log)


def test_the_model_holds_warm_up_requests_that_it_answers(trained):
    signatures = tf.saved_model.load(trained.run.paths["pushed"]).signatures
    records = tf.data.TFRecordDataset(f"{trained.run.paths['pushed']}/assets.extra/tf_serving_warmup_requests")
    requests = [prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request for record in records]
    assert [request.model_spec.signature_name for request in requests] == ["serving_default", "serving_examples"]
    for request in requests:
        inputs = {name: tf.constant(tf.make_ndarray(one)) for name, one in request.inputs.items()}
        assert signatures[request.model_spec.signature_name](**inputs)["probabilities"].shape == (1, 2)


def test_the_openapi_pages_examples_work(server):
    document = server.get("/openapi.json").json()
    assert list(document["components"]["schemas"]["Row"]["properties"]) == [
        "mass",
        "count",
        "kind",
        "sale",
        "day",
        "tags",
    ]
    for path in ("/predict", "/v1/models/shop:predict"):
        for kind, content in document["paths"][path]["post"]["requestBody"]["content"].items():
            body = content["example"] if kind == "text/csv" else json.dumps(content["example"])
            assert len(server.post(path, content=body, headers={"Content-Type": kind}).json()["predictions"]) == 1
    assert "openapi.json" in server.get("/docs").text


def test_the_token_guards_all_but_health(server):
    for header in ("", "Bearer s3cre", "Basic s3cret"):
        paths = "/health", "/metrics", "/docs", "/openapi.json", "/predict", "/v1/models/shop", "/other"
        assert [server.get(path, headers={"Authorization": header}).status_code for path in paths] == [200] + [401] * 6


def test_metrics_count_requests_and_odd_values(server):
    names = [
        f'rowmill_values_total{{column="{column}",kind="{kind}"}}'
        for column, kind in (
            ("mass", "all"),
            ("mass", "missing"),
            ("mass", "out_of_range"),
            ("kind", "unknown"),
            ("day", "out_of_range"),
        )
    ]
    server.post("/predict", json={"rows": [ROW]})
    names += ['rowmill_requests_total{api="predict",status="200"}', 'rowmill_request_seconds_count{api="predict"}']
    before = list(map(server.metric, names))
    server.post(
        "/predict", json={"rows": [ROW | {"mass": None, "day": "1999-01-01"}, ROW | {"mass": 99, "kind": "green"}, ROW]}
    )
    assert [server.metric(name) - old for name, old in zip(names, before, strict=True)] == [3, 1, 1, 1, 1, 1, 1]
    assert 0 < server.metric('rowmill_value_share{column="mass",kind="missing"}') < 1


def half_sent(server, count):
    """Connections whose requests lack their last byte."""
    body = json.dumps({"rows": [ROW]}).encode()
    head = f"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer s3cret\r\nContent-Length: {len(body)}\r\n\r\n"
    connections = [socket.create_connection(("127.0.0.1", server.base_url.port), 60) for _ in range(count)]
    for connection in connections:
        connection.sendall(head.encode() + body[:-1])
    return connections


def finished(connections):
    for connection in connections:
        connection.sendall(b"}")
    statuses = [int(connection.recv(4096).split()[1]) for connection in connections]
    for connection in connections:
        connection.close()
    return statuses


def test_overload_gets_503_and_waiting_requests_are_batched(server):
    calls, waiting = server.metric("rowmill_batch_rows_count"), half_sent(server, limits.MAX_REQUESTS + 1)
    assert server.get("/health").status_code == 200
    tries = (server.post("/predict", json={"rows": []}) for _ in range(5000))  # Until it has taken them all up.
    refused = next(response for response in tries if response.status_code != 200)
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert (
        finished(waiting).count(200) >= limits.MAX_REQUESTS - 1
        and server.metric("rowmill_batch_rows_count") - calls < limits.MAX_REQUESTS / 2
    )
    assert server.post("/predict", json={"rows": [ROW]}).status_code == 200


@pytest.fixture(scope="module")
def source(trained, tmp_path_factory):
    """It follows a copy of the serving folder, which has since been moved away."""
    parent = tmp_path_factory.mktemp("moved")
    folder = shutil.copytree(Path(trained.run.paths["pushed"]).parent, parent / "serving")
    source = ModelSource(ServeTarget("shop", str(folder), follows=True))
    source.start()
    folder.rename(parent / "elsewhere")
    return source


@pytest.fixture
def threaded(source):
    with serving_in_thread(create_app(source)) as server:
        yield server


def raw_request(rows):
    body = json.dumps({"rows": rows}).encode()
    return b"POST /predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


def test_explaining_outlasts_the_folder(trained, source, threaded):
    assert not source.refresh()
    predictions = threaded.post("/predict", json={"rows": [ROW], "explain": 2}).json()["predictions"]
    assert predictions == [pytest.approx(trained.model.predict(ROW, 2), abs=1e-6)]


def test_looking_for_a_new_version_lists_the_files_of_no_older_one(trained, source, tmp_path, monkeypatch):
    for name in ("0", "2", "other"):
        (tmp_path / name).mkdir()
    (tmp_path / "1").symlink_to(trained.run.paths["pushed"])
    follower = ModelSource(ServeTarget("shop", str(tmp_path), follows=True))
    monkeypatch.setattr("rowmill.pipeline.serving.versions.LoadedVersion", lambda *_: source.current)
    follower.start()
    walked = []
    monkeypatch.setattr(files, "walk", lambda folder: walked.append(folder) or [])
    assert (follower.refresh(), follower.failures, walked) == (False, 0, [str(tmp_path / "2")])


def test_an_old_version_is_collected_after_the_last_request_that_holds_it(trained, tmp_path, monkeypatch):
    class Version:
        def __init__(self, *_):
            self.run_id = None

    collections = []
    monkeypatch.setattr(versions, "LoadedVersion", Version)
    monkeypatch.setattr(versions, "gc", types.SimpleNamespace(collect=lambda: collections.append(None)))
    monkeypatch.setattr(versions, "_POLL_SECONDS_ON_DISK", 0.01)
    (tmp_path / "1").symlink_to(trained.run.paths["pushed"])
    follower = ModelSource(ServeTarget("shop", str(tmp_path), follows=True))
    follower.start()
    held_by_request = follower.current
    (tmp_path / "2").symlink_to(trained.run.paths["pushed"])
    with follower.following():
        wait_until(lambda: len(collections) == 1)
        del held_by_request
        wait_until(lambda: len(collections) == 2)


def test_an_unknown_charset_is_not_remembered(threaded):
    assert threaded.post("/predict", headers={"Content-Type": "text/csv; charset=made_up"}).status_code == 415
    assert "made_up" not in encodings._cache
    names = ["Windows-1252", "ISO-8859-1", "UTF-8", "koi8-u", "Shift_JIS"]
    codecs = [rows_api._stated_codec(f"text/csv; header=present; charset={name}") for name in names]
    assert codecs == ["cp1252", "latin_1", "utf_8", "koi8_u", "shift_jis"]


@pytest.mark.parametrize("explain", [0, 3])
def test_the_limit_on_an_answer_says_how_many_rows_fit(source, threaded, monkeypatch, explain):
    monkeypatch.setattr(row_costs, "MAX_ANSWER_BYTES", 20_000)
    allowed = source.current.costs.max_rows(explain)
    refused = threaded.post("/predict", json={"rows": [ROW] * (allowed + 1), "explain": explain})
    assert refused.status_code == 413 and f"may have {allowed} rows" in refused.text
    assert 10_000 < len(threaded.post("/predict", json={"rows": [ROW] * allowed, "explain": explain}).content) < 20_000
    assert threaded.post("/v1/models/shop:predict", json={"instances": [INSTANCE] * 1000}).status_code == 413


def test_rows_that_leave_their_values_out_count_in_full(threaded, monkeypatch):
    monkeypatch.setattr(row_costs, "MAX_INPUT_VALUES", 10 * len(ROW))
    statuses = [threaded.post("/predict", json={"rows": [ROW] + [{}] * count}).status_code for count in (9, 10)]
    assert statuses == [200, 413]


def test_a_request_in_several_batches_keeps_its_order_and_its_row_numbers(trained, threaded, monkeypatch):
    monkeypatch.setattr(row_costs, "BATCH_SIZE", 600)
    rows = [INSTANCE | {"mass": mass} for mass in range(7)]
    wanted = [row["probability_yes"] for row in trained.model.predict(rows)]
    predictions = threaded.post("/predict", json={"rows": rows}).json()["predictions"]
    assert [row["probability_yes"] for row in predictions] == pytest.approx(wanted, abs=1e-6)
    assert "rowmill_batch_rows_count 4.0" in threaded.get("/metrics").text
    columns = {name: [row[name] for row in rows] for name in ROW}
    outputs = threaded.post("/v1/models/shop:predict", json={"inputs": columns}).json()["outputs"]
    assert [pair[1] for pair in outputs["probabilities"]] == pytest.approx(wanted, abs=1e-6)
    refused = threaded.post("/v1/models/shop:predict", json={"instances": [*rows, INSTANCE | {"day": "x"}]}).json()
    assert refused["row"] == 7 and refused["error"].startswith("In row 7, column 'day': 'x' is not")


def test_an_unread_answer_counts_until_its_client_is_gone_and_stops_no_small_request(threaded, monkeypatch):
    monkeypatch.setitem(limits._LIMITS, "row_bytes", 3 << 20)
    unread = threaded.connect(raw_request([ROW] + [{}] * 9999))
    assert unread.recv(12) == b"HTTP/1.1 200"
    large = {"rows": [ROW] * 1000}
    assert [threaded.post("/predict", json=body).status_code for body in (large, {"rows": [ROW]})] == [503, 200]
    unread.close()
    wait_until(lambda: threaded.post("/predict", json=large).status_code == 200)


def test_work_stops_when_its_client_hangs_up(threaded, monkeypatch):
    batches = []

    def predict_until_hung_up(loaded, reasons, columns):
        batches.append(columns)
        wait_until(lambda: not threaded.connections)
        return [0] * len(columns["mass"])

    monkeypatch.setattr(rows_api, "_predict_rows", predict_until_hung_up)
    monkeypatch.setattr(limits, "_QUICK_SECONDS", 0)
    client = threaded.connect(raw_request([ROW] + [{}] * 4999))
    wait_until(lambda: batches)
    client.close()
    wait_until(lambda: not threaded.connections)
    wait_until(lambda: time.sleep(0.05) or 'status="499"} 1.0' in threaded.get("/metrics").text)
    assert len(batches) == 1


def test_a_body_that_stalls_gets_408_and_loses_its_connection(threaded, monkeypatch):
    monkeypatch.setattr(limits, "CLIENT_SECONDS", 0.05)
    reply = threaded.connect(raw_request([ROW])[:-1]).makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 408") and b"connection: close" in reply


def test_what_cannot_be_served_is_refused_at_once(trained, server, tmp_path):
    assert "holds no run" in rowmill("serve", "--root", tmp_path, status=2).stderr
    assert "There is no folder" in rowmill("serve", tmp_path / "none", status=2).stderr
    assert (
        "Address already in use"
        in rowmill("serve", trained.run.paths["pushed"], f"--port={server.base_url.port}", status=2).stderr
    )


@pytest.mark.slow
@pytest.mark.ci
def test_a_schema_driven_fuzzer_gets_no_500(server, tmp_path):
    checks = "--checks=not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.base_url}/openapi.json", checks]
    command += [
        "--header=Authorization: Bearer s3cret",
        "--max-examples=150",
        "--seed=1",
        "--suppress-health-check=all",
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and 'status="500"' not in server.get("/metrics").text, done.stdout[-5000:]


@pytest.mark.slow
@pytest.mark.ci
def test_pushes_rollbacks_and_a_corrupt_version_lose_no_request(trained, tmp_path):
    root = shutil.copytree(trained.root, tmp_path / "root")
    runs, folder, stop, seen, resident = (
        [trained.run, train(root, 1)],
        root / "shop" / "serving",
        threading.Event(),
        [],
        [],
    )
    wanted = {run.run_id: pipeline.load(run).predict(ROW)["probability_yes"] for run in runs}

    def ask(url):
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            while not stop.is_set():
                found = client.post("/predict", json={"rows": [ROW]}).raise_for_status().json()
                seen.append((found["version"], found["run_id"], found["predictions"][0]["probability_yes"]))

    with serving(folder) as server, ThreadPoolExecutor(3) as pool:  # A bare folder, with no store.
        clients, pushed = [pool.submit(ask, server.base_url) for _ in range(3)], {2: runs[1].run_id}
        try:
            for at in range(10):
                if at == 4:  # Its files have the right sizes.
                    broken = (
                        shutil.copytree(folder / "1", tmp_path / "broken") / "variables/variables.data-00000-of-00001"
                    )
                    broken.write_bytes(bytes(broken.stat().st_size))
                    (tmp_path / "broken").rename(folder / "7")
                    server.wait_for(r"7 does not load: .* Version 6 goes on serving")
                now = (pipeline.promote(runs[1].run_id, root) if at % 2 else pipeline.rollback(runs[0].run_id, root))[
                    "serving"
                ]
                pushed[now["version"]] = now["run_id"]
                server.wait_for(f"Serving version {now['version']},")
                time.sleep(1.2)
                resident.append(server.metric("process_resident_memory_bytes"))
        finally:
            stop.set()
        assert [client.result() for client in clients] == [None] * 3 and server.metric(
            "rowmill_failed_loads_total"
        ) == 1
    assert {number: run_id for number, run_id, _ in seen} == pushed and len(set(wanted.values())) == 2
    assert all(
        pushed[number] == run_id and value == pytest.approx(wanted[run_id], abs=1e-6) for number, run_id, value in seen
    )
    print([round(one / 1e6) for one in resident], len(seen))
    assert resident[-1] < 1.03 * resident[2]


def test_sigterm_finishes_the_requests_in_flight(server):
    """It is the last to use the server."""
    waiting = half_sent(server, 3)
    time.sleep(0.5)
    server.process.send_signal(signal.SIGTERM)
    time.sleep(0.5)
    assert finished(waiting) == [200] * 3 and server.process.wait(30) == 0
