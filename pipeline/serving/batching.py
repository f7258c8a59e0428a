"""Joins the requests that wait at the same time into one call of the model, which costs little more than one row's."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from starlette.requests import ClientDisconnect

from ...components.inference.batches import SizedBatch
from ...components.inference.given_rows import InputColumns, RowError
from .limits import Admission
from .row_costs import BATCH_SIZE

_Predict = Callable[[InputColumns], list[Any]]  # It gives a result for each row.


class _Job(NamedTuple):
    key: Hashable
    predict: _Predict
    inputs: SizedBatch
    admission: Admission
    future: "asyncio.Future[list[Any]]"


class Batcher:
    """Calls the model on one thread. No request waits for others: a batch is whatever arrived during the last call."""

    def __init__(self, observe: Callable[[float], None]) -> None:
        """`observe` is told each batch's number of rows."""
        self._observe = observe
        self._jobs = deque[_Job]()
        self._thread = ThreadPoolExecutor(1, "model")
        self._task: asyncio.Task[None] | None = None

    async def results(
        self, key: Hashable, predict: _Predict, batches: Sequence[SizedBatch], admission: Admission
    ) -> AsyncIterator[list[Any]]:
        """Yields `predict`'s results for each batch. Requests with one `key` may be joined, so must predict alike.

        A request has one batch in the queue at a time, so that others get their turns between its batches. Raises
        `ClientDisconnect` once its client has hung up.
        """
        first_row = 0
        for inputs in batches:
            future = asyncio.get_running_loop().create_future()
            self._jobs.append(_Job(key, predict, inputs, admission, future))
            if not self._task or self._task.done():
                self._task = asyncio.create_task(self._run_jobs())
            try:
                yield await future
            except RowError as error:
                raise error.moved_by(first_row) from None
            first_row += inputs.rows

    async def _run_jobs(self) -> None:
        while self._jobs:
            batch = [job for job in self._take_batch() if await _is_awaited(job)]
            if not batch:
                continue
            self._observe(sum(job.inputs.rows for job in batch))
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, _run_batch, batch)
            for job, outcome in zip(batch, outcomes, strict=True):
                _finish(job, outcome)

    def _take_batch(self) -> list[_Job]:
        """Takes the oldest job from the queue, and the others of its key that fit beside it."""
        first = self._jobs.popleft()
        batch = [first]
        size = first.inputs.size
        remaining = deque[_Job]()
        for job in self._jobs:
            if job.key == first.key and size + job.inputs.size <= BATCH_SIZE:
                batch.append(job)
                size += job.inputs.size
            else:
                remaining.append(job)
        self._jobs = remaining
        return batch


async def _is_awaited(job: _Job) -> bool:
    """Whether the job's client is still there. If not, this ends the job."""
    if await job.admission.is_abandoned():
        _finish(job, ClientDisconnect())
    return not job.future.done()


def _finish(job: _Job, outcome: list[Any] | Exception) -> None:
    if job.future.done():  # Its request was cancelled.
        return
    if isinstance(outcome, Exception):
        job.future.set_exception(outcome)
    else:
        job.future.set_result(outcome)


def _run_batch(batch: list[_Job]) -> list[list[Any] | Exception]:
    """For each job, its results or its error. One request's bad value must not fail the others."""
    try:
        inputs = [job.inputs.columns for job in batch]
        joined = {name: np.concatenate([columns[name] for columns in inputs]) for name in inputs[0]}
        results = batch[0].predict(joined)
    except Exception as error:
        if len(batch) == 1:
            return [error]
        return [_run_batch([job])[0] for job in batch]
    ends = itertools.accumulate(job.inputs.rows for job in batch)
    return [results[end - job.inputs.rows : end] for job, end in zip(batch, ends, strict=True)]
