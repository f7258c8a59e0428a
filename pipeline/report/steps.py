"""Lays out the run's graph from top to bottom, with each step's time or cache hit. Lengths are in pixels."""

import functools
from dataclasses import dataclass

from ...components.system.wording import format_duration
from ..config.steps import RESOLVERS
from ..store.record import Run

_BOX_WIDTH = 144
_BOX_HEIGHT = 40
# From the middle of a step to that of the resolver beside it.
_COLUMN_PITCH = 158
# From the top of a step to that of the next.
_ROW_PITCH = 58
# The room on the left for the edges that pass a step.
_MARGIN = 22


@dataclass(frozen=True)
class StepBox:
    """One node of the drawn graph."""

    name: str
    state: str  # `ran`, `cached`, `resolver`, `skipped`, or how the run ended in it.
    remark: str
    x: float  # Of its middle.
    y: float  # Of its top.


@dataclass(frozen=True)
class GraphLayout:
    """The graph that steps.html draws."""

    nodes: list[StepBox]
    edges: list[str]  # SVG paths.
    width: float
    height: float
    box_width: int = _BOX_WIDTH
    box_height: int = _BOX_HEIGHT


def graph_layout(run: Run) -> GraphLayout | None:
    """The steps in their order, with each resolver to the right, just above the step that it feeds, or None."""
    finished = [step["name"] for step in run.steps]
    names = list(finished)
    if run.unfinished_step:
        names.append(run.unfinished_step)
    names += [end for edge in run.edges for end in edge]
    # A resolver or an importer of the user's is no step, and so is not finished although what it feeds is.
    resolvers = {source for source, target in run.edges if target in finished and source not in finished}
    resolvers.update(RESOLVERS)
    steps = [name for name in dict.fromkeys(names) if name not in resolvers]
    if not steps:
        return None

    x = _MARGIN + _BOX_WIDTH / 2
    boxes = {}
    for row, name in enumerate(steps):
        state, remark = _state(name, run)
        boxes[name] = StepBox(name, state, remark, x, 1 + row * _ROW_PITCH)
    for name, target in run.edges:
        if name in resolvers and target in steps:
            boxes[name] = StepBox(
                name, "resolver", "from earlier runs", x + _COLUMN_PITCH, boxes[target].y - _ROW_PITCH
            )
    return GraphLayout(
        nodes=list(boxes.values()),
        edges=_edges(run, steps, boxes),
        width=max(box.x for box in boxes.values()) + _BOX_WIDTH / 2 + 1,
        height=2 + _BOX_HEIGHT + _ROW_PITCH * (len(steps) - 1),
    )


def _state(name: str, run: Run) -> tuple[str, str]:
    """A step's state, and the remark below its name."""
    step = next((step for step in run.steps if step["name"] == name), None)
    if step and step["cached"]:
        return "cached", "cached"
    if step:
        return "ran", format_duration(step["seconds"])
    if name == run.unfinished_step:
        return run.status, run.status
    return "skipped", "not run"


def _edges(run: Run, steps: list[str], boxes: dict[str, StepBox]) -> list[str]:
    """The paths into the `steps`. An edge is left out if a longer way joins the same two nodes."""
    # A resolver has no parents here: its own input only tells it what to pass over.
    parents = {name: [source for source, target in run.edges if target == name] for name in steps}

    @functools.cache
    def ancestors(name: str) -> frozenset[str]:
        direct = parents.get(name, ())
        return frozenset(direct).union(*map(ancestors, direct))

    edges = []
    for row, name in enumerate(steps):
        bulge = _MARGIN - 2
        if row % 2:  # Neighbouring steps take different lanes, so that their edges do not overlap.
            bulge -= 9
        for source in parents[name]:
            if not any(source in ancestors(parent) for parent in parents[name]):
                edges.append(_edge_path(boxes[source], boxes[name], bulge))
    return edges


def _edge_path(source: StepBox, target: StepBox, bulge: float) -> str:
    bottom = source.y + _BOX_HEIGHT
    middle = target.y + _BOX_HEIGHT / 2
    if source.x > target.x:  # Down, and into the target's right side.
        return f"M{source.x:g} {bottom:g}V{middle - 8:g}q0 8 -8 8H{target.x + _BOX_WIDTH / 2 + 1:g}"
    if target.y - source.y == _ROW_PITCH:
        return f"M{source.x:g} {bottom:g}V{target.y - 1:g}"
    # Around the left of the steps between them, `bulge` away from those.
    return f"M{_MARGIN} {bottom - 12:g}h{4 - bulge:g}q-4 0 -4 4V{middle - 10:g}q0 4 4 4H{_MARGIN - 1}"
