"""Finds the bytes that a run read, wherever they lie now, and makes a config read exactly those."""

import contextlib
import os

from ....components.example_gen.step import base_folder, input_files, list_window, span_files
from ....components.formats import upgrade
from ....components.formats.examples import InputFile
from ....components.storage import files
from ....components.system import events
from ....components.system.errors import GateError, RowmillError
from ....components.tables.digests import digests
from ....components.tables.sources import find_files
from ...config.dotted_keys import Settings, value_at, with_values
from ...config.loading import load_config
from ...store.record import Run
from ...store.root import Store, is_artifact_intact


def has_records(run: Run, store: Store) -> bool:
    (artifact,) = store.artifacts([run.outputs["examples"]["artifact_id"]])
    return is_artifact_intact(artifact, run.outputs["examples"]["uri"])


def find_sources(run: Run, store: Store, data: str | None) -> list[InputFile]:
    """The run's `inputs`, each with a path at which its bytes are now: below `data` if possible, or where it was."""
    offered = find_files(files.absolute(os.path.expanduser(data))) if data else []
    sizes = {path: files.size(path) for path in offered}
    hashes: dict[tuple[str, bool], str] = {}

    def has_bytes(path: str, file: InputFile) -> bool:
        if path not in sizes:
            sizes[path] = files.size(path) if files.is_file(path) else -1
        key = path, upgrade.is_whole_file_hash(file["sha256"])
        if key not in hashes and sizes[path] == file["bytes"]:
            events.emit(events.Progress("Checking the data", 0, 0, ""))
            hashes[key] = upgrade.digest_like(path, file["sha256"], digests)
        return hashes.get(key) == file["sha256"]

    sources: list[InputFile] = []
    for file in run.inputs:
        # A single file that the user names must be the one: falling back would pass its check off as done.
        places = offered if data and len(run.inputs) == 1 else [*offered, file["path"]]
        if (path := next((path for path in places if has_bytes(path, file)), None)) is None:
            fate = "has changed since" if sizes.get(file["path"], -1) >= 0 else "is gone, and was read by"
            problem = f"{file['path']} {fate} run {run.run_id}."
            if data:
                problem = f"{data} does not have the bytes that run {run.run_id} read from {file['path']}."
            records = has_records(run, store) and "--from-records to start from the stored TFRecords, or "
            raise GateError(
                f"{problem} Give {records or ''}--data PATH to a file with the same bytes: sha256 {file['sha256']}."
            )
        sources.append(file | {"path": path})
    return sources


def reading(document: Settings, run: Run, sources: list[InputFile], data: str | None, stage: str) -> Settings:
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
            return config.stated
    # Files have been added, renamed or scattered. Links under the names that the run saw bring back its order.
    inputs = run.inputs
    is_stated = bool(value_at(document, "split.files"))
    base = os.path.commonpath([os.path.dirname(file["path"]) for file in inputs])
    links: dict[str, list[str]] = {}
    for file, source in zip(inputs, sources, strict=True):
        name = os.path.join(file["split"] if is_stated else "", os.path.relpath(file["path"], base))
        _link(source["path"], os.path.join(stage, name))
        links.setdefault(file["split"], []).append(name)
    splits = {split: names[0] if len(names) == 1 else split for split, names in links.items()}
    return with_values(document, {"data.path": stage} | ({"split.files": splits} if is_stated else {}))


def reading_window(document: Settings, run: Run, sources: list[InputFile], data: str | None, stage: str) -> Settings:
    """`reading`, for a window: it has the run's spans again, whichever have arrived since."""
    path, names = value_at(document, "data.path"), [span["name"] for span in run.spans]
    base = base_folder(path)
    every: Settings = {"data.window": "all", "data.until": None, "data.skip_spans": []}
    for folder in (base, *([files.absolute(data)] if data else [])):
        candidate = with_values(document, every | {"data.path": folder + path[len(base) :], "data.until": names[-1]})
        with contextlib.suppress(RowmillError):
            others = [span.name for span in list_window(load_config(candidate).data).spans if span.name not in names]
            config = load_config(with_values(candidate, {"data.skip_spans": others}))
            if span_files(config.data, config.split) == [(file["split"], file["path"]) for file in sources]:
                return config.stated
    for file, source in zip(run.inputs, sources, strict=True):
        _link(source["path"], stage + file["path"][len(base) :])
    return with_values(document, every | {"data.path": stage + path[len(base) :]})


def _link(source: str, link: str) -> None:
    if not files.is_local(source):
        raise GateError("Files have been added to the data or renamed. Give --from-records, or a glob with --data.")
    os.makedirs(os.path.dirname(link), exist_ok=True)
    os.symlink(source, link)
