"""Traces a run, weights or a model back to the bytes they came from, and data forward to the models made from it.

Files are known by their hashes, so a copy under any name is found.
"""

import os
from collections.abc import Sequence

from ...components.executors.manifests import is_part_of_saved_model, saved_model_hash
from ...components.formats import upgrade
from ...components.storage import files
from ...components.storage.globs import expand_glob
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import format_list
from ...components.tables.digests import digests
from ..config.references import LATEST, is_path, qualify_reference
from ..config.steps import STEPS
from ..store import runs
from ..store.evaluations import RunEvaluation, stored_evaluations
from ..store.lineage import Lineage, LineageNode, trace_backward, trace_forward
from ..store.lookup import find_run
from ..store.pushes import PushFields
from ..store.record import Run, RunSummary
from ..store.root import Store
from ..store.serving import serving_history_for_display


def is_run(target: str, name: str | None = None) -> bool:
    """Whether `target` is a RUN, and not a path. A folder called `serving` is a path, unless a `name` is given."""
    return not is_path(qualify_reference(target, name), os.path.exists, reserved=[LATEST])


def trace(target: str, store: Store) -> Lineage:
    """The lineage of a run or of an output, going back to the data; or of data, going forward to its models."""
    if is_run(target):
        run = find_run(target, store)
        return _with_later_uses(trace_backward(run, store, f"Run {run.run_id} {run.status}", [run.run_id]), run, store)
    path = files.absolute(os.path.expanduser(target))
    known = runs.list_runs(store)
    if not known:
        raise runs.no_runs_error(store)
    paths = _files_at(path)
    evaluations = stored_evaluations(store)

    # Each candidate is a kind of hash in a run's record, a value for it, and the output that it stands for.
    candidates = []
    hashed: list[tuple[str, str]] = []
    model_hash = _saved_model_hash(path, paths)
    if model_hash:
        candidates.append(("model", model_hash, "model"))
    else:
        hashed = _as_output(path, paths) or _as_data(paths, [*known, *evaluations])
    for _, digest in hashed:
        candidates += [("weights", digest, "weights"), ("keras", digest, "model")]
    for kind, digest, output in candidates:
        run_ids = [run.run_id for run in known if run.hashes.get(kind) == digest]
        if run_ids:
            return _from_output(path, run_ids, output, store)

    lineage = trace_forward(path, hashed, known, evaluations)
    if lineage.starts:
        return _with_decisions(lineage, known, store)
    by_location = _from_artifact(path, known, store)
    if by_location:
        return by_location
    readers = [run.run_id for run in reversed(known) if any(file["path"] in paths for file in run.inputs)]
    remedy = "Check --root."
    if readers:
        remedy = f"It has changed since it was read by {format_list(readers, 3)}."
    raise DataError(f"No run in {store.root} read or wrote the bytes of {target}. {remedy}")


def _files_at(path: str) -> list[str]:
    """The files that a file's name, a folder or a glob stands for."""
    if files.is_file(path):
        return [path]
    paths = files.walk(path)
    if not paths:
        for match in expand_glob(path):
            paths += files.walk(match) or [match]
    paths = [file for file in paths if not os.path.isdir(file)]
    if not paths:
        raise ConfigError(f"There is no file at {path}. Give a run, a weights.csv, a model's folder or data.")
    return paths


def _as_output(path: str, paths: list[str]) -> list[tuple[str, str]]:
    """The weights.csv in the folder `path`, or `path` if it starts like weights or a model.keras, with its hash."""
    weights = os.path.join(path, "weights.csv")
    if weights in paths:
        return [(weights, files.sha256(weights))]
    if path in paths and files.read(path, 0, 24).startswith((b"layer,weight,index,value", b"PK")):
        return [(path, files.sha256(path))]
    return []


def _as_data(paths: list[str], known: Sequence[RunSummary | RunEvaluation]) -> list[tuple[str, str]]:
    """The files that are as large as one that a run read, with their digests taken as that one's was."""
    recorded_by_size: dict[int, dict[bool, str]] = {}  # One digest for each way of hashing.
    for run in known:
        for file in run.inputs:
            is_whole = upgrade.is_whole_file_hash(file["sha256"])
            recorded_by_size.setdefault(file["bytes"], {})[is_whole] = file["sha256"]
    hashed = []
    for path in paths:
        for recorded in recorded_by_size.get(files.size(path), {}).values():
            hashed.append((path, upgrade.digest_like(path, recorded, digests)))
    return hashed


