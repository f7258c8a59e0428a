"""`kubeflow submit`, against a stand-in server that speaks through kfp_server_api's own models."""

import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlparse

import pytest
from google.protobuf import json_format

from rowmill import pipeline
from rowmill.components.system import events
from rowmill.pipeline import RowmillError
from support import REPOSITORY, on_a_short_stack, refusal, rowmill, rowmill_here

if sys.version_info < (3, 11):
    pytest.skip("kfp and TFX need different versions of protobuf on Python 3.10", allow_module_level=True)

import kfp_server_api as api
from kfp.pipeline_spec import pipeline_spec_pb2

from rowmill.pipeline.kubeflow import submission

EXAMPLE = REPOSITORY / "configs" / "kubeflow.yaml"
TOKEN = "t0ken-of-ada"
CODEC = api.ApiClient()
Status = getattr(api, "GoogleRpcStatus", None) or api.GooglerpcStatus  # As older versions spell it.
KINDS = {
    "experiments": ("V2beta1Experiment", "experiment_id"),
    "runs": ("V2beta1Run", "run_id"),
    "recurringruns": ("V2beta1RecurringRun", "recurring_run_id"),
}


class StandIn(BaseHTTPRequestHandler):
    """A multi-user Kubeflow Pipelines under /pipeline, in which the token may use the namespace `ada`."""

    def log_message(self, *_):
        pass

    def reply(self, status, model):
        content = model if isinstance(model, bytes) else json.dumps(CODEC.sanitize_for_serialization(model)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def refuse(self, status, message):
        self.reply(status, Status(code=2, message=message))

    def handle_request(self):
        url, state = urlparse(self.path), self.server.state
        kind, _, name = url.path.removeprefix("/pipeline/apis/v2beta1/").partition("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path.startswith("/login"):
            return self.reply(200, b"<html>Log in</html>")
        if not url.path.startswith("/pipeline/"):
            return self.reply(404, b"Not Found")
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.refuse(401, "User identity is empty in the request header")
        if kind == "healthz":
            return self.reply(200, json.dumps({"multi_user": True, "tag_name": state.tag}).encode())  # As main.go does.
        if name:
            found = state.states.pop(0)
            if isinstance(found, int):
                return self.refuse(found, "Try again")
            error = Status(message="The trainer failed") if found == "FAILED" else None
            return self.reply(200, api.V2beta1Run(run_id=name, state=found, error=error))
        if not body:
            query = parse_qs(url.query)
            if query["namespace"] != ["ada"]:
                return self.refuse(403, f"User is not authorized in {query['namespace'][0]}")
            (wanted,) = json.loads(query["filter"][0])["predicates"]
            found = [one for one in state.made["experiments"] if one.display_name == wanted["stringValue"]]
            return self.reply(200, api.V2beta1ListExperimentsResponse(experiments=found))
        if kind in state.faults:
            return self.refuse(state.faults[kind], "Failed to create it")
        model, key = KINDS[kind]
        made = CODEC.deserialize(SimpleNamespace(data=body.decode()), model)
        setattr(made, key, f"{kind}-{len(state.made[kind])}")
        state.made[kind].append(made)
        return self.reply(200, made)

    do_GET = do_POST = handle_request


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(submission, "_POLL_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as http:
        origin = f"http://127.0.0.1:{http.server_port}"
        made = {kind: [] for kind in KINDS}
        http.state = SimpleNamespace(origin=origin, host=f"{origin}/pipeline", made=made, states=[], faults={})
        http.state.tag = "2.17.0"
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http.state
        http.shutdown()


def submit(server, settings=(), **options):
    wanted = submission.SubmitOptions(**{"host": server.host, "token": TOKEN, "namespace": "ada", **options})
    return on_a_short_stack(submission.submit_pipeline, pipeline.load_config(EXAMPLE, settings), wanted)


def test_a_run_carries_the_pipeline_and_joins_its_names_experiment(server):
    first, second = submit(server, ["kubeflow.service_account=trainer"]), submit(server)
    (experiment,), (run, _) = server.made["experiments"], server.made["runs"]
    assert (experiment.display_name, experiment.namespace) == ("penguins", "ada")
    assert (first["run_id"], second["run_id"], first["url"]) == (
        "runs-0",
        "runs-1",
        f"{server.host}/#/runs/details/runs-0",
    )
    assert (run.experiment_id, run.service_account) == (experiment.experiment_id, "trainer")
    spec = json_format.ParseDict(run.pipeline_spec["pipeline_spec"], pipeline_spec_pb2.PipelineSpec())
    platform = json_format.ParseDict(run.pipeline_spec["platform_spec"], pipeline_spec_pb2.PlatformSpec())
    assert (
        "comp-trainer" in spec.components
        and "exec-trainer" in platform.platforms["kubernetes"].deployment_spec.executors
    )
    assert "enableCache" not in json.dumps(run.pipeline_spec)


@pytest.mark.parametrize(
    ("tag", "said"), [("2.15.0", ""), ("2.5.0", "has version 2.5, and may refuse"), ("unknown", "does not say")]
)
def test_an_early_server_is_named(server, tag, said):
    server.tag = tag
    with events.gathered_notes() as notes:
        submit(server)
    assert [said in note.text and "2.15 or later" in note.text for note in notes] == [True] * bool(said)


def test_a_recurring_run_gets_kubeflows_six_fields_and_never_overlaps(server):
    flags = ["--host", server.host, "--token", TOKEN, "--namespace=ada", "--cron=0 3 * * *"]
    said = on_a_short_stack(rowmill_here, "kubeflow", "submit", EXAMPLE, *flags).stdout
    assert "recurring run recurringruns-0, whose times are in UTC" in said
    (made,) = server.made["recurringruns"]
    assert (made.trigger.cron_schedule.cron, int(made.max_concurrency), made.no_catchup) == ("0 0 3 * * *", 1, True)
    assert made.mode == "ENABLE" and not server.made["runs"]


@pytest.mark.parametrize("end", ["SUCCEEDED", "FAILED", "CANCELED"])
@pytest.mark.slow
def test_waiting_outlasts_a_restart_and_ends_with_the_run(server, end):
    server.states += ["PENDING", 503, "RUNNING", end]
    assert submit(server, wait=True)["state"] == end and not server.states


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"token": "stale"}, "answered 401: User identity is empty in the request header. Give a valid token"),
        ({"namespace": "bob"}, "answered 403: User is not authorized in bob. Check --namespace"),
        ({"namespace": None}, "Give yours with --namespace"),
        ({"host": "ORIGIN"}, "it ends in /pipeline"),
        ({"host": "ORIGIN/login"}, "answers with a page"),
        ({"host": "127.0.0.1"}, "--host should be a URL"),
        ({"cron": "daily"}, "should have five fields"),
        ({"cron": "@daily", "wait": True}, "no end to wait for"),
        ({"wait": True}, "answered 401"),
    ],
)
@pytest.mark.slow
def test_what_the_user_can_mend_is_said_with_the_remedy(server, options, said):
    server.states += ["RUNNING", 401]
    options = {key: one.replace("ORIGIN", server.origin) if key == "host" else one for key, one in options.items()}
    assert said in refusal(submit, server, **options)
    assert len(server.made["runs"]) == (options == {"wait": True})


