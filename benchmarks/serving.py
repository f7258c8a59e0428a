"""Checks the targets of `rowmill serve`, and exits with 1 if one is missed: `python -m benchmarks.serving DATA_FOLDER`.

The part `speed` loads it and a plain FastAPI handler with wrk. Both serve the default model for Adult, one row in each
request. It also times `--explain` against plain prediction. The part `limits` sends costly requests.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from fastapi import FastAPI

from rowmill import pipeline

from .costly_requests import check_costly_requests
from .measure import ROWMILL
from .problems import SMALL
from .servers import Server, running

_SECONDS = 10
_MILLISECONDS = {"us": 1e-3, "ms": 1, "s": 1e3}
_PLAIN_SERVER = (
    ROWMILL.with_name("uvicorn"),
    "benchmarks.serving:plain_app",
    "--factory",
    "--no-access-log",
    f"--app-dir={Path(__file__).parents[1]}",
)


class Load(NamedTuple):
    median_ms: float
    requests_per_second: float
    cpu_ms: float  # The server's, for each request.


def _tensors(rows: list[dict[str, Any]]) -> dict[str, Any]:
    kinds = {name: tf.string if isinstance(value, str) else tf.float32 for name, value in rows[0].items()}
    return {name: tf.constant([row[name] for row in rows], kind) for name, kind in kinds.items()}


def plain_app() -> FastAPI:
    """What a user would write. uvicorn calls it in the model's folder."""
    app, model = FastAPI(), tf.saved_model.load(".")

    @app.post("/predict")
    async def predict(body: dict[str, Any]) -> dict[str, Any]:
        outputs = model.signatures["serving_default"](**_tensors(body["rows"]))
        return {"probabilities": outputs["probabilities"].numpy().tolist()}

    return app


def load_with_wrk(server: Server, clients: int, body: str, script: Path) -> Load:
    """Has so many `clients` post the `body` over and over. wrk's script is written to `script`."""
    script.write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [==[{body}]==]\n'
    )
    server.request("/predict", body.encode())
    url = f"http://127.0.0.1:{server.port}/predict"
    command = ["wrk", "-t1", f"-c{clients}", f"-d{_SECONDS}s", "--latency", "-s", script, url]
    cpu_before = server.cpu_seconds()
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cpu_seconds = server.cpu_seconds() - cpu_before
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(output)
    ((median, unit),) = re.findall(r"50%\s+([\d.]+)(\w+)", output)
    (rate,) = re.findall(r"Requests/sec:\s+(\S+)", output)
    (requests,) = re.findall(r"(\d+) requests in", output)
    return Load(float(median) * _MILLISECONDS[unit], float(rate), 1e3 * cpu_seconds / int(requests))


def _median_ms(call: Callable[[], object], repeats: int) -> float:
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def check_speed(data: Path, root: Path) -> bool:
    """Prints the figures, and returns whether each is within its target."""
    table = SMALL["adult"].read(data)
    run = pipeline.run(table, label="col14", root=root)
    folder = run.paths["pushed"]
    rows = table.drop(columns="col14")[:1].to_dict("records")
    signatures = tf.saved_model.load(folder).signatures
    tensors = _tensors(rows)
    bare = _median_ms(lambda: signatures["serving_default"](**tensors), 2000)
    model = pipeline.load(run)
    in_python = _median_ms(lambda: model.predict(rows), 1000)
    predicting = min(timeit.repeat(lambda: pipeline.predict(run, table[:5000]), number=1, repeat=2))
    explaining = min(timeit.repeat(lambda: pipeline.predict(run, table[:5000], explain=3), number=1, repeat=2))

    body = json.dumps({"rows": rows})
    loads = []
    for command in ((ROWMILL, "serve", folder), _PLAIN_SERVER):
        with running(command, folder) as server:
            loads += [load_with_wrk(server, clients, body, root / "post.lua") for clients in (1, 32)]
    alone, busy, plain_alone, plain_busy = loads

    target_ms = 2 * bare + 2
    speedup = busy.requests_per_second / plain_busy.requests_per_second
    slowdown = explaining / predicting
    print(f"The bare signature takes {bare:.2f} ms for one row, and pipeline.load's model {in_python:.2f} ms.")
    print(f"One client: {alone.median_ms:.2f} ms, against a target of {target_ms:.2f}.")
    print(f"Plain FastAPI, one client: {plain_alone.median_ms:.2f} ms.")
    print(f"32 clients: {busy.requests_per_second:,.0f} requests/s, at {busy.cpu_ms:.2f} ms of CPU each.")
    print(f"That is {speedup:.1f} times plain FastAPI's {plain_busy.requests_per_second:,.0f}; the target is 3.")
    print(f"Explaining 5,000 rows takes {slowdown:.1f} times as long as predicting them; the target is 30.")
    return alone.median_ms <= target_ms and speedup >= 3 and slowdown <= 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the public data sets")
    parser.add_argument("--only", choices=("speed", "limits"), help="runs one part")
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory(prefix="rowmill-") as root:
        if arguments.only != "limits":
            results.append(check_speed(arguments.folder, Path(root)))
        if arguments.only != "speed":
            results.append(check_costly_requests(Path(root)))
    if not all(results):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
