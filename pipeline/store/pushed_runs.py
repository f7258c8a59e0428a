"""The part of a run's record that goes with each pushed version, so that its folder can stand for the run."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from ...components.formats.preprocessing import Preprocessing
from ...components.formats.pushed import SAVED_MODEL_FILE, PushedVersion, find_serving_version
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from .record import Run

# The keys of `data` that apply to new files too. What training's cells meant does, and how its file was laid out not.
READING_KEYS = ("rename", "missing", "default_missing", "columns", "date_order")
# The keys of `evaluate` that say how to score. The others are about its gates and its threshold.
SCORING_KEYS = ("slices", "metric", "baseline", "key", "weight")

# What reading and scoring new rows takes. More people may read a serving folder than the root, so no more goes there.
_FIELDS = ("run_id", "name", "rows", "query")
_TRAINING_FACTS = ("folds", "positive_share")
_CONFIG_KEYS = {
    "data": (*READING_KEYS, "encoding"),
    "split": ("time", "key"),
    "features": ("exclude",),
    "evaluate": SCORING_KEYS,
}


def pushed_record(run: Run) -> dict[str, Any]:
    """The fields of the record that a version keeps, as JSON data.

    Only a query over files runs again on new rows, so only then does it hold a query or a path. A database's query
    may quote a key or another server's password.
    """
    record = {field: getattr(run, field) for field in _FIELDS}
    record["training"] = _only(run.training, _TRAINING_FACTS)
    record["config"] = {section: _only(run.config.get(section, {}), keys) for section, keys in _CONFIG_KEYS.items()}
    record["inputs"] = [file | {"path": ""} for file in run.inputs]
    if "main" in run.query:
        record["config"]["data"] = run.config["data"]
        record["inputs"] = run.inputs
    return record


def _only(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in keys}


def holds_model(folder: str) -> bool:
    """Whether `folder` is a SavedModel, or a serving folder with a complete version."""
    return files.is_file(os.path.join(folder, SAVED_MODEL_FILE)) or bool(find_serving_version(folder))


def run_in_folder(given: str) -> Run:
    """What a pushed version, a copy of one or a serving folder's highest version says of its run. It opens no store.

    The result has no `root`. Its paths are `model`, and `weights` if the version has them.
    """
    version = _version_in(files.absolute(os.path.expanduser(given)))
    assets = os.path.join(version.folder, "assets.extra")
    if not Preprocessing.is_in(assets):
        raise ConfigError(f"{version.folder} is not a model that Rowmill exported. Give a pushed version, or a RUN.")
    if version.mark and version.mark.record:
        fields = version.mark.record
    else:
        events.note(f"{version.folder} does not hold its run's config. If that had a query, give the query's result.")
        config = {"data": {"columns": _missing_cell_options(Preprocessing.load(assets))}}
        fields = {"run_id": version.run_id or "", "name": version.name or "", "config": config}
    paths = {"model": version.folder}
    if version.weights_file:
        paths["weights"] = version.weights_file
    return Run(**fields, status="succeeded", paths=paths)


def _missing_cell_options(fitted: Preprocessing) -> dict[str, dict[str, Any]]:
    """A `data.columns` that makes the same cells missing as in training. Text is read by its trained format anyway."""
    from ...components.tables.csv.literals import TYPED_MISSING  # It loads Numba.

    columns = {}
    for column in fitted.spellings:
        if column.type == "text" or not column.missing:
            continue
        has_defaults = column.missing[:3] == TYPED_MISSING[:3]
        markers = Counter(column.missing)  # The default ones, and then those of the config.
        markers.subtract(TYPED_MISSING if has_defaults else ("", "nan"))
        columns[column.name] = {"default_missing": has_defaults, "missing": list(markers.elements())}
    return columns


def _version_in(folder: str) -> PushedVersion:
    if not files.is_folder(folder):
        raise ConfigError(f"There is no folder {folder}. Give a RUN, or the folder of a pushed version.")
    version = PushedVersion.at(folder)
    if version.is_whole():
        return version
    if version.mark:
        raise DataError(f"Some files of {folder} are missing or cut short. Copy the whole version again.")
    serving = find_serving_version(folder)
    if not serving:
        raise ConfigError(f"{folder} holds no pushed model. Give a folder such as rowmill-runs/NAME/serving/1.")
    return serving
