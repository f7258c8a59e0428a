"""Runs a plain function over tasks on Beam, and hands back the results in the order of the tasks.

Tasks and results travel as small files, not through a shuffle. That works on any runner, keeps memory flat, and lets
the caller merge partial sums in an order that no scheduler can change.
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
_TRIES = 3
_running: dict[int, str] = {}  # The threads of this process that are in a task, with its folder.


@dataclass(frozen=True)
class Workers:
    scratch: str
    beam_args: Sequence[str] = ()

    def _chosen(self) -> argparse.Namespace:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--direct_num_workers", type=int, default=0)
        parser.add_argument("--runner")
        return parser.parse_known_args(list(self.beam_args))[0]

    @property
    def runner(self) -> str | None:
        """The one that the arguments name. With none, tasks run on this machine."""
        return self._chosen().runner

    @property
    def count(self) -> int:
        return self._chosen().direct_num_workers or available_cores()

    def map(
        self,
        action: str,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[float],
        unit: str = "bytes",
    ) -> Iterator[Result]:
        """Runs every task, then returns their results one at a time. `sizes` weigh the tasks in the progress bar.

        If tasks fail, the error of the earliest is raised, whichever failed first.
        """
        folder = os.path.join(self.scratch, f"results-{uuid.uuid4().hex[:8]}")
        files.write(os.path.join(folder, _JOB), pickle.dumps([pickle.dumps(part) for part in (work, *tasks)]))
        finished = threading.Event()
        watcher = threading.Thread(target=_watch, args=(folder, action, sizes, unit, finished), daemon=True)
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
        if failed := _marked(folder, "failed"):
            raise _outcome(folder, "failed", min(failed))
        if _undone(folder, len(tasks)):
            raise MachineError(
                f"{action}: Beam's workers cannot see {self.scratch}. Keep the data and the output in a bucket, or on "
                "a disk that every worker mounts at the same path."
            )
        return files.parallel_map(functools.partial(_outcome, folder, "done"), range(len(tasks)), folder)

    def _run(self, action: str, folder: str, count: int) -> None:
        import apache_beam as beam

        from .cluster import run_tasks
        from .for_each import ForEach

        if self.runner:
            for tries_left in reversed(range(_TRIES)):
                run_tasks(action, _Attempt(folder), lambda: _undone(folder, count), self.beam_args)
                # A fault in the data would come again. A lost connection or a stale mount may not.
                error = _outcome(folder, "failed", min(failed)) if (failed := _marked(folder, "failed")) else None
                if not (error and tries_left) or isinstance(error, RowmillError):
                    break
                events.warn(f"{action}: a task failed with {type(error).__name__}, so it ran again.")
                files.remove(os.path.join(folder, "failed"))
        elif count:
            with beam.Pipeline(argv=self.pipeline_arguments(count)) as pipeline:
                _ = pipeline | action >> ForEach(range(count), _Attempt(folder))

    def survey(
        self,
        action: str,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[float],
        unit: str = "bytes",
    ) -> list[Result]:
        """`stream` for a light pass over the bytes."""
        return list(self.stream(action, work, tasks, sizes, unit))

    def stream(
        self,
        action: str,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[float],
        unit: str = "bytes",
    ) -> Iterator[Result]:
        """`map` on a cluster. Here it uses threads, which need not wait for Beam to load, and stay just ahead."""
        if self.runner and tasks:
            yield from self.map(action, work, tasks, sizes, unit)
            return
        pool, total = ThreadPoolExecutor(self.count), sum(sizes)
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
        """For a Beam pipeline that runs on this machine, whichever runner `map` uses."""
        count = max(1, min(self.count, tasks))
        local = [
            "--runner=FnApiRunner",  # The default runner tries to download Prism.
            # The work releases the GIL, so threads scale, and they start in a tenth of the time of processes.
            f"--direct_running_mode={'multi_threading' if count > 1 else 'in_memory'}",
        ]
        ordered = [*self.beam_args, *local] if self.runner else [*local, *self.beam_args]  # The last wins.
        return [*ordered, f"--direct_num_workers={count}"]


@dataclass(frozen=True)
class _Attempt:
    """Runs one task and stores its result or its error. Safe to repeat, and to kill at any point."""

    folder: str

    def __call__(self, index: int) -> None:
        _running[threading.get_ident()] = self.folder
        try:
            if self._is_wanted() and all(index <= other for other in _marked(self.folder, "failed")):
                with drafts_in(os.path.join(self.folder, "drafts"), self._is_wanted):
                    self._run(index)
        except UnwantedFileError:
            pass
        finally:
            del _running[threading.get_ident()]

    def _is_wanted(self) -> bool:
        return files.exists(os.path.join(self.folder, _JOB))

    def _run(self, index: int) -> None:
        try:
            job = _job(self.folder)
            outcome, mark = pickle.loads(job[0])(pickle.loads(job[1 + index])), "done"
        except (UnwantedFileError, ModuleNotFoundError):
            raise
        except (RowmillError, OSError) as error:
            outcome, mark = error, "failed"
        except Exception:
            outcome, mark = RuntimeError(traceback.format_exc()), "failed"
        try:
            with atomic_writer(os.path.join(self.folder, mark, "outcomes", str(index))) as file:
                pickle.dump(outcome, file)
            # A rename that is a copy can be cut short, so only this empty file says that the outcome is whole.
            files.write(os.path.join(self.folder, mark, "marks", str(index)), b"")
        except OSError:
            if isinstance(outcome, OSError):  # The disk is too full to record that it is full.
                raise outcome from None
            raise


@functools.lru_cache(maxsize=1)
def _job(folder: str) -> list[bytes]:
    return pickle.loads(files.read(os.path.join(folder, _JOB)))


def _marked(folder: str, mark: str) -> list[int]:
    return [int(os.path.basename(path)) for path in files.walk(os.path.join(folder, mark, "marks"))]


def _undone(folder: str, count: int) -> list[int]:
    """The tasks that have no outcome, and that no earlier task's failure has made needless."""
    return sorted(set(range(min(_marked(folder, "failed"), default=count))) - set(_marked(folder, "done")))


def _outcome(folder: str, mark: str, index: int) -> Any:
    return pickle.loads(files.read(os.path.join(folder, mark, "outcomes", str(index))))


def _watch(folder: str, action: str, sizes: Sequence[float], unit: str, finished: threading.Event) -> None:
    total = sum(sizes)
    events.emit(events.Progress(action, 0, total, unit))
    while not finished.wait(0.5 if files.is_local(folder) else 5):
        done = sum(sizes[index] for index in _marked(folder, "done"))
        events.emit(events.Progress(action, done, total, unit))
    events.emit(events.Progress(action, total, total, unit))
