"""Puts a run's page in its folder, or wherever the user asks."""

import os
import re

from ...components.system import events, files
from ...components.system.errors import ConfigError
from ..store.record import Run
from ..store.root import Store
from ..store.runs import save_run

FILE = "report.html"


def write_report(run: Run, output: str | os.PathLike[str] | None = None) -> str:
    """Writes the page to `output`, by default report.html in the run's folder, and returns its path.

    Once artifacts are gone, the page that the run left shows more than a new one could, so it is used, with a notice.
    """
    from .artifacts import Artifacts
    from .page import render, with_notice

    own = os.path.join(run.folder, FILE)
    path = own if output is None else _checked(os.fspath(output), run)
    stored = Artifacts(run)
    page = render(stored)
    if stored.lost and files.exists(own):
        page = with_notice(files.read(own), run) or page
    if path == own:
        files.replace(own, page)
    else:
        files.write(path, page)  # It may be a link or a pipe, which a rename would replace.
    return path


def leave_report(run: Run, store: Store) -> None:
    """Writes the page of a run that has ended, and adds it to the record. A fault is only a warning."""
    try:
        from .artifacts import Artifacts
        from .page import render

        files.replace(path := os.path.join(run.folder, FILE), render(Artifacts(run)))
        run.paths["report"] = path
        save_run(run, store)
    except Exception as error:
        run.paths.pop("report", None)
        why = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        events.warn(f"The run's page could not be written: {why}. `rowmill report {run.run_id}` tries again.")


def _checked(output: str, run: Run) -> str:
    if not files.is_local(output):
        return output
    path = os.path.abspath(os.path.expanduser(output))
    if os.path.isdir(path) or output.endswith(os.sep):
        raise ConfigError(f"{output or '.'} is a folder. Give -o a file, such as {os.path.join(output, FILE)}.")
    read = [file["path"] for file in run.inputs]
    read += [re.sub(r":\w+$", "", file["reference"]) for file in run.attached.values()]
    if os.path.realpath(path) in map(os.path.realpath, read):
        raise ConfigError(f"Run {run.run_id} read {output}, and the page would replace it. Give -o another file.")
    return path
