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
    from .artifacts import Artifacts
    from .page import render, with_notice

    own = os.path.join(run.folder, FILE)
    path = own if output is None else files.absolute(given := os.path.expanduser(output))
    if output is not None and path != own:
        _PAGE.check(given)
    stored = Artifacts(run, store)
    page = render(stored)
    if stored.lost and files.exists(own):
        page = with_notice(_PAGE.without_hash(files.read(own)), run) or page
    if path == own:
        write_atomically(own, _PAGE.with_hash(page))
    else:
        _PAGE.write(path, page, [run.folder] if files.is_local(run.folder) else [])
    return path


def save_run_report(run: Run, store: Store) -> None:
    """Writes the page of a run that has ended, and adds it to the record. A fault is only a warning."""
    try:
        from .artifacts import Artifacts
        from .page import render

        write_atomically(path := os.path.join(run.folder, FILE), _PAGE.with_hash(render(Artifacts(run, store))))
        run.paths["report"] = path
        save_run(run, store)
    except Exception as error:
        run.paths.pop("report", None)
        why = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        events.warn(f"The run's page could not be written: {why}. `rowmill report {run.run_id}` tries again.")
