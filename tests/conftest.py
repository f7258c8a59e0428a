import gc
import itertools
import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

import support
from cluster import free_port
from rowmill.pipeline.config.metadata import PASSWORD_VARIABLE
from support import PASSWORD, write

gc.set_threshold(200_000, 20, 100)  # As the command does.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def convert(tmp_path):
    """Converts a path, or text that is first written to data.csv."""
    numbers = itertools.count()

    def run(source, **options):
        path = support.write(tmp_path / "data.csv", source) if isinstance(source, str | bytes) else source
        return support.convert(path, tmp_path / f"out-{next(numbers)}", **options)

    return run


@pytest.fixture(scope="module")
def mariadb_flags():
    return []


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory, mariadb_flags):
    """The `metadata` section of a server of its own, set up as configs/kubernetes/store.yaml sets one up."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    if not (server := shutil.which("mariadbd", path=path)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("MariaDB's server is not installed")
    folder = tmp_path_factory.mktemp("mariadb")
    common = ["--no-defaults", f"--datadir={folder}/data", *(["--user=root"] if os.geteuid() == 0 else [])]
    subprocess.run(["mariadb-install-db", *common, "--skip-test-db"], check=True, capture_output=True)
    grant = f"CREATE DATABASE rowmill;\nGRANT ALL ON rowmill.* TO rowmill@'%' IDENTIFIED BY '{PASSWORD}';\n"
    port = free_port()
    address = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/s", "--skip-name-resolve"]
    command = [server, *common, *address, *mariadb_flags, f"--init-file={write(folder / 'init.sql', grant)}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, pytest.MonkeyPatch.context() as patch:
        try:
            next(line for line in process.stderr if "ready for connections" in line)
            patch.setenv(PASSWORD_VARIABLE, PASSWORD)
            yield {"host": "127.0.0.1", "port": port}
        finally:
            process.terminate()
            process.communicate()
