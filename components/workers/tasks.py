"""Runs a plain function over tasks on Beam, and hands back the results in the order of the tasks.

Tasks and results travel as small files, not through a shuffle. That works on any runner, keeps memory flat, and lets
the caller merge partial sums in an order that no scheduler can change. Each call has a folder with the file `job`, and
for task N the pickle `STATUS/outcomes/N` and the empty file `STATUS/marks/N`, where STATUS is `done` or `failed`.
"""

import argparse
import functools
import itertools
import os
import pickle
import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from ..storage import files
from ..storage.atomic import UnwantedFileError, atomic_writer, drafts_in
from ..system import events
from ..system.devices import available_cores
from ..system.errors import MachineError, RowmillError

Task = TypeVar("Task")
Result = TypeVar("Result")
_JOB = "job"  # The work and its tasks. The file exists for as long as someone waits for the results.
_MAX_TRIES = 3  # Of a task that fails on a cluster for a reason that may pass.
_running: dict[int, str] = {}  # The threads of this process that are in a task, with its folder.


@dataclass(frozen=True)
class Workers:
    """Runs work on the Beam runner that `beam_args` name, or else on this machine. Work and tasks must pickle."""

    scratch: str  # A folder that every worker can reach.
    beam_args: Sequence[str] = ()

    def _parsed_args(self) -> argparse.Namespace:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--direct_num_workers", type=int, default=0)
        parser.add_argument("--runner")
        return parser.parse_known_args(list(self.beam_args))[0]

    @property
    def runner(self) -> str | None:
        """The runner that the arguments name. With none, tasks run on this machine."""
        return self._parsed_args().runner

    @property
    def count(self) -> int:
        """How many tasks run at once on this machine."""
        return self._parsed_args().direct_num_workers or available_cores()

    def map(
        self,
        action: str,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[float],
        unit: str = "bytes",
    ) -> Iterator[Result]:
        """Runs `work` on every task, then returns the results one at a time, in the order of the tasks.

        `action` names the progress bar, and `sizes` weigh the tasks in it, in `unit`s. If tasks fail, the error of the
        earliest is raised, whichever failed first.
        """
        folder = os.path.join(self.scratch, f"results-{uuid.uuid4().hex[:8]}")
        files.write(os.path.join(folder, _JOB), pickle.dumps([pickle.dumps(part) for part in (work, *tasks)]))
        finished = threading.Event()
        watcher = threading.Thread(target=_report_progress, args=(folder, action, sizes, unit, finished), daemon=True)
        watcher.start()
        try:
            self._run(action, folder, len(tasks))
        finally:
            # Threads and lost workers outlive the pipeline. They must start no task and publish no file from here on.
            files.remove(os.path.join(folder, _JOB))
            while folder in list(_running.values()):
                time.sleep(0.05)
            finished.set()
            watcher.join()
        error = _first_error(folder)
        if error:
            raise error
        if _undone(folder, len(tasks)):
            raise MachineError(
                f"{action}: Beam's workers cannot see {self.scratch}. Keep the data and the output in a bucket, or on "
                "a disk that every worker mounts at the same path."
            )
        return files.parallel_map(functools.partial(_outcome, folder, "done"), range(len(tasks)), folder)

    def _run(self, action: str, folder: str, count: int) -> None:
        """Runs the `count` tasks in `folder`, which leave their outcomes there."""
        import apache_beam as beam

        from .for_each import ForEach

        if self.runner:
            self._run_on_cluster(action, folder, count)
        elif count:
            with beam.Pipeline(argv=self.pipeline_arguments(count)) as pipeline:
                _ = pipeline | action >> ForEach(range(count), _Attempt(folder))

    def _run_on_cluster(self, action: str, folder: str, count: int) -> None:
        from .cluster import run_tasks

        for tries_left in reversed(range(_MAX_TRIES)):
            run_tasks(action, _Attempt(folder), lambda: _undone(folder, count), self.beam_args)
            error = _first_error(folder)
            # An error in the data would come again. A lost connection or a stale mount may not.
            if not error or not tries_left or isinstance(error, RowmillError):
                return
            events.warn(f"{action}: a task failed with {type(error).__name__}, so it ran again.")
            files.remove(os.path.join(folder, "failed"))

    def collect(
        self,
        action: str,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[float],
        unit: str = "bytes",
    ) -> list[Result]:
        """The results of `stream`, as a list."""
        return list(self.stream(action, work, tasks, sizes, unit))

    def stream(
        self,
        action: str,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[float],
        unit: str = "bytes",
    ) -> Iterator[Result]:
        """Yields the result of `work` on each task, in order, for a light pass over the data.

        On a cluster it is `map`. On this machine it uses threads, which need not wait for Beam to load, and which stay
        only a few tasks ahead of the caller.
        """
        if self.runner and tasks:
            yield from self.map(action, work, tasks, sizes, unit)
            return
        pool = ThreadPoolExecutor(self.count)
        total = sum(sizes)
        try:
            futures = (pool.submit(work, task) for task in tasks)
            ahead = deque(itertools.islice(futures, 2 * self.count))
            for done in itertools.accumulate(sizes):
                yield ahead.popleft().result()
                ahead.extend(itertools.islice(futures, 1))
                events.emit(events.Progress(action, done, total, unit))
        finally:
            pool.shutdown(cancel_futures=True)

    def pipeline_arguments(self, tasks: int) -> list[str]:
        """The arguments for a Beam pipeline of so many `tasks` on this machine, whichever runner `map` uses."""
        count = max(1, min(self.count, tasks))
        mode = "in_memory"
        if count > 1:
            # The work releases the GIL, so threads scale, and they start in a tenth of the time of processes.
            mode = "multi_threading"
        local = ["--runner=FnApiRunner", f"--direct_running_mode={mode}"]  # The default runner tries to download Prism.
        # Where a flag comes twice, the last wins.
        if self.runner:
            return [*self.beam_args, *local, f"--direct_num_workers={count}"]
        return [*local, *self.beam_args, f"--direct_num_workers={count}"]


