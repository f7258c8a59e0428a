"""The lineage of a run or of some data, as nodes and edges."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from typing_extensions import TypedDict

from ...components.executors import properties
from ...components.storage import files
from ...components.system.wording import counted
from ..config.steps import reads
from . import runs
from .outputs import INPUT_FILES
from .record import Run, RunSummary
from .root import Store, channels, step_of, string_property


class LineageNode(TypedDict, total=False):
    kind: str  # `file`, `step`, `artifact` or `run`.
    label: str
    path: str
    remark: str


@dataclass
class Lineage:
    direction: str  # "backward" or "forward"
    heading: str
    run_id: str | None  # Going backward, the run that made the thing.
    runs: list[str]  # All that have it.
    inputs: Sequence[Mapping[str, object]]  # The data files: `path`, `bytes` and `sha256`.
    starts: list[str] = field(default_factory=list)  # The nodes that the trace starts from.
    nodes: dict[str, LineageNode] = field(default_factory=dict)
    edges: list[list[str]] = field(default_factory=list)  # The way the data flows.

    def add_file(self, label: str, path: str, sha256: str) -> str:
        name = f"file{len(self.nodes)}"
        self.nodes[name] = {"kind": "file", "label": label, "path": path, "remark": f"sha256 {sha256}"}
        return name


def trace_backward(run: Run, store: Store, heading: str, having: list[str], output: str | None = None) -> Lineage:
    found = Lineage("backward", heading, run.run_id, having, run.inputs)
    own = {entry["artifact_id"]: entry for entry in run.outputs.values()}
    executions = {one.id: step_of(one, store) for one in runs.executions_of(run.run_id, store)}
    for done in run.steps:
        found.nodes[done["name"]] = {"kind": "step", "label": done["name"], "remark": "cached" * done["cached"]}
    steps = {at: name for at, name in executions.items() if name in found.nodes}
    spans: dict[str, list[str]] = {}  # The nodes of the spans that were made from each file's bytes.
    for execution_id, is_output, key, artifact in channels(store, list(steps)):
        step, name, maker = steps[execution_id], f"artifact{artifact.id}", string_property(artifact, "run_id")
        if span := string_property(artifact, properties.SPAN_NAME):
            if step != "ExampleGen":  # A span's statistics come from its examples, which are there already.
                continue
            key = f"span {span}"
            for file in json.loads(string_property(artifact, INPUT_FILES)):
                spans.setdefault(file["sha256"], []).append(name)
        remarks = [f"from run {maker}"] if maker not in ("", run.run_id) else []
        remarks += ["freed"] if artifact.state != artifact.LIVE else []
        # The record knows where a moved root's artifacts are before the store does.
        path = own[artifact.id]["uri"] if artifact.id in own else artifact.uri
        found.nodes.setdefault(name, {"kind": "artifact", "label": key, "path": path, "remark": ", ".join(remarks)})
        found.edges.append([step, name] if is_output else [name, step])
    for file in run.inputs:
        source = found.add_file(file.get("table", "data"), file["path"], file["sha256"])
        found.edges += [[source, target] for target in dict.fromkeys(spans.get(file["sha256"], ["ExampleGen"]))]
    for key, other in run.attached.items():
        source = found.add_file(key, other["reference"], other["sha256"])
        found.edges += [[source, step] for step in steps.values() if reads(step, key)]
    names = {key: f"artifact{entry['artifact_id']}" for key, entry in run.outputs.items()}
    if "pushed" in run.paths and "pushed_model" in names:
        found.nodes["pushed"] = {"kind": "file", "label": "pushed", "path": run.paths["pushed"]}
        found.edges.append([own[run.outputs["pushed_model"]["artifact_id"]]["step"], names.setdefault("", "pushed")])
    names |= {step: step for step in steps.values()}  # A step of the user's may have no output.
    used = {source for source, _ in found.edges}
    ends = sorted((key for key, name in names.items() if name not in used), key=lambda key: key != "weights")
    found.starts = [names[key] for key in ([output] if output else ends)]
    return _pruned(found)


def _pruned(found: Lineage) -> Lineage:
    """Keeps only what the starts were made from."""
    kept = set(found.starts)
    while more := {source for source, target in found.edges if target in kept} - kept:
        kept |= more
    found.nodes = {name: node for name, node in found.nodes.items() if name in kept}
    found.edges = [edge for edge in found.edges if edge[1] in kept]
    return found


def trace_forward(path: str, hashed: list[tuple[str, str]], known: list[RunSummary]) -> Lineage:
    found = Lineage("forward", "", None, [], [])
    readers: dict[str, list[tuple[int, RunSummary]]] = {}
    for at, run in enumerate(known):
        for digest in {file["sha256"] for file in run.inputs}:
            readers.setdefault(digest, []).append((at, run))
    for one, digest in hashed:
        if digest not in readers:
            continue
        found.inputs = [*found.inputs, {"path": one, "bytes": files.size(one), "sha256": digest}]
        found.starts.append(source := found.add_file("data", one, digest))
        for at, run in readers[digest]:
            found.edges.append([source, name := f"run{at}"])
            if name in found.nodes:
                continue
            found.runs.append(run.run_id)
            remarks = [run.name, run.status, *["reproduction"] * bool(run.reproduction_of), *["freed"] * run.freed]
            found.nodes[name] = {"kind": "run", "label": f"run {run.run_id}", "remark": ", ".join(remarks)}
            for key, made in run.paths.items():
                found.nodes[f"{key}{at}"] = {"kind": "artifact", "label": key, "path": made}
                found.edges.append([name, f"{key}{at}"])
    found.heading = f"{path} was read by {counted(len(found.runs), 'run')}."
    return found
