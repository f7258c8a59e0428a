"""The lineage of a run or of some data, as nodes and edges."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from typing_extensions import TypedDict

from ...components.executors import properties
from ...components.storage import files
from ...components.system.wording import counted
from ..config.steps import reads_file
from .evaluations import RunEvaluation
from .executions import artifact_uses, executions_of, step_of
from .outputs import INPUT_FILES
from .record import Run, RunSummary
from .root import Store, string_property


class LineageNode(TypedDict, total=False):
    kind: str  # `file`, `step`, `artifact` or `run`.
    label: str
    path: str
    remark: str


@dataclass
class Lineage:
    """A graph of files, steps, artifacts and runs. Its fields are those of `rowmill lineage --json`."""

    direction: str  # "backward" or "forward"
    heading: str
    run_id: str | None  # Going backward, the run that made the thing that is traced.
    runs: list[str]  # The ids of all the runs that have it.
    inputs: Sequence[Mapping[str, object]]  # The data files: `path`, `bytes` and `sha256`.
    starts: list[str] = field(default_factory=list)  # The nodes that the trace starts from.
    nodes: dict[str, LineageNode] = field(default_factory=dict)  # By a name that is unique in this graph.
    edges: list[list[str]] = field(default_factory=list)  # Pairs of names, the way the data flows.

    def add_file(self, label: str, path: str, sha256: str) -> str:
        """Adds a node for a file, and returns its name."""
        name = f"file{len(self.nodes)}"
        self.nodes[name] = {"kind": "file", "label": label, "path": path, "remark": f"sha256 {sha256}"}
        return name

    def add_scores(self, evaluation: RunEvaluation, sources: Sequence[str]) -> str:
        """Adds a node for what `rowmill evaluate` found from the nodes `sources`, and returns its name."""
        name = f"scores{len(self.nodes)}"
        remark = f"{evaluation.summary}, {evaluation.time[:16].replace('T', ' ')} UTC"
        self.nodes[name] = {"kind": "artifact", "label": f"scores of run {evaluation.run_id}", "remark": remark}
        self.edges += [[source, name] for source in sources]
        return name


def trace_backward(run: Run, store: Store, heading: str, run_ids: list[str], output: str | None = None) -> Lineage:
    """What the run's `output` was made from, by default all its results. `run_ids` are all the runs that have it."""
    lineage = Lineage("backward", heading, run.run_id, run_ids, run.inputs)
    for step in run.steps:
        lineage.nodes[step["name"]] = {"kind": "step", "label": step["name"], "remark": ""}
        if step["cached"]:
            lineage.nodes[step["name"]]["remark"] = "cached"
    steps = {execution.id: step_of(execution, store) for execution in executions_of(run.run_id, store)}
    steps = {execution_id: step for execution_id, step in steps.items() if step in lineage.nodes}
    spans_by_file = _add_artifacts(lineage, run, steps, store)
    for file in run.inputs:
        source = lineage.add_file(file.get("table", "data"), file["path"], file["sha256"])
        targets = spans_by_file.get(file["sha256"], ["ExampleGen"])
        lineage.edges += [[source, target] for target in dict.fromkeys(targets)]
    for key, attachment in run.attached.items():
        source = lineage.add_file(key, attachment["reference"], attachment["sha256"])
        lineage.edges += [[source, step] for step in steps.values() if reads_file(step, key)]

    results = {key: f"artifact{entry['artifact_id']}" for key, entry in run.outputs.items()}  # Node names.
    if "pushed" in run.paths and "pushed_model" in run.outputs:
        lineage.nodes["pushed"] = {"kind": "file", "label": "pushed", "path": run.paths["pushed"]}
        lineage.edges.append([run.outputs["pushed_model"]["step"], "pushed"])
        results["pushed"] = "pushed"
    results |= {step: step for step in steps.values()}  # A step of the user's may have no output.
    if output:
        lineage.starts = [results[output]]
    else:
        sources = {source for source, _ in lineage.edges}
        final_keys = [key for key, name in results.items() if name not in sources or key == "weights"]
        final_keys.sort(key=lambda key: key != "weights")  # The weights come first.
        lineage.starts = [results[key] for key in final_keys]
    _keep_ancestors_of_starts(lineage)
    return lineage


