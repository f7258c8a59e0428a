"""Joins the requests that wait at the same time into one call of the model, which costs little more than one row's."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ...components.inference.given_rows import InputColumns, count_rows
from .limits import MAX_WAITING_ROWS, overloaded_error

_Predict = Callable[[InputColumns], list[Any]]  # It gives a result for each row.
# Requests are joined up to this many rows, so that a small one does not wait long for the others in its batch.
_BATCH_ROWS = 1024


class _Job(NamedTuple):
    key: Hashable
    predict: _Predict
    columns: InputColumns
    rows: int
    cost: int  # What it adds to the waiting rows.
    future: "asyncio.Future[list[Any]]"


class Batcher:
    """Calls the model on one thread. No request waits for others: a batch is whatever arrived during the last call."""

    def __init__(self, observe: Callable[[float], None]) -> None:
        """`observe` is told each batch's number of rows."""
        self._observe = observe
        self._jobs = deque[_Job]()
        self._waiting_rows = 0
        self._thread = ThreadPoolExecutor(1, "model")
        self._task: asyncio.Task[None] | None = None

    async def submit(self, key: Hashable, predict: _Predict, columns: InputColumns, row_cost: int = 1) -> list[Any]:
        """Returns `predict`'s result for each row. Requests with one `key` may be joined, so must predict alike.

        Each row counts as `row_cost` rows against the limit, as explaining one costs as much as predicting many.
        """
        rows = count_rows(columns)
        if not rows:
            return []
        cost = rows * row_cost
        if self._waiting_rows and self._waiting_rows + cost > MAX_WAITING_ROWS:
            raise overloaded_error()
        self._waiting_rows += cost
        future = asyncio.get_running_loop().create_future()
        self._jobs.append(_Job(key, predict, columns, rows, cost, future))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._run_jobs())
        return await future

    async def _run_jobs(self) -> None:
        while self._jobs:
            batch = self._take_batch()
            self._observe(sum(job.rows for job in batch))
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, _run_batch, batch)
            for job, outcome in zip(batch, outcomes, strict=True):
                self._waiting_rows -= job.cost
                if job.future.done():  # Its request was cancelled.
                    continue
                if isinstance(outcome, Exception):
                    job.future.set_exception(outcome)
                else:
                    job.future.set_result(outcome)

    def _take_batch(self) -> list[_Job]:
        """Takes the oldest job from the queue, and the others of its key that fit beside it."""
        first = self._jobs.popleft()
        batch = [first]
        rows = first.rows
        remaining = deque[_Job]()
        for job in self._jobs:
            if job.key == first.key and rows + job.rows <= _BATCH_ROWS:
                batch.append(job)
                rows += job.rows
            else:
                remaining.append(job)
        self._jobs = remaining
        return batch


def _run_batch(batch: list[_Job]) -> list[list[Any] | Exception]:
    """For each job, its results or its error. One request's bad value must not fail the others."""
    try:
        joined = {name: np.concatenate([job.columns[name] for job in batch]) for name in batch[0].columns}
        results = batch[0].predict(joined)
    except Exception as error:
        if len(batch) == 1:
            return [error]
        return [_run_batch([job])[0] for job in batch]
    ends = itertools.accumulate(job.rows for job in batch)
    return [results[end - job.rows : end] for job, end in zip(batch, ends, strict=True)]
