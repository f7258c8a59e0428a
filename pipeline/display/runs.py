"""A run as lines."""

import datetime
import json
from collections.abc import Sequence

from ...components.storage import files
from ...components.system.wording import counted, format_bytes, format_duration, format_list, format_number
from ..config.dotted_keys import flatten_keys, format_value
from ..store.pushes import PushFields
from ..store.record import Run, run_duration
from .text import aligned, rows_line

Facts = list[tuple[str, str]]  # Each has a heading and a text.
_SUMMARY_PATHS = ("rejects", "log", "report", "model", "pushed", "weights")


def local_time(time: str) -> str:
    """A recorded time in this machine's zone, to the minute."""
    return f"{datetime.datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def version_text(push: PushFields) -> str:
    """A version's number, and whether it is serving."""
    if push["serving"]:
        return f"{push['version']}, serving"
    return str(push["version"])


def show_lines(run: Run, pushes: Sequence[PushFields] = (), tags: Sequence[str] = ()) -> list[str]:
    """What `rowmill show` prints. `pushes` are the versions that hold the run's model."""
    files_read = [(file["path"], format_bytes(file["bytes"]), f"sha256 {file['sha256']}") for file in run.inputs]
    files_read += [(file["reference"], key, f"sha256 {file['sha256']}") for key, file in run.attached.items()]
    sections: dict[str, Sequence[Sequence[object]]] = {
        f"Run {run.run_id} {run.status}": _overview_facts(run, tags),
        "Served as": [
            (f"version {version_text(push)}", push["kind"], local_time(push["time"]), push["reason"]) for push in pushes
        ],
        "Steps": _step_rows(run),
        "Spans": [
            (span["name"], counted(span["rows"], "row"), "" if span["cached"] else "converted") for span in run.spans
        ],
        "Read": files_read,
        "Config, where it is not the default": [
            (key, format_value(value)) for key, value in flatten_keys(run.config).items()
        ],
        "Versions": [(key, format_value(value)) for key, value in run.environment.items()],
        "Paths": [(key, _path_text(path, run)) for key, path in run.paths.items()],
    }
    lines = []
    for heading, rows in sections.items():
        if rows:
            lines += ["", heading, *aligned(rows)]
    return lines[1:]


def _overview_facts(run: Run, tags: Sequence[str]) -> Facts:
    facts = [
        ("name", run.name),
        ("tags", ", ".join(tags)),
        ("started", local_time(run.started)),
        ("took", run_duration(run)),
        ("error", run.error),
    ]
    if run.reproduction:
        verdict = {True: ": identical", False: ": not identical", None: ""}[run.reproduction.get("identical")]
        facts.append(("reproduces", run.reproduction["of"] + verdict))
    facts += _result_facts(run)
    facts += [("warning", text) for text in run.warnings]
    facts += [("seed", str(run.seed)), ("advice", run.advice)]
    if run.git:
        commit = run.git["commit"]
        if run.git["dirty"]:
            commit += ", with uncommitted changes"
        facts.append(("git", commit))
    return [(heading, text) for heading, text in facts if text]


def _step_rows(run: Run) -> list[tuple[str, str, str]]:
    rows = []
    for step in run.steps:
        outcome = "ran"
        if step["cached"]:
            outcome = "cached"
        elif step["why"]:
            outcome = f"ran: {step['why']}"
        rows.append((step["name"], format_duration(step["seconds"]), outcome))
    if run.unfinished_step:
        rows.append((run.unfinished_step, "", run.status))
    return rows


def _path_text(path: str, run: Run) -> str:
    """Marks a path that is gone, unless the root is a bucket or a volume that is not mounted here."""
    can_tell = files.is_local(path) and files.is_local(run.root) and files.exists(run.root)
    if not can_tell or files.exists(path):
        return path
    if run.freed:
        return f"{path} (freed)"
    return f"{path} (gone)"


