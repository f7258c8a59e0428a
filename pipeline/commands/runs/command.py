"""`rowmill runs`: the runs of a store, with their tags, their differing settings and their versions."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ....components.system import events
from ...store.pushes import PushFields
from ...store.record import RunSummary
from ...store.root import Store
from ...store.runs import list_runs, load_run
from ...store.serving import serving_history_for_display
from ...store.tags import tags_by_run
from .experiments import Ranking, differing_settings, rank_runs


@dataclass
class RunListing:
    """All that `runs` shows."""

    root: str
    runs: list[RunSummary]  # The oldest first, or in the order of `rankings` and then those without the metric.
    pushes: list[PushFields]
    tags: dict[str, list[str]]  # By run id, as is the next.
    settings: dict[str, dict[str, Any]]
    metric: str | None = None  # That of the rankings.
    rankings: list[Ranking] = field(default_factory=list)

    def document(self) -> dict[str, Any]:
        """What `runs --json` prints."""
        runs = [
            run.model_dump() | {"tags": self.tags.get(run.run_id, []), "settings": self.settings[run.run_id]}
            for run in self.runs
        ]
        rankings = [dataclasses.asdict(ranking) for ranking in self.rankings]
        return {"root": self.root, "runs": runs, "pushes": self.pushes, "rankings": rankings}


def list_experiments(store: Store, name: str | None, last: int | None, metric: str | None) -> RunListing:
    """The `last` so many runs of this `name`, by default all. With a `metric` they are ranked by it."""
    all_runs = list_runs(store)
    listed = [run for run in all_runs if name in (None, run.name)]
    if last:
        listed = listed[-last:]
    records = [load_run(run.run_id, store) for run in listed]
    pushes = _pushes_beside(listed, all_runs, store)
    listing = RunListing(store.root, listed, pushes, tags_by_run(store), differing_settings(records))
    if metric and listed:
        listing.metric = metric
        listing.rankings = rank_runs(records, metric, store)
        unranked = {run.run_id: run for run in listed}
        listing.runs = [unranked.pop(run_id) for ranking in listing.rankings for run_id in ranking.scores]
        listing.runs += unranked.values()
    return listing


def _pushes_beside(listed: list[RunSummary], all_runs: list[RunSummary], store: Store) -> list[PushFields]:
    """The pushes of the listed runs' names since the first of them started, and those that are serving."""
    pushes = []
    for name in dict.fromkeys(run.name for run in listed):
        history = serving_history_for_display(name, store, all_runs)
        if history.warning:
            events.warn(history.warning)
        pushes += [push for push in history.fields() if push["serving"] or push["time"] >= listed[0].started]
    return sorted(pushes, key=lambda push: push["time"])
