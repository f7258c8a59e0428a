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
from ..config.dotted_keys import Settings, value_at, with_values
from ..config.loading import load_config
from ..config.sections import Config
from ..config.steps import READERS
from ..display.failures import on_screen
from ..display.library_logs import diverted
from ..display.runs import run_summary, show_lines
from ..display.screen import Screen
from ..running import attachments, lifecycle, provenance
from ..store import liveness, runs
from ..store.record import GitState, Run
from ..store.root import Store
from .checks import check_parameters

_PATIENCE = 24 * 3600  # The next pod may wait this long for a node before the run counts as dead.


class KubeflowPlan(Document):
    """What a compiled pipeline tells its tasks. The first gets it whole, and leaves it in the run's folder."""

    FILE = "plan.json"

    config: Settings
    nodes: list[str] = []  # In the order in which they run. Without any, the config only says where the store is.
    git: GitState = GitState()

    @field_validator("config")
    @classmethod
    def _upgraded(cls, config: Settings) -> Settings:
        return without_retired_keys(config)

    def packed(self) -> str:
        """In letters that no runner would expand."""
        return base64.b32encode(zlib.compress(self.text().encode(), 9)).decode()


def run_task(node: str, plan: str, attached: str, run_id: str, data: str, overrides: list[str]) -> None:
    """Launches one node. The first starts the run's record, and the last ends it. Any may be repeated."""
    with _as_task() as screen, temporary_folder() as scratch:
        planned, store = _opened(plan)
        run = runs.stored_run(run_id, store)
        if not planned.nodes:
            planned = KubeflowPlan.load(_begun(run, run_id).folder)
        stated = _with_parameters(planned.config, data, overrides)
        if not run:
            unchanged = {key for key in READERS if value_at(stated.stated, key) == value_at(planned.config, key)}
            shipped = {key: file for key, file in json.loads(attached).items() if key in unchanged}
            stated = lifecycle.with_start_resolved(stated, store)
            run = lifecycle.new_run(stated, store, run_id, shipped, orchestrator="kubeflow", git=planned.git)
            planned.save(run.folder)
        with diverted(run.paths["log"]), lifecycle.active_run(run, store, _PATIENCE):
            from ..running.nodes import NodeRunner

            config = _with_workers(attachments.with_recorded_files(stated, run, scratch), node)
            nodes = NodeRunner(config, run, store)
            if nodes.order != planned.nodes:
                raise ConfigError("The overrides add or remove a step. Put them in the config, and compile again.")
            if node == "Trainer":  # This pod's machine is the one that decides the weights' last bits.
                run.environment = provenance.environment()
            if not run.reasons:
                nodes.run(node)
            if run.reasons or node == planned.nodes[-1]:
                lifecycle.finish(run, store)
        if run.reasons:
            raise GateError(" ".join([f"{run.steps[-1]['name']} said no.", *run.reasons]))
        if run.status == "succeeded":
            screen.result(None, run_summary(run))


def summarize(plan: str, run_id: str, metrics: Any, report: str) -> None:
    """Runs last, whatever has happened: ends the record if a pod died, and fills Kubeflow's outputs."""
    with _as_task() as screen:
        _, store = _opened(plan)
        run = _begun(runs.stored_run(run_id, store), run_id)
        if run.status == "running":
            where = f"The pod of {run.unfinished_step}" if run.unfinished_step else "A pod"
            lifecycle.finish(run, store, MachineError(f"{where} died or never started. It may have run out of memory."))
            liveness.forget(run.folder)
        for split, values in run.metrics.items():
            for name, value in values.items():
                if value is not None and math.isfinite(value):  # Kubeflow reads them as strict JSON.
                    metrics.log_metric(f"{split}_{name}", value)
        lines = show_lines(run)
        plain = '<!doctype html><meta charset="utf-8"><pre>' + html.escape("\n".join(lines)) + "</pre>"
        files.write(report, files.read(run.paths["report"]) if "report" in run.paths else plain.encode())
        screen.result(None, lines)


def _begun(run: Run | None, run_id: str) -> Run:
    if not run:
        raise MachineError(f"Run {run_id} never began. The first task's log says why.")
    return run


def _as_task() -> AbstractContextManager[Screen]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So Kubernetes evicts a pod.
    return on_screen(as_json=False)


def _opened(plan: str) -> tuple[KubeflowPlan, Store]:
    planned = KubeflowPlan.parse(
        plan if "{" in plan else zlib.decompress(base64.b32decode(plan)), "The compiled pipeline"
    )
    config = check_config(planned.config)
    files.configure(config.beam.args)
    return planned, Store(config.kubeflow.root, config.metadata.model_dump(exclude_none=True))


def _with_parameters(document: Settings, data: str, overrides: list[str]) -> Config:
    config = load_config(with_values(document, {"data.path": data} if data else {}), list(map(str, overrides)))
    compiled = check_config(document)
    if (config.metadata, config.kubeflow) != (compiled.metadata, compiled.kubeflow):
        raise ConfigError("The metadata and kubeflow sections cannot be overridden at run time. Compile again.")
    check_parameters(config)
    return config


def _with_workers(config: Config, node: str) -> Config:
    """A pod sees all the cores of its machine, and has asked for only some."""
    workers = config.beam.workers or math.ceil(config.kubeflow.of_step(node)["cpu"])
    return config.model_copy(update={"beam": config.beam.model_copy(update={"workers": workers})})