def _spans_line(run: Run) -> str:
    """The window's extent, and which of its spans this run converted."""
    names = [span["name"] for span in run.spans]
    converted = [span["name"] for span in run.spans if not span["cached"]]
    extent = names[0]
    if len(names) > 1:
        extent = f"{len(names):,}, from {names[0]} to {names[-1]}"
    if not converted:
        return f"{extent}; converted none"
    if converted == names and len(names) > 1:
        return f"{extent}; converted all"
    return f"{extent}; converted {format_list(converted, 3)}"


def _result_facts(run: Run) -> Facts:
    """Why a run was refused, and its rows, scores and speed."""
    facts = [("reason", reason) for reason in run.reasons]
    facts += [("failed check", text) for text in run.evaluation.get("waived", [])]
    if run.spans:
        facts.append(("spans", _spans_line(run)))
    if run.rows:
        facts.append(("rows", rows_line(run.rows, run.rejected_rows)))
    for split in run.metrics:
        facts += _split_facts(run, split)
    if run.evaluation.get("baseline"):
        facts.append(("baseline", run.evaluation["baseline"]))
    if run.evaluation.get("weight"):
        facts.append(("weighted by", run.evaluation["weight"]))
    threshold = run.training.get("threshold", 0.5)
    if threshold != 0.5:
        facts.append(("threshold", f"{run.training['positive']} where its probability is above {threshold:.4g}"))
    if run.tuning.get("best"):
        facts.append(("tuned", "  ".join(f"{key}={json.dumps(value)}" for key, value in run.tuning["best"].items())))
    if "rows_per_second" in run.training:
        speed = f"{run.training['rows_per_second']:,.0f} rows/s on {run.training['device']}"
        facts.append(("training", f"{speed}, limited by the {run.training['bottleneck']}"))
    elif run.training:
        facts.append(("training", f"train.function on {run.training['device']}"))
    return facts


def _split_facts(run: Run, split: str) -> Facts:
    """One split's metrics, the baseline's, and the confidence intervals of the main ones."""
    headline = run.headline_metrics(split)

    def metrics_line(metrics: dict[str, float]) -> str:
        names = list(metrics)
        if "pr_auc" in headline:  # The positive class is rare, so this metric leads.
            names.sort(key=lambda name: name != "pr_auc")
        return "  ".join(f"{name} {format_number(metrics[name])}" for name in names)

    facts = [(split, metrics_line(run.metrics[split]))]
    if run.baseline.get(split):
        facts.append(("  baseline", metrics_line(run.baseline[split])))
    on_baseline_rows = run.evaluation.get("beside_baseline", {}).get(split)
    if on_baseline_rows:
        facts.append(("  on its rows", metrics_line(on_baseline_rows)))
    intervals = run.intervals.get(split, {})
    ranges = [f"{name} {' to '.join(map(format_number, intervals[name]))}" for name in headline if name in intervals]
    if ranges:
        facts.append(("  95% within", "  ".join(ranges)))
    return facts


def run_summary(run: Run) -> list[str]:
    """What is printed when a run ends. One that stopped before the Trainer lists all its outputs."""
    keys = list(_SUMMARY_PATHS)
    if "model" not in run.paths:
        keys = [key for key in run.paths if key not in _SUMMARY_PATHS] + keys
    headings = {}
    if run.pushed_before:
        headings["pushed"] = "version"
    paths = [(headings.get(key, key), run.paths[key]) for key in keys if key in run.paths]
    lines = ["", f"Run {run.run_id} {run.status}", *aligned([*_result_facts(run), *paths])]
    if run.advice:
        lines += ["", run.advice]
    return lines


def refusal_lines(run: Run) -> list[str]:
    """Why a gate refused the run, for a reader who sees nothing else of it. Empty if none did."""
    if run.status != "rejected":
        return []
    first_reason, *lines = run.reasons  # The last may be a remedy.
    lines.insert(0, f"refused: {first_reason}")
    if run.advice:
        lines.append(run.advice)
    details = run.paths.get("report", run.paths["log"])
    return [*lines, f"Run {run.run_id} of {run.name} was rejected. See {details}"]
