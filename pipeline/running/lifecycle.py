"""Keeps a started run marked as alive, and records its steps and its end. Every orchestrator goes through these."""

import contextlib
import contextvars
import copy
import dataclasses
import datetime
import time
from collections.abc import Callable, Iterator
from typing import Any

from ...components.example_gen.step import why_too_old
from ...components.system import events
from ...components.system.errors import ConfigError, MachineError, RowmillError
from ...components.system.private.messages import is_disk_full
from ..report.advice import advice_for
from ..report.writing import save_run_report
from ..store import crashes, liveness, serving
from ..store.baselines import is_blessed
from ..store.executions import WHY_NOT_CACHED
from ..store.outputs import record_outputs
from ..store.pushes import NOT_SERVING
from ..store.record import Run, StepNote, StepRecord, now
from ..store.root import Store, string_property
from ..store.runs import load_run, runs_named, save_run
from . import recovery
from .context import RunContext

_active_run: contextvars.ContextVar[Run | None] = contextvars.ContextVar("run", default=None)
_BLESSING_TYPES = ("ModelBlessing", "InfraBlessing")
_HOW_PUSHED = {"push": "pushed by", "rollback": "a rollback to", "promotion": "a promotion of"}


@contextlib.contextmanager
def active_run(run: Run, store: Store, patience: float | None = None) -> Iterator[None]:
    """Within it the run is stored as running, is alive, and collects warnings. An exception ends the run.

    A run that goes on in another process states its `patience`: the seconds for which it still counts as alive.
    """

    def keep_warnings(event: events.Event) -> None:
        if isinstance(event, events.Note) and event.warning and event.text not in run.warnings:
            run.warnings.append(event.text)

    token = _active_run.set(run)
    try:
        with liveness.alive(run.folder, patience), crashes.watched(run.folder), events.listening(keep_warnings):
            try:
                _save_as_running(run, store)
                yield
            except (KeyboardInterrupt, Exception) as error:
                with contextlib.suppress(Exception):  # The first error is the one to show.
                    finish(run, store, error)
                raise
    except Exception as error:
        if is_disk_full(error):
            raise MachineError(
                f"The disk that holds {store.root} is full. Free some space, and run again: finished steps are kept."
            ) from error
        raise
    finally:
        _active_run.reset(token)
        if run.status != "running":
            liveness.forget(run.folder)


def run_so_far() -> Run:
    """For a step that `graph.extend` adds: a copy of the run's record, as if it had ended just before this step."""
    run = _active_run.get()
    if not run:
        raise ConfigError("run_so_far works only inside a step of a run that Rowmill has started.")
    return dataclasses.replace(copy.deepcopy(run), status="succeeded", finished=now(), unfinished_step="")


def record_step(name: str, launch: Callable[[], Any], context: RunContext, is_gate: bool = False) -> None:
    """Adds a step to the record. `launch` returns its execution, or None if a condition has skipped it.

    `is_gate` is for a step of the user's that Pusher waits for, whose blessings count.
    """
    run = context.run
    run.unfinished_step = name
    context.save()
    events.emit(events.StepStarted(name))
    started = time.perf_counter()
    with events.gathered_notes() as notes:
        execution = launch()
    seconds = round(time.perf_counter() - started, 3)
    run.unfinished_step = ""
    if not execution:
        events.note("Skipped, as its condition does not hold.")
        return
    record_outputs(run, name, execution, context.store)
    if name == "ExampleGen" and not run.reproduction:  # No step can apply this gate, as it must not be cached.
        too_old = why_too_old(context.config.data, datetime.datetime.fromisoformat(run.started).timestamp())
        if too_old:
            run.reasons.append(too_old)
    if is_gate and not run.reproduction and not run.reasons:
        run.reasons += _gate_failures(name, run, context.store)
    is_cached = execution.last_known_state == execution.CACHED
    why = ""
    if not is_cached:
        why = string_property(execution, WHY_NOT_CACHED)
    said = [StepNote(text=note.text, warning=note.warning) for note in notes]
    run.steps.append(StepRecord(name=name, seconds=seconds, cached=is_cached, why=why, notes=said))
    context.save()
    events.emit(events.StepFinished(name, seconds, is_cached))


