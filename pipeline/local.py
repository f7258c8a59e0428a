"""Runs the graph on this machine, one node after another."""

import datetime
import json
import os
import secrets
import time
from collections.abc import Mapping
from typing import Any

from ..components import events, properties
from ..components.errors import MachineError, is_disk_full
from ..components.example_gen.inputs import input_files
from ..components.transform.options import user_function
from .config import STEPS, Config, default_root, step_named
from .config_file import load_config
from .noise import diverted
from .runs import Run, save_run


def run(
    config: Config | Mapping[str, Any] | str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    until: str | None = None,
    cache: bool = True,
    verbose: bool = False,
) -> Run:
    """Runs the graph up to the step `until`, and returns the run's record. Raises `RowmillError`.

    While it runs, all that this process prints goes to the run's log, and with `verbose` to the screen as well.
    """
    config = config if isinstance(config, Config) else load_config(config)
    config.check_runnable()
    last = step_named(until) if until else STEPS[-1]
    input_files(config.data, config.split)  # Wrong paths are refused before the slow imports.
    if function := user_function(config.features):
        function.sha256()
    folder = default_root(root)
    run_id = f"{datetime.datetime.now(datetime.timezone.utc):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    # Beam's arguments can hold passwords and tokens.
    record = Run(
        run_id, config.history, config=config.model_dump(mode="json", exclude_defaults=True, exclude={"beam": {"args"}})
    )
    record.paths["log"] = os.path.join(folder, config.history, "runs", run_id, "run.log")

    def keep_warnings(event: events.Event) -> None:
        if isinstance(event, events.Note) and event.warning:
            record.warnings.append(event.text)

    with diverted(record.paths["log"], verbose), events.listening(keep_warnings):
        save_run(record, folder)
        try:
            _run_steps(config, record, folder, last, cache)
            record.status = "rejected" if record.reasons else "succeeded"
        except KeyboardInterrupt:
            record.status = "interrupted"
            raise
        except Exception as error:
            record.status = "failed"
            if is_disk_full(error):
                raise MachineError(
                    f"The disk that holds {folder} is full. Free some space, and run again: finished steps are kept."
                ) from error
            raise
        finally:
            _save_if_possible(record, folder)
    return record


def _save_if_possible(record: Run, folder: str) -> None:
    try:
        save_run(record, folder)
    except Exception:
        if record.status == "succeeded":  # Otherwise the first error is the one to show.
            raise


def _run_steps(config: Config, record: Run, folder: str, last: str, cache: bool) -> None:
    events.emit(events.Progress("Loading TFX", 0, 0, ""))
    from tfx.dsl.compiler import compiler, constants
    from tfx.orchestration.portable import runtime_parameter_utils

    from .graph import create_pipeline
    from .launcher import launch_node

    if config.train.device == "gpu" and STEPS.index(last) >= STEPS.index("Trainer"):
        from ..components.trainer.devices import check_device

        check_device("gpu")
    pipeline = compiler.Compiler().compile(create_pipeline(config, folder, last))
    runtime_parameter_utils.substitute_runtime_parameter(
        pipeline, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: record.run_id}
    )
    nodes = {node.pipeline_node.node_info.id: node.pipeline_node for node in pipeline.nodes}
    for name in (name for name in STEPS if name in nodes):
        for resolver in (other for other in nodes[name].upstream_nodes if other not in STEPS):
            launch_node(pipeline, resolver)
        events.emit(events.StepStarted(name))
        began = time.perf_counter()
        launched = launch_node(pipeline, name, cache)
        seconds = time.perf_counter() - began
        record.steps.append({"name": name, "seconds": round(seconds, 3), "cached": launched.cached})
        _note_outputs(record, launched.outputs)
        save_run(record, folder)
        events.emit(events.StepFinished(name, seconds, launched.cached))
        if record.reasons:
            return


def _note_outputs(record: Run, outputs: Mapping[str, Any]) -> None:
    record.paths |= {key: artifact.uri for key, artifact in outputs.items()}
    if examples := outputs.get("examples"):
        record.rows = {
            name: examples.get_int_custom_property(f"rows_{name}") for name in json.loads(examples.split_names)
        }
        record.rejected_rows = examples.get_int_custom_property("rejected_rows")
        if record.rejected_rows:
            record.paths["rejects"] = os.path.join(examples.uri, "rejects.csv")
    for artifact in outputs.values():
        fields = json.loads(artifact.get_string_custom_property(properties.RECORD) or "{}")
        record.paths |= {key: os.path.join(artifact.uri, path) for key, path in fields.pop("paths", {}).items()}
        for name, value in fields.items():
            setattr(record, name, value)
        record.reasons += json.loads(artifact.get_string_custom_property(properties.REFUSAL) or "[]")
