"""The Beam steps on Apache Flink, with two slots and a worker process for each."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import cluster
from rowmill import pipeline
from rowmill.components.system.errors import MachineError
from rowmill.components.workers.tasks import Workers
from support import PENGUINS, ROWMILL, convert, read_records, rowmill, write

pytestmark = pytest.mark.slow
ROWS, SHARDS = 300_000, 60


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("flink")


@pytest.fixture(scope="module")
def pool(folder):
    with cluster.worker_pool(folder) as started:
        yield started


@pytest.fixture(scope="module")
def flink(folder, pool):
    with cluster.flink_job_server(folder) as endpoint:
        yield [*cluster.beam_args(endpoint, pool), "--parallelism=2", "--sdk_worker_parallelism=2"]


def contents(folder, pattern="*"):
    found = {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob(pattern) if path.is_file()}
    assert found
    return found


def test_tasks_spread_over_processes_that_have_no_rowmill(flink, pool, tmp_path):
    assert subprocess.run([pool.python, "-c", "import rowmill"], env=pool.environment, capture_output=True).returncode
    processes = set(Workers(str(tmp_path), flink).map("Asking", eval, ["__import__('os').getpid()"] * 20, [1] * 20))
    assert len(processes) == 2 and os.getpid() not in processes


def test_predict_gives_a_local_runs_file(flink, folder, messy, new_rows, tmp_path):
    for name, settings in (("here.csv", []), ("there.csv", [f"--set=beam.args={json.dumps(flink)}"])):
        rowmill("predict", messy.run.run_id, new_rows[1], "-o", tmp_path / name, "--root", messy.root, *settings)
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    assert "Predicting/Work" in (folder / "flink.log").read_text()


def test_rows_constants_and_weights_are_those_of_a_local_run(flink, folder, messy, tmp_path):
    local, config = messy.run, {**messy.config, "beam": {"args": flink}}
    run = pipeline.run(config, tmp_path)
    assert (run.rows, run.rejected_rows, run.metrics) == (local.rows, 1, local.metrics)
    for output, pattern in [
        ("examples", "*"),
        ("statistics", "*"),
        ("transform_graph", "preprocessing.json"),
        ("blocks", "*"),
    ]:
        assert contents(run.paths[output], pattern) == contents(local.paths[output], pattern), output
    assert contents(Path(run.paths["weights"]).parent, "*.csv") == contents(
        Path(local.paths["weights"]).parent, "*.csv"
    )
    inferred = Path(local.paths["schema"], "schema.pbtxt").read_text()
    schema = write(tmp_path / "schema.pbtxt", inferred.replace('name: "shop"', 'name: "shop" int_domain { max: 7 }'))
    refused = pipeline.run({**config, "evaluate": {"pinned_schema": schema}}, tmp_path)
    (reason,) = (reason for reason in refused.reasons if "'shop'" in reason)
    assert f" {sum(row['shop'] == 9 for row in messy.rows):,} " in reason
    log = (folder / "flink.log").read_text()
    for action in ("Scanning", "Converting", "Sampling", "Checking", "Analysing", "Transforming", "Scoring"):
        assert any(f"{action}/Work" in line and "(2/2)" in line and "to FINISHED" in line for line in log.splitlines())


def test_a_users_preprocessing_fn_gives_the_local_weights(flink, tmp_path):
    module = write(
        tmp_path / "own.py",
        "import tensorflow_transform as tft\n"
        "def preprocessing_fn(raw):\n"
        "    island = tft.compute_and_apply_vocabulary(raw['island'])\n"
        "    return {'year': tft.scale_to_z_score(raw['year']), 'island': island}\n",
    )
    config = {
        "data": {"path": PENGUINS, "label": "species", "shards": 4},
        "features": {"preprocessing_fn": str(module)},
        "train": {"epochs": 2},
    }
    local = pipeline.run(config, tmp_path / "local")
    run = pipeline.run({**config, "beam": {"args": flink}}, tmp_path / "flink")
    assert Path(run.paths["weights"]).read_bytes() == Path(local.paths["weights"]).read_bytes()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "rows.csv"
    cells = np.column_stack([np.arange(ROWS), np.random.default_rng(0).integers(10**6, size=(ROWS, 8))])
    np.savetxt(path, cells, "%d", ",", header="id,a,b,c,d,e,f,g,h", comments="")
    return path


@contextlib.contextmanager
def caught_converting(table, out, beam_args, pool):
    """Starts `rowmill convert`, and gives its process and a worker that is frozen with a shard half written."""
    settings = [f"data.shards={SHARDS}", "data.chunk_bytes=4096", f"beam.args={json.dumps(beam_args)}"]
    command = [ROWMILL, "convert", table, out, "--json", *(f"--set={setting}" for setting in settings)]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            yield process, _frozen_writer(process, out, pool)
        finally:
            process.kill()


def _frozen_writer(process, out, pool):
    while process.poll() is None:
        time.sleep(0.02)
        if len(list(out.glob(".scratch-*/shards/data_tfrecord-*"))) >= 10:
            for worker in pool.workers():
                worker.suspend()
                if any(".data_tfrecord-" in file.path and file.position for file in worker.open_files()):
                    return worker
                worker.resume()
    pytest.fail(f"The conversion ended before a worker was caught: {process.stderr.read()}")


@pytest.fixture(params=["none", "fixed-delay"])
def restarts(request, flink, folder):
    """Flink's own strategy. The job server reads its config for each job."""
    config = write(folder / "flink-conf.yaml", f"{cluster.FLINK_CONFIG}restart-strategy.type: {request.param}\n")
    yield request.param
    write(config, cluster.FLINK_CONFIG)


def test_a_worker_killed_mid_conversion_loses_and_doubles_no_row(flink, pool, table, tmp_path, restarts):
    with caught_converting(table, tmp_path / "out", flink, pool) as (process, worker):
        worker.kill()
        report, said = process.communicate(timeout=600)
    assert process.returncode == 0, said
    assert ("a Beam job failed" in said) == (restarts == "none")
    rows = read_records(json.loads(report)["splits"]["all"]["files"])
    assert [row["id"] for row in rows] == list(range(ROWS))
    convert(table, tmp_path / "local", shards=SHARDS)
    assert contents(tmp_path / "out") == contents(tmp_path / "local")


def test_ctrl_c_cancels_the_job(flink, folder, pool, table, tmp_path):
    before = (folder / "flink.log").read_text().count("Cancel")
    with caught_converting(table, tmp_path / "out", flink, pool) as (process, worker):
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.resume()
    assert (folder / "flink.log").read_text().count("Cancel") > before
    assert not [path for path in (tmp_path / "out").glob("data_tfrecord-*")]


def test_a_task_that_kills_every_worker_ends_the_step(flink, tmp_path):
    with pytest.raises(MachineError, match="3 Beam jobs in a row failed before finishing a task"):
        Workers(str(tmp_path), flink).map("Dying", os._exit, [1], [1])
