"""One pass over a training shard, gathering all that fitting needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...records.logarithm import signed_log
from ...records.reading import read_rows, sampled
from ...records.rows import Rows, Slots, concatenate_rows
from ...records.summaries import BoundedCounter, Moments


@dataclass
class TrainingSummary:
    rows: int
    floats: Moments
    ints: Moments
    logs: dict[str, Moments]
    tallies: dict[str, BoundedCounter]
    sample: list[Rows]

    def merge(self, other: "TrainingSummary") -> None:
        self.rows += other.rows
        self.floats, self.ints = self.floats.merged(other.floats), self.ints.merged(other.ints)
        self.logs = {name: moments.merged(other.logs[name]) for name, moments in self.logs.items()}
        for name, tally in self.tallies.items():
            tally.merge(other.tallies[name])
        self.sample += other.sample

    def moments(self, slots: Slots, name: str) -> Moments:
        return (self.floats if slots.by_name[name].kind == "float" else self.ints).at(slots[name])


@dataclass(frozen=True)
class AnalyzeShard:
    slots: Slots
    labels: list[str]
    logged: list[str]
    tallied: dict[str, int]  # With the capacity of each.
    sample_share: float

    def __call__(self, task: tuple[str, int]) -> TrainingSummary:
        path, index = task
        totals, choose, seen = self.slots.totals, sampled(index, self.sample_share), 0
        summary = TrainingSummary(
            0,
            Moments.of(np.empty((totals["float"], 0))),
            Moments.of(np.empty((totals["int64"], 0))),
            {name: Moments.of(np.empty((self.slots.by_name[name].size, 0))) for name in self.logged},
            {name: BoundedCounter(capacity) for name, capacity in self.tallied.items()},
            [],
        )
        for rows in read_rows(path, self.slots):
            if not (labelled := has_labels(rows, self.slots, self.labels)).all():
                rows = rows.take(np.flatnonzero(labelled))
            summary.rows += len(rows)
            summary.floats = summary.floats.merged(Moments.of(rows.floats))
            summary.ints = summary.ints.merged(Moments.of(np.where(rows.has_int, rows.ints, np.nan)))
            for name in self.logged:
                summary.logs[name] = summary.logs[name].merged(Moments.of(signed_log(rows.numbers(self.slots, name))))
            for name, tally in summary.tallies.items():
                if tally.is_exact or name not in self.labels:  # A label with too many values to count has no classes.
                    tally.add(self._present(rows, name))
            summary.sample.append(rows.take(np.flatnonzero(choose(np.arange(seen, seen + len(rows))))))
            seen += len(rows)
        for tally in summary.tallies.values():
            tally.compact()
        summary.sample = [concatenate_rows(summary.sample, self.slots)]
        return summary

    def _present(self, rows: Rows, name: str) -> pa.Array:
        slot, kind = self.slots[name].start, self.slots.by_name[name].kind
        if kind == "bytes":
            return rows.text(slot)  # A missing cell decodes as empty, which `Tally.counts` leaves out.
        if kind == "int64":
            return pa.array(rows.ints[slot][rows.has_int[slot]])
        return pa.array(rows.floats[slot][np.isfinite(rows.floats[slot])] + 0.0)  # The sum turns -0.0 into 0.0.


def has_labels(rows: Rows, slots: Slots, labels: Sequence[str]) -> np.ndarray:
    def usable(name: str) -> np.ndarray:
        is_float = slots.by_name[name].kind == "float"
        return np.isfinite(rows.floats[slots[name]]) if is_float else rows.present(slots, name)

    return np.concatenate([usable(name) for name in labels]).all(axis=0)
