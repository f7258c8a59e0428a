"""Lays out the run's graph from top to bottom, with each step's time or cache hit."""

import functools
from dataclasses import dataclass
from typing import Any

from ...components.system.wording import format_duration
from ..config.steps import RESOLVERS
from ..store.record import Run, StepRecord

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 144, 40, 158, 58, 22


@dataclass(frozen=True)
class StepBox:
    name: str
    state: str  # `ran`, `cached`, `resolver`, `skipped`, or how the run ended in it.
    remark: str
    x: float  # Of its middle.
    y: float  # Of its top.


def graph(run: Run) -> dict[str, Any] | None:
    """The steps in their order, with each resolver to the right, just above the step that it feeds.

    An edge is left out if a longer way joins the same two nodes.
    """
    done = {step["name"]: step for step in run.steps}
    named = [*done, *filter(None, [run.unfinished_step]), *(end for edge in run.edges for end in edge)]
    # A resolver or an importer of the user's is no step, and so is not done although what it feeds is.
    resolvers = {*RESOLVERS, *(source for source, target in run.edges if target in done and source not in done)}
    if not (order := [name for name in dict.fromkeys(named) if name not in resolvers]):
        return None
    left = _MARGIN + _WIDTH / 2
    nodes = {name: StepBox(name, *_state(name, run, done), left, 1 + at * _DOWN) for at, name in enumerate(order)}
    for name, target in run.edges:
        if name in resolvers and target in order:
            nodes[name] = StepBox(name, "resolver", "from earlier runs", left + _ACROSS, nodes[target].y - _DOWN)
    # A resolver's own input only tells it what to pass over.
    above = {name: [source for source, target in run.edges if target == name] for name in order}

    @functools.cache
    def ancestors(name: str) -> frozenset[str]:
        return frozenset(above.get(name, ())).union(*map(ancestors, above.get(name, ())))

    edges = [
        _curve(nodes[source], nodes[name], bulge=_MARGIN - 2 - 9 * (at % 2))
        for at, name in enumerate(order)
        for source in above[name]
        if not any(source in ancestors(other) for other in above[name])
    ]
    return {
        "nodes": list(nodes.values()),
        "edges": edges,
        "box": (_WIDTH, _HEIGHT),
        "width": max(node.x for node in nodes.values()) + _WIDTH / 2 + 1,
        "height": 2 + _HEIGHT + _DOWN * (len(order) - 1),
    }


def _state(name: str, run: Run, done: dict[str, StepRecord]) -> tuple[str, str]:
    if name in done:
        return ("cached", "cached") if done[name]["cached"] else ("ran", format_duration(done[name]["seconds"]))
    return (run.status, run.status) if name == run.unfinished_step else ("skipped", "not run")


def _curve(source: StepBox, target: StepBox, bulge: float) -> str:
    bottom, middle = source.y + _HEIGHT, target.y + _HEIGHT / 2
    if source.x > target.x:  # Down, and into the target's right side.
        return f"M{source.x:g} {bottom:g}V{middle - 8:g}q0 8 -8 8H{target.x + _WIDTH / 2 + 1:g}"
    if target.y - source.y == _DOWN:
        return f"M{source.x:g} {bottom:g}V{target.y - 1:g}"
    # Around the left of the steps between them.
    return f"M{_MARGIN} {bottom - 12:g}h{4 - bulge:g}q-4 0 -4 4V{middle - 10:g}q0 4 4 4H{_MARGIN - 1}"