def trace_forward(
    path: str, hashed_files: list[tuple[str, str]], summaries: list[RunSummary], evaluations: Sequence[RunEvaluation]
) -> Lineage:
    """The runs that read the data at `path` and their results, and the scores on it.

    `hashed_files` has its files' paths and digests.
    """
    lineage = Lineage("forward", "", None, [], [])
    readers: dict[str, list[int]] = {}  # By digest, indices into `summaries`.
    for index, run in enumerate(summaries):
        for digest in {file["sha256"] for file in run.inputs}:
            readers.setdefault(digest, []).append(index)
    scored_digests = {file["sha256"] for evaluation in evaluations for file in evaluation.inputs}
    sources = {}  # By digest, the name of a file's node.
    inputs = []
    for file_path, digest in hashed_files:
        if digest not in readers and digest not in scored_digests:
            continue
        inputs.append({"path": file_path, "bytes": files.size(file_path), "sha256": digest})
        source = lineage.add_file("data", file_path, digest)
        lineage.starts.append(source)
        sources[digest] = source
        for index in readers.get(digest, ()):
            lineage.edges.append([source, f"run{index}"])
            if f"run{index}" not in lineage.nodes:
                _add_run(lineage, summaries[index], index)
    lineage.inputs = inputs
    lineage.heading = f"{path} was read by {counted(len(lineage.runs), 'run')}."
    for evaluation in evaluations:
        scored = [sources[file["sha256"]] for file in evaluation.inputs if file["sha256"] in sources]
        if scored:
            lineage.add_scores(evaluation, list(dict.fromkeys(scored)))
        if scored and not lineage.runs:
            lineage.heading = f"{path} was read only to score models."
    return lineage


def _add_artifacts(lineage: Lineage, run: Run, steps: Mapping[int, str], store: Store) -> dict[str, list[str]]:
    """Adds what the `steps`, by execution id, read and wrote. Returns the spans' nodes, by their files' hashes."""
    spans_by_file: dict[str, list[str]] = {}
    for use in artifact_uses(list(steps), store):
        step = steps[use.execution_id]
        name = f"artifact{use.artifact.id}"
        label = use.key
        span = string_property(use.artifact, properties.SPAN_NAME)
        if span and step != "ExampleGen":  # A span's statistics come from its examples, which are there already.
            continue
        if span:
            label = f"span {span}"
            for file in json.loads(string_property(use.artifact, INPUT_FILES)):
                spans_by_file.setdefault(file["sha256"], []).append(name)
        lineage.nodes.setdefault(name, _artifact_node(use.artifact, label, run))
        if use.is_output:
            lineage.edges.append([step, name])
        else:
            lineage.edges.append([name, step])
    return spans_by_file


def _artifact_node(artifact: Any, label: str, run: Run) -> LineageNode:
    remarks = []
    origin = string_property(artifact, "run_id")
    if origin not in ("", run.run_id):
        remarks.append(f"from run {origin}")
    if artifact.state != artifact.LIVE:
        remarks.append("freed")
    # The record knows where a moved root's artifacts are before the store does.
    recorded_paths = {output["artifact_id"]: output["uri"] for output in run.outputs.values()}
    path = recorded_paths.get(artifact.id, artifact.uri)
    return {"kind": "artifact", "label": label, "path": path, "remark": ", ".join(remarks)}


def _add_run(lineage: Lineage, run: RunSummary, index: int) -> None:
    """Adds a run and its results. `index` makes their nodes' names unique."""
    remarks = [run.name, run.status]
    if run.reproduction_of:
        remarks.append("reproduction")
    if run.freed:
        remarks.append("freed")
    lineage.runs.append(run.run_id)
    lineage.nodes[f"run{index}"] = {"kind": "run", "label": f"run {run.run_id}", "remark": ", ".join(remarks)}
    for key, path in run.paths.items():
        lineage.nodes[f"{key}{index}"] = {"kind": "artifact", "label": key, "path": path}
        lineage.edges.append([f"run{index}", f"{key}{index}"])


def _keep_ancestors_of_starts(lineage: Lineage) -> None:
    kept: set[str] = set()
    added = set(lineage.starts)
    while added:
        kept |= added
        added = {source for source, target in lineage.edges if target in kept} - kept
    lineage.nodes = {name: node for name, node in lineage.nodes.items() if name in kept}
    lineage.edges = [[source, target] for source, target in lineage.edges if target in kept]
