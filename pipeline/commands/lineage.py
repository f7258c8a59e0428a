"""Traces a run, weights or a model back to the bytes they came from, and data forward to the models made from it.

Files are known by their hashes, so a copy under any name is found.
"""

import os
import re

from ...components.executors.manifests import is_part_of_saved_model, of_saved_model
from ...components.formats import upgrade
from ...components.storage import files
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import listing
from ...components.tables.digests import digests
from ..config.steps import STEPS
from ..store import runs
from ..store.lineage import Lineage, Node, backward, forward
from ..store.record import Run, Summary
from ..store.root import Store
from ..store.serving import PushFields


def is_run(target: str, name: str | None = None) -> bool:
    """Or else a path. A folder called `serving` stands for itself, unless a `name` says that a run is meant."""
    is_plain = "/" not in target and not re.search(r"[*?.]", runs.parts_of(target)[1])
    return target == "latest" or (is_plain and (bool(name) or not os.path.exists(target)))


def trace(target: str, store: Store) -> Lineage:
    if is_run(target):
        run = runs.find_run(target, store)
        return _with_versions(backward(run, store, f"Run {run.run_id} {run.status}", [run.run_id]), run, store)
    path = files.absolute(os.path.expanduser(target))
    if not (known := runs.summaries(store)):
        raise runs.no_run(store)
    paths = _files_at(path)
    hashed: list[tuple[str, str]] = []
    if model := _saved_model(path, paths):
        candidates = [("model", model, "model")]
    else:
        made = [one for one in paths if one == os.path.join(path, "weights.csv") or (one == path and _is_made(one))]
        hashed = [(one, files.sha256(one)) for one in made] or _as_data(paths, known)
        kinds = (("weights", "weights"), ("keras", "model"))
        candidates = [(kind, digest, output) for _, digest in hashed for kind, output in kinds]
    for kind, digest, output in candidates:
        if having := [run.run_id for run in known if run.hashes.get(kind) == digest]:
            return _from_output(path, having, output, store)
    if (found := forward(path, hashed, known)).runs:
        return _with_decisions(found, known, store)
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


def _as_data(paths: list[str], known: list[Summary]) -> list[tuple[str, str]]:
    """The files that are as large as one that a run read, with their digests taken as that one's was."""
    ways: dict[int, dict[bool, str]] = {}
    for file in (file for run in known for file in run.inputs):
        ways.setdefault(file["bytes"], {})[upgrade.is_whole_file_hash(file["sha256"])] = file["sha256"]
    hashed = []
    for path in paths:
        for recorded in ways.get(files.size(path), {}).values():
            hashed.append((path, upgrade.digest_like(path, recorded, digests)))
    return hashed


def _is_made(path: str) -> bool:
    """Whether the file starts as a weights.csv or a model.keras does. Others are hashed only if their size fits."""
    return files.read(path, 0, 24).startswith((b"layer,weight,index,value", b"PK"))


def _saved_model(path: str, paths: list[str]) -> str | None:
    """The hash of the SavedModel at `path`, or of the latest version in a serving folder."""
    folders = [os.path.dirname(one) for one in paths if os.path.basename(one) == "saved_model.pb"]
    folders = [one for one in folders if "/.scratch-" not in one[len(path) :]]  # A push that is going, or was killed.
    near = [folder for folder in folders if path in (folder, os.path.dirname(folder), f"{folder}/saved_model.pb")]
    if not near:
        return None
    folder = max(near, key=lambda folder: (len(folder), folder))
    names = {one[len(folder) + 1 :]: one for one in files.walk(folder)}
    return of_saved_model({name: files.sha256(one) for name, one in names.items() if is_part_of_saved_model(name)})


def _from_output(path: str, having: list[str], output: str, store: Store) -> Lineage:
    run = runs.load_run(having[0], store)
    others = f" The same is in {listing(having[1:], 3)}." if having[1:] else ""
    found = backward(run, store, f"{path} comes from run {run.run_id} of {run.name}.{others}", having, output)
    return _with_versions(found, run, store) if output == "model" else found


def _version_node(push: PushFields) -> Node:
    remarks = [push["time"][:16].replace("T", " ") + " UTC", "serving" * push["serving"], push["reason"]]
    label = "pushed" if push["kind"] == "push" else push["kind"]
    return {"kind": "file", "label": label, "path": push["path"], "remark": ", ".join(filter(None, remarks))}


def _with_versions(found: Lineage, run: Run, store: Store) -> Lineage:
    """Adds each version that holds the run's model."""
    if not (model := run.outputs.get("model")) or (source := f"artifact{model['artifact_id']}") not in found.nodes:
        return found
    for at, push in enumerate(runs.shown_history(run.name, store).holding(run)):
        if found.nodes.get("pushed", {}).get("path") == push["path"]:
            found.nodes["pushed"] = _version_node(push)
        else:
            found.nodes[name := f"version{at}"] = _version_node(push)
            found.starts.append(name)
            found.edges.append([source, name])
    return found


def _with_decisions(found: Lineage, known: list[Summary], store: Store) -> Lineage:
    """Adds the rollbacks to the runs that read the data, and their promotions, and says which version is serving."""
    nodes = {node["label"].removeprefix("run "): name for name, node in found.nodes.items() if node["kind"] == "run"}
    for name in dict.fromkeys(run.name for run in known if run.run_id in nodes):
        for push in runs.shown_history(name, store, known).fields():
            if source := nodes.get(push["run_id"]):
                own = source.replace("run", "pushed")
                if found.nodes.get(own, {}).get("path") != push["path"]:
                    found.edges.append([source, own := f"version{len(found.nodes)}"])
                found.nodes[own] = found.nodes.get(own, _version_node(push)) | {"remark": _version_node(push)["remark"]}
    return found


def _from_artifact(path: str, known: list[Summary], store: Store) -> Lineage | None:
    """For any other output, which is known only where it lies."""
    uri = store.path(*path.removeprefix(store.root + "/").split("/")[:4])
    for artifact in (one for end in ("", "/value") for one in store.client.get_artifacts_by_uri(uri + end)):
        contexts = {context.name for context in store.client.get_contexts_by_artifact(artifact.id)}
        if having := [run.run_id for run in known if run.run_id in contexts]:
            _, step, key, _ = uri.rsplit("/", 3)
            return _from_output(path, having[:1], key if step in STEPS else f"{step}.{key}", store)
    return None
