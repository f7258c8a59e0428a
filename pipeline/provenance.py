"""What a run depends on besides its data: the config, the user's files, the versions and the machine."""

import base64
import functools
import hashlib
import os
import platform
import re
import subprocess
from collections.abc import Mapping
from importlib import metadata as packages
from pathlib import Path
from typing import Any

from .. import components
from ..components import files, manifests
from ..components.errors import ConfigError
from ..components.options import cores
from ..components.user_code import UserFunction

PACKAGES = (
    *("rowmill", "tfx", "tensorflow", "keras", "tensorflow-transform", "tensorflow-data-validation"),
    *("apache-beam", "ml-metadata", "pyarrow", "numba", "numpy", "isal", "keras-tuner"),
)
START_FROM = "train.start_from"
FUNCTIONS = ("features.preprocessing_fn", "model.function")
# The config keys that name a file besides the data, and the step that reads it.
READERS = {
    "evaluate.pinned_schema": "ExampleValidator",
    "features.preprocessing_fn": "Transform",
    "model.function": "Trainer",
    START_FROM: "Trainer",
}


def version(package: str) -> str | None:
    try:
        return packages.version(package)
    except packages.PackageNotFoundError:
        return None


@functools.cache
def code_hash() -> str:
    """Of Rowmill's components, which may change while its version does not."""
    folder = Path(components.__file__).parent
    return manifests.fingerprint(
        {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*.py")}
    )


def environment() -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        **{package: version(package) for package in PACKAGES},
        "rowmill_code": code_hash(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": cores(),
    }


def _processor() -> str:
    try:
        with open("/proc/cpuinfo") as file:
            return next((line.partition(":")[2].strip() for line in file if line.startswith("model name")), "")
    except OSError:
        return platform.processor()


def git_state(folder: str) -> dict[str, Any]:
    """The commit of the repository that holds `folder`, if any. Its remotes are left out: they can hold tokens."""
    command = ["git", "--no-optional-locks", "-C", folder, "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        lines = subprocess.run(command, capture_output=True, timeout=10, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return {}
    commit = next((line.split()[-1].decode() for line in lines if line.startswith(b"# branch.oid")), "")
    return {"commit": commit, "dirty": any(not line.startswith(b"#") for line in lines)} if commit.isalnum() else {}


def value_at(document: Mapping[str, Any], key: str) -> Any:
    section, name = key.split(".")
    return document.get(section, {}).get(name)


def with_values(document: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A config's document with some `section.key`s set."""
    changed = dict(document)
    for key, value in values.items():
        section, name = key.split(".")
        changed[section] = {**changed.get(section, {}), name: value}
    return changed


def attached_files(document: Mapping[str, Any], step: str | None = None) -> dict[str, dict[str, Any]]:
    """The files that a config names besides the data, or those of them that `step` reads."""
    return {
        key: attachment(key, reference)
        for key, reader in READERS.items()
        if step in (None, reader) and (reference := value_at(document, key))
    }


def attachment(key: str, reference: str) -> dict[str, Any]:
    path = UserFunction(reference, key).path if key in FUNCTIONS else reference
    if key == START_FROM and files.exists(inside := os.path.join(path, "weights.csv")):
        path = inside
    if not files.is_file(path):
        raise ConfigError(f"{key}: there is no file {path}. Check the path.")
    if key == START_FROM:  # Weights may be large, and so are not copied.
        beside = (os.path.join(os.path.dirname(path), name) for name in ("manifest.json", "preprocessing.csv"))
        hashes = {os.path.basename(other): files.sha256(other) for other in beside if files.exists(other)}
        return {"reference": reference, "sha256": files.sha256(path), "beside": hashes}
    content = files.read(path)
    entry = {"reference": reference, "sha256": hashlib.sha256(content).hexdigest(), "name": os.path.basename(path)}
    try:
        return entry | {"content": content.decode()}
    except UnicodeDecodeError:
        return entry | {"content": base64.b64encode(content).decode(), "encoding": "base64"}


def is_unchanged(key: str, recorded: Mapping[str, Any], reference: str | None = None) -> bool:
    """Whether the file that was recorded, or the one at `reference`, has the recorded bytes."""
    try:
        found = attachment(key, reference or recorded["reference"])
    except (ConfigError, OSError):
        return False
    return all(found.get(name) == recorded.get(name) for name in ("sha256", "beside"))


def restored(attached: Mapping[str, Mapping[str, Any]], folder: str) -> dict[str, str]:
    """A reference for each file whose content is recorded: the file if it is unchanged, or a copy in `folder`."""
    references = {}
    for key, file in attached.items():
        if "content" not in file:
            continue
        if is_unchanged(key, file):
            references[key] = file["reference"]
            continue
        path = os.path.join(folder, key, os.path.basename(file["name"]))
        files.write(path, base64.b64decode(file["content"]) if "encoding" in file else file["content"].encode())
        function = re.search(r":\w+$", file["reference"]) if key in FUNCTIONS else None
        references[key] = path + (function[0] if function else "")
    return references
