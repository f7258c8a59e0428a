"""The serving benchmark's second part: what costly requests do to `/health` and to the server's memory."""

import contextlib
import json
import os
import resource
import shutil
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import yaml

from rowmill import pipeline
from rowmill.components.system.private.uvicorn_parts import CLIENT_SECONDS

from .measure import ROWMILL
from .servers import Server, running

_DEPLOYMENT = Path(__file__).parents[1] / "configs/kubernetes/server.yaml"
_MAX_HEALTH_SECONDS = 1
_MAX_KEPT_MIB = 100  # Of what a case has added, once it is over.
_MAX_IDLE_SHARE = 0.02  # Of a core.
_SETTLE_SECONDS = 3
_VERSIONS = 1000
_TEXT_ROW = {"x": 1, "town": "Bonn", "review": "", "tags": ""}

_Case = Callable[[Server], object]  # It returns what its clients saw.


def train_models(root: Path) -> tuple[Path, Path]:
    """The pushed versions of a model of 1,000 classes, and of one that takes a text and a list."""
    random = np.random.default_rng(0)
    classes = np.arange(10_000) % 1000
    many = pandas.DataFrame({"x": classes + random.normal(size=10_000), "y": [f"c{number}" for number in classes]})
    words = ["".join(letters) for letters in random.choice(list("abcdefgh"), (300, 5))]
    texts = pandas.DataFrame({"x": random.normal(size=1000), "town": random.choice(["Köln", "Bonn"], 1000)})
    texts["review"] = [" ".join(row) for row in random.choice(words, (1000, 30))]
    texts["tags"] = ["|".join(row) for row in random.choice(words[:9], (1000, 3))]
    texts["y"] = texts["x"] > 0
    quick = {"train.epochs": 1, "model.trees": 0, "evaluate.gates": "warn"}
    first = pipeline.run(many, label="y", root=root, overrides=quick | {"name": "classes", "model.type": "linear"})
    second = pipeline.run(texts, label="y", root=root, overrides=quick | {"name": "text", "train.effort": "quick"})
    return Path(first.paths["pushed"]), Path(second.paths["pushed"])


def _body(row: dict[str, Any], count: int, key: str = "rows", **fields: Any) -> bytes:
    return json.dumps({key: [row] * count, **fields}).encode()


def _post(body: bytes, clients: int = 1, path: str = "/predict", content_type: str = "application/json") -> _Case:
    def post(server: Server) -> object:
        with ThreadPoolExecutor(clients) as pool:
            statuses = Counter(pool.map(lambda _: server.request(path, body, content_type), range(clients)))
        return ", ".join(f"{count} got {status}" for status, count in sorted(statuses.items()))

    return post


def _raw_post(body: bytes) -> bytes:
    return b"POST /predict HTTP/1.1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


@contextlib.contextmanager
def _connections(server: Server, messages: Sequence[bytes]) -> Iterator[list[socket.socket]]:
    """A connection for each message, on which that was sent and nothing is read."""
    with contextlib.ExitStack() as stack:
        connections = []
        for message in messages:
            connections.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port))))
            with contextlib.suppress(ConnectionError):
                connections[-1].sendall(message)
        yield connections


def _endless_headers(server: Server) -> object:
    sent = 0
    with _connections(server, [b"GET /health HTTP/1.1\r\nX: "]) as (connection,), contextlib.suppress(ConnectionError):
        while sent < 400:
            connection.sendall(b"a" * 2**20)
            sent += 1
    return f"closed after {sent} MiB"


def _stall(messages: Sequence[bytes], server: Server) -> object:
    """Leaves the connections alone until the server has closed them."""
    files_before = server.process.num_fds()
    with _connections(server, messages):
        start = time.monotonic()
        time.sleep(1)
        while server.process.num_fds() > files_before:
            if time.monotonic() > start + 4 * CLIENT_SECONDS:
                raise RuntimeError("The server has left stalled connections open.")
            time.sleep(0.5)
        return f"closed within {time.monotonic() - start:.0f} s"


def _hang_up(body: bytes, clients: int, server: Server) -> object:
    with _connections(server, [_raw_post(body)] * clients):
        time.sleep(0.2)
    return "hung up"


