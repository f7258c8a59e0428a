"""Plans a run: looks up its steps in the cache, runs them on an excerpt of the data, and estimates their cost."""

import dataclasses
import os
import time
from typing import TYPE_CHECKING

from ....components.example_gen.step import input_files, why_too_old
from ....components.storage import disk, files
from ....components.system import events
from ....components.system.devices import prepare_cuda
from ...config.sections import Config
from ...display.library_logs import logged
from ...running.context import RunContext
from ...running.start import unstarted_run
from ...store.root import Store
from ..run import check_run_config
from .plan import PlannedStep, RunPlan

if TYPE_CHECKING:
    from .sample_run import SampleRun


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
    from . import costs
    from .cached import look_up_steps
    from .sample_run import run_on_sample

    require_tensorflow(context.store.root)
    graph = build_graph(config, context.store, until)
    check_settings(config, graph.nodes)
    scratch = context.run.root
    with events.withheld_notes() as notes:
        lookup = look_up_steps(graph, context)
        sample = run_on_sample(graph, context, "Transform" in lookup.outputs, os.path.join(scratch, ".sample"))
    warnings = _show_notes([note for note in dict.fromkeys(notes) if scratch not in note.text], sample.share)

    steps = []
    for name in filter(graph.is_step, graph.nodes):
        step = PlannedStep(name=name, cached=name in lookup.outputs, why="", seconds=0.0, bytes=0)
        if not step["cached"]:
            step["why"] = lookup.why_run[name]
            step["seconds"] = costs.step_seconds(name, sample, lookup.new_share, config.train.tuner.count)
            step["bytes"] = costs.step_bytes(name, sample, lookup.new_share)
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
    if sample.training:
        model = dataclasses.asdict(sample.training)
        del model["cpu_work"]
    return RunPlan(
        name=context.run.name,
        status="rejected" if reasons else "planned",
        reasons=reasons,
        warnings=warnings,
        root=context.store.root,
        steps=steps,
        split=_split_rule(sample, config),
        rows=sample.rows,
        sampled_share=sample.share,
        model=model,
        disk_bytes=disk_bytes,
        free_bytes=disk.free_bytes(context.store.root),
        seconds=round(costs.START_SECONDS + sum(step["seconds"] or 0 for step in steps), 1),
    )


def _show_notes(notes: list[events.Note], share: float) -> list[str]:
    """Shows what the steps said of this share of the rows, and returns the warnings."""
    if share < 1:
        events.note("These notes are on a sample of the rows.")
    for note in notes:
        events.emit(note)
    return [note.text for note in notes if note.warning]


def _split_rule(sample: "SampleRun", config: Config) -> dict[str, object]:
    rule = dict(sample.table.split_rule or {})
    rule.pop("numbered", None)  # It is no key of the config.
    groups = input_files(config.data, config.split)
    if "train" in groups:  # The files' names may say so, where the config does not.
        rule["files"] = groups
    return rule