def _saved_model_hash(path: str, paths: list[str]) -> str | None:
    """The hash of the SavedModel at `path`, or of the latest version in a serving folder. `paths` are its files."""
    folders = []
    for file in paths:
        folder, name = os.path.split(file)
        is_draft = "/.scratch-" in folder[len(path) :]  # A push that is going, or was killed.
        if name == "saved_model.pb" and not is_draft and path in (file, folder, os.path.dirname(folder)):
            folders.append(folder)
    if not folders:
        return None
    latest = max(folders, key=lambda folder: (len(folder), folder))
    by_name = {file[len(latest) + 1 :]: file for file in files.walk(latest)}
    return saved_model_hash(
        {name: files.sha256(file) for name, file in by_name.items() if is_part_of_saved_model(name)}
    )


def _from_output(path: str, run_ids: list[str], output: str, store: Store) -> Lineage:
    """Goes back from an output that these runs share, through the first of them."""
    run = runs.load_run(run_ids[0], store)
    heading = f"{path} comes from run {run.run_id} of {run.name}."
    if len(run_ids) > 1:
        heading += f" The same is in {format_list(run_ids[1:], 3)}."
    lineage = trace_backward(run, store, heading, run_ids, output)
    if output == "model":
        return _with_later_uses(lineage, run, store)
    return lineage


def _version_node(push: PushFields) -> LineageNode:
    """The node for one version in a serving folder."""
    remarks = [push["time"][:16].replace("T", " ") + " UTC"]
    if push["serving"]:
        remarks.append("serving")
    if push["reason"]:
        remarks.append(push["reason"])
    label = "pushed" if push["kind"] == "push" else push["kind"]
    return {"kind": "file", "label": label, "path": push["path"], "remark": ", ".join(remarks)}


def _with_later_uses(lineage: Lineage, run: Run, store: Store) -> Lineage:
    """Adds each version that holds the run's model, and its scores on other data."""
    if "model" not in run.outputs:
        return lineage
    model_node = f"artifact{run.outputs['model']['artifact_id']}"
    if model_node not in lineage.nodes:
        return lineage
    for index, push in enumerate(serving_history_for_display(run.name, store).versions_of_run(run)):
        name = "pushed"
        if lineage.nodes.get(name, {}).get("path") != push["path"]:
            name = f"version{index}"
            lineage.starts.append(name)
            lineage.edges.append([model_node, name])
        lineage.nodes[name] = _version_node(push)
    for evaluation in stored_evaluations(store, run.run_id):
        data_nodes = [lineage.add_file("labelled data", file["path"], file["sha256"]) for file in evaluation.inputs]
        lineage.starts.append(lineage.add_scores(evaluation, [model_node, *data_nodes]))
    return lineage


def _with_decisions(lineage: Lineage, known: list[RunSummary], store: Store) -> Lineage:
    """Adds the rollbacks to the runs that read the data, and their promotions, and says which version is serving."""
    run_nodes = {
        node["label"].removeprefix("run "): name for name, node in lineage.nodes.items() if node["kind"] == "run"
    }
    for name in dict.fromkeys(run.name for run in known if run.run_id in run_nodes):
        for push in serving_history_for_display(name, store, known).fields():
            if push["run_id"] in run_nodes:
                _add_version(lineage, run_nodes[push["run_id"]], push)
    return lineage


def _add_version(lineage: Lineage, run_node: str, push: PushFields) -> None:
    """Hangs a version below a run's node. If it is there already as the run's own push, it only gets its remark."""
    version = _version_node(push)
    pushed = lineage.nodes.get(run_node.replace("run", "pushed"))
    if pushed and pushed.get("path") == push["path"]:
        pushed["remark"] = version["remark"]
        return
    name = f"version{len(lineage.nodes)}"
    lineage.nodes[name] = version
    lineage.edges.append([run_node, name])


def _from_artifact(path: str, known: list[RunSummary], store: Store) -> Lineage | None:
    """Goes back from any other output, which is recognised only where it lies: `<name>/<Step>/<output>/<number>`."""
    uri = store.path(*path.removeprefix(store.root + "/").split("/")[:4])
    artifacts = [*store.client.get_artifacts_by_uri(uri), *store.client.get_artifacts_by_uri(f"{uri}/value")]
    for artifact in artifacts:
        contexts = {context.name for context in store.client.get_contexts_by_artifact(artifact.id)}
        run_ids = [run.run_id for run in known if run.run_id in contexts]
        if run_ids:
            _, step, output, _ = uri.rsplit("/", 3)
            if step not in STEPS:
                output = f"{step}.{output}"
            return _from_output(path, run_ids[:1], output, store)
    return None
