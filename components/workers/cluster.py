"""Runs tasks on the Beam runner that `beam.args` names, and submits again those that a lost worker left undone."""

import contextlib
import logging
from collections.abc import Callable, Sequence

import apache_beam as beam

from ..system import events
from ..system.errors import ConfigError, MachineError
from ..system.private.messages import is_job_cancelled, raised_on_worker
from ..system.wording import counted
from .for_each import ForEach
from .shipped_code import IncompatibleWorkerError

_MOST_FRUITLESS_JOBS = 3
_log = logging.getLogger("rowmill")


def run_tasks(
    action: str, attempt: Callable[[int], None], undone: Callable[[], list[int]], beam_args: Sequence[str]
) -> None:
    """Submits jobs until one succeeds. `undone` lists the tasks that have no outcome yet."""
    waiting, fruitless = undone(), 0
    while waiting and (reason := _run_job(action, attempt, waiting, beam_args)):
        before, waiting = waiting, undone()
        fruitless = fruitless + 1 if waiting == before else 0
        if fruitless == _MOST_FRUITLESS_JOBS:
            raise MachineError(
                f"{action}: {fruitless} Beam jobs in a row failed before finishing a task, the last with: {reason} "
                "Look at the workers' logs and memory."
            )
        if waiting:
            events.warn(f"{action}: a Beam job failed, so its {counted(len(waiting), 'unfinished task')} ran again.")


def _run_job(action: str, attempt: Callable[[int], None], indexes: list[int], beam_args: Sequence[str]) -> str | None:
    """Returns why the job failed, if it did."""
    try:
        pipeline = beam.Pipeline(argv=list(beam_args))
    except (ValueError, ImportError) as error:
        raise ConfigError(f"beam.args: {_reason(error)} Mend them.") from None
    except SystemExit:
        raise ConfigError("beam.args holds a value that Beam's option does not take. Mend it.") from None
    _ = pipeline | action >> ForEach(indexes, attempt, carry_code=True)
    try:
        job = pipeline.run()
    except Exception as error:
        raise MachineError(
            f"{action}: the Beam job did not start: {_reason(error)} Check beam.args, and that the runner is up."
        ) from None
    try:
        state = job.wait_until_finish()
    except KeyboardInterrupt:
        with contextlib.suppress(Exception):
            job.cancel()
        raise
    except Exception as error:
        if not is_job_cancelled(error):
            return _reason(error)
        state = "CANCELLED"
    if state == "CANCELLED":
        raise MachineError(f"{action}: the Beam job was cancelled on the runner. Run again: finished steps are kept.")
    return None


def _reason(error: Exception) -> str:
    """One sentence from an error that may hold Java's and Python's tracebacks. The whole goes to the log."""
    _log.info("Beam reported an error.", exc_info=error)
    if unfit := raised_on_worker(error, IncompatibleWorkerError):
        raise MachineError(
            f"A worker cannot run Rowmill: {unfit} Give the workers the Python and the libraries that Rowmill has here."
        )
    lines = [line for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    return (lines[-1][:300].rstrip(".") if lines else type(error).__name__) + "."
