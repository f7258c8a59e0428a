"""`rowmill reproduce`: runs a run again from its record alone, and compares the hashes of what comes out."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from ..components import events, files, manifests
from ..components.errors import ConfigError, GateError, RowmillError
from ..components.example_gen.inputs import input_files
from ..components.tables.sources import find_files
from . import local, nodes, provenance, runs
from .changes import differences
from .comparison import machine_differences, pairs_lines, weights_distance, weights_lines
from .config import Config, check_config
from .config_file import load_config
from .provenance import START_FROM, with_values
from .report import leave_report
from .runs import Run
from .screen import aligned
from .store import Store, text_of

_COMPARED = {
    "examples": "examples",
    "transform": "transform's constants",
    "blocks": "transformed rows",
    "weights": "weights.csv",
}


def reproduce_run(
    given: str,
    store: Store,
    data: str | None = None,
    from_records: bool = False,
    overrides: Sequence[str] = (),
    verbose: bool = False,
) -> dict[str, Any]:
    """Returns what `--json` prints. Raises `GateError` if something that the run read is no longer to be had."""
    original = runs.find_run(given, store, lambda run: run.hashes and not run.reproduction_of)
    if original.reproduction:
        original = runs.load_run(original.reproduction["of"], store)
    if not (steps := [step["name"] for step in original.steps if step["name"] != "Pusher"]):
        raise ConfigError(f"Run {original.run_id} finished no step, so there is nothing to reproduce. Choose another.")
    recorded = _recorded_config(original).model_dump(mode="json", exclude_defaults=True)
    wanted = load_config(recorded, overrides)
    changed = differences(check_config(recorded).model_dump(mode="json"), wanted.model_dump(mode="json"))
    document = wanted.model_dump(mode="json", exclude_defaults=True)
    if changed.pop("data.path", None):
        data, document = wanted.data.path, with_values(document, {"data.path": recorded.get("data", {}).get("path")})
    if data and from_records:
        raise ConfigError("--from-records reads no data. Give it or --data, and not both.")
    compared = [key for key in _COMPARED if key in original.hashes and not (key == "examples" and from_records)]
    if not compared:
        raise ConfigError(f"Run {original.run_id} ended before Transform, so --from-records leaves nothing to compare.")
    reproduction: dict[str, Any] = {"of": original.run_id}
    with tempfile.TemporaryDirectory(prefix="rowmill-") as scratch:
        if from_records:
            reproduction["examples_artifact_id"], sources = _stored_examples(original, store), original.inputs
        else:
            sources = _sources(original, store, data)
            document = _reading(document, original.inputs, sources, data, os.path.join(scratch, "data"))
        attached = {key: file for key, file in original.attached.items() if key not in changed or key == START_FROM}
        if START_FROM in attached:
            weights = _starting_weights(original, provenance.value_at(document, START_FROM), store)
            attached[START_FROM] = attached[START_FROM] | {"reference": weights}
            changed.pop(START_FROM, None)
        run = nodes.new_run(wanted, store, None, attached, cache=False, reproduction=reproduction, git=original.git)
        location = {f"metadata.{key}": value for key, value in store.metadata.items()}
        config = nodes.with_recorded_files(check_config(with_values(document, location)), run, scratch)
        local.run_nodes(config, run, store, steps[-1], verbose)
    if run.inputs and len(run.inputs) == len(sources):
        run.inputs = [file | {"path": source["path"]} for file, source in zip(run.inputs, sources, strict=True)]
    hashes = {key: [original.hashes[key], run.hashes.get(key)] for key in compared}
    run.reproduction["identical"] = all(old == new for old, new in hashes.values())
    runs.save_run(run, store)
    leave_report(run, store)
    settings = {key: pair for key, pair in changed.items() if not key.startswith("beam.")}
    return {
        "run_id": run.run_id,
        "original_run_id": original.run_id,
        "identical": run.reproduction["identical"],
        "from_records": from_records,
        "hashes": hashes,
        "differences": machine_differences(original, run) | settings,
        "weights": weights_distance(original, run),
        "advice": _advice(original, run),
        "metrics": run.metrics,
        "steps": run.steps,
        "paths": run.paths,
    }


def _recorded_config(run: Run) -> Config:
    """The run's config, with the values that it had of any defaults that have changed since."""
    document = {**run.config, "name": run.name}
    document.pop("metadata", None)
    today = check_config(document).model_dump(mode="json")
    values = {
        f"{section}.{key}": value
        for section, keys in run.resolved_config.items()
        if isinstance(keys, dict) and section not in ("metadata", "kubeflow")
        for key, value in keys.items()
        if key in (today.get(section) or {}) and today[section][key] != value
    }
    if provenance.value_at(document, "train.epochs") == "endless" and run.training:
        values["train.stop_after_epochs"] = run.training["epochs"]
    return check_config(with_values(document, values))


def _intact_examples(run: Run, store: Store) -> bool:
    (artifact,) = store.client.get_artifacts_by_id([run.outputs["examples"]["artifact_id"]])
    folder, manifest = run.outputs["examples"]["uri"], text_of(artifact, manifests.MANIFEST)
    return artifact.state == artifact.LIVE and manifests.is_intact(folder, manifest)


def _stored_examples(run: Run, store: Store) -> int:
    if not _intact_examples(run, store):
        raise GateError(
            f"The TFRecords of run {run.run_id}, in {run.outputs['examples']['uri']}, were freed or changed. "
            "Leave out --from-records, to start from the data."
        )
    return run.outputs["examples"]["artifact_id"]


