"""What runs in a pod. A compiled pipeline calls `run_task` and `summarize`, so their arguments are a stored format."""

import base64
import html
import json
import math
import signal
import zlib
from contextlib import AbstractContextManager
from typing import Any

from pydantic import field_validator

from ...components.formats.document import Document
from ...components.formats.upgrade import without_retired_keys
from ...components.storage import files
from ...components.storage.scratch import temporary_folder
from ...components.system.errors import ConfigError, GateError, MachineError
from ..config.checking import check_config
from ..config.loading import load_config
from ..config.sections import Config
from ..config.steps import FILE_READERS
from ..display.failures import on_screen
from ..display.library_logs import diverted
from ..display.runs import run_summary, show_lines
from ..display.screen import Screen
from ..running import attachments, lifecycle
from ..running.context import RunContext
from ..running.known_hashes import KnownHashes
from ..running.start import start_run
from ..store import crashes, liveness, provenance, runs
from ..store.record import GitState, Run
from ..store.root import Store
from .checks import check_parameters

_PATIENCE_SECONDS = 24 * 3600  # The next pod may wait this long for a node before the run counts as dead.
_WHERE_THE_CAUSE_IS = "The run's page in Kubeflow says why, such as that the run was cancelled or the pod was evicted."


class KubeflowPlan(Document):
    """What a compiled pipeline tells its tasks. The first gets it whole, and leaves it in the run's folder."""

    FILE = "plan.json"

    config: dict[str, Any]  # As `load_config` takes it.
    nodes: list[str] = []  # In the order in which they run. Without any, the config only says where the store is.
    git: GitState = GitState()

    @field_validator("config")
    @classmethod
    def _upgraded(cls, config: dict[str, Any]) -> dict[str, Any]:
        return without_retired_keys(config)

    @classmethod
    def of(cls, config: Config, nodes: list[str], git: GitState) -> "KubeflowPlan":
        """The full plan. It fixes the name, so that a run on other data joins the same history."""
        return cls(config=config.stated | {"name": config.resolved_name}, nodes=nodes, git=git)

    @classmethod
    def for_store_of(cls, config: Config) -> "KubeflowPlan":
        """The short plan, which says only how to reach the root and the store."""
        sections = {
            "metadata": config.metadata.stated,
            "kubeflow": {"root": config.kubeflow.root},
            "beam": {"args": config.beam.args},
        }
        return cls(config=sections)

    @classmethod
    def from_argument(cls, argument: str) -> "KubeflowPlan":
        """The plan in a task's argument, which is JSON or the result of `packed`."""
        if "{" in argument:
            return cls.parse(argument, "The compiled pipeline")
        return cls.parse(zlib.decompress(base64.b32decode(argument)), "The compiled pipeline")

    def packed(self) -> str:
        """The plan compressed, in letters that no runner would expand."""
        return base64.b32encode(zlib.compress(self.text().encode(), 9)).decode()

    def open_store(self) -> Store:
        """The run's store. It also sets up this process's access to buckets."""
        config = check_config(self.config)
        files.configure(config.beam.args)
        return Store(config.kubeflow.root, config.metadata.with_defaults_stated())

    def config_for_run(self, data: str, overrides: list[str]) -> Config:
        """The checked config, with the pipeline's parameters `data` and `overrides` applied."""
        sections = dict(self.config)
        if data:
            sections["data"] = {**sections.get("data", {}), "path": data}
        config = load_config(sections, [str(override) for override in overrides])
        compiled = check_config(self.config)
        if config.metadata != compiled.metadata or config.kubeflow != compiled.kubeflow:
            raise ConfigError("The metadata and kubeflow sections cannot be overridden at run time. Compile again.")
        check_parameters(config)
        return config


