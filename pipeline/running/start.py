"""Starts a run: reads what it needs from the store, once, makes its record, and prepares the root."""

import datetime
import os
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from ...components.storage import files, outputs
from ...components.system import events
from ..config.recorded import config_for_record
from ..config.sections import Config
from ..store import provenance, runs
from ..store.record import Attachment, Run, RunSummary, now
from ..store.root import Store
from . import attachments, folder_permissions, recovery
from .context import RunContext
from .known_hashes import KnownHashes
from .warm_start import with_start_resolved


def start_run(
    config: Config,
    store: Store,
    run_id: str | None = None,
    attached: Mapping[str, Attachment] | None = None,
    **fields: Any,
) -> RunContext:
    """The context of a new run, whose record is not saved yet. Wrong paths are refused before anything is written.

    `attached` has those of the config's files whose content is already known, and which need not exist here.
    `fields` are further fields of the `Run`.
    """
    run = Run(run_id or _new_run_id(), config.resolved_name, **fields)
    config, earlier_runs = _check_and_describe(run, config, store, attached)
    _prepare_root(run, config, store, earlier_runs)
    run.root = store.root
    run.root_id = store.root_id
    run.paths["log"] = os.path.join(run.folder, "run.log")
    if not run.reproduction:
        crash = runs.last_crash_message(store, earlier_runs)
        if crash:
            events.alert(crash)
            run.warnings.append(crash)
    return RunContext(config, run, store, KnownHashes(run, store))


def unstarted_run(config: Config, store: Store, cache: bool, scratch: str) -> RunContext:
    """For a dry run: the context that `start_run` would give, after the same checks and with nothing written.

    The run's own folder is below `scratch`.
    """
    run = Run(_new_run_id(), config.resolved_name, cache=cache, root=scratch)
    config, _ = _check_and_describe(run, config, store, None)
    return RunContext(config, run, store, KnownHashes(run, store))


def _check_and_describe(
    run: Run, config: Config, store: Store, attached: Mapping[str, Attachment] | None
) -> tuple[Config, list[RunSummary]]:
    """Checks the paths and fills in the record. Returns the config with its start resolved, and the earlier runs."""
    outputs.check_folder(store.root, "Choose another folder with --root.")
    if config.export.path and config.export.push and not run.reproduction:
        outputs.check_folder(config.export.path, "Give another folder as export.path.")
    recovery.refuse_second_store(store)

    earlier_runs = runs.stored_summaries(store)
    if not run.reproduction:  # A reproduction starts from the weights that its original recorded.
        config = with_start_resolved(config, store, earlier_runs)
    run.config = config_for_record(config)
    run.resolved_config = config_for_record(config, with_defaults=True)
    run.attached = dict(attached or {})
    run.attached |= attachments.attached_files(config, skipped_keys=run.attached)
    run.started = now()
    run.seed = config.train.seed
    run.environment = provenance.environment()
    return config, earlier_runs


def _new_run_id() -> str:
    started = datetime.datetime.now(datetime.timezone.utc)
    return f"{started:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def _prepare_root(run: Run, config: Config, store: Store, earlier_runs: Sequence[RunSummary]) -> None:
    """Makes the run's folders, closed to whoever cannot read its data, and cleans up after killed runs."""
    data_paths = []
    if not run.reproduction:  # Its original has closed the folders.
        data_paths = folder_permissions.data_paths(config)
    if run.orchestrator == "kubeflow":  # Who may mount the volume is the cluster's decision, as is who reads a bucket.
        data_paths = [path for path in data_paths if files.is_local(path)]
    folder_permissions.make_folders(config, store, data_paths)
    recovery.prepare_root(store, earlier_runs)
    folder_permissions.close_existing(run.name, store, data_paths)
