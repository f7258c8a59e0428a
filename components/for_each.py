"""The Beam transform under every parallel step. An element is a byte range or a shard, never a row."""

from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam


class ForEach(beam.PTransform):
    """Spreads `tasks` over the workers and calls `attempt(index, task)` on each."""

    def __init__(self, tasks: Sequence[Any], attempt: Callable[[int, Any], None]) -> None:
        super().__init__()
        self._tasks, self._attempt = tasks, attempt

    def expand(self, pipeline: Any) -> Any:
        return (
            pipeline
            | "ListTasks" >> beam.Create(list(enumerate(self._tasks)), reshuffle=False).with_output_types(Any)
            | "Spread" >> beam.Map(_keyed)
            | "Gather" >> beam.GroupByKey()
            | "Work" >> beam.ParDo(_Work(self._attempt))
        )


def _keyed(numbered: Any) -> tuple[int, Any]:
    return numbered[0], numbered[1]


class _Work(beam.DoFn):
    def __init__(self, attempt: Callable[[int, Any], None]) -> None:
        super().__init__()
        self._attempt = attempt

    def process(self, element):  # type: ignore[no-untyped-def]  # Beam would enforce the annotations.
        index, (task,) = element
        self._attempt(index, task)
