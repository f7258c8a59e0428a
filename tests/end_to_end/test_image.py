"""The Dockerfile, built by buildah on a bare Debian 13 in place of its base image, and used by a user with no name."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rowmill import pipeline
from rowmill.pipeline.config.metadata import PASSWORD_VARIABLE
from support import PASSWORD, PENGUINS, REPOSITORY, on_a_short_stack, program, read_csv

if sys.version_info < (3, 11) or os.geteuid():
    pytest.skip("It needs kfp, and root for debootstrap", allow_module_level=True)

from compiled import Compiled

from rowmill.pipeline.kubeflow import checks, compiling

pytestmark = pytest.mark.slow
STRANGER = 54321  # A cluster may choose any id.
# Python's image has its Python in /usr/local, where pip may install.
AS_PYTHONS_IMAGE = "python3 -m venv /usr/local && rm /.built"
SETTINGS = re.compile(r"SSL_CERT_FILE|(https?|no)_proxy|(PIP|UV)_.*(INDEX|CERT|TIMEOUT).*", re.IGNORECASE)


class Buildah:
    """With its images in a folder of its own."""

    def __init__(self, folder):
        self.command = [program("buildah"), "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]

    def __call__(self, *arguments):
        environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        done = subprocess.run([*self.command, *map(str, arguments)], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        return done.stdout.strip()


@pytest.fixture(scope="module")
def folder():
    """One that any user may enter, which pytest's are not."""
    with tempfile.TemporaryDirectory(prefix="rowmill-image-") as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture(scope="module")
def inside(folder):
    """Runs a command in the image, with `folder`'s volume at the same path."""
    buildah, debian = Buildah(folder), Path.home() / ".cache" / "rowmill" / "debian13"
    program("debootstrap")
    subprocess.run([REPOSITORY / ".ci" / "debian-root", debian], check=True, capture_output=True)
    (base,) = set(re.findall(r"(?m)^FROM (\S+)", (REPOSITORY / "Dockerfile").read_text()))
    bare = buildah("from", "scratch")
    buildah("copy", "--quiet", bare, debian, "/")
    settings = {name: value for name, value in os.environ.items() if SETTINGS.fullmatch(name)}
    settings["PATH"] = "/usr/local/bin:/usr/sbin:/usr/bin"
    buildah("config", *(f"--env={name}={value}" for name, value in settings.items()), bare)
    buildah("run", bare, "sh", "-c", AS_PYTHONS_IMAGE)
    buildah("commit", "--rm", "--quiet", bare, f"localhost/{base}")
    buildah("build", "--pull-never", "--tag=rowmill", REPOSITORY)
    container = buildah("from", "--pull-never", "rowmill")
    shutil.copytree(REPOSITORY / "configs", (volume := folder / "volume") / "configs")
    volume.chmod(0o777)

    def run(*command, flags=()):
        return buildah("run", f"--volume={volume}:{volume}", *flags, container, "--", *command)

    return run


def test_the_demo_runs_as_the_images_own_user_who_has_no_compiler(inside, folder):
    assert inside("sh", "-c", "id -u; command -v g++ || echo none").split() == ["1000", "none"]
    run = json.loads(inside("rowmill", "run", folder / "volume" / "configs" / "penguins.yaml", "--json"))
    assert run["status"] == "succeeded" and run["metrics"]["test"]["accuracy"] > 0.9
    assert run["paths"]["weights"].startswith("/work/") and run["environment"]["tfx"].startswith("1.21")


def test_kubeflows_tasks_run_by_the_yamls_own_command_under_any_user_id(inside, folder, mariadb, monkeypatch):
    volume = folder / "volume"
    config = {
        "data": {"path": str(volume / "configs" / "data" / PENGUINS.name), "label": "species"},
        "model": {"type": "linear"},
        "metadata": mariadb,
        "kubeflow": {"image": "rowmill", "root": str(volume / "runs"), "volumes": {"rowmill": str(volume)}},
    }
    monkeypatch.setattr(checks, "LOOPBACK", "$^")  # In a chroot, the server's address is the same.
    on_a_short_stack(compiling.compile_pipeline, pipeline.load_config(config), str(folder / "pipeline.yaml"))
    compiled, flags = (
        Compiled(folder / "pipeline.yaml"),
        [f"--user={STRANGER}", f"--env={PASSWORD_VARIABLE}={PASSWORD}"],
    )
    waiting, last = {name: task for name, task in compiled.tasks.items() if name not in ("Steps", "Summary")}, []
    while name := next((name for name, task in waiting.items() if list(task.dependent_tasks) == last), None):
        values = compiled.constants(name) | {"run_id": "in-the-image", "data": "", "overrides": []}
        given = json.dumps({"inputs": {"parameterValues": values}, "outputs": {"outputFile": "/tmp/out/output.json"}})
        container, last = compiled.container(name), [compiled.keys[name]]
        inside(*container.command, *(given if one == "{{$}}" else one for one in container.args), flags=flags)
    run = json.loads(inside("rowmill", "show", "in-the-image", "--root", volume / "runs", "--json", flags=flags))
    assert (run["status"], run["orchestrator"]) == ("succeeded", "kubeflow")
    assert read_csv(run["paths"]["weights"]) and os.stat(run["paths"]["weights"]).st_uid == STRANGER