@pytest.mark.slow
def test_a_server_that_fails_or_is_not_there(server):
    server.faults["runs"] = 500
    with pytest.raises(RowmillError, match="answered 500: Failed to create it") as failed:
        submit(server)
    with socket.socket() as unheard, pytest.raises(RowmillError, match=r"does not answer: .*refused") as absent:
        unheard.bind(("127.0.0.1", 0))
        submit(server, host=f"http://127.0.0.1:{unheard.getsockname()[1]}")
    assert failed.value.exit_code == absent.value.exit_code == 1


@pytest.mark.slow
@pytest.mark.ci
def test_the_command_waits_and_fails_with_the_run(server, monkeypatch):
    server.states.append("FAILED")
    monkeypatch.setenv("ROWMILL_KUBEFLOW_TOKEN", TOKEN)
    flags = ["--host", server.host, "--namespace=ada", "--wait", "--json", "--verbose"]
    done = rowmill("kubeflow", "submit", EXAMPLE, *flags, status=1)
    found = json.loads(done.stdout)
    assert (found["state"], found["error"]) == (
        "FAILED",
        "The trainer failed",
    ) and TOKEN not in done.stdout + done.stderr


def test_a_token_with_a_line_break_in_it_is_not_repeated(server):
    with pytest.raises(RowmillError, match="The token has a line break") as caught:
        submit(server, token="hunter2\nhunter2\n")
    assert "hunter2" not in str(caught.value)
