"""`rowmill doctor`: versions, GPUs, and what to fix."""

import importlib
import os
import platform
import shutil
import subprocess
import sys

from typing_extensions import TypedDict

from ....components.storage import files
from ....components.storage.disk import free_bytes, nearest_existing_path
from ....components.system.devices import available_cores, prepare_cuda
from ....components.system.gpus import card_name, examine_gpus, physical_gpus
from ....components.system.private.messages import needs_later_glibc
from ...store.provenance import PACKAGES, version

_LEAST_DRIVER = 525  # CUDA 12 needs it.
# The imports that fail on a broken or mismatched install.
_MODULES = (
    *("tensorflow", "keras", "ml_metadata", "tensorflow_transform", "tensorflow_data_validation"),
    "tfx.orchestration.portable.launcher",
)


def _driver_gpus() -> tuple[list[str], str]:
    """The GPUs that NVIDIA's driver lists, and its complaint if it fails."""
    tool = shutil.which("nvidia-smi")
    if not tool:
        return [], ""
    try:
        query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return [], str(error)
    if listed.returncode:
        return [], (listed.stdout + listed.stderr).strip().partition("\n")[0] or f"exit status {listed.returncode}"
    return [line.strip() for line in listed.stdout.splitlines() if line.strip()], ""


def _why_unseen(gpu: str, built_with_cuda: bool) -> str:
    """The likely reason that TensorFlow misses a GPU, which nvidia-smi lists as `name, driver version`."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides it. Unset that variable."
    if not built_with_cuda:
        return "This build of TensorFlow has no CUDA support. Use Linux on x86-64, or WSL 2."
    driver = gpu.rpartition(",")[2].strip()
    major = driver.partition(".")[0]
    if major.isdigit() and int(major) < _LEAST_DRIVER:
        return f"The driver is version {driver}, and CUDA 12 needs {_LEAST_DRIVER} or later. Upgrade the driver."
    if not version("nvidia-cudnn-cu12"):
        return "TensorFlow's CUDA libraries are not installed. Install Rowmill's gpu extra: `make setup EXTRAS=gpu`."
    return "A CUDA library does not load. `rowmill doctor --verbose` shows which; check LD_LIBRARY_PATH."


class MachineReport(TypedDict):
    """The part of `doctor --json` that needs no config."""

    ok: bool
    python: str
    system: str
    versions: dict[str, str | None]
    cores: int
    gpus: list[str]
    root: str
    free_bytes: int | None
    problems: list[str]


def _import_problems() -> list[str]:
    """Imports the main libraries, and returns a message for each that fails."""
    problems = []
    for module in _MODULES:
        try:
            importlib.import_module(module)
        except Exception as error:
            remedy = "Install Rowmill again in a new environment."
            if needs_later_glibc(error):
                remedy = "On this system use Python 3.10 or 3.11."
            reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
            problems.append(f"{module} does not load: {reason}. {remedy}")
    return problems


def _check_gpus() -> tuple[list[str], list[str]]:
    """The names of the GPUs that TensorFlow sees, if it has been imported, and any problems with the GPUs."""
    problems = []
    driver_gpus, complaint = _driver_gpus()
    if complaint:
        problems.append(f"nvidia-smi fails: {complaint}. Install NVIDIA's driver again, or restart the machine.")
    tf = sys.modules.get("tensorflow")
    if not tf:
        return [], problems
    gpus = [card_name(gpu) for gpu in physical_gpus()]
    probe_problem = examine_gpus(False).problem
    if probe_problem:
        problems.append(f"{probe_problem} Use a later TensorFlow, or choose another card with CUDA_VISIBLE_DEVICES.")
    if driver_gpus and not gpus:
        name = driver_gpus[0].rpartition(",")[0]
        reason = _why_unseen(driver_gpus[0], tf.test.is_built_with_cuda())
        problems.append(f"The driver sees {name}, and TensorFlow does not. {reason}")
    return gpus, problems


def examine_machine(root: str) -> MachineReport:
    """Checks the libraries, the GPUs, and the disk that `root` is on."""
    prepare_cuda()
    problems = _import_problems()
    gpus, gpu_problems = _check_gpus()
    problems += gpu_problems
    if files.is_local(root):
        folder = nearest_existing_path(root)
        if not os.access(folder, os.W_OK):
            problems.append(f"{folder} is not writable. Choose another folder with --root.")
    return {
        "ok": not problems,
        "python": platform.python_version(),
        "system": " ".join([platform.system(), platform.machine(), *platform.libc_ver()]).strip(),
        "versions": {package: version(package) for package in PACKAGES},
        "cores": available_cores(),
        "gpus": gpus,
        "root": root,
        "free_bytes": free_bytes(root),
        "problems": problems,
    }
