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

_MAX_JOBS_WITHOUT_PROGRESS = 3  # In a row. By then the cause is hardly a worker that was lost by chance.
_log = logging.getLogger("rowmill")


def run_tasks(
    action: str, attempt: Callable[[int], None], undone: Callable[[], list[int]], beam_args: Sequence[str]
) -> None:
    """Submits jobs that call `attempt` on each task's index, until one succeeds.

    `undone` lists the tasks that have no outcome yet, and `action` names the work in messages.
    """
    waiting = undone()
    jobs_without_progress = 0
    while waiting:
        reason = _run_job(action, attempt, waiting, beam_args)
        if not reason:
            return
        submitted = waiting
        waiting = undone()
        if waiting == submitted:
            jobs_without_progress += 1
        else:
            jobs_without_progress = 0
        if jobs_without_progress == _MAX_JOBS_WITHOUT_PROGRESS:
            raise MachineError(
                f"{action}: {jobs_without_progress} Beam jobs in a row failed before finishing a task, the last with: "
                f"{reason} Look at the workers' logs and memory."
            )
        if waiting:
            events.warn(f"{action}: a Beam job failed, so its {counted(len(waiting), 'unfinished task')} ran again.")


def _run_job(action: str, attempt: Callable[[int], None], indexes: list[int], beam_args: Sequence[str]) -> str | None:
    """Runs these tasks as one Beam job. Returns why it failed, or None. A failure that would recur is raised."""
    try:
        pipeline = beam.Pipeline(argv=list(beam_args))
    except (ValueError, ImportError) as error:
        raise ConfigError(f"beam.args: {_reason(error)} Fix them.") from None
    except SystemExit:
        raise ConfigError("beam.args holds a value that Beam's option does not take. Fix it.") from None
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
    """One sentence from an error that may hold Java's and Python's tracebacks. The whole goes to the log.

    Raises `MachineError` if the cause is a worker that cannot run Rowmill.
    """
    _log.info("Beam reported an error.", exc_info=error)
    cause = raised_on_worker(error, IncompatibleWorkerError)
    if cause:
        raise MachineError(
            f"A worker cannot run Rowmill: {cause} Give the workers the Python and the libraries that Rowmill has here."
        )
    lines = [line for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    if not lines:
        return f"{type(error).__name__}."
    return lines[-1][:300].rstrip(".") + "."
