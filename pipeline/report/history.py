"""What the page says of the runs of its name, up to its own, and of what they have served."""

from dataclasses import dataclass

from ..store import runs
from ..store.pushes import Push, ServingHistory
from ..store.record import RunSummary
from ..store.root import Store
from ..store.serving import serving_history_for_display
from .artifacts import RunArtifacts
from .charts import Axis, Plot
from .wording import metric_title

# Each listed run's record is loaded, so only this many of the latest are listed.
_MAX_LISTED_RUNS = 30
# The chart has a year of daily runs.
_MAX_PLOTTED_RUNS = 365
_TONES_BY_STATUS = {"rejected": "bad", "failed": "bad", "interrupted": "warning"}


@dataclass
class HistoryEntry:
    """A run, or a rollback or promotion of one."""

    time: str
    run_id: str
    outcome: str
    tone: str  # A class of the style sheet.
    remark: str
    is_serving: bool = False
    is_run: bool = False
    rows: int = 0
    span: str = ""  # The newest.
    metric: str = ""  # The name of its main one.
    value: float | None = None


@dataclass(frozen=True)
class HistorySection:
    """What history.html shows."""

    entries: list[HistoryEntry]  # The latest first.
    count: int  # Of the runs up to this one.
    serving: Push | None
    metric: str  # The main one of the latest run that has any.
    plot: Plot | None


def history_section(stored: RunArtifacts) -> HistorySection | None:
    """None for a name's first run, until a person has promoted it or rolled it back."""
    run = stored.run
    store = stored.store
    summaries = runs.runs_named(run.name, store, runs.list_runs(store))
    if not any(summary.run_id == run.run_id for summary in summaries):
        return None
    serving_history = serving_history_for_display(run.name, store, summaries)
    earlier = [summary for summary in summaries if summary.started <= run.started]
    later = summaries[len(earlier) :]
    listed = earlier[-_MAX_LISTED_RUNS:]

    entries = [_run_entry(summary, serving_history, store) for summary in listed]
    for push in serving_history.pushes:
        is_after_next_run = bool(later) and push.time > later[0].started
        if push.kind != "push" and push.time >= listed[0].started and not is_after_next_run:
            outcome = f"{push.kind}, as {push.number}"
            is_serving = push == serving_history.serving
            entries.append(HistoryEntry(push.time, push.run_id, outcome, "warning", push.reason, is_serving))
    if len(entries) < 2:
        return None
    entries.sort(key=lambda entry: entry.time, reverse=True)
    metric = next((summary.metric["name"] for summary in reversed(earlier) if summary.metric), "")
    plot = _metric_by_run(earlier, metric, serving_history.pushes)
    return HistorySection(entries, len(earlier), serving_history.serving, metric, plot)


def _run_entry(summary: RunSummary, serving_history: ServingHistory, store: Store) -> HistoryEntry:
    run = runs.load_run(summary.run_id, store)
    entry = HistoryEntry(
        time=run.started,
        run_id=run.run_id,
        outcome=run.status,
        tone=_TONES_BY_STATUS.get(run.status, "neutral"),
        remark=next(iter(run.reasons), run.error),
        is_run=True,
        rows=sum(run.rows.values()),
        metric=summary.metric.get("name", ""),
        value=summary.metric.get("value"),
    )
    if run.spans:
        entry.span = run.spans[-1]["name"]
    pushes = [push for push in serving_history.pushes if push.kind == "push" and push.run_id == run.run_id]
    if pushes:
        entry.outcome = f"pushed as {pushes[0].number}"
        entry.tone = "good"
        entry.is_serving = pushes[0] == serving_history.serving
    elif "pushed" in run.paths:
        entry.outcome = "pushed before"
    return entry


def _metric_by_run(summaries: list[RunSummary], metric: str, pushes: list[Push]) -> Plot | None:
    scored = [(number, run) for number, run in enumerate(summaries, 1) if run.metric.get("name") == metric]
    if len(scored) < 3:
        return None
    pushed_ids = {push.run_id for push in pushes}
    pushed = []
    not_pushed = []
    for number, run in scored[-_MAX_PLOTTED_RUNS:]:
        point = (number, run.metric["value"])
        if run.run_id in pushed_ids or "pushed" in run.paths:
            pushed.append(point)
        else:
            not_pushed.append(point)
    numbers, values = zip(*pushed, *not_pushed, strict=True)
    title = metric_title(metric)
    plot = Plot(f"{title} by run", Axis.over("Run", numbers, whole=True), Axis.over(title, values))
    plot.caption = "Each model is scored on its own run’s held-out rows."
    plot.line("first", pushed, "pushed")
    plot.dots("large second", not_pushed, "not pushed")
    return plot