def run_task(node: str, plan: str, attached: str, run_id: str, data: str, overrides: list[str]) -> None:
    """Launches one node. The first starts the run's record, and the last ends it. Any may be repeated.

    `attached` has the config's files that travel in the YAML, as JSON. Raises `GateError` if a gate has said no.
    """
    with _as_task() as screen, temporary_folder() as scratch:
        run_plan = KubeflowPlan.from_argument(plan)
        store = run_plan.open_store()
        run = runs.stored_run(run_id, store)
        if not run_plan.nodes:
            run_plan = KubeflowPlan.load(_require_begun(run, run_id).folder)
        config = run_plan.config_for_run(data, overrides)
        if not run:
            run = _begin_run(run_id, config, run_plan, attached, store)
        with (
            diverted(run.paths["log"]),
            lifecycle.active_run(run, store, _PATIENCE_SECONDS),
            crashes.noting_sigterm(run.folder),
        ):
            from ..running.nodes import NodeRunner

            # The record has what the first task looked up, such as the weights to start from.
            config = _with_workers(attachments.with_recorded_files(config, run, scratch), node)
            runner = NodeRunner(RunContext(config, run, store, KnownHashes(run, store)))
            if runner.order != run_plan.nodes:
                raise ConfigError("The overrides add or remove a step. Put them in the config, and compile again.")
            if node == "Trainer":  # This pod's machine is the one that decides the weights' last bits.
                run.environment = provenance.environment()
            if not run.reasons:
                runner.run(node)
            if run.reasons or node == run_plan.nodes[-1]:
                lifecycle.finish(run, store)
        if run.reasons:
            raise GateError(" ".join([f"{run.steps[-1]['name']} said no.", *run.reasons]))
        if run.status == "succeeded":
            screen.result(None, run_summary(run))


def summarize(plan: str, run_id: str, metrics: Any, report: str) -> None:
    """Runs last, whatever has happened: ends the record if a pod died, and fills Kubeflow's outputs."""
    with _as_task() as screen:
        store = KubeflowPlan.from_argument(plan).open_store()
        run = _require_begun(runs.stored_run(run_id, store), run_id)
        if run.status == "running":
            pod = "A pod"
            if run.unfinished_step:
                pod = f"The pod of {run.unfinished_step}"
            lifecycle.finish(run, store, MachineError(f"{pod} was stopped, or never started. {_WHERE_THE_CAUSE_IS}"))
            liveness.forget(run.folder)
        for split, values in run.metrics.items():
            for name, value in values.items():
                if value is not None and math.isfinite(value):  # Kubeflow reads them as strict JSON.
                    metrics.log_metric(f"{split}_{name}", value)
        lines = show_lines(run)
        if "report" in run.paths:
            files.write(report, files.read(run.paths["report"]))
        else:
            text = html.escape("\n".join(lines))
            files.write(report, f'<!doctype html><meta charset="utf-8"><pre>{text}</pre>'.encode())
        screen.result(None, lines)


def _begin_run(run_id: str, config: Config, plan: KubeflowPlan, attached: str, store: Store) -> Run:
    """Starts the run, and leaves the full `plan` in its folder for the later tasks."""
    compiled = check_config(plan.config)
    unchanged_keys = {key for key in FILE_READERS if config.value_of(key) == compiled.value_of(key)}
    embedded_files = {key: file for key, file in json.loads(attached).items() if key in unchanged_keys}
    run = start_run(config, store, run_id, embedded_files, orchestrator="kubeflow", git=plan.git).run
    plan.save(run.folder)
    return run


def _require_begun(run: Run | None, run_id: str) -> Run:
    if not run:
        raise MachineError(f"Run {run_id} never began. The first task's log says why.")
    return run


def _as_task() -> AbstractContextManager[Screen]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled or evicted pod gets it.
    return on_screen(as_json=False)


def _with_workers(config: Config, node: str) -> Config:
    """The config with `beam.workers` set. A pod sees all the cores of its machine, and has asked for only some."""
    workers = config.beam.workers or math.ceil(config.kubeflow.pod_settings(node).cpu)
    return config.model_copy(update={"beam": config.beam.model_copy(update={"workers": workers})})
