"""Traces a run, weights or a model back to the bytes they came from, and data forward to the models made from it.

Files are known by their hashes, so a copy under any name is found.
"""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from ..components import files, manifests
from ..components.errors import ConfigError, DataError, counted, listing
from . import runs
from .provenance import READERS
from .store import Store, channels, text_of


@dataclass
class Lineage:
    direction: str  # "backward" or "forward"
    heading: str
    run_id: str | None  # Going backward, the run that made the thing.
    runs: list[str]  # All that have it.
    inputs: list[dict[str, Any]]
    starts: list[str] = field(default_factory=list)  # The nodes that the trace starts from.
    # By id: a `kind` (file, step, artifact or run), a `label`, and whichever of `path` and `remark` apply.
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    edges: list[list[str]] = field(default_factory=list)  # The way the data flows.

    def add_file(self, label: str, path: str, sha256: str) -> str:
        name = f"file{len(self.nodes)}"
        self.nodes[name] = {"kind": "file", "label": label, "path": path, "remark": f"sha256 {sha256}"}
        return name


def trace(target: str, store: Store) -> Lineage:
    if target == "latest" or not (re.search(r"[/*?.]", target) or os.path.exists(target)):
        run = runs.find_run(target, store)
        return _backward(run, store, f"Run {run.run_id} {run.status}", [run.run_id])
    path = os.path.abspath(os.path.expanduser(target)) if files.is_local(target) else target.rstrip("/")
    if not (known := runs.summaries(store)):
        raise runs.no_run(store)
    paths = _files_at(path)
    hashed: list[tuple[str, str]] = []
    if model := _saved_model(path, paths):
        candidates = [("model", model, "model")]
    else:
        sizes = {file["bytes"] for run in known for file in run.inputs}
        is_output = [
            one for one in paths if one == os.path.join(path, "weights.csv") or (one == path and _is_made(one))
        ]
        hashed = [(one, files.sha256(one)) for one in is_output or paths if is_output or files.size(one) in sizes]
        kinds = (("weights", "weights"), ("keras", "model"))
        candidates = [(kind, digest, output) for _, digest in hashed for kind, output in kinds]
    for kind, digest, output in candidates:
        if having := [run.run_id for run in known if run.hashes.get(kind) == digest]:
            return _from_output(path, having, output, store)
    if (found := _forward(path, hashed, known)).runs:
        return found
    if inside := _from_artifact(path, known, store):
        return inside
    earlier = [run.run_id for run in reversed(known) if any(file["path"] in paths for file in run.inputs)]
    remedy = f"It has changed since it was read by {listing(earlier, 3)}." if earlier else "Check --root."
    raise DataError(f"No run in {store.root} read or wrote the bytes of {target}. {remedy}")


def _files_at(path: str) -> list[str]:
    if files.is_file(path):
        return [path]
    matches = files.walk(path) or [one for match in files.match(path) for one in files.walk(match) or [match]]
    if not (found := [one for one in matches if not os.path.isdir(one)]):
        raise ConfigError(f"There is no file at {path}. Give a run, a weights.csv, a model's folder or data.")
    return found


def _is_made(path: str) -> bool:
    """Whether the file starts as a weights.csv or a model.keras does. Others are hashed only if their size fits."""
    return files.read(path, 0, 24).startswith((b"layer,weight,index,value", b"PK"))


def _saved_model(path: str, paths: list[str]) -> str | None:
    """The hash of the SavedModel at `path`, or of the latest version in a serving folder."""
    folders = [os.path.dirname(one) for one in paths if os.path.basename(one) == "saved_model.pb"]
    near = [folder for folder in folders if path in (folder, os.path.dirname(folder), f"{folder}/saved_model.pb")]
    if not near:
        return None
    folder = max(near, key=lambda folder: (len(folder), folder))
    names = {one[len(folder) + 1 :]: one for one in files.walk(folder)}
    return manifests.of_saved_model(
        {name: files.sha256(one) for name, one in names.items() if manifests.is_part_of_saved_model(name)}
    )


def _from_output(path: str, having: list[str], output: str, store: Store) -> Lineage:
    run = runs.load_run(having[0], store)
    others = f" The same is in {listing(having[1:], 3)}." if having[1:] else ""
    return _backward(run, store, f"{path} comes from run {run.run_id} of {run.name}.{others}", having, output)


def _from_artifact(path: str, known: list[runs.Summary], store: Store) -> Lineage | None:
    """For any other output, which is known only where it lies."""
    uri = store.path(*path.removeprefix(store.root + "/").split("/")[:4])
    for artifact in store.client.get_artifacts_by_uri(uri):
        contexts = {context.name for context in store.client.get_contexts_by_artifact(artifact.id)}
        if having := [run.run_id for run in known if run.run_id in contexts]:
            return _from_output(path, having[:1], uri.rsplit("/", 2)[1], store)
    return None


def _backward(run: runs.Run, store: Store, heading: str, having: list[str], output: str | None = None) -> Lineage:
    found = Lineage("backward", heading, run.run_id, having, run.inputs)
    own = {entry["artifact_id"]: entry for entry in run.outputs.values()}
    executions = store.client.get_executions_by_context(store.context(runs.CONTEXT, run.run_id).id)
    links = channels(store, [execution.id for execution in executions])
    steps = {at: own[one.id]["step"] for at, is_output, _, one in links if is_output and one.id in own}
    cached = {step["name"] for step in run.steps if step["cached"]}
    for execution_id, is_output, key, artifact in links:
        if not (step := steps.get(execution_id)):
            continue
        name, maker = f"artifact{artifact.id}", text_of(artifact, "run_id")
        remarks = [f"from run {maker}"] if maker not in ("", run.run_id) else []
        remarks += ["freed"] if artifact.state != artifact.LIVE else []
        # The record knows where a moved root's artifacts are before the store does.
        path = own[artifact.id]["uri"] if artifact.id in own else artifact.uri
        found.nodes.setdefault(step, {"kind": "step", "label": step, "remark": "cached" * (step in cached)})
        found.nodes.setdefault(name, {"kind": "artifact", "label": key, "path": path, "remark": ", ".join(remarks)})
        found.edges.append([step, name] if is_output else [name, step])
    for file in run.inputs:
        found.edges.append([found.add_file("data", file["path"], file["sha256"]), "ExampleGen"])
    for key, file in run.attached.items():
        if READERS[key] in found.nodes:
            found.edges.append([found.add_file(key, file["reference"], file["sha256"]), READERS[key]])
    names = {key: f"artifact{entry['artifact_id']}" for key, entry in run.outputs.items()}
    if "pushed" in run.paths and "pushed_model" in names:
        found.nodes["pushed"] = {"kind": "file", "label": "pushed", "path": run.paths["pushed"]}
        found.edges.append([own[run.outputs["pushed_model"]["artifact_id"]]["step"], names.setdefault("", "pushed")])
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


def _forward(path: str, hashed: list[tuple[str, str]], known: list[runs.Summary]) -> Lineage:
    found = Lineage("forward", "", None, [], [])
    readers: dict[str, list[tuple[int, runs.Summary]]] = {}
    for at, run in enumerate(known):
        for digest in {file["sha256"] for file in run.inputs}:
            readers.setdefault(digest, []).append((at, run))
    for one, digest in hashed:
        if digest not in readers:
            continue
        found.inputs.append({"path": one, "bytes": files.size(one), "sha256": digest})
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
