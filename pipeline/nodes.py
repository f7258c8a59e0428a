"""A run from its start, node by node, to its end. Every orchestrator goes through these functions."""

import contextlib
import dataclasses
import datetime
import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..components import events, files
from ..components.errors import ConfigError, MachineError, RowmillError, is_disk_full
from . import liveness, provenance, recovery, runs
from .config import STEPS, Config, check_config
from .noise import diverted
from .report import leave_report
from .runs import Run
from .store import Store, channels, text_of


def document_of(config: Config, everything: bool = False) -> dict[str, Any]:
    """The config as it is recorded. Beam's arguments are left out, because they can hold passwords and tokens."""
    return config.model_dump(mode="json", exclude_defaults=not everything, exclude={"beam": {"args"}})


def store_of(config: Config, root: str | os.PathLike[str] | None) -> Store:
    return Store(root, config.metadata.stated)


def with_start_resolved(config: Config, store: Store) -> Config:
    """Replaces a RUN in `train.start_from` with the path of that run's weights."""
    document = config.model_dump(mode="json", exclude_defaults=True)
    given = provenance.value_at(document, provenance.START_FROM)
    if not given or os.path.isabs(given) or not files.is_local(given):
        return config

    # A run that is started again after a fault must not go on from the weights of its own first attempt.
    def has_ended(run: runs.Summary) -> bool:
        return "weights" in run.hashes and not run.reproduction_of and run.status in ("succeeded", "rejected")

    def is_own(run: runs.Summary) -> bool:
        return has_ended(run) and run.name == config.history

    earlier = runs.stored_summaries(store)
    if given == "latest" and not any(map(has_ended, earlier)):
        raise ConfigError(
            f"train.start_from: no run in {store.root} has ended with weights. Run once without that key."
        )
    run = runs.find_run(given, store, is_own if any(map(is_own, earlier)) else has_ended)
    if given == "latest" and run.name != config.history:
        events.warn(f"No run of {config.history} has weights, so train.start_from takes {run.run_id}, of {run.name}.")
    return check_config(provenance.with_values(document, {provenance.START_FROM: runs.weights_of(run)}))


def new_run(
    config: Config, store: Store, run_id: str | None = None, attached: Mapping[str, Any] | None = None, **fields: Any
) -> Run:
    """The record of a run that is about to start. Wrong paths in the config are refused before anything is written.

    `attached` has those of the config's files whose content is already known, and which need not exist here.
    """
    run_id = run_id or f"{datetime.datetime.now(datetime.timezone.utc):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    run = Run(run_id, config.history, config=document_of(config), resolved_config=document_of(config, True), **fields)
    unknown = provenance.with_values(run.config, dict.fromkeys(attached or ()))
    run.attached = {**(attached or {}), **provenance.attached_files(unknown)}
    run.started, run.seed, run.environment = runs.now(), config.train.seed, provenance.environment()
    recovery.prepare(store)
    run.root, run.root_id = store.root, store.root_id
    run.paths["log"] = os.path.join(run.folder, "run.log")
    return run


def with_recorded_files(config: Config, run: Run, scratch: str) -> Config:
    """The config, reading the files that the run has recorded. Any that are not as recorded are put in `scratch`."""
    references = {key: file["reference"] for key, file in run.attached.items()}
    references |= provenance.restored(run.attached, scratch)
    return check_config(provenance.with_values(config.model_dump(mode="json", exclude_defaults=True), references))


@contextlib.contextmanager
def attending(run: Run, store: Store, verbose: bool, patience: float | None = None) -> Iterator[None]:
    """Within it the run is alive, and all that is printed goes to its log. An exception ends the run.

    A run that goes on in another process states its `patience`: the seconds for which it still counts as alive.
    """

    def keep_warnings(event: events.Event) -> None:
        if isinstance(event, events.Note) and event.warning and event.text not in run.warnings:
            run.warnings.append(event.text)

    try:
        with (
            liveness.alive(run.folder, patience),
            diverted(run.paths["log"], verbose),
            events.listening(keep_warnings),
        ):
            try:
                run.status, run.error, run.finished = "running", "", ""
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
        if run.status != "running":
            liveness.forget(run.folder)


