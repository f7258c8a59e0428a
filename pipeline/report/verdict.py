"""The top of the page: how the run ended, and its main figures."""

from dataclasses import dataclass
from typing import Any

from ...components.system.wording import counted
from ..config.steps import STEPS
from ..store.record import Run, took
from ..store.serving import NOT_SERVING


@dataclass(frozen=True)
class Verdict:
    tone: str  # `good`, `bad`, `doubtful` or `neutral`.
    headline: str
    details: list[str]


def verdict(run: Run) -> Verdict:
    last = run.steps[-1]["name"] if run.steps else ""
    where = f" in {run.unfinished_step}" if run.unfinished_step else ""
    if run.status == "failed":
        return Verdict("bad", f"The run failed{where}", [run.error])
    if run.status == "interrupted":
        advice = "Finished steps are kept, and the same command goes on from them."
        return Verdict("doubtful", f"The run was interrupted{where}", [advice])
    if run.status == "running":
        return Verdict("neutral", f"The run is still going{where}", ["This page shows the steps that have finished."])
    if "identical" in run.reproduction:
        if run.reproduction["identical"]:
            return Verdict("good", f"Reproduced run {run.reproduction['of']} bit for bit", run.reasons)
        advice = f"`rowmill diff {run.reproduction['of']} {run.run_id}` shows what differs."
        return Verdict("bad", f"Did not reproduce run {run.reproduction['of']}", [*run.reasons, advice])
    if run.status == "rejected":
        headline = "The model was not blessed" if run.evaluation else "The data was refused, and no model was trained"
        return Verdict("bad", headline if last in STEPS else f"{last} stopped the run", run.reasons)
    reasons = run.evaluation.get("reasons", [])
    if any(text.startswith(NOT_SERVING) for text in run.warnings):
        return Verdict("doubtful", "The model was blessed, and another is serving", reasons)
    tone, doubted = ("doubtful", ", with doubts") if run.evaluation.get("doubts") else ("good", "")
    if any(step["name"] == "Pusher" for step in run.steps):
        return Verdict(tone, "The model was blessed" + " and pushed" * ("pushed" in run.paths) + doubted, reasons)
    if run.evaluation:
        return Verdict(tone, f"The model was blessed{doubted}", [*reasons, f"The run stopped after {last}, as asked."])
    return Verdict("neutral", f"The run stopped after {last}, as asked", [])


def headline_metrics(run: Run) -> list[dict[str, Any]]:
    split = run.judged_split
    metrics, baseline = run.metrics.get(split, {}), run.baseline.get(split, {})
    bounds, beside = run.intervals.get(split, {}), run.evaluation.get("beside_baseline", {}).get(split, {})
    return [
        {
            "split": split,
            "name": name,
            "value": metrics[name],
            "baseline": baseline.get(name),
            "beside": beside.get(name),
            "interval": bounds.get(name),
        }
        for name in run.headline_metrics(split)
    ]


def time_taken(run: Run) -> tuple[str, str] | None:
    """The figure, and the line below it."""
    cached = sum(step["cached"] for step in run.steps)
    return (took(run), f"{counted(len(run.steps), 'step')}, {cached or 'none'} cached") if run.finished else None
