"""Plans a run: looks up its steps in the cache, rehearses them on an excerpt of the data, and estimates their cost."""

import dataclasses
import os
import time
from typing import TYPE_CHECKING

from ....components.example_gen.step import input_files, why_too_old
from ....components.storage import disk, files
from ....components.system import events
from ....components.system.devices import prepare_cuda
from ...config.sections import Config
from ...config.steps import STEPS
from ...display.library_logs import logged
from ...running.context import RunContext
from ...running.start import unstarted_run
from ...store.root import Store
from ..run import check_run_config
from .plan import PlannedStep, RunPlan

if TYPE_CHECKING:
    from .rehearsal import Rehearsal

# Costs on two cores, fitted to the runs in docs/performance.md.
_START_SECONDS = 7.0
_STEP_SECONDS = 0.3
_RECORD_BYTE_SECONDS = 3.5e-9  # Of ExampleGen.
_TRANSFORM_SECONDS = 1.5
_COLUMN_SECONDS = 0.016  # Transform traces its graph for each column.
_VALUE_SECONDS = {"number": 3e-8, "text": 1.2e-7}  # Of Transform, for each cell.
_SCORING_FACTOR = 2.5  # A held-out row costs the Evaluator this many times what it costs Transform.
_MODEL_BYTES = 1_000_000  # Besides the weights, in each step that stores a model.
_WEIGHT_BYTES = {"Trainer": 35, "WeightsExporter": 80, "Pusher": 115}  # For each weight, in all the step's copies.


def plan_run(
    config: Config, root: str | os.PathLike[str] | None, until: str | None, cache: bool, verbose: bool, scratch: str
) -> RunPlan:
    """What `run` would do with these arguments. Raises what it would for the config, and for the rows that are read.

    It writes only to the folder `scratch`, which stands for the root as the place of any frames and functions.
    """
    check_run_config(config, until)
    files.configure(config.beam.args)
    input_files(config.data, config.split)  # Wrong paths are refused before the slow imports.
    with logged(verbose):
        return _plan(unstarted_run(config, Store(root, config.metadata), cache, scratch), until)


def _plan(context: RunContext, until: str | None) -> RunPlan:
    config = context.config
    events.emit(events.Progress("Loading TFX", 0, 0, ""))
    prepare_cuda()
    from ...running.graph import build_graph
    from ...running.nodes import require_tensorflow
    from ...running.preflight import check_settings
    from .cached import forecast_cache
    from .rehearsal import rehearse

    require_tensorflow(context.store.root)
    graph = build_graph(config, context.store, until)
    check_settings(config, graph.nodes)
    scratch = context.run.root
    with events.withheld_notes() as notes:
        forecast = forecast_cache(graph, context)
        rehearsal = rehearse(graph, context, "Transform" in forecast.outputs, os.path.join(scratch, ".rehearsal"))
    warnings = _show_notes([note for note in dict.fromkeys(notes) if scratch not in note.text], rehearsal.share)

    steps = []
    for name in filter(graph.is_step, graph.nodes):
        step = PlannedStep(name=name, cached=name in forecast.outputs, why="", seconds=0.0, bytes=0)
        if not step["cached"]:
            step["why"] = forecast.why_run[name]
            step["seconds"] = _seconds(name, rehearsal, forecast.new_share, config.train.tuner.count)
            step["bytes"] = _bytes(name, rehearsal, forecast.new_share)
        steps.append(step)
    disk_bytes = sum(step["bytes"] for step in steps)
    disk.require_space(
        context.store.root, disk_bytes, "This run", "Free some space, or choose another disk with --root."
    )
    reasons = []
    too_old = why_too_old(config.data, time.time())
    if too_old:
        reasons.append(too_old)
    model = {}
    if rehearsal.training:
        model = dataclasses.asdict(rehearsal.training)
        del model["seconds"]
    return RunPlan(
        name=context.run.name,
        status="rejected" if reasons else "planned",
        reasons=reasons,
        warnings=warnings,
        root=context.store.root,
        steps=steps,
        split=_split_rule(rehearsal, config),
        rows=rehearsal.rows,
        sampled_share=rehearsal.share,
        model=model,
        disk_bytes=disk_bytes,
        free_bytes=disk.free_bytes(context.store.root),
        seconds=round(_START_SECONDS + sum(step["seconds"] or 0 for step in steps), 1),
    )


def _show_notes(notes: list[events.Note], share: float) -> list[str]:
    """Shows what the steps said of this share of the rows, and returns the warnings."""
    if share < 1:
        events.note("These notes are on a sample of the rows.")
    for note in notes:
        events.emit(note)
    return [note.text for note in notes if note.warning]


def _split_rule(rehearsal: "Rehearsal", config: Config) -> dict[str, object]:
    rule = dict(rehearsal.table.split_rule or {})
    rule.pop("numbered", None)  # It is no key of the config.
    groups = input_files(config.data, config.split)
    if "train" in groups:  # The files' names may say so, where the config does not.
        rule["files"] = groups
    return rule


def _seconds(step: str, rehearsal: "Rehearsal", new_share: float, trials: int) -> float | None:
    """Roughly how long the step takes, or None if nothing shows that."""
    features = rehearsal.table.features
    rows = sum(rehearsal.rows.values())
    row_seconds = 0.0
    for feature in features:
        row_seconds += feature.size * _VALUE_SECONDS["text" if feature.type == "text" else "number"]
    training_seconds = None
    if rehearsal.training:
        training_seconds = rehearsal.training.seconds
    if step not in STEPS or (step in ("Tuner", "Trainer") and training_seconds is None):
        return None
    seconds = {
        "ExampleGen": rehearsal.record_bytes * new_share * _RECORD_BYTE_SECONDS,
        "Transform": _TRANSFORM_SECONDS + len(features) * _COLUMN_SECONDS + rows * row_seconds,
        "Tuner": trials * (training_seconds or 0),
        "Trainer": training_seconds or 0,
        "Evaluator": (rows - rehearsal.rows["train"]) * row_seconds * _SCORING_FACTOR,
    }
    return round(_STEP_SECONDS + seconds.get(step, 0), 1)


def _bytes(step: str, rehearsal: "Rehearsal", new_share: float) -> int:
    """Roughly what the step adds to the root."""
    if step == "ExampleGen":
        return round(rehearsal.record_bytes * new_share)
    if step == "Transform":
        return rehearsal.block_bytes
    if step in _WEIGHT_BYTES and rehearsal.training:
        return _MODEL_BYTES + _WEIGHT_BYTES[step] * (rehearsal.training.weights or 0)
    return 0
