"""The tables that `rowmill runs` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...components.system.wording import counted, escape_controls, format_number
from ..commands.runs.command import RunListing
from ..config.dotted_keys import format_value
from ..display.runs import local_time, version_text
from ..display.text import aligned
from ..store.pushes import PushFields
from ..store.record import RunSummary, run_duration

# These keep a run's settings to about a line. `--json` has them whole.
_MAX_SETTINGS = 5
_MAX_VALUE_CHARACTERS = 32


def runs_lines(listing: RunListing, name: str | None) -> list[str]:
    """The table of runs. Rollbacks and promotions follow it, with any push that serves for a run that is not listed."""
    if not listing.runs and name:
        return [f"{listing.root} holds no run named {name}."]
    if not listing.runs:
        return [f"{listing.root} holds no run."]
    lines = _run_table(listing)
    listed = {run.run_id for run in listing.runs}
    push_rows = [
        (local_time(push["time"]), push["name"], push["kind"], version_text(push), push["run_id"], push["reason"])
        for push in listing.pushes
        if push["kind"] != "push" or (push["serving"] and push["run_id"] not in listed)
    ]
    if push_rows:
        lines += ["", *aligned([("TIME", "NAME", "KIND", "VERSION", "RUN", "REASON"), *push_rows], indent="")]
    return lines


def _run_table(listing: RunListing) -> list[str]:
    """A line for each run. A sentence sets each ranking apart, unless one holds all the runs."""
    scores = _score_texts(listing)
    rows = [["RUN", "NAME", "STATUS", "STARTED", "TOOK", "METRIC", "", ""]]
    for run in listing.runs:
        row = [run.run_id, run.name, run.status, local_time(run.started), run_duration(run), scores.get(run.run_id, "")]
        remarks = _remarks(run, listing.tags.get(run.run_id, []), listing.pushes)
        rows.append([*row, _settings_text(listing.settings[run.run_id]), ", ".join(remarks)])
    if any(listing.settings.values()):
        rows[0][-2] = "SETTINGS"
    else:
        rows = [[*row[:-2], row[-1]] for row in rows]
    header, *run_lines = aligned(rows, indent="")
    headings = _headings(listing)
    lines = [header]
    for run, line in zip(listing.runs, run_lines, strict=True):
        if run.run_id in headings:
            lines += ["", escape_controls(headings[run.run_id])]
        lines.append(line)
    return lines


def _score_texts(listing: RunListing) -> dict[str, str]:
    """By run id, the score that it is ranked by, or without rankings its main one."""
    texts = {}
    for ranking in listing.rankings:
        for run_id, score in ranking.scores.items():
            texts[run_id] = f"{ranking.split} {listing.metric} {format_number(score)}"
    for run in listing.runs:
        if run.metric and not listing.rankings:
            texts[run.run_id] = f"{run.metric['split']} {run.metric['name']} {format_number(run.metric['value'])}"
    return texts


def _headings(listing: RunListing) -> dict[str, str]:
    """By the id of the run that it stands above, the sentence that starts a ranking, or the runs that are in none."""
    headings = {}
    if len(listing.rankings) > 1:
        for number, ranking in enumerate(listing.rankings, 1):
            rows = counted(ranking.rows, f"{ranking.split} row")
            heading = f"Ranking {number} of {len(listing.rankings)}, on {rows}."
            if number > 1:
                heading += " Its rows or its way of scoring differ, so its scores do not compare with those above."
            headings[next(iter(ranking.scores))] = heading
    ranked_count = sum(len(ranking.scores) for ranking in listing.rankings)
    if 0 < ranked_count < len(listing.runs):
        headings[listing.runs[ranked_count].run_id] = f"Without {listing.metric}:"
    return headings


def _settings_text(settings: Mapping[str, Any]) -> str:
    """`KEY=VALUE` for the first few. A long value keeps its end, where paths differ."""
    pairs = []
    for key, value in list(settings.items())[:_MAX_SETTINGS]:
        text = format_value(value)
        if len(text) > _MAX_VALUE_CHARACTERS:
            text = "…" + text[1 - _MAX_VALUE_CHARACTERS :]
        pairs.append(f"{key}={text}")
    if len(settings) > _MAX_SETTINGS:
        pairs.append(f"and {len(settings) - _MAX_SETTINGS:,} more")
    return " ".join(pairs)


def _remarks(run: RunSummary, tags: Sequence[str], pushes: Sequence[PushFields]) -> list[str]:
    """The last column of a run's line: its tags, how it ended, and what became of its model."""
    remarks = [f"tag {tag}" for tag in tags]
    if run.reproduction_of:
        remarks.append(f"reproduction of {run.reproduction_of}")
    if run.freed:
        remarks.append("freed")
    if run.signal:
        remarks.append(_death(run))
    run_pushes = [push for push in pushes if push["run_id"] == run.run_id]
    versions = [push["version"] for push in run_pushes if push["kind"] == "push"]
    if versions:
        remarks.append(f"pushed as {versions[-1]}")
    for push in run_pushes:
        if push["serving"] and push["kind"] == "push":
            remarks.append("serving")
        elif push["serving"]:
            remarks.append(f"serving as {push['version']}")
    return remarks


def _death(run: RunSummary) -> str:
    cause = f"died of {run.signal}"
    if run.signal == "unknown":
        cause = "killed"
    if run.unfinished_step:
        return f"{cause} in {run.unfinished_step}"
    return cause
