"""A Beam job server and a pool of SDK workers on loopback. Each worker is a process, whose Python has no Rowmill."""

import contextlib
import os
import socket
import subprocess
import sysconfig
import time
import venv
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from support import program

# Beam's own `worker_pool_main` is the same servicer, listening on every interface.
POOL = """
import sys, grpc
from apache_beam.portability.api import beam_fn_api_pb2_grpc as api
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
from apache_beam.utils.thread_pool_executor import shared_unbounded_instance
server = grpc.server(shared_unbounded_instance())
api.add_BeamFnExternalWorkerPoolServicer_to_server(BeamFnExternalWorkerPoolServicer(use_process=True), server)
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
server.start()
server.wait_for_termination()
"""
FLINK_CONFIG = "".join(
    f"{key}: localhost\n"
    for key in ("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host")
)


@dataclass
class Pool:
    process: psutil.Process
    address: str
    python: Path
    environment: dict

    def workers(self):
        return [child for child in self.process.children() if child.status() != psutil.STATUS_ZOMBIE]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(command, port, log, environment=os.environ):
    environment = {**environment, "NO_GCE_CHECK": "true"}  # Google's libraries must not look for a cloud.
    with open(log, "wb") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output, cwd=log.parent, env=environment)
    try:
        for _ in range(600):
            assert process.poll() is None, log.read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        else:
            pytest.fail(f"Nothing listens on port {port}: {log.read_text()}")
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for one in (*process.children(recursive=True), process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    one.kill()
        process.wait()


@contextlib.contextmanager
def worker_pool(folder, first_on_path=()):
    """An editable install is found through a .pth file, which Python ignores in a folder on PYTHONPATH."""
    venv.create(folder / "python", symlinks=True)
    (folder / "tmp").mkdir()
    python, port = folder / "python" / "bin" / "python", free_port()
    environment = {
        **os.environ,
        "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join([*map(str, first_on_path), sysconfig.get_path("purelib")]),
        "TMPDIR": str(folder / "tmp"),
    }
    with serving([python, "-c", POOL, port], port, folder / "pool.log", environment) as process:
        yield Pool(process, f"localhost:{port}", python, environment)


@contextlib.contextmanager
def job_server(runner, folder, driver, *flags):
    """One of Beam's portable runners, from the libraries that tests/<runner>/pom.xml names. It logs to <runner>.log."""
    pom, libraries, port = Path(__file__).with_name(runner) / "pom.xml", folder / "classpath", free_port()
    fetch = [program("mvn"), "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={libraries}"]
    fetched = subprocess.run(fetch, capture_output=True, text=True)
    assert fetched.returncode == 0, fetched.stdout
    opened = "java.lang", "java.lang.invoke", "java.util", "java.nio", "sun.nio.ch"
    command = [
        program("java"),
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in opened),
        *(f"-Djava.io.tmpdir={folder}", "-Dspark.ui.enabled=false"),
        *("-cp", libraries.read_text(), f"org.apache.beam.runners.{runner}.{driver}", *flags),
        *("--job-host=localhost", f"--job-port={port}", "--artifact-port=0", "--expansion-port=0"),
        f"--artifacts-dir={folder / 'artifacts'}",
    ]
    with serving(command, port, folder / f"{runner}.log", os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}):
        yield f"localhost:{port}"


def flink_job_server(folder):
    """It starts a Flink cluster inside its own process for each job."""
    (folder / "flink-conf.yaml").write_text(FLINK_CONFIG)
    return job_server("flink", folder, "FlinkJobServerDriver", "--flink-master=[local]", f"--flink-conf-dir={folder}")


def spark_job_server(folder):
    return job_server("spark", folder, "SparkJobServerDriver", "--spark-master-url=local[2]")


def beam_args(job_endpoint, pool):
    return [
        "--runner=PortableRunner",
        f"--job_endpoint={job_endpoint}",
        "--environment_type=EXTERNAL",
        f"--environment_config={pool.address}",
    ]