def _gate_failures(step: str, run: Run, store: Store) -> list[str]:
    """A sentence for each blessing among the step's outputs that says no."""
    outputs = [output for output in run.outputs.values() if output["step"] == step]
    failures = []
    for artifact in store.artifacts(output["artifact_id"] for output in outputs):
        if artifact.type in _BLESSING_TYPES and not is_blessed(artifact):
            message = string_property(artifact, "blessing_message")
            failures.append(f"{step} did not bless the model. {message}".strip())
    return failures


def finish(run: Run, store: Store, error: BaseException | None = None) -> None:
    """Ends the run: sets its status, saves its record and writes its report. `error` is what stopped it, if any."""
    if error is None and run.spans and "model" in run.outputs and not run.reproduction:
        _warn_unless_new_span(run, store)
    if error is None and "pushed_model" in run.outputs:
        _warn_unless_serving(run, store)
    run.finished = now()
    if error is not None:
        _record_error(run, error)
        recovery.discard_unfinished(run, store)
    elif run.reasons:
        run.status = "rejected"
    else:
        run.status = "succeeded"
    run.advice = advice_for(run)
    save_run(run, store)
    save_run_report(run, store)


def _save_as_running(run: Run, store: Store) -> None:
    """On Kubeflow an earlier attempt of this task may have recorded a failure, which no longer holds."""
    run.status = "running"
    run.error = ""
    run.signal = ""
    run.finished = ""
    save_run(run, store)


def _record_error(run: Run, error: BaseException) -> None:
    if isinstance(error, crashes.Terminated):
        crashes.note_death(run, "SIGTERM")
        return
    if isinstance(error, KeyboardInterrupt):
        run.status = "interrupted"
        return
    run.status = "failed"
    if isinstance(error, RowmillError) or (isinstance(error, OSError) and error.strerror):
        run.error = str(error)
    else:  # The message of another library's error could repeat Beam's arguments.
        run.error = f"{type(error).__name__}; the log has the details."
    if _active_run.get() is not run:
        _record_dead_pod(run)


def _record_dead_pod(run: Run) -> None:
    """For a run that another process ends. A pod that died of a signal has left its trace in the run's folder."""
    signal_name = crashes.signal_in(run.folder)
    if signal_name not in (crashes.UNKNOWN, "SIGKILL"):  # A pod is killed for many reasons besides its memory.
        crashes.note_death(run, signal_name)
    crashes.remove_empty_logs(run.folder)


def _warn_unless_new_span(run: Run, store: Store) -> None:
    """Warns if the last run of this name that made a model and succeeded had all this run's spans, and no later one."""
    trained = [other for other in runs_named(run.name, store) if other.status == "succeeded" and "model" in other.paths]
    if not trained:
        return
    last = load_run(trained[-1].run_id, store)
    spans = [(span["name"], span["sha256"]) for span in run.spans]
    if spans == [(span["name"], span["sha256"]) for span in last.spans[-len(spans) :]]:
        events.alert(f"There is no new span. The newest is still {run.spans[-1]['name']}, as in run {last.run_id}.")


def _warn_unless_serving(run: Run, store: Store) -> None:
    """Warns if a run that reached the Pusher is not what is served. A cached Pusher cannot know that."""
    # Read now and not at the start: this run has just pushed, and another run or a rollback may have done so too.
    history = serving.serving_history(run.name, store, serving.destination_of(run))
    serving.save_manual_pushes(history.pushes, store)
    if history.warning:
        events.alert(history.warning)
    push = history.serving
    if not push:
        return
    if push.model == run.outputs["model"]["content_hash"]:
        if run.pushed_before:
            events.note(f"This model is serving already, as version {push.number}.")
        return
    if push.kind == "push":
        remedy = f"`rowmill promote {run.run_id}` serves it all the same."
    else:
        remedy = f"A rerun does not undo that; `rowmill promote {run.run_id}` does."
    other_run = "an earlier run"
    if push.run_id:
        other_run = f"run {push.run_id}"
    events.alert(f"{NOT_SERVING}: version {push.number} is, {_HOW_PUSHED[push.kind]} {other_run}. {remedy}")
