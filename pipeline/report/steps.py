"""Lays out the run's graph from top to bottom, with each step's time or cache hit."""

import functools
import re
from dataclasses import dataclass
from typing import Any

from ..runs import Run
from ..screen import duration

_WIDTH, _HEIGHT, _ACROSS, _DOWN = 148, 40, 164, 60


@dataclass(frozen=True)
class Node:
    name: str
    state: str  # `ran`, `cached`, `resolver`, `skipped`, or how the run ended in it.
    remark: str
    x: float  # Of its middle.
    y: float  # Of its top.


def graph(run: Run) -> dict[str, Any] | None:
    """An edge is left out if a longer way joins the same two nodes."""
    done = {step["name"]: step for step in run.steps}
    names = list(dict.fromkeys([*done, *filter(None, [run.unfinished_step]), *(end for e in run.edges for end in e)]))
    if not names:
        return None
    above = {name: [source for source, target in run.edges if target == name] for name in names}

    @functools.cache
    def ancestors(name: str) -> frozenset[str]:
        return frozenset(above[name]).union(*map(ancestors, above[name]))

    @functools.cache
    def depth(name: str) -> int:
        return max((depth(source) + 1 for source in above[name]), default=0)

    edges = [
        (source, name)
        for name in names
        for source in above[name]
        if not any(source in ancestors(other) for other in above[name])
    ]
    # Only the first step and the resolvers have no input. A resolver stands just above the step that it feeds.
    resolvers = {source: name for source, name in edges if not above[source] and source != "ExampleGen"}
    rows: dict[int, list[str]] = {}
    for name in sorted(names, key=lambda name: name in resolvers):
        rows.setdefault(depth(resolvers[name]) - 1 if name in resolvers else depth(name), []).append(name)
    nodes = {}
    for level, row in rows.items():
        for at, name in enumerate(row):
            state, remark = ("resolver", "from an earlier run") if name in resolvers else _state(name, run, done)
            title = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).capitalize() if name in resolvers else name
            nodes[name] = Node(title, state, remark, 1 + _WIDTH / 2 + at * _ACROSS, 1 + level * _DOWN)
    return {
        "nodes": list(nodes.values()),
        "edges": [_curve(nodes[source], nodes[target]) for source, target in edges],
        "box": (_WIDTH, _HEIGHT),
        "width": 2 + _WIDTH + _ACROSS * (max(map(len, rows.values())) - 1),
        "height": 2 + _HEIGHT + _DOWN * max(rows),
    }


def _state(name: str, run: Run, done: dict[str, dict[str, Any]]) -> tuple[str, str]:
    if name in done:
        return ("cached", "cached") if done[name]["cached"] else ("ran", duration(done[name]["seconds"]))
    return (run.status, run.status) if name == run.unfinished_step else ("skipped", "not run")


def _curve(source: Node, target: Node) -> str:
    start, end = source.y + _HEIGHT, target.y - 1
    if source.x == target.x:
        return f"M{source.x:g} {start:g}V{end:g}"
    side = 1 if source.x > target.x else -1
    middle = target.y + _HEIGHT / 2
    if side > 0:  # Down, and then into the target's side.
        return f"M{source.x:g} {start:g}V{middle - 10:g}q0 10 -10 10H{target.x + _WIDTH / 2 + 1:g}"
    return f"M{source.x + _WIDTH / 2:g} {source.y + _HEIGHT / 2:g}H{target.x - 10:g}q10 0 10 10V{end:g}"
