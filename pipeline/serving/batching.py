"""Joins the requests that wait at the same time into one call of the model, which costs little more than one row's."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ...components.inference.given_rows import InputColumns
from .limits import MOST_WAITING_ROWS, OVERLOADED, RequestError

Work = Callable[[InputColumns], list[Any]]  # It gives an answer for each row.
_BATCH_ROWS = 1024


class _Job(NamedTuple):
    key: Hashable
    work: Work
    columns: InputColumns
    rows: int
    cost: int
    answer: "asyncio.Future[list[Any]]"


class Batcher:
    """No request waits for others to come: a batch is whatever arrived during the call before."""

    def __init__(self, observe: Callable[[float], None]) -> None:
        self._jobs, self._waiting, self._observe = deque[_Job](), 0, observe
        self._thread, self._task = ThreadPoolExecutor(1, "model"), None

    async def answer(self, key: Hashable, work: Work, columns: InputColumns, row_cost: int = 1) -> list[Any]:
        """Jobs with one `key` must have the same `work`. A row that is explained costs as much as many."""
        if not (rows := len(next(iter(columns.values())))):
            return []
        if self._waiting and self._waiting + rows * row_cost > MOST_WAITING_ROWS:
            raise RequestError(*OVERLOADED)
        self._waiting += rows * row_cost
        self._jobs.append(
            job := _Job(key, work, columns, rows, rows * row_cost, asyncio.get_running_loop().create_future())
        )
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._drain())  # type: ignore[assignment]
        return await job.answer

    async def _drain(self) -> None:
        while self._jobs:
            batch, others = [self._jobs.popleft()], deque[_Job]()
            rows = batch[0].rows
            for job in self._jobs:
                fits = job.key == batch[0].key and rows + job.rows <= _BATCH_ROWS
                (batch if fits else others).append(job)
                rows += job.rows * fits
            self._jobs = others
            self._observe(rows)
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, _outcomes, batch)
            for job, outcome in zip(batch, outcomes, strict=True):
                self._waiting -= job.cost
                if not job.answer.done():
                    job.answer.set_exception(outcome) if isinstance(outcome, Exception) else job.answer.set_result(
                        outcome
                    )


def _outcomes(batch: list[_Job]) -> list[list[Any] | Exception]:
    """One request's bad value must not fail the others."""
    try:
        joined = {name: np.concatenate([job.columns[name] for job in batch]) for name in batch[0].columns}
        answers, ends = batch[0].work(joined), itertools.accumulate(job.rows for job in batch)
    except Exception as error:
        return [error] if len(batch) == 1 else [outcome for job in batch for outcome in _outcomes([job])]
    return [answers[end - job.rows : end] for job, end in zip(batch, ends, strict=True)]