def _sources(run: Run, store: Store, data: str | None) -> list[dict[str, Any]]:
    """The run's `inputs`, each with a path at which its bytes are now: below `data` if possible, or where it was."""
    offered = find_files(os.path.abspath(os.path.expanduser(data)) if files.is_local(data) else data) if data else []
    sizes = {path: files.size(path) for path in offered}
    hashes: dict[str, str] = {}
    done, total = 0, sum(file["bytes"] for file in run.inputs)

    def advance(count: int) -> None:
        nonlocal done
        done = min(done + count, total)
        events.emit(events.Progress("Checking the data", done, total, "bytes"))

    def has_bytes(path: str, file: Mapping[str, Any]) -> bool:
        if path not in sizes:
            sizes[path] = files.size(path) if files.is_file(path) else -1
        if sizes[path] == file["bytes"] and path not in hashes:
            hashes[path] = files.sha256(path, advance)
        return hashes.get(path) == file["sha256"]

    sources = []
    for file in run.inputs:
        # A single file that the user names must be the one: falling back would pass its check off as done.
        places = offered if data and len(run.inputs) == 1 else [*offered, file["path"]]
        if (path := next((path for path in places if has_bytes(path, file)), None)) is None:
            fate = "has changed since" if sizes.get(file["path"], -1) >= 0 else "is gone, and was read by"
            problem = f"{file['path']} {fate} run {run.run_id}."
            if data:
                problem = f"{data} does not have the bytes that run {run.run_id} read from {file['path']}."
            records = _intact_examples(run, store) and "--from-records to start from the stored TFRecords, or "
            raise GateError(
                f"{problem} Give {records or ''}--data PATH to a file with the same bytes: sha256 {file['sha256']}."
            )
        sources.append(file | {"path": path})
    return sources


def _reading(
    document: dict[str, Any],
    inputs: Sequence[Mapping[str, Any]],
    sources: Sequence[Mapping[str, Any]],
    data: str | None,
    stage: str,
) -> dict[str, Any]:
    """The config changed, if need be, so that it reads exactly `sources`, in their order and in their splits."""
    wanted = [(file["split"], file["path"]) for file in sources]
    elsewhere = [with_values(document, {"data.path": path}) for path in (data, wanted[0][1]) if path]
    for candidate in (document, *elsewhere):
        try:
            config = load_config(candidate)
            groups = input_files(config.data, config.split)
        except RowmillError:
            continue
        if [(split, path) for split, paths in groups.items() for path in paths] == wanted:
            return config.model_dump(mode="json", exclude_defaults=True)
    # Files have been added, renamed or scattered. Links under the names that the run saw bring back its order.
    if not all(files.is_local(path) for _, path in wanted):
        raise GateError("Files have been added to the data or renamed. Give --from-records, or a glob with --data.")
    is_stated = bool(provenance.value_at(document, "split.files"))
    base = os.path.commonpath([os.path.dirname(file["path"]) for file in inputs])
    links: dict[str, list[str]] = {}
    for file, source in zip(inputs, sources, strict=True):
        name = os.path.join(file["split"] if is_stated else "", os.path.relpath(file["path"], base))
        os.makedirs(os.path.dirname(link := os.path.join(stage, name)), exist_ok=True)
        os.symlink(source["path"], link)
        links.setdefault(file["split"], []).append(name)
    splits = {split: names[0] if len(names) == 1 else split for split, names in links.items()}
    return with_values(document, {"data.path": stage} | ({"split.files": splits} if is_stated else {}))


def _starting_weights(run: Run, given: str, store: Store) -> str:
    recorded = run.attached[START_FROM]
    stored = [
        other.paths["weights"] for other in runs.summaries(store) if other.hashes.get("weights") == recorded["sha256"]
    ]
    for path in (given, *stored):
        if provenance.is_unchanged(START_FROM, recorded, path):
            return path
    raise GateError(
        f"{given}, which run {run.run_id} started from, has changed or is gone, or a file beside it has. Reproduce the "
        f"run that made it, or give a copy with --set {START_FROM}=PATH."
    )


def _advice(original: Run, run: Run) -> str:
    if (
        run.reproduction["identical"]
        or "GPU" not in original.device
        or original.config.get("train", {}).get("deterministic")
    ):
        return ""
    return "The original was trained on a GPU without train.deterministic, so its last bits cannot be repeated."


def reproduction_lines(found: Mapping[str, Any]) -> list[str]:
    verdict = "reproduces" if found["identical"] else "does not reproduce"
    rows = [
        (_COMPARED[key], f"identical  {old[:12]}" if old == new else f"different  {old[:12]} → {(new or 'none')[:12]}")
        for key, (old, new) in found["hashes"].items()
    ]
    if found["from_records"]:
        rows.insert(0, ("examples", "taken from the original"))
    lines = ["", f"Run {found['run_id']} {verdict} {found['original_run_id']}"]
    lines += aligned([*rows, *((key, found["paths"][key]) for key in ("report", "weights") if key in found["paths"])])
    if found["differences"]:
        lines += ["What is not as it was", *pairs_lines(found["differences"])]
    if found["weights"] and not found["weights"]["identical"]:
        lines += ["Distance between the weights", *weights_lines(found["weights"])]
    return lines + ([found["advice"]] if found["advice"] else [])
