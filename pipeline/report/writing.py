"""Puts a run's page in its folder, or wherever the user asks."""

import os

from ...components.storage import files
from ...components.storage.atomic import write_atomically
from ...components.storage.outputs import HashedTextFile
from ...components.system import events
from ..store.record import Run
from ..store.root import Store
from ..store.runs import save_run

FILE = "report.html"
_PAGE = HashedTextFile(
    "page", FILE, rb"<!doctype html>\n.*<title>[^<]* Rowmill run [^<]*</title>", b"\n<!-- Rowmill's sha256: %s -->\n"
)


def write_report(run: Run, output: str | os.PathLike[str] | None = None) -> str:
    """Writes the page to `output`, by default report.html in the run's folder, and returns its path.

    Once artifacts are gone, the page that the run left shows more than a new one could, so it is used, with a notice.
    """
    return write_page(run, output, None)


def write_page(run: Run, output: str | os.PathLike[str] | None, store: Store | None) -> str:
    """Does `write_report` for a caller that may have the run's store open already."""
    from .artifacts import RunArtifacts
    from .page import render, with_notice

    default_path = os.path.join(run.folder, FILE)
    path = default_path
    if output is not None:
        given = os.path.expanduser(output)
        path = files.absolute(given)
        if path != default_path:
            _PAGE.check(given)
    stored = RunArtifacts(run, store)
    page = render(stored)
    if stored.has_lost_files and files.exists(default_path):
        earlier_page = _PAGE.without_hash(files.read(default_path))
        page = with_notice(earlier_page, stored) or page
    if path == default_path:
        write_atomically(path, _PAGE.with_hash(page))
    else:
        _PAGE.write(path, page, [run.folder] if files.is_local(run.folder) else [])
    return path


def save_run_report(run: Run, store: Store) -> None:
    """Writes the page of a run that has ended, and adds it to the record. A failure to do so is only a warning."""
    try:
        run.paths["report"] = write_page(run, None, store)
        save_run(run, store)
    except Exception as error:
        run.paths.pop("report", None)
        cause = type(error).__name__
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        events.alert(f"The run's page could not be written: {cause}. `rowmill report {run.run_id}` tries again.")
