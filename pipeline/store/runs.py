"""Saves, loads and lists the records of runs. Each is kept in ML Metadata, on the run's own context."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from ...components.formats.document import parse_versioned
from ...components.system.errors import ConfigError
from . import crashes, liveness
from .executions import RUN_CONTEXT
from .record import VERSION, Run, RunSummary
from .root import Store, move_paths, string_property

_RECORD = "rowmill_run"
# A few fields of each record are repeated on a context of their own, so that listing runs need not load the records.
_SUMMARY = "rowmill_summary"


def save_run(run: Run, store: Store) -> None:
    """Writes the run's record and its summary, in one transaction."""
    while True:
        record = store.context(RUN_CONTEXT, run.run_id)
        record.custom_properties[_RECORD].string_value = json.dumps({"version": VERSION, **dataclasses.asdict(run)})
        summary = store.context(_SUMMARY, run.run_id)
        summary.custom_properties[_SUMMARY].string_value = RunSummary.of(run).text()
        if store.put(record, summary):
            return


def stored_run(run_id: str, store: Store) -> Run | None:
    """The record as it was last saved, or None if there is none. A killed run's still says `running`."""
    text = store.text(RUN_CONTEXT, run_id, _RECORD)
    if not text:
        return None
    return Run(**_parse_fields(text, store))


def load_run(run_id: str, store: Store) -> Run:
    """The record of a run that is known to exist. A killed run's says what ended it."""
    run = stored_run(run_id, store)
    assert run, f"{run_id} has a summary and no record"
    if was_killed(run, store):
        crashes.note_death(run, crashes.signal_in(run.folder))
    return run


def stored_summaries(store: Store) -> list[RunSummary]:
    """Every run as it was last saved, the oldest first. A killed run's still says `running`."""
    summaries = [RunSummary(**_parse_fields(text, store)) for text in store.texts(_SUMMARY, _SUMMARY).values()]
    return sorted(summaries, key=lambda run: run.started)


def list_runs(store: Store) -> list[RunSummary]:
    """Every run, the oldest first. A killed run's summary says what ended it."""
    summaries = stored_summaries(store)
    for index, summary in enumerate(summaries):
        if was_killed(summary, store):
            summaries[index] = RunSummary.of(load_run(summary.run_id, store))
    return summaries


def runs_in_root(store: Store, summaries: Sequence[RunSummary] | None = None) -> list[RunSummary]:
    """`summaries`, by default all, without those of the other roots that share the store."""
    if summaries is None:
        summaries = stored_summaries(store)
    return [run for run in summaries if store.root_id in (None, run.root_id)]


def runs_named(name: str, store: Store, summaries: Sequence[RunSummary] | None = None) -> list[RunSummary]:
    """This root's runs of this name among `summaries`, by default all, without reproductions."""
    return [run for run in runs_in_root(store, summaries) if run.name == name and not run.reproduction_of]


def was_killed(run: Run | RunSummary, store: Store) -> bool:
    """Whether a run of this root says that it is running, although its process is gone."""
    if run.status != "running" or run.root_id != store.root_id:
        return False
    if liveness.is_alive(store.path(run.name, "runs", run.run_id)):
        return False
    # The run may have ended between the reading of its record and now.
    current = stored_run(run.run_id, store)
    return current is not None and current.status == "running"


def last_crash_message(store: Store, summaries: Sequence[RunSummary] | None = None) -> str:
    """What to tell the user if the root's last run died of a signal, and otherwise ""."""
    in_root = runs_in_root(store, summaries)
    if in_root and (in_root[-1].signal or in_root[-1].status == "running"):
        run = load_run(in_root[-1].run_id, store)
        if run.signal:
            return run.error
    return ""


def is_blessing_overruled(blessing: Any, client: Any) -> bool:
    """Whether the run that the Evaluator gave this ModelBlessing did not succeed, as when a user's step said no.

    Runs may share a cached blessing. Then the last that came to its end decides, but only one that reached the Pusher
    undoes a rejection. A stock runner keeps no records, so its blessings stand.
    """
    statuses = []
    for context in sorted(client.get_contexts_by_artifact(blessing.id), key=lambda context: context.id):
        record = json.loads(string_property(context, _RECORD) or "{}")
        outputs = record.get("outputs", {})
        if "rejected" in statuses and "pushed_model" not in outputs:
            continue
        if outputs.get("blessing", {}).get("artifact_id") == blessing.id:
            statuses.append(record["status"])
    if not statuses:
        return False
    ended = [status for status in statuses if status in ("succeeded", "rejected")]
    return not ended or ended[-1] != "succeeded"


def no_runs_error(store: Store) -> ConfigError:
    """The error to raise for a command that needs a run, in a store that has none."""
    return ConfigError(f"{store.root} holds no run. Run `rowmill run` first, or give its folder with --root.")


def _parse_fields(text: str, store: Store) -> Any:
    """The fields of a stored record or summary. If the root has moved since, their paths follow it."""
    stored = parse_versioned(text, VERSION, f"A run in {store.root}")
    if stored["root"] == store.root or stored["root_id"] != store.root_id:
        return stored
    moved = json.loads(move_paths(json.dumps(stored), stored["root"], store.root))
    moved["root"] = store.root
    for key, file in stored.get("attached", {}).items():  # A recorded file's content must keep its bytes.
        moved["attached"][key] = file | {"reference": moved["attached"][key]["reference"]}
    return moved
