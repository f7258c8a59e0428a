"""The banner at the top of the page, which says how the run ended."""

from dataclasses import dataclass

from ...components.metrics.gates import WORSE_THAN_SERVING
from ..config.steps import STEPS
from ..store.pushes import NOT_SERVING
from ..store.record import Run


@dataclass(frozen=True)
class Banner:
    """The box that says how the run ended."""

    tone: str  # `good`, `bad`, `warning` or `neutral`.
    headline: str
    details: list[str]


def banner(run: Run) -> Banner:
    """The banner for a run in any state."""
    last_step = run.steps[-1]["name"] if run.steps else ""
    where = ""
    if run.unfinished_step:
        where = f" in {run.unfinished_step}"
    if run.signal:
        return Banner("bad", f"The run died{where}", [run.error])
    if run.status == "failed":
        return Banner("bad", f"The run failed{where}", [run.error])
    if run.status == "interrupted":
        advice = "Finished steps are kept, and the same command goes on from them."
        return Banner("warning", f"The run was interrupted{where}", [advice])
    if run.status == "running":
        return Banner("neutral", f"The run is still going{where}", ["This page shows the steps that have finished."])
    if "identical" in run.reproduction:
        return _of_reproduction(run)
    if run.status == "rejected":
        return Banner("bad", _refusal_headline(run, last_step), run.reasons)
    if not run.evaluation:
        return Banner("neutral", f"The run stopped after {last_step}, as asked", [])
    return _of_blessed_model(run, last_step)


def _of_blessed_model(run: Run, last_step: str) -> Banner:
    reasons = run.evaluation.get("reasons", [])
    is_pushed = "pushed" in run.paths
    outcome = "pushed" if is_pushed else "blessed"
    if _is_worse(run):
        return Banner("bad", f"The model is worse than the serving one, and was {outcome} all the same", reasons)
    if run.evaluation.get("waived"):
        return Banner("bad", f"The model failed a check, and was {outcome} all the same", reasons)
    if any(text.startswith(NOT_SERVING) for text in run.warnings):
        return Banner("warning", "The model was blessed, and another is serving", reasons)
    if not any(step["name"] == "Pusher" for step in run.steps):
        reasons = [*reasons, f"The run stopped after {last_step}, as asked."]
    headline = "The model was blessed"
    if run.pushed_before:
        headline += ", and was serving already"
    elif is_pushed:
        headline += " and pushed"
    if run.evaluation.get("doubts"):
        return Banner("warning", f"{headline}, with warnings", reasons)
    return Banner("good", headline, reasons)


def _of_reproduction(run: Run) -> Banner:
    original = run.reproduction["of"]
    if not run.reproduction["identical"]:
        advice = f"`rowmill diff {original} {run.run_id}` shows what differs."
        return Banner("bad", f"Did not reproduce run {original}", [*run.reasons, advice])
    headline = f"Reproduced run {original} bit for bit"
    if _is_worse(run):
        return Banner("bad", f"{headline}. Its model is worse than the serving one", run.evaluation["reasons"])
    return Banner("good", headline, run.reasons)


def _refusal_headline(run: Run, last_step: str) -> str:
    if last_step not in STEPS:
        return f"{last_step} stopped the run"
    if not run.evaluation:
        return "The data was refused, and no model was trained"
    if _is_worse(run):
        return "The model is worse than the serving one, and was not blessed"
    return "The model was not blessed"


def _is_worse(run: Run) -> bool:
    return any(text.startswith(WORSE_THAN_SERVING) for text in run.evaluation.get("reasons", []))