def finish(run: Run, store: Store, error: BaseException | None = None) -> None:
    run.finished = runs.now()
    if error is None:
        run.status = "rejected" if run.reasons else "succeeded"
    elif isinstance(error, KeyboardInterrupt):
        run.status = "interrupted"
    else:
        # The message of another library's error could repeat Beam's arguments.
        known = isinstance(error, RowmillError) or (isinstance(error, OSError) and error.strerror)
        run.status, run.error = "failed", str(error) if known else f"{type(error).__name__}; the log has the details."
    if error is not None:
        recovery.discard_unfinished(run, store)
    runs.save_run(run, store)
    leave_report(run, store)


def compiled(config: Config, root: str | None, last: str | None = None) -> Any:
    """TFX's compiled form of the graph."""
    events.emit(events.Progress("Loading TFX", 0, 0, ""))
    from tfx.dsl.compiler import compiler

    from .graph import build_graph

    return compiler.Compiler().compile(build_graph(config, root, last))


def compile_graph(config: Config, run: Run, store: Store, last: str | None = None) -> Any:
    """The compiled graph, for this run."""
    pipeline = compiled(config, store.root, last)
    files.require_tensorflow(store.root)
    from tfx.dsl.compiler import constants
    from tfx.orchestration.portable import runtime_parameter_utils

    runtime_parameter_utils.substitute_runtime_parameter(
        pipeline, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run.run_id}
    )
    nodes = {entry.pipeline_node.node_info.id: entry.pipeline_node for entry in pipeline.nodes}
    run.edges = [[source, name] for name in node_order(pipeline) for source in nodes[name].upstream_nodes]
    return pipeline


def node_order(pipeline: Any) -> list[str]:
    """The steps in their order, each after the resolvers that feed it."""
    upstream = {entry.pipeline_node.node_info.id: entry.pipeline_node.upstream_nodes for entry in pipeline.nodes}
    steps = [name for name in STEPS if name in upstream]
    resolvers = {step: [name for name in upstream[step] if name not in STEPS] for step in steps}
    return list(dict.fromkeys(name for step in steps for name in (*resolvers[step], step)))


def run_node(pipeline: Any, node_id: str, config: Config, run: Run, store: Store) -> None:
    """Launches one node, and brings the run's record up to date. Repeating it changes nothing."""
    from .launcher import WHY, launch_node

    if node_id not in STEPS:  # A resolver only points at earlier artifacts.
        launch_node(pipeline, node_id, run, store)
        return
    if any(step["name"] == node_id for step in run.steps):
        return
    # A file may have been edited since the run began. What counts is what the step is about to read.
    for key, file in provenance.attached_files(document_of(config), node_id).items():
        if file["sha256"] != run.attached[key]["sha256"]:
            run.attached[key] = file
    run.unfinished_step = node_id
    runs.save_run(run, store)
    events.emit(events.StepStarted(node_id))
    notes: list[events.Note] = []
    began = time.perf_counter()
    with events.listening(lambda event: notes.append(event) if isinstance(event, events.Note) else None):
        execution = launch_node(pipeline, node_id, run, store)
    seconds, cached = time.perf_counter() - began, execution.last_known_state == execution.CACHED
    _note_outputs(run, node_id, execution, store)
    step = {"name": node_id, "seconds": round(seconds, 3), "cached": cached}
    run.steps.append(
        step | {"why": "" if cached else text_of(execution, WHY), "notes": list(map(dataclasses.asdict, notes))}
    )
    run.unfinished_step = ""
    runs.save_run(run, store)
    events.emit(events.StepFinished(node_id, seconds, cached))


def _note_outputs(run: Run, step: str, execution: Any, store: Store) -> None:
    outputs = {key: artifact for _, is_output, key, artifact in channels(store, [execution.id]) if is_output}
    run.paths |= {key: artifact.uri for key, artifact in outputs.items()}
    if examples := outputs.get("examples"):
        counts = examples.custom_properties
        run.rows = {
            name: counts[f"rows_{name}"].int_value
            for name in json.loads(examples.properties["split_names"].string_value)
        }
        run.rejected_rows = counts["rejected_rows"].int_value
        if run.rejected_rows:
            run.paths["rejects"] = os.path.join(examples.uri, "rejects.csv")
        # Cached examples may have been made from the same bytes at another path.
        run.inputs = json.loads(text_of(execution, "input_files") or text_of(examples, "input_files"))
    for key, artifact in outputs.items():
        runs.note_output(run, step, key, artifact)
        runs.note_fields(run, artifact)
