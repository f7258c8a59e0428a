"""What a dry run finds, as data and as lines."""

from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict

from ....components.system.wording import counted, format_bytes, format_list
from ...display.text import aligned, rows_line


class PlannedStep(TypedDict):
    name: str
    cached: bool
    why: str  # Why it is not cached. Empty if nothing is stored yet, or if it follows a step that runs.
    seconds: float | None  # None if there is no estimate.
    bytes: int  # That it adds to the root.


@dataclass
class RunPlan:
    """What `run --dry-run --json` prints, and what `pipeline.run` returns with `dry_run`."""

    name: str
    status: str  # `planned`, or `rejected` if a gate is sure to say no.
    reasons: list[str]
    warnings: list[str]
    root: str
    steps: list[PlannedStep]
    split: dict[str, Any]  # The keys of the config's section that would be used.
    rows: dict[str, int]
    sampled_share: float  # Of the rows. Below 1, `rows` is an estimate.
    model: dict[str, Any]  # The fields of `TrainingPreview`. Empty if no model is trained, or the sample allows none.
    disk_bytes: int
    free_bytes: int | None  # None for a bucket.
    seconds: float  # With the start of the process, and without the steps that have no estimate.

    def lines(self) -> list[str]:
        """The plan as the terminal shows it."""
        rows = rows_line(self.rows, 0)
        if self.sampled_share < 1:
            rows = f"about {rows}, from a sample of {max(self.sampled_share, 0.001):.1%}"
        disk = f"about {format_bytes(self.disk_bytes)} more in {self.root}"
        if self.free_bytes is not None:
            disk += f", which has {format_bytes(self.free_bytes)} free"
        time = _rough_time(self.seconds)
        unknown = [step["name"] for step in self.steps if step["seconds"] is None]
        if unknown:
            time += f", and that of {format_list(unknown)}"
        facts = [("reason", reason) for reason in self.reasons]
        facts += [("split", _describe_split(self.split)), ("rows", rows)]
        if self.model:
            facts += [
                ("model", _describe_model(self.model, self.sampled_share)),
                ("training", _describe_training(self.model)),
            ]
        facts += [("disk", disk), ("time", time)]
        heading = f"Dry run of {self.name}. Nothing was stored."
        return ["", heading, *aligned(map(_step_row, self.steps)), "", *aligned(facts)]

    def __repr__(self) -> str:
        return "\n".join(self.lines()).strip()


def _step_row(step: PlannedStep) -> tuple[str, ...]:
    if step["cached"]:
        return step["name"], "cached"
    if step["seconds"] is None:
        return step["name"], "runs", "", step["why"]
    return step["name"], "runs", _rough_time(step["seconds"]), step["why"]


def _rough_time(seconds: float) -> str:
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s"
    if seconds < 6000:
        return f"about {seconds / 60:.0f} min"
    return f"about {seconds / 3600:.1f} h"


def _describe_split(rule: dict[str, Any]) -> str:
    methods = []
    if "files" in rule:
        methods.append("by file")
    if "column" in rule:
        methods.append(f"by the column {rule['column']!r}")
    if "time" in rule:
        methods.append(f"by time in {rule['time']!r}")
    if "key" in rule:
        methods.append(f"by groups of {format_list(map(repr, rule['key']))}")
    return ", ".join(methods) or "at random"


def _describe_model(model: dict[str, Any], sampled_share: float) -> str:
    parts = [f"{model['type']} ({model['task']})"]
    if model["members"] > 1:
        parts.append(counted(model["members"], "member"))
    if model["hidden"]:
        parts.append(f"hidden layers of {format_list(model['hidden'])}")
    if model["weights"] and sampled_share < 1:  # The other rows may bring more categories.
        parts.append(f"{counted(model['weights'], 'weight')} or more")
    elif model["weights"]:
        parts.append(counted(model["weights"], "weight"))
    if model["max_trees"]:
        parts.append(f"up to {counted(model['max_trees'], 'tree')}")
    return "; ".join(parts)


def _describe_training(model: dict[str, Any]) -> str:
    batches = f"batches of {model['batch_size']:,} on {model['device']}"
    if not model["steps"]:
        return batches
    return f"up to {counted(model['steps'], 'step')} in {counted(model['epochs'], 'epoch')}, with {batches}"
