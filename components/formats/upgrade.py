"""The only code that knows of earlier releases: it opens what they stored, and names what has been retired since.

Two commits were released as version 0.1.0, so they go by their hashes here: 0d98ac1, and then a02a771.
tests/release/ checks this file against stores that they really wrote.
"""

import copy
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..storage import files

# Configs

# Each config key that a release had and this one lacks, with its upgrade step. CHANGELOG.md lists them too.
RETIRED_KEYS = {
    "data.cut": "Remove it: every file is cut into shards of equal rows.",
    "model.lean": "Remove it: one model serves every size, and train.effort says how much work it gets.",
    "model.shared": "Remove it: the ensemble's members always have their own embeddings.",
    "split.common_rows": "Remove it: a row whose copies are 5% of the table or more always goes to train.",
}
# 0.1.0 let a linear model have these keys of `model`, and ignored them. Its records all hold `embedding_size`.
_IGNORED_IF_LINEAR = ("hidden", "activation", "dropout", "embedding_size")
_TRIALS_OF_A_SEARCH = 10  # What an unset `train.tuner.trials` meant.


def without_retired_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a recorded config, by section, that today's options accept."""
    upgraded = copy.deepcopy(dict(config))
    for key in RETIRED_KEYS:
        section, retired = key.split(".")
        upgraded.get(section, {}).pop(retired, None)
    if upgraded.get("model", {}).get("type") == "linear":
        tuner = upgraded.get("train", {}).get("tuner", {})
        for name in _IGNORED_IF_LINEAR:
            upgraded["model"].pop(name, None)
            was_searched = tuner.get("search", {}).pop(f"model.{name}", None)
            if was_searched and not tuner["search"]:  # A compiled pipeline still has its Tuner.
                tuner["trials"] = tuner.get("trials") or _TRIALS_OF_A_SEARCH
    return upgraded


def execution_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    """A step's execution properties without retired keys. A compiled pipeline holds sections there, as JSON."""
    upgraded = dict(properties)
    for key in RETIRED_KEYS:
        section, retired = key.split(".")
        for name in (section, f"{section}_options"):
            settings = json.loads(upgraded.get(name) or "{}")
            if retired in settings:
                del settings[retired]
                upgraded[name] = json.dumps(settings)
    return upgraded


# Runs


def commit_of(environment: Mapping[str, Any], resolved_config: Mapping[str, Any]) -> str | None:
    """Which release of version 0.1.0 recorded a run, if either did."""
    if environment.get("rowmill") != "0.1.0":
        return None
    if "duckdb" not in environment:
        return "0d98ac1"
    if "cut" in resolved_config.get("data", {}):
        return "a02a771"
    return None


def implied_settings(resolved_config: Mapping[str, Any], task: str | None) -> dict[str, Any]:
    """By dotted key, what 0.1.0 did for a run that left the key unset, where this release would choose or refuse.

    `task` is the one that the run trained for, or None if it ended before that.
    """
    data, split, model, evaluate = (resolved_config[name] for name in ("data", "split", "model", "evaluate"))
    settings: dict[str, Any] = {}
    if not evaluate.get("gates"):
        if data.get("window"):
            settings["evaluate.gates"] = "strict"
        else:
            settings["evaluate.gates"] = "warn"
    has_shares = any(split.get(name) is not None for name in ("train", "eval", "test"))
    has_rule = any(split.get(name) for name in ("key", "column", "files", "time"))
    if not has_shares and not has_rule:
        settings["split.train"] = 0.8  # A share asks for a split at random.
    has_one_label = isinstance(data["label"], str) or len(data["label"]) == 1
    if task and has_one_label and not model.get("task"):
        if task == "regression":
            settings["model.task"] = "regression"
        else:
            settings["model.task"] = "classification"
    return settings


# Hashes of data files. 0d98ac1 hashed a file of any size whole, where later releases hash a large one in ranges.


def is_whole_file_hash(digest: str) -> bool:
    """Whether a recorded hash is the plain SHA-256 of a file, and not one over its ranges."""
    return "-" not in digest


def digest_like(path: str, recorded: str, digests: Callable[[list[str]], list[str]]) -> str:
    """The file's digest, taken in the way that `recorded` was. `digests` is today's way."""
    if is_whole_file_hash(recorded):
        return files.sha256(path)
    return digests([path])[0]


def can_compare_hashes(first: Sequence[Mapping[str, Any]], second: Sequence[Mapping[str, Any]]) -> bool:
    """False if two runs' input files have the same sizes but were hashed in different ways."""
    if [file["bytes"] for file in first] != [file["bytes"] for file in second]:
        return True
    pairs = zip(first, second, strict=True)
    return all(is_whole_file_hash(left["sha256"]) == is_whole_file_hash(right["sha256"]) for left, right in pairs)


# A database's stored result. a02a771 stored SQLite's as CSV.


def stored_result(parquet_path: str) -> str:
    """The path of a run's stored result, which today is `parquet_path`."""
    csv_path = parquet_path.removesuffix(".parquet") + ".csv"
    if files.is_file(csv_path):
        return csv_path
    return parquet_path


def result_layout(path: str) -> dict[str, Any]:
    """The keys of `data` that describe a stored result, so that nothing about a CSV is guessed."""
    if not path.endswith(".csv"):
        return {}
    dialect = {"encoding": "utf-8", "delimiter": ",", "quote": '"', "escape": "none", "comment": "none"}
    return dialect | {"header": True, "skip_lines": 0, "skip_footer": 0, "pad_rows": False}


# Models


def stored_dtypes(folder: str) -> dict[str, Any]:
    """`Preprocessing.dtypes` as a02a771 stored it: in a file of its own, beside the preprocessing.json in `folder`."""
    path = os.path.join(folder, "precision.json")
    if not files.exists(path):
        return {}
    return json.loads(files.read(path))["exact"]


# A model of 0.1.0 has no `StoredProfile`. New rows are checked against what its scaling implies, with wider limits.

# By the method of scaling, where nearly all scaled values lay.
IMPLIED_BULKS = {"min_max": (0.0, 1.0), "z_score": (-3.0, 3.0), "log": (-3.0, 3.0)}
# Training's extremes lay well outside its bulk. They are taken to be this much wider.
IMPLIED_RANGE_TO_BULK = 10


def implied_missing_share(methods: Collection[str]) -> float | None:
    """0 for a column whose numbers, made by these `methods`, have no flag for a missing value. Otherwise unknown."""
    if methods and "is_missing" not in methods:
        return 0.0
    return None


def implied_unknown_share(is_also_a_number: bool) -> float:
    """The share of a category's new values that may be outside its vocabulary."""
    if is_also_a_number:
        return 0.04  # Integers are codes only with 25 rows for each, so no more can be new by chance.
    return 0.5


def complete_signature(signatures: Collection[str]) -> str | None:
    """The signature that takes every input exactly, in a SavedModel from a02a771 whose default one may not."""
    for name in ("serving_full", "serving_exact"):
        if name in signatures:
            return name
    return None


def is_retired_ensemble(tensors: Mapping[tuple[str, str], Any]) -> bool:
    """Whether these weights are of the default model of 0.1.0, whose layer `output` had an axis of members."""
    return ("output", "kernel") in tensors and tensors["output", "kernel"].ndim == 3