def _class_cases() -> dict[str, _Case]:
    largest = _body({"x": 1}, 1700)
    stalled = [b"", b"POST /predict HTTP/1.1\r\nX: " + b"a" * 30_000, _raw_post(largest)[:-1]]
    return {
        "400 MiB of headers": _endless_headers,
        "3,000 silent or half-sent connections": partial(_stall, stalled * 1000),
        "10,000 rows of 1,000 classes": _post(_body({"x": 1}, 10_000)),
        "The largest answer": _post(largest),
        "20 of those, never read": partial(_stall, [_raw_post(largest)] * 20),
        "20 of those, hung up on": partial(_hang_up, largest, 20),
    }


def _text_cases() -> dict[str, _Case]:
    long_text = _TEXT_ROW | {"review": "abcdefghi " * 1000}
    long_list = _TEXT_ROW | {"tags": "a|" * 500_000}
    wide_rows = [_TEXT_ROW | {f"{row}{key}": 0 for key in range(99_000)} for row in range(6)]
    csv = ("x,town,review,tags\n" + "1,Bonn,{review},\n".format(**long_text) * 800).encode()
    return {
        "800 rows of 10 kB of text": _post(_body(long_text, 800)),
        "The same, to TF Serving's API": _post(_body(long_text, 800, "instances"), path="/v1/models/text:predict"),
        "The same, as a CSV": _post(csv, content_type="text/csv"),
        "8 of those, hung up on": partial(_hang_up, _body(long_text, 800), 8),
        "8 rows with lists of 1 MB": _post(_body(long_list, 8)),
        "8 bodies of 8 MB of empty lists": _post(b"[%s[]]" % (b"[]," * 2_700_000), clients=8),
        "A row with 600,000 keys": _post(_body(_TEXT_ROW | dict.fromkeys(map(str, range(600_000)), 0), 1)),
        "6 rows with 99,000 keys each": _post(json.dumps({"rows": wide_rows}).encode()),
        "A CSV with 4 million columns": _post(b"a," * 4_000_000, content_type="text/csv"),
        "A CSV in punycode": _post(
            b"a" * 4_000_000 + b"-" + b"9" * 4_000_000, content_type="text/csv;charset=punycode"
        ),
    }


def _requested_mib() -> int:
    _, deployment = yaml.safe_load_all(_DEPLOYMENT.read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    return int(container["resources"]["requests"]["memory"].removesuffix("Mi"))


def _check_case(name: str, case: _Case, server: Server) -> bool:
    """Prints a row of the table, and returns whether it is within the targets."""
    before = server.resident_mib()
    cpu_before = server.cpu_seconds()
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # Resets the peak.
    slowest = 0.0
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(case, server)
        pool.submit(time.sleep, _SETTLE_SECONDS)
        settled = pool.submit(server.resident_mib)
        while not settled.done():
            start = time.perf_counter()
            if server.request("/health") != 200:
                raise RuntimeError(f"/health failed under: {name}")
            slowest = max(slowest, time.perf_counter() - start)
            time.sleep(0.1)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    kept = settled.result() - before
    cpu = server.cpu_seconds() - cpu_before
    print(f"| {name} | {outcome.result()} | {slowest:.2f} | {peak:,.0f} | {kept:+.0f} | {cpu:.1f} |", flush=True)
    return slowest < _MAX_HEALTH_SECONDS and peak < _requested_mib() and kept < _MAX_KEPT_MIB


def _check_idling(server: Server) -> bool:
    cpu_before = server.cpu_seconds()
    time.sleep(10)
    share = (server.cpu_seconds() - cpu_before) / 10
    print(f"Idle with {_VERSIONS:,} versions: {share:.1%} of a core, and {server.resident_mib():,.0f} MiB.")
    return share < _MAX_IDLE_SHARE


def check_costly_requests(root: Path) -> bool:
    """Prints a table of the cases, and returns whether each is within the targets. It needs Linux."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    classes, text = train_models(root)
    versions = root / "versions"
    for number in range(1, _VERSIONS + 1):
        shutil.copytree(text, versions / str(number), copy_function=os.link)

    print(f"Targets: /health within {_MAX_HEALTH_SECONDS} s, a peak below {_requested_mib():,} MiB, ", end="")
    print(f"and less than {_MAX_KEPT_MIB} MiB kept.")
    print("| Requests | Outcome | Slowest /health, s | Peak, MiB | Kept, MiB | CPU, s |\n" + "| --- " * 6 + "|")
    with running([ROWMILL, "serve", classes]) as server:
        results = [_check_case(name, case, server) for name, case in _class_cases().items()]
    with running([ROWMILL, "serve", versions, "--name=text"]) as server:
        results += [_check_case(name, case, server) for name, case in _text_cases().items()]
        results.append(_check_idling(server))
    return all(results)
