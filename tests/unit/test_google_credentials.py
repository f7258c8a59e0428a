"""gs:// with and without credentials, in a network namespace whose only server stands in for all of Google."""

import json
import os
import subprocess
import sys

import pytest

from support import program

pytestmark = [pytest.mark.slow, pytest.mark.ci]
# Each case runs in a fork, as Google's libraries and Beam remember what they have found.
CASES = """
import fcntl, json, os, socket, struct, threading, time
from http.server import BaseHTTPRequestHandler, HTTPServer

fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: loopback goes up.
address = "127.0.0.1:8080"
os.environ.update(GCE_METADATA_IP=address, GCE_METADATA_HOST=address, API_ENDPOINT_OVERRIDE=f"http://{address}")
import apache_beam.io.gcp.gcsfilesystem
from google.auth.compute_engine import _metadata
from rowmill.components.storage import files
from rowmill.pipeline import RowmillError

class Google(BaseHTTPRequestHandler):
    def do_GET(self):
        is_storage = self.path.startswith("/storage/")
        is_allowed = case == "public" or self.headers["Authorization"] == "Bearer of-the-machine"
        self.send_response(401 if is_storage and not is_allowed else 200)
        if case in ("GCE", "GKE, starting"):
            self.send_header("Metadata-Flavor", "Google")
        is_text = "/universe/" in self.path or "/project/" in self.path
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.end_headers()
        answer = {"access_token": "of-the-machine", "expires_in": 3600, "email": "default", "scopes": []}
        self.wfile.write(b"googleapis.com" if is_text else json.dumps(answer).encode())

def start_server():
    threading.Thread(target=HTTPServer(("127.0.0.1", 8080), Google).serve_forever, daemon=True).start()

def wait(seconds):
    waits.append(seconds)
    if case == "GKE, starting" and len(waits) == 1:
        start_server()

for case in ("no network", "private", "public", "GCE", "GKE, starting"):
    if os.fork():
        os.wait()
        continue
    waits = []
    time.sleep = wait
    _metadata.detect_gce_residency_linux = lambda: case == "GKE, starting"
    if case not in ("no network", "GKE, starting"):
        start_server()
    try:
        found = files.is_file("gs://rows/a.csv")
    except RowmillError as error:
        found = str(error)
    print(json.dumps([case, [found, len(waits)]]), flush=True)
    os._exit(0)
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """By case, the result or the error, and how often it waited to try again."""
    offline = [program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*offline, "true"]).returncode:
        pytest.skip("This system allows no network namespace.")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home"))}
    done = subprocess.run([*offline, sys.executable, "-c", CASES], env=environment, capture_output=True, text=True)
    assert len(done.stdout.splitlines()) == 5, done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("case", ["no network", "private"])
def test_missing_credentials_are_named_without_waiting(outcomes, case):
    message, waits = outcomes[case]
    assert message.startswith("gs://rows cannot be reached without Google credentials.") and waits == 0
    assert "gcloud auth application-default login" in message


@pytest.mark.parametrize("case", ["public", "GCE"])
def test_a_public_bucket_needs_none_and_a_machine_gets_its_own(outcomes, case):
    assert outcomes[case] == [True, 0]


def test_a_pod_whose_metadata_server_is_not_up_yet_keeps_its_identity(outcomes):
    assert outcomes["GKE, starting"] == [True, 1]
