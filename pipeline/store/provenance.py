"""What a run depends on besides its data and its config: the versions, the machine and the git commit."""

import functools
import platform
import subprocess
from importlib import metadata as packages
from pathlib import Path

from ... import components
from ...components.executors.manifests import fingerprint
from ...components.storage import files
from ...components.system.devices import available_cores
from .record import Environment, GitState

# Those whose versions a run records.
PACKAGES = (
    "rowmill",
    "tfx",
    "tensorflow",
    "keras",
    "tensorflow-transform",
    "tensorflow-data-validation",
    "apache-beam",
    "ml-metadata",
    "pyarrow",
    "numba",
    "numpy",
    "isal",
    "keras-tuner",
    "duckdb",
    "scipy",
)
_GIT_TIMEOUT_SECONDS = 10  # A run does not wait longer for a slow repository.


def version(package: str) -> str | None:
    """The installed version of a package, or None if it is not installed."""
    try:
        return packages.version(package)
    except packages.PackageNotFoundError:
        return None


@functools.cache
def code_hash() -> str:
    """The hash of the source of Rowmill's components, which may change while its version does not."""
    folder = Path(components.__file__).parent
    return fingerprint({str(path.relative_to(folder)): files.sha256(str(path)) for path in folder.rglob("*.py")})


def environment() -> Environment:
    """The versions of Python and of `PACKAGES`, and this machine's system, processor and cores."""
    return {
        "python": platform.python_version(),
        **{package: version(package) for package in PACKAGES},
        "rowmill_code": code_hash(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": available_cores(),
    }


def _processor() -> str:
    try:
        with open("/proc/cpuinfo") as file:
            lines = file.readlines()
    except OSError:
        return platform.processor()
    for line in lines:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return ""


def git_state(folder: str) -> GitState:
    """The commit of the repository that holds `folder`, if any. Its remotes are left out: they can hold tokens."""
    command = ["git", "--no-optional-locks", "-C", folder, "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        lines = subprocess.run(
            command, capture_output=True, timeout=_GIT_TIMEOUT_SECONDS, check=True
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return {}
    commit = next((line.split()[-1].decode() for line in lines if line.startswith(b"# branch.oid")), "")
    if not commit.isalnum():  # A repository without a commit says "(initial)".
        return {}
    return {"commit": commit, "dirty": any(not line.startswith(b"#") for line in lines)}
