"""A run's start and its end. Every orchestrator goes through these functions."""

import contextlib
import contextvars
import copy
import dataclasses
import datetime
import os
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from ...components.storage import files, outputs
from ...components.system import events
from ...components.system.errors import ConfigError, MachineError, RowmillError
from ...components.system.private.messages import is_disk_full
from ..config.checking import with_overrides
from ..config.dotted_keys import Settings, with_values
from ..config.sections import Config
from ..config.steps import START_FROM
from ..report.advice import advice_for
from ..report.writing import save_run_report
from ..store import crashes, liveness, runs, serving
from ..store.record import Attachment, Run, now
from ..store.root import Store
from . import attachments, folder_permissions, provenance, recovery
from .warm_start import starting_run

_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("run", default=None)


def document_of(config: Config, everything: bool = False) -> Settings:
    """The config as it is recorded. Beam's arguments are left out, because they can hold passwords and tokens."""
    return config.model_dump(mode="json", exclude_defaults=not everything, exclude={"beam": {"args"}})


def with_start_resolved(config: Config, store: Store) -> Config:
    """Replaces a RUN in `train.start_from` with the path of that run's weights, or with nothing on a first day."""
    given = config.train.start_from
    if not given or os.path.isabs(given) or not files.is_local(given):
        return config
    run = starting_run(given, config, store)
    return with_overrides(config, {START_FROM: runs.kept_weights(run, store) if run else None})


def new_run(
    config: Config,
    store: Store,
    run_id: str | None = None,
    attached: Mapping[str, Attachment] | None = None,
    **fields: Any,
) -> Run:
    """The record of a run that is about to start. Wrong paths in the config are refused before anything is written.

    `attached` has those of the config's files whose content is already known, and which need not exist here.
    """
    run_id = run_id or f"{datetime.datetime.now(datetime.timezone.utc):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    run = Run(run_id, config.history, config=document_of(config), resolved_config=document_of(config, True), **fields)
    unknown = with_values(run.config, dict.fromkeys(attached or ()))
    run.attached = {**(attached or {}), **attachments.attached_files(unknown)}
    run.started, run.seed, run.environment = now(), config.train.seed, provenance.environment()
    outputs.check_folder(store.root, "Choose another folder with --root.")
    if config.export.path and config.export.push and not run.reproduction:
        outputs.check_folder(config.export.path, "Give another folder as export.path.")
    _prepare_root(run, config, store)
    if not run.reproduction and (death := runs.last_crash_message(store)):
        events.warn(death)
        run.warnings.append(death)
    run.root, run.root_id = store.root, store.root_id
    run.paths["log"] = os.path.join(run.folder, "run.log")
    return run


def _prepare_root(run: Run, config: Config, store: Store) -> None:
    data = [] if run.reproduction else folder_permissions.data_paths(config)  # The original has closed the folders.
    if run.orchestrator == "kubeflow":  # Who may mount the volume is the cluster's decision, as is who reads a bucket.
        data = list(filter(files.is_local, data))
    folder_permissions.make_folders(config, store, data)
    recovery.prepare_root(store)
    folder_permissions.close_existing(run.name, store, data)


@contextlib.contextmanager
def active_run(run: Run, store: Store, patience: float | None = None) -> Iterator[None]:
    """Within it the run is alive. An exception ends the run.

    A run that goes on in another process states its `patience`: the seconds for which it still counts as alive.
    """

    def keep_warnings(event: events.Event) -> None:
        if isinstance(event, events.Note) and event.warning and event.text not in run.warnings:
            run.warnings.append(event.text)

    entered = _current.set(run)
    try:
        with liveness.alive(run.folder, patience), crashes.watched(run.folder), events.listening(keep_warnings):
            try:
                run.status, run.error, run.signal, run.finished = "running", "", "", ""
                runs.save_run(run, store)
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
        _current.reset(entered)
        if run.status != "running":
            liveness.forget(run.folder)


def run_so_far() -> Run:
    """For a step that `graph.extend` adds: a copy of the run's record, as if it had ended just before this step."""
    if not (run := _current.get()):
        raise ConfigError("run_so_far works only inside a step of a run that Rowmill has started.")
    return dataclasses.replace(copy.deepcopy(run), status="succeeded", finished=now(), unfinished_step="")


def _check_serving(run: Run, store: Store) -> None:
    """Warns if a run that came to its push is not what is served. A cached Pusher cannot know that."""
    history = runs.serving_history(run.name, store, serving.destination_of(run))
    serving.save_decisions(history.pushes, store)
    if history.doubt:
        events.warn(history.doubt)
    if (push := history.serving) and push.model != run.outputs["model"]["content_hash"]:
        how = {"push": "pushed by", "rollback": "a rollback to", "promotion": "a promotion of"}[push.kind]
        remedy = f"`rowmill promote {run.run_id}` serves it all the same."
        if push.kind != "push":
            remedy = f"A rerun does not undo that; `rowmill promote {run.run_id}` does."
        whose = f"run {push.run_id}" if push.run_id else "an earlier run"
        events.warn(f"{serving.NOT_SERVING}: version {push.number} is, {how} {whose}. {remedy}")


def _note_dead_pod(run: Run) -> None:
    """For a run that another process ends. A pod that died of a signal has left its trace in the run's folder."""
    name = crashes.signal_in(run.folder)
    if name != crashes.UNKNOWN:
        said = run.error
        crashes.note_death(run, name)
        run.status, run.error = "failed", f"{said} {run.error}"
        crashes.remove_empty_logs(run.folder)


def finish(run: Run, store: Store, error: BaseException | None = None) -> None:
    if error is None and "pushed_model" in run.outputs:
        _check_serving(run, store)
    run.finished = now()
    if error is None:
        run.status = "rejected" if run.reasons else "succeeded"
    elif isinstance(error, crashes.Terminated):
        crashes.note_death(run, "SIGTERM")
    elif isinstance(error, KeyboardInterrupt):
        run.status = "interrupted"
    else:
        # The message of another library's error could repeat Beam's arguments.
        known = isinstance(error, RowmillError) or (isinstance(error, OSError) and error.strerror)
        run.status, run.error = "failed", str(error) if known else f"{type(error).__name__}; the log has the details."
        if _current.get() is not run:
            _note_dead_pod(run)
    if error is not None:
        recovery.discard_unfinished(run, store)
    run.advice = advice_for(run)
    runs.save_run(run, store)
    save_run_report(run, store)
