"""Runs a plain function over tasks on Beam, and hands back the results in the order of the tasks.

Results travel as small files, not through a shuffle. That works on any runner, keeps memory flat, and lets the
caller merge partial sums in an order that no scheduler can change.
"""

import argparse
import os
import pickle
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from . import events, files
from .errors import RowmillError
from .options import cores

Task = TypeVar("Task")
Result = TypeVar("Result")
_WANTED = ".wanted"  # A file that exists for as long as someone waits for the results.
_running: set[int] = set()  # The threads of this process that are in a task.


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
    def count(self) -> int:
        return self._chosen().direct_num_workers or cores()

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
        import apache_beam as beam

        from .for_each import ForEach

        folder = os.path.join(self.scratch, f"results-{uuid.uuid4().hex[:8]}")
        files.write(os.path.join(folder, _WANTED), b"")
        finished = threading.Event()
        watcher = threading.Thread(target=_watch, args=(folder, action, sizes, unit, finished), daemon=True)
        watcher.start()
        try:
            with beam.Pipeline(argv=self.pipeline_arguments(len(tasks))) as pipeline:
                _ = pipeline | action >> ForEach(tasks, _Attempt(pickle.dumps(work), folder))
        except KeyboardInterrupt:
            # Threads outlive the pipeline. They must start no task, and end the one they have, before the clean-up.
            files.remove(os.path.join(folder, _WANTED))
            while _running:
                time.sleep(0.05)
            raise
        finally:
            finished.set()
            watcher.join()
        if failed := _failed(folder):
            raise pickle.loads(files.read(os.path.join(folder, "failed", str(min(failed)))))
        return (pickle.loads(files.read(os.path.join(folder, str(index)))) for index in range(len(tasks)))

    def survey(
        self, action: str, work: Callable[[Task], Result], tasks: Sequence[Task], sizes: Sequence[float]
    ) -> list[Result]:
        """`map` for a light pass over the bytes. Locally it uses threads, which need not wait for Beam to load."""
        if self._chosen().runner:
            return list(self.map(action, work, tasks, sizes))
        results, done, total = [], 0.0, sum(sizes)
        pool = ThreadPoolExecutor(self.count)
        try:
            for result, size in zip(pool.map(work, tasks), sizes, strict=True):
                results.append(result)
                done += size
                events.emit(events.Progress(action, done, total, "bytes"))
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def pipeline_arguments(self, tasks: int) -> list[str]:
        if self._chosen().runner:
            return list(self.beam_args)
        count = max(1, min(self.count, tasks))
        return [
            "--runner=FnApiRunner",  # The default runner tries to download Prism.
            # The work releases the GIL, so threads scale, and they start in a tenth of the time of processes.
            f"--direct_running_mode={'multi_threading' if count > 1 else 'in_memory'}",
            *self.beam_args,
            f"--direct_num_workers={count}",
        ]


@dataclass(frozen=True)
class _Attempt:
    """Runs one task and stores its result or its error. Safe to repeat."""

    work: bytes
    folder: str

    def __call__(self, index: int, task: Any) -> None:
        _running.add(threading.get_ident())
        try:
            if files.exists(os.path.join(self.folder, _WANTED)) and all(
                index <= other for other in _failed(self.folder)
            ):
                self._run(index, task)
        finally:
            _running.discard(threading.get_ident())

    def _run(self, index: int, task: Any) -> None:
        path = os.path.join(self.folder, str(index))
        try:
            outcome = pickle.loads(self.work)(task)
        except (RowmillError, OSError) as error:
            outcome, path = error, os.path.join(self.folder, "failed", str(index))
        except Exception:
            outcome, path = RuntimeError(traceback.format_exc()), os.path.join(self.folder, "failed", str(index))
        try:
            with files.atomic_writer(path) as file:
                pickle.dump(outcome, file)
        except OSError:
            if isinstance(outcome, OSError):  # The disk is too full to record that it is full.
                raise outcome from None
            raise


def _numbered(folder: str) -> list[int]:
    names = (os.path.basename(path) for path in files.walk(folder))
    return [int(name) for name in names if not name.startswith(".")]


def _failed(folder: str) -> list[int]:
    return _numbered(os.path.join(folder, "failed"))


def _watch(folder: str, action: str, sizes: Sequence[float], unit: str, finished: threading.Event) -> None:
    total = sum(sizes)
    events.emit(events.Progress(action, 0, total, unit))
    while not finished.wait(0.5):
        done = sum(sizes[index] for index in _numbered(folder))
        events.emit(events.Progress(action, done, total, unit))
    events.emit(events.Progress(action, total, total, unit))
