"""Checks lineage at scale: `python -m benchmarks.lineage store`, or `… reproduce`.

store      times the commands that read, with 1,000 runs in the store
reproduce  reproduces a run on generated clicks, or on a file of yours, with its config gone and another worker count
"""

import argparse
import dataclasses
import filecmp
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rowmill.pipeline.store import runs
from rowmill.pipeline.store.executions import RUN_CONTEXT
from rowmill.pipeline.store.lookup import find_run
from rowmill.pipeline.store.record import Run, now
from rowmill.pipeline.store.root import Store

from .measure import ROWMILL
from .tables import write_table

PENGUINS = Path(__file__).parent.parent / "configs" / "penguins.yaml"


def rowmill(root: Path, *arguments: object, status: int = 0) -> tuple[str, float]:
    began = time.perf_counter()
    done = subprocess.run([ROWMILL, *map(str, arguments), "--root", root], capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{arguments} ended with status {done.returncode}:\n{done.stdout}{done.stderr[-3000:]}")
    return done.stdout, time.perf_counter() - began


def copy_run(run: Run, store: Store, count: int) -> None:
    """Stores a run again and again, each time with its own record, executions, artifacts and events."""
    client = store.client
    context = store.context(RUN_CONTEXT, run.run_id)
    executions, artifacts = client.get_executions_by_context(context.id), client.get_artifacts_by_context(context.id)
    places = [{node.id: at for at, node in enumerate(nodes)} for nodes in (executions, artifacts)]
    edges = []
    for event in client.get_events_by_execution_ids(list(places[0])):
        edges.append((places[0][event.execution_id], places[1][event.artifact_id], event))
        event.ClearField("execution_id")
        event.ClearField("artifact_id")
    for node in (*executions, *artifacts):
        for name in ("id", "name", "external_id"):
            node.ClearField(name)
    for number in range(count):
        run_id = f"copy-{number:04}"
        runs.save_run(dataclasses.replace(run, run_id=run_id, started=now()), store)
        _, ids, _ = client.put_lineage_subgraph(executions, artifacts, [store.context(RUN_CONTEXT, run_id)], edges)
        outputs = {key: one | {"artifact_id": ids[places[1][one["artifact_id"]]]} for key, one in run.outputs.items()}
        hashes = {key: f"{number:04}{digest[4:]}" for key, digest in run.hashes.items()}
        runs.save_run(dataclasses.replace(run, run_id=run_id, started=now(), outputs=outputs, hashes=hashes), store)


def time_store(root: Path, count: int) -> None:
    rowmill(root, "run", PENGUINS)
    run = find_run("latest", store := Store(root))
    copy_run(run, store, count - 1)
    assert len(json.loads(rowmill(root, "runs", "--json")[0])["runs"]) == count
    commands = {
        "runs": ["runs"],
        "show latest": ["show", "latest"],
        "lineage latest": ["lineage", "latest"],
        "lineage weights.csv": ["lineage", run.paths["weights"]],
        "lineage DATA, read by every run": ["lineage", run.inputs[0]["path"]],
        "diff RUN RUN": ["diff", run.run_id, "latest"],
    }
    print(f"| With {count:,} runs | Seconds, median of 7 | Processor seconds, mean |\n| --- | --- | --- |")
    for name, arguments in commands.items():
        before = os.times()
        seconds = statistics.median(rowmill(root, *arguments)[1] for _ in range(7))
        used = os.times().children_user + os.times().children_system - before.children_user - before.children_system
        print(f"| `{name}` | {seconds:.2f} | {used / 7:.2f} |", flush=True)


def check_reproduction(folder: Path, source: Path | None, label: str, megabytes: float) -> None:
    data = Path(shutil.copy(source, folder)) if source else write_table("clicks", megabytes, folder / "clicks.csv")
    config, root = folder / "config.yaml", folder / "root"
    config.write_text(json.dumps({"data": {"path": data.name, "label": label}, "beam": {"workers": 2}}))
    output, first = rowmill(root, "run", config, "--json")
    original = json.loads(output)
    config.unlink()
    output, second = rowmill(root, "reproduce", "latest", "--set=beam.workers=1", "--json")
    again = json.loads(output)
    assert not any(step["cached"] for step in again["steps"])
    assert filecmp.cmp(original["paths"]["weights"], again["paths"]["weights"], shallow=False)
    with data.open("r+b") as file:
        file.seek(middle := data.stat().st_size // 2)
        flipped = bytes([file.read(1)[0] ^ 1])
        file.seek(middle)
        file.write(flipped)
    output, third = rowmill(root, "reproduce", "latest", "--json", status=3)
    assert f"{data} has changed" in json.loads(output)["error"]
    print(f"{data.name}, {data.stat().st_size / 1e6:,.1f} MB: ran in {first:.0f} s with 2 workers.")
    print(f"Reproduced to the same weights.csv in {second:.0f} s with 1. A changed byte was caught in {third:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["store", "reproduce"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--data", type=Path, help="a file to use in place of the clicks")
    parser.add_argument("--label", default="label")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rowmill-") as folder:
        if options.part == "store":
            time_store(Path(folder), options.runs)
        else:
            check_reproduction(Path(folder), options.data, options.label, options.megabytes)


if __name__ == "__main__":
    main()
