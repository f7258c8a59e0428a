"""A run, or a list of runs, as lines."""

import datetime
import json
from collections.abc import Sequence

from ...components.storage import files
from ...components.system.wording import amount, counted, duration, listing, number
from ..config.settings import flattened, spelled
from ..store.record import Run, Summary, took
from ..store.serving import PushFields
from .text import aligned, rows_line


def _local(time: str) -> str:
    return f"{datetime.datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def runs_lines(runs: Sequence[Summary], pushes: Sequence[PushFields], root: str, name: str | None) -> list[str]:
    """A run's own push is in its line. Rollbacks and promotions follow, with any push that serves for an older run."""
    if not runs:
        return [f"{root} holds no run{f' named {name}' if name else ''}."]
    rows = [("RUN", "NAME", "STATUS", "STARTED", "TOOK", "METRIC", "")]
    versions = {push["run_id"]: f"pushed as {push['version']}" for push in pushes if push["kind"] == "push"}
    serving = {
        push["run_id"]: "serving" if push["kind"] == "push" else f"serving as {push['version']}"
        for push in pushes
        if push["serving"]
    }
    for run in runs:
        metric = f"{run.metric['split']} {run.metric['name']} {number(run.metric['value'])}" if run.metric else ""
        remarks = [run.reproduction_of and f"reproduction of {run.reproduction_of}", run.freed and "freed"]
        remarks += [_death(run), versions.get(run.run_id), serving.get(run.run_id)]
        remark = ", ".join(text for text in remarks if text)
        rows.append((run.run_id, run.name, run.status, _local(run.started), took(run), metric, remark))
    listed = {run.run_id for run in runs}
    others = [
        (_local(one["time"]), one["name"], one["kind"], _version(one), one["run_id"], one["reason"])
        for one in pushes
        if one["kind"] != "push" or (one["serving"] and one["run_id"] not in listed)
    ]
    below = ["", *aligned([("TIME", "NAME", "KIND", "VERSION", "RUN", "REASON"), *others], "")] if others else []
    return [*aligned(rows, ""), *below]


def _death(run: Summary) -> str:
    if not run.signal:
        return ""
    cause = "killed" if run.signal == "unknown" else f"died of {run.signal}"
    return f"{cause} in {run.unfinished_step}" if run.unfinished_step else cause


def _version(push: PushFields) -> str:
    return f"{push['version']}{', serving' * push['serving']}"


def show_lines(run: Run, pushes: Sequence[PushFields] = ()) -> list[str]:
    """`pushes` are the versions that hold its model."""
    facts = [("name", run.name), ("started", _local(run.started)), ("took", took(run)), ("error", run.error)]
    if run.reproduction:
        verdict = {True: ": identical", False: ": not identical", None: ""}[run.reproduction.get("identical")]
        facts.append(("reproduces", run.reproduction["of"] + verdict))
    facts += [*run_facts(run), *(("warning", text) for text in run.warnings), ("seed", str(run.seed))]
    facts.append(("advice", run.advice))
    if run.git:
        facts.append(("git", run.git["commit"] + (", with uncommitted changes" if run.git["dirty"] else "")))
    steps = []
    for step in run.steps:
        ran = f"ran: {step['why']}" if step["why"] else "ran"
        steps.append((step["name"], duration(step["seconds"]), "cached" if step["cached"] else ran))
    if run.unfinished_step:
        steps.append((run.unfinished_step, "", run.status))
    read = [(file["path"], amount(file["bytes"]), f"sha256 {file['sha256']}") for file in run.inputs]
    read += [(file["reference"], key, f"sha256 {file['sha256']}") for key, file in run.attached.items()]
    gone = " (freed)" if run.freed else " (gone)"
    sections: dict[str, Sequence[Sequence[object]]] = {
        f"Run {run.run_id} {run.status}": [fact for fact in facts if fact[1]],
        "Served as": [(f"version {_version(one)}", one["kind"], _local(one["time"]), one["reason"]) for one in pushes],
        "Steps": steps,
        "Spans": [(one["name"], counted(one["rows"], "row"), "converted" * (not one["cached"])) for one in run.spans],
        "Read": read,
        "Config, where it is not the default": [(key, spelled(value)) for key, value in flattened(run.config).items()],
        "Versions": [(key, spelled(value)) for key, value in run.environment.items()],
        "Paths": [(key, path + gone * _is_gone(path, run)) for key, path in run.paths.items()],
    }
    return [line for heading, rows in sections.items() if rows for line in ("", heading, *aligned(rows))][1:]


def _is_gone(path: str, run: Run) -> bool:
    """Said only where it can be seen at once: the root may be a bucket, or a volume that is not mounted here."""
    return files.is_local(path) and files.is_local(run.root) and files.exists(run.root) and not files.exists(path)


def _spans_line(run: Run) -> str:
    names, new = [span["name"] for span in run.spans], [span["name"] for span in run.spans if not span["cached"]]
    whole = f"{len(names):,}, from {names[0]} to {names[-1]}" if len(names) > 1 else names[0]
    return f"{whole}; converted {'none' if not new else 'all' if new == names and names[1:] else listing(new, 3)}"


def run_facts(run: Run) -> list[tuple[str, str]]:
    """What a run found, as pairs of a heading and a text."""

    def metrics_line(metrics: dict[str, float]) -> str:
        names = dict.fromkeys([*{"pr_auc"}.intersection(run.headline_metrics(split)), *metrics])
        return "  ".join(f"{name} {number(metrics[name])}" for name in names if name in metrics)

    facts = [("reason", reason) for reason in run.reasons]
    facts += [("failed check", text) for text in run.evaluation.get("waived", [])]
    if run.spans:
        facts.append(("spans", _spans_line(run)))
    if run.rows:
        facts.append(("rows", rows_line(run.rows, run.rejected_rows)))
    for split, metrics in run.metrics.items():
        facts.append((split, metrics_line(metrics)))
        if baseline := run.baseline.get(split):
            facts.append(("  baseline", metrics_line(baseline)))
        if beside := run.evaluation.get("beside_baseline", {}).get(split):
            facts.append(("  on its rows", metrics_line(beside)))
        bounds = run.intervals.get(split, {})
        if shown := [name for name in run.headline_metrics(split) if name in bounds]:
            facts.append(
                ("  95% within", "  ".join(f"{name} {' to '.join(map(number, bounds[name]))}" for name in shown))
            )
    if baseline_name := run.evaluation.get("baseline"):
        facts.append(("baseline", baseline_name))
    if weight := run.evaluation.get("weight"):
        facts.append(("weighted by", weight))
    if (threshold := run.training.get("threshold", 0.5)) != 0.5:
        facts.append(("threshold", f"{run.training['positive']} where its probability is above {threshold:.4g}"))
    if best := run.tuning.get("best"):
        facts.append(("tuned", "  ".join(f"{key}={json.dumps(value)}" for key, value in best.items())))
    if training := run.training:
        speed = f"{training['rows_per_second']:,.0f} rows/s on {training['device']}"
        facts.append(("training", f"{speed}, limited by the {training['bottleneck']}"))
    return facts


def run_summary(run: Run) -> list[str]:
    shown = ("rejects", "log", "report", "model", "pushed", "weights")
    last = [] if "model" in run.paths else [key for key in run.paths if key not in shown]
    paths = [(key, run.paths[key]) for key in (*last, *shown) if key in run.paths]
    lines = ["", f"Run {run.run_id} {run.status}", *aligned([*run_facts(run), *paths])]
    return [*lines, "", run.advice] if run.advice else lines
