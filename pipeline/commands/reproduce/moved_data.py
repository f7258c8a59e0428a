"""Finds the bytes that a run read, wherever they lie now, and makes a config read exactly those."""

import contextlib
import functools
import os

from ....components.example_gen.step import base_folder, input_files, list_window, span_files
from ....components.formats import upgrade
from ....components.formats.examples import InputFile
from ....components.storage import files
from ....components.system import events
from ....components.system.errors import GateError, RowmillError
from ....components.tables.digests import digests
from ....components.tables.sources import find_files
from ...config.checking import with_overrides
from ...config.paths import absolute_path
from ...config.sections import Config
from ...store.record import Run
from ...store.root import Store, is_artifact_intact


def has_records(run: Run, store: Store) -> bool:
    """Whether the run's TFRecords are still there, as they were made."""
    (artifact,) = store.artifacts([run.outputs["examples"]["artifact_id"]])
    return is_artifact_intact(artifact, run.outputs["examples"]["uri"])


def find_sources(run: Run, store: Store, data: str | None) -> list[InputFile]:
    """The run's `inputs`, each with a path at which its bytes are now: below `data` if possible, or where it was.

    Raises `GateError` if a file is in neither place.
    """
    offered_paths = []
    if data:
        offered_paths = find_files(files.absolute(os.path.expanduser(data)))
    size_of = functools.cache(_size_of)
    known_digests: dict[tuple[str, bool], str] = {}  # By path, and whether the file was hashed whole.

    def has_bytes_of(path: str, file: InputFile) -> bool:
        if size_of(path) != file["bytes"]:
            return False
        key = (path, upgrade.is_whole_file_hash(file["sha256"]))
        if key not in known_digests:
            events.emit(events.Progress("Checking the data", 0, 0, ""))
            known_digests[key] = upgrade.digest_like(path, file["sha256"], digests)
        return known_digests[key] == file["sha256"]

    sources: list[InputFile] = []
    for file in run.inputs:
        candidates = [*offered_paths, file["path"]]
        # A single file that the user names must be the one: falling back would pass its check off as done.
        if data and len(run.inputs) == 1:
            candidates = offered_paths
        path = next((path for path in candidates if has_bytes_of(path, file)), None)
        if path is None:
            raise _lost_file_error(file, run, store, data)
        sources.append(file | {"path": path})
    return sources


def config_for_files(config: Config, run: Run, sources: list[InputFile], data: str | None, stage: str) -> Config:
    """The config changed, if need be, so that it reads exactly `sources`, in their order and in their splits.

    `data` is a further place to look. If no path stands for exactly those files, links are made in the folder `stage`.
    """
    wanted = [(file["split"], file["path"]) for file in sources]
    for path in (None, data, sources[0]["path"]):
        with contextlib.suppress(RowmillError):
            candidate = config
            if path:
                candidate = with_overrides(config, {"data.path": absolute_path(path)})
            if _files_read(candidate) == wanted:
                return candidate
    # Files have been added, renamed or scattered. Links under the names that the run saw bring back its order.
    base = os.path.commonpath([os.path.dirname(file["path"]) for file in run.inputs])
    link_names: dict[str, list[str]] = {}  # By split.
    for file, source in zip(run.inputs, sources, strict=True):
        name = os.path.relpath(file["path"], base)
        if config.split.files:
            name = os.path.join(file["split"], name)
        link(source["path"], os.path.join(stage, name))
        link_names.setdefault(file["split"], []).append(name)
    if not config.split.files:
        return with_overrides(config, {"data.path": stage})
    split_files = {}
    for split, names in link_names.items():
        if len(names) == 1:
            split_files[split] = names[0]
        else:
            split_files[split] = split  # The folder that holds them.
    return with_overrides(config, {"data.path": stage, "split.files": split_files})


def config_for_window(config: Config, run: Run, sources: list[InputFile], data: str | None, stage: str) -> Config:
    """As `config_for_files`, for a window: it has the run's spans again, whichever have arrived since."""
    assert config.data.path
    base = base_folder(config.data.path)
    span_pattern = config.data.path[len(base) :]
    span_names = [span["name"] for span in run.spans]
    moves = [(file, source) for file, source in zip(run.inputs, sources, strict=True) if "table" not in file]
    wanted = [(source["split"], source["path"]) for _, source in moves]
    all_spans: dict[str, object] = {"data.window": "all", "data.until": None, "data.skip_spans": []}
    folders = [base]
    if data:
        folders.append(files.absolute(data))
    for folder in folders:
        with contextlib.suppress(RowmillError):
            path = absolute_path(folder + span_pattern)
            candidate = with_overrides(config, all_spans | {"data.path": path, "data.until": span_names[-1]})
            other_spans = [span.name for span in list_window(candidate.data).spans if span.name not in span_names]
            candidate = with_overrides(candidate, {"data.skip_spans": other_spans})
            if span_files(candidate.data, candidate.split) == wanted:
                return candidate
    for file, source in moves:
        link(source["path"], stage + file["path"][len(base) :])
    return with_overrides(config, all_spans | {"data.path": stage + span_pattern})


def _size_of(path: str) -> int | None:
    if not files.is_file(path):
        return None
    return files.size(path)


def _lost_file_error(file: InputFile, run: Run, store: Store, data: str | None) -> GateError:
    if data:
        problem = f"{data} does not have the bytes that run {run.run_id} read from {file['path']}."
    elif files.is_file(file["path"]):
        problem = f"{file['path']} has changed since run {run.run_id}."
    else:
        problem = f"{file['path']} is gone, and was read by run {run.run_id}."
    remedy = f"--data PATH to a file with the same bytes: sha256 {file['sha256']}."
    if has_records(run, store):
        remedy = f"--from-records to start from the stored TFRecords, or {remedy}"
    return GateError(f"{problem} Give {remedy}")


def _files_read(config: Config) -> list[tuple[str, str]]:
    """The split and the path of each file that the config reads, in order."""
    by_split = input_files(config.data, config.split)
    return [(split, path) for split, paths in by_split.items() for path in paths]


def link(source: str, path: str) -> None:
    """Makes `path` stand for the file `source`. Raises `GateError` if that is in a bucket."""
    if not files.is_local(source):
        raise GateError("Files have been added to the data or renamed. Give --from-records, or a glob with --data.")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.symlink(source, path)
