"""`pipeline.run`."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from ...components.storage.scratch import temporary_folder
from ...components.system import events
from ..commands import run as command
from ..commands.dry_run.command import plan_run
from ..commands.dry_run.plan import RunPlan
from ..config.sections import Config
from ..display.kernel import notebook_shell
from ..display.notebook import in_cell
from ..display.runs import run_summary
from ..display.screen import Screen
from ..store.record import Run
from .request import RunRequest

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    AnyFrame: TypeAlias = pandas.DataFrame | polars.DataFrame | pyarrow.Table | pyarrow.RecordBatch
    Source: TypeAlias = AnyFrame | Config | Mapping[str, Any] | str | os.PathLike[str]


@overload
def run(
    config: "Source",
    root: str | os.PathLike[str] | None = None,
    until: str | None = None,
    cache: bool = True,
    verbose: bool = False,
    *,
    label: Any = None,
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    dry_run: Literal[True],
) -> RunPlan: ...


@overload
def run(
    config: "Source",
    root: str | os.PathLike[str] | None = None,
    until: str | None = None,
    cache: bool = True,
    verbose: bool = False,
    project: str | os.PathLike[str] | None = None,
    *,
    label: Any = None,
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    dry_run: Literal[False] = False,
) -> Run: ...


def run(
    config: "Source",
    root: str | os.PathLike[str] | None = None,
    until: str | None = None,
    cache: bool = True,
    verbose: bool = False,
    project: str | os.PathLike[str] | None = None,
    *,
    label: Any = None,
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    dry_run: bool = False,
) -> Run | RunPlan:
    """Trains on a frame, on a file or by a config, and returns the run's record. Raises `RowmillError`.

        run = pipeline.run(frame, label="y", overrides={"train.epochs": 5})

    config: A pandas or Polars DataFrame, an Arrow table, the path of data or of a YAML config, or a config as a dict
        or from `load_config`. A frame is stored in the root, so that the run can be reproduced.
    root: Where runs are kept. Default: $ROWMILL_ROOT, or ./rowmill-runs.
    until: The step to stop after.
    cache: If False, every step runs, even if nothing changed.
    verbose: All that this process prints meanwhile goes to the run's log, and with this to the screen as well.
    project: The folder whose git commit is recorded. Default: the config file's, or else the current one.
    label: The column to predict, or a list of several.
    overrides: Config keys, as `{"train.epochs": 5}` or `["train.epochs=5"]`. A value may be a function or a frame.
    dry_run: If True, nothing is stored, and the result is the plan: the cached steps, the split, the model, the cost.
    """
    request = RunRequest(config, label, overrides, until)
    if dry_run:
        with temporary_folder() as scratch:
            plan = plan_run(request.stored(scratch), root, until, cache, verbose, scratch)
        plan.warnings = request.warnings + plan.warnings
        return plan
    if project is None:
        project = request.folder
    with _showing_progress() as show_summary:
        stored_config = request.stored(root)
        for note in request.notes:
            events.emit(note)
        record = command.run(stored_config, root, until, cache, verbose, project, request.warnings)
        show_summary(record)
    return record


@contextlib.contextmanager
def _showing_progress() -> Iterator[Callable[[Run], object]]:
    """Shows progress in a notebook, or on standard error if that is a terminal. Gives a function to show a summary."""
    shell = notebook_shell()
    if shell:
        with in_cell(shell) as board:
            yield lambda record: setattr(board, "run", record)
    elif sys.stderr and sys.stderr.isatty():
        with contextlib.closing(Screen()) as screen, events.listening(screen.show):
            yield lambda record: screen.summary(run_summary(record))
    else:
        yield lambda record: None
