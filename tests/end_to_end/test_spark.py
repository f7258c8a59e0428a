"""The whole graph on Apache Spark, with two cores."""

import json

import pytest

import cluster
from rowmill import pipeline
from support import rowmill

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def spark(folder):
    with cluster.worker_pool(folder) as pool, cluster.spark_job_server(folder) as endpoint:
        yield cluster.beam_args(endpoint, pool)


def test_every_artifact_is_that_of_a_local_run(spark, folder, messy, tmp_path):
    local, run = messy.run, pipeline.run({**messy.config, "beam": {"args": spark}}, tmp_path)
    assert (run.status, run.rows, run.rejected_rows, run.metrics) == (local.status, local.rows, 1, local.metrics)
    stamped = dict.fromkeys(("model", "keras"))  # Keras and TensorFlow put the time in these files.
    assert run.hashes | stamped == local.hashes | stamped and "weights" in run.hashes
    assert (folder / "spark.log").read_text().count("Pipeline translated successfully") >= 5


def test_predict_gives_a_local_runs_file(spark, messy, new_rows, tmp_path):
    for name, settings in (("here.csv", []), ("there.csv", [f"--set=beam.args={json.dumps(spark)}"])):
        rowmill("predict", messy.run.run_id, new_rows[1], "-o", tmp_path / name, "--root", messy.root, *settings)
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
