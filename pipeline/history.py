"""What `runs` and `show` print."""

import datetime
from collections.abc import Sequence

from ..components import files
from .changes import flattened, spelled
from .runs import Run, Summary
from .screen import aligned, duration, number, run_facts


def _started(run: Run | Summary) -> str:
    return f"{datetime.datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}"


def _took(run: Run | Summary) -> str:
    if not run.finished:
        return ""
    began, ended = map(datetime.datetime.fromisoformat, (run.started, run.finished))
    return duration((ended - began).total_seconds())


def runs_lines(runs: Sequence[Summary], root: str, name: str | None) -> list[str]:
    if not runs:
        return [f"{root} holds no run{f' named {name}' if name else ''}."]
    rows = [("RUN", "NAME", "STATUS", "STARTED", "TOOK", "METRIC", "")]
    for run in runs:
        metric = run.metric and f"{run.metric['split']} {run.metric['name']} {number(run.metric['value'])}"
        remarks = [run.reproduction_of and f"reproduction of {run.reproduction_of}", run.freed and "freed"]
        remark = ", ".join(text for text in remarks if text)
        rows.append((run.run_id, run.name, run.status, _started(run), _took(run), metric or "", remark))
    return aligned(rows, "")


def show_lines(run: Run) -> list[str]:
    facts = [("name", run.name), ("started", _started(run)), ("took", _took(run)), ("error", run.error)]
    if run.reproduction:
        verdict = {True: ": identical", False: ": not identical"}.get(run.reproduction.get("identical", ""), "")
        facts.append(("reproduces", run.reproduction["of"] + verdict))
    facts += [*run_facts(run), *(("warning", text) for text in run.warnings), ("seed", str(run.seed))]
    if run.git:
        facts.append(("git", run.git["commit"] + (", with uncommitted changes" if run.git["dirty"] else "")))
    steps = [
        (step["name"], duration(step["seconds"]), "cached" if step["cached"] else _why(step["why"]))
        for step in run.steps
    ]
    if run.unfinished_step:
        steps.append((run.unfinished_step, "", run.status))
    read = [(file["path"], files.amount(file["bytes"]), f"sha256 {file['sha256']}") for file in run.inputs]
    read += [(file["reference"], key, f"sha256 {file['sha256']}") for key, file in run.attached.items()]
    gone = " (freed)" if run.freed else " (gone)"
    sections: dict[str, Sequence[Sequence[object]]] = {
        f"Run {run.run_id} {run.status}": [fact for fact in facts if fact[1]],
        "Steps": steps,
        "Read": read,
        "Config, where it is not the default": [(key, spelled(value)) for key, value in flattened(run.config).items()],
        "Versions": [(key, spelled(value)) for key, value in run.environment.items()],
        "Paths": [(key, path + gone * _is_gone(path, run)) for key, path in run.paths.items()],
    }
    return [line for heading, rows in sections.items() if rows for line in ("", heading, *aligned(rows))][1:]


def _why(why: str) -> str:
    return f"ran: {why}" if why else "ran"


def _is_gone(path: str, run: Run) -> bool:
    """Said only where it can be seen at once: the root may be a bucket, or a volume that is not mounted here."""
    return files.is_local(path) and files.is_local(run.root) and files.exists(run.root) and not files.exists(path)
