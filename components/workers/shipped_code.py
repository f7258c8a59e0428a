"""What a cluster's worker runs first: it makes the submitted code importable, then calls it.

This file travels to the worker as text, so it imports nothing of Rowmill's at the top, and its entry point comes last.
"""

import hashlib
import importlib.util
import io
import os
import pickle
import shutil
import sys
import tempfile
import threading
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGE = "rowmill.components"


class IncompatibleWorkerError(RuntimeError):
    """Says what keeps a worker from running Rowmill."""


def sources(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*.py"))}


def minor_version(library: str) -> str | None:
    try:
        return ".".join(metadata.version(library).split(".")[:2])
    except metadata.PackageNotFoundError:
        return None


def _is_installed(archive: zipfile.ZipFile) -> bool:
    spec = importlib.util.find_spec("rowmill") and importlib.util.find_spec(PACKAGE)
    submitted = {name: archive.read(name) for name in archive.namelist()}
    return bool(spec and spec.origin and sources(Path(spec.origin).parent) == submitted)


def _unpacked(archive: zipfile.ZipFile, digest: str) -> str:
    """A folder that this user's workers share, so that a machine compiles the kernels once."""
    folder = os.path.join(tempfile.gettempdir(), f"rowmill-{os.getuid()}-{digest[:16]}")
    draft, inside = tempfile.mkdtemp(prefix="rowmill-"), PACKAGE.replace(".", "/")
    archive.extractall(os.path.join(draft, inside))
    Path(draft, "rowmill", "__init__.py").touch()  # A regular package hides an installed one.
    try:
        os.rename(draft, folder)
    except OSError:
        if os.lstat(folder).st_uid != os.getuid() or sources(Path(folder, inside)) != sources(Path(draft, inside)):
            return draft
        shutil.rmtree(draft)
    return folder


def _install(code: bytes, digest: str, versions: dict[str, str | None]) -> None:
    for library, wanted in versions.items():
        if wanted and (found := minor_version(library)) not in (wanted, None):
            raise IncompatibleWorkerError(f"it has {library} {found}, and the submitting machine has {wanted}.")
    archive = zipfile.ZipFile(io.BytesIO(code))
    if not _is_installed(archive):
        if PACKAGE in sys.modules:
            raise IncompatibleWorkerError("it has loaded another version, and must be restarted.")
        sys.modules.pop("rowmill", None)
        sys.path.insert(0, _unpacked(archive, digest))
    vars(importlib.import_module(PACKAGE))["_digest"] = digest


def arrive(element: Any, call: bytes, code: bytes, versions: dict[str, str | None]) -> None:
    digest = hashlib.sha256(code).hexdigest()
    try:
        with vars(sys).setdefault("_rowmill_arriving", threading.Lock()):  # Each thread has its own copy of this file.
            if getattr(sys.modules.get(PACKAGE), "_digest", None) != digest:
                _install(code, digest, versions)
            function = pickle.loads(call)
        function(element[0])
    except ModuleNotFoundError as error:
        raise IncompatibleWorkerError(f"it lacks the module {error.name}.") from None
