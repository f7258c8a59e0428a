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


def read_sources(folder: Path) -> dict[str, bytes]:
    """The content of each Python file under `folder`, by its relative path, in sorted order."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*.py"))}


def minor_version(library: str) -> str | None:
    """An installed library's version, such as "2.16", or None if it is not installed."""
    try:
        return ".".join(metadata.version(library).split(".")[:2])
    except metadata.PackageNotFoundError:
        return None


def _is_installed(archive: zipfile.ZipFile) -> bool:
    """Whether this worker can import exactly the code that is in the archive."""
    if not importlib.util.find_spec("rowmill"):
        return False
    spec = importlib.util.find_spec(PACKAGE)
    if not spec or not spec.origin:
        return False
    submitted = {name: archive.read(name) for name in archive.namelist()}
    return read_sources(Path(spec.origin).parent) == submitted


def _unpack(archive: zipfile.ZipFile, digest: str) -> str:
    """Unpacks the code, and returns the folder to import it from.

    This user's workers share that folder, so that a machine compiles the kernels once.
    """
    folder = os.path.join(tempfile.gettempdir(), f"rowmill-{os.getuid()}-{digest[:16]}")
    draft = tempfile.mkdtemp(prefix="rowmill-")
    package = PACKAGE.replace(".", "/")
    archive.extractall(os.path.join(draft, package))
    Path(draft, "rowmill", "__init__.py").touch()  # A regular package hides an installed one.
    try:
        os.rename(draft, folder)
    except OSError:  # The folder exists. It is trusted only if it is this user's, and has the same code.
        is_ours = os.lstat(folder).st_uid == os.getuid()
        if not is_ours or read_sources(Path(folder, package)) != read_sources(Path(draft, package)):
            return draft
        shutil.rmtree(draft)
    return folder


def _install(code: bytes, digest: str, versions: dict[str, str | None]) -> None:
    """Checks the libraries' `versions`, and imports the package from the zip file `code` unless it is installed."""
    for library, wanted in versions.items():
        installed = minor_version(library)
        if wanted and installed and installed != wanted:
            raise IncompatibleWorkerError(f"it has {library} {installed}, and the submitting machine has {wanted}.")
    archive = zipfile.ZipFile(io.BytesIO(code))
    if not _is_installed(archive):
        if PACKAGE in sys.modules:
            raise IncompatibleWorkerError("it has loaded another version, and must be restarted.")
        sys.modules.pop("rowmill", None)
        sys.path.insert(0, _unpack(archive, digest))
    vars(importlib.import_module(PACKAGE))["_digest"] = digest


def arrive(element: Any, call: bytes, code: bytes, versions: dict[str, str | None]) -> None:
    """Calls the pickled function `call` on the task's index, `element[0]`. The first call installs the `code`."""
    digest = hashlib.sha256(code).hexdigest()
    try:
        with vars(sys).setdefault("_rowmill_arriving", threading.Lock()):  # Each thread has its own copy of this file.
            if getattr(sys.modules.get(PACKAGE), "_digest", None) != digest:
                _install(code, digest, versions)
            function = pickle.loads(call)
        function(element[0])
    except ModuleNotFoundError as error:
        raise IncompatibleWorkerError(f"it lacks the module {error.name}.") from None
