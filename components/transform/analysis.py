"""One pass over a training shard, gathering all that fitting needs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..records.examples import read_rows, sampled
from ..records.rows import Rows, Slots
from .summaries import Moments, Tally


@dataclass
class Summary:
    rows: int
    floats: Moments
    ints: Moments
    logs: dict[str, Moments]
    tallies: dict[str, Tally]
    samples: dict[str, list[np.ndarray]]

    def merge(self, other: "Summary") -> None:
        self.rows += other.rows
        self.floats, self.ints = self.floats.merged(other.floats), self.ints.merged(other.ints)
        self.logs = {name: moments.merged(other.logs[name]) for name, moments in self.logs.items()}
        for name, tally in self.tallies.items():
            tally.merge(other.tallies[name])
        for name, sample in self.samples.items():
            sample += other.samples[name]

    def moments(self, slots: Slots, name: str) -> Moments:
        return (self.floats if slots.by_name[name].kind == "float" else self.ints).at(slots[name])


@dataclass(frozen=True)
class AnalyzeShard:
    slots: Slots
    label: str
    logged: list[str]
    tallied: dict[str, int]  # With the capacity of each.
    bucketed: list[str]
    sample_share: float

    def __call__(self, task: tuple[str, int]) -> Summary:
        path, index = task
        totals, choose, seen = self.slots.totals, sampled(index, self.sample_share), 0
        summary = Summary(
            0,
            Moments.of(np.empty((totals["float"], 0))),
            Moments.of(np.empty((totals["int64"], 0))),
            {name: Moments.of(np.empty((self.slots.by_name[name].size, 0))) for name in self.logged},
            {name: Tally(capacity) for name, capacity in self.tallied.items()},
            {name: [] for name in self.bucketed},
        )
        for rows in read_rows(path, self.slots):
            if not (labelled := has_label(rows, self.slots, self.label)).all():
                rows = rows.take(np.flatnonzero(labelled))
            summary.rows += len(rows)
            summary.floats = summary.floats.merged(Moments.of(rows.floats))
            summary.ints = summary.ints.merged(Moments.of(np.where(rows.has_int, rows.ints, np.nan)))
            for name in self.logged:
                values = rows.numbers(self.slots, name)
                summary.logs[name] = summary.logs[name].merged(Moments.of(np.sign(values) * np.log1p(np.abs(values))))
            for name, tally in summary.tallies.items():
                if tally.is_exact or name != self.label:  # A label with too many values to count has no classes.
                    tally.add(self._present(rows, name))
            for name in self.bucketed:
                values = rows.numbers(self.slots, name)[0, choose(np.arange(seen, seen + len(rows)))]
                summary.samples[name].append(values[np.isfinite(values)])
            seen += len(rows)
        for tally in summary.tallies.values():
            tally.compact()
        return summary

    def _present(self, rows: Rows, name: str) -> pa.Array:
        slot, kind = self.slots[name].start, self.slots.by_name[name].kind
        if kind == "bytes":
            return rows.text(slot)  # A missing cell decodes as empty, which `Tally.counts` leaves out.
        if kind == "int64":
            return pa.array(rows.ints[slot][rows.has_int[slot]])
        return pa.array(rows.floats[slot][np.isfinite(rows.floats[slot])] + 0.0)  # The sum turns -0.0 into 0.0.


def has_label(rows: Rows, slots: Slots, label: str) -> np.ndarray:
    if slots.by_name[label].kind == "float":
        return np.isfinite(rows.floats[slots[label]]).all(axis=0)
    return rows.present(slots, label).all(axis=0)
