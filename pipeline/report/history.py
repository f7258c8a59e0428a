"""What the page says of the runs of its name, up to its own, and of what they have served."""

from dataclasses import dataclass
from typing import Any

from ..store import runs
from ..store.record import RunSummary
from ..store.root import Store
from ..store.serving import Push, ServingHistory
from .artifacts import Artifacts
from .charts import Axis, Plot
from .wording import metric

_MOST_LISTED, _MOST_DRAWN = 30, 365
_TONES = {"rejected": "bad", "failed": "bad", "interrupted": "doubtful"}


@dataclass(frozen=True)
class Entry:
    """A run, or a rollback or promotion of one."""

    time: str
    run_id: str
    outcome: str
    tone: str
    is_serving: bool
    remark: str
    is_run: bool = False
    rows: int = 0
    span: str = ""  # The newest.
    metric: str = ""  # Its name.
    value: float | None = None


def history(stored: Artifacts) -> dict[str, Any] | None:
    """None for a name's first run, until a person has decided on it."""
    run = stored.run
    store = stored.store or Store(run.root)
    known = runs.runs_named(run.name, store, runs.list_runs(store))
    if not any(one.run_id == run.run_id for one in known):
        return None
    earlier = [one for one in known if one.started <= run.started]
    served = runs.serving_history_for_display(run.name, store, known)
    listed, later = earlier[-_MOST_LISTED:], known[len(earlier) :]
    entries = [_of_run(one, served, store) for one in listed]
    for push in served.pushes:
        if push.kind != "push" and listed[0].started <= push.time and not (later and later[0].started < push.time):
            outcome = f"{push.kind}, as {push.number}"
            entries.append(Entry(push.time, push.run_id, outcome, "doubtful", push == served.serving, push.reason))
    if len(entries) < 2:
        return None
    main = next((one.metric["name"] for one in reversed(earlier) if one.metric), "")
    return {
        "entries": sorted(entries, key=lambda entry: entry.time, reverse=True),
        "count": len(earlier),
        "serving": served.serving,
        "metric": main,
        "plot": _plot(earlier, main, served.pushes),
    }


def _of_run(summary: RunSummary, served: ServingHistory, store: Store) -> Entry:
    run = runs.load_run(summary.run_id, store)
    push = next((one for one in served.pushes if one.kind == "push" and one.run_id == run.run_id), None)
    outcome = f"pushed as {push.number}" if push else "pushed before" if "pushed" in run.paths else run.status
    return Entry(
        time=run.started,
        run_id=run.run_id,
        outcome=outcome,
        tone="good" if push else _TONES.get(run.status, "neutral"),
        is_serving=push is not None and push == served.serving,
        remark=next(iter(run.reasons), run.error),
        is_run=True,
        rows=sum(run.rows.values()),
        span=run.spans[-1]["name"] if run.spans else "",
        metric=summary.metric.get("name", ""),
        value=summary.metric.get("value"),
    )


def _plot(known: list[RunSummary], main: str, pushes: list[Push]) -> Plot | None:
    scored = [(at, run) for at, run in enumerate(known, 1) if run.metric.get("name") == main][-_MOST_DRAWN:]
    if len(scored) < 3:
        return None
    points = {run.run_id: (at, run.metric["value"]) for at, run in scored}
    across = Axis.over("Run", (at for at, _ in points.values()), whole=True)
    plot = Plot(f"{metric(main)} by run", across, Axis.over(metric(main), (value for _, value in points.values())))
    plot.caption = "Each model is scored on its own run’s held-out rows."
    pushed = {push.run_id for push in pushes} | {run.run_id for _, run in scored if "pushed" in run.paths}
    plot.line("first", [point for run_id, point in points.items() if run_id in pushed], "pushed")
    plot.dots("large second", [point for run_id, point in points.items() if run_id not in pushed], "not pushed")
    return plot