@dataclass(frozen=True)
class _Attempt:
    """Runs one task and stores its result or its error. Safe to repeat, and to kill at any point."""

    folder: str

    def __call__(self, index: int) -> None:
        _running[threading.get_ident()] = self.folder
        try:
            if self._is_wanted() and not self._has_earlier_failure(index):
                with drafts_in(os.path.join(self.folder, "drafts"), self._is_wanted):
                    self._run(index)
        except UnwantedFileError:
            pass
        finally:
            del _running[threading.get_ident()]

    def _is_wanted(self) -> bool:
        """Whether someone still waits for the results."""
        return files.exists(os.path.join(self.folder, _JOB))

    def _has_earlier_failure(self, index: int) -> bool:
        return any(failed < index for failed in _marked(self.folder, "failed"))

    def _run(self, index: int) -> None:
        status = "failed"
        try:
            job = _read_job(self.folder)
            work = pickle.loads(job[0])
            task = pickle.loads(job[1 + index])
            outcome = work(task)
            status = "done"
        except (UnwantedFileError, ModuleNotFoundError):
            raise
        except (RowmillError, OSError) as error:
            outcome = error
        except Exception:
            outcome = RuntimeError(traceback.format_exc())
        try:
            with atomic_writer(os.path.join(self.folder, status, "outcomes", str(index))) as file:
                pickle.dump(outcome, file)
            # A rename that is a copy can be cut short, so only this empty file says that the outcome is whole.
            files.write(os.path.join(self.folder, status, "marks", str(index)), b"")
        except OSError:
            if isinstance(outcome, OSError):  # The disk is too full to record that it is full.
                raise outcome from None
            raise


@functools.lru_cache(maxsize=1)
def _read_job(folder: str) -> list[bytes]:
    """The pickled work, followed by the pickled tasks."""
    return pickle.loads(files.read(os.path.join(folder, _JOB)))


def _marked(folder: str, status: str) -> list[int]:
    """The indexes of the tasks that ended with this status, in no order."""
    return [int(os.path.basename(path)) for path in files.walk(os.path.join(folder, status, "marks"))]


def _undone(folder: str, count: int) -> list[int]:
    """The tasks that have no outcome, and that no earlier task's failure has made needless."""
    needed = range(min(_marked(folder, "failed"), default=count))
    return sorted(set(needed) - set(_marked(folder, "done")))


def _first_error(folder: str) -> Exception | None:
    """The error of the earliest task that failed, if any did."""
    failed = _marked(folder, "failed")
    if not failed:
        return None
    return _outcome(folder, "failed", min(failed))


def _outcome(folder: str, status: str, index: int) -> Any:
    """The result of a task that is done, or the error of one that failed."""
    return pickle.loads(files.read(os.path.join(folder, status, "outcomes", str(index))))


def _report_progress(folder: str, action: str, sizes: Sequence[float], unit: str, finished: threading.Event) -> None:
    """Emits the size of the tasks that are done, now and then, until `finished` is set."""
    total = sum(sizes)
    interval = 5.0  # Each listing of a bucket is a request.
    if files.is_local(folder):
        interval = 0.5
    events.emit(events.Progress(action, 0, total, unit))
    while not finished.wait(interval):
        done = sum(sizes[index] for index in _marked(folder, "done"))
        events.emit(events.Progress(action, done, total, unit))
    events.emit(events.Progress(action, total, total, unit))
