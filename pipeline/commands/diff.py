"""`rowmill diff`: how two runs differ in what went in and in what came out."""

import difflib
import math
import os
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from ...components.formats import upgrade
from ...components.formats.examples import InputFile
from ...components.formats.preprocessing import Preprocessing
from ...components.formats.weights import read_tensors
from ...components.storage import files
from ..config.dotted_keys import Changes, differences, flatten_keys
from ..store.record import Attachment, Run


class NamesChange(TypedDict):
    removed: list[str]
    added: list[str]


class SpansChange(NamesChange):
    changed: list[str]  # Both have them, with other bytes.


class DataChange(TypedDict):
    identical: bool | None
    removed: list[InputFile]
    added: list[InputFile]
    rows: Changes
    spans: SpansChange


class CodeChange(TypedDict):
    sha256: list[str | None]
    diff: list[str]


class LayerChange(TypedDict, total=False):
    shapes: list[list[list[int]] | None]  # Alone, if they differ.
    distance: float
    relative: float | None  # As a share of the size of the first run's weights.
    largest: float


class WeightsChange(TypedDict):
    identical: bool
    distance: float | None
    layers: dict[str, LayerChange] | None  # None if either run's files are gone or damaged.


class RunComparison(TypedDict):
    """What `diff --json` prints."""

    runs: list[str]
    data: DataChange
    schema: dict[str, Changes] | None
    inputs: NamesChange | None
    config: Changes
    code: dict[str, CodeChange]
    versions: Changes
    metrics: Changes
    weights: WeightsChange | None


def compare_runs(first: Run, second: Run) -> RunComparison:
    """Each pair of values is the first run's, then the second's. A part that can no longer be compared is None."""
    old_metrics = flatten_keys(first.metrics)
    new_metrics = flatten_keys(second.metrics)
    return {
        "runs": [first.run_id, second.run_id],
        "data": _data_change(first, second),
        "schema": _schema_changes(first, second),
        "inputs": _inputs_change(first, second),
        "config": differences(first.resolved_config, second.resolved_config),
        "code": _code_changes(first, second),
        "versions": machine_differences(first, second) | differences({"git": first.git}, {"git": second.git}),
        "metrics": {key: [old_metrics.get(key), new_metrics.get(key)] for key in old_metrics | new_metrics},
        "weights": weights_distance(first, second),
    }


def machine_differences(first: Run, second: Run) -> Changes:
    """How the versions, the processor and the device differ, as far as both runs have recorded them."""
    changes: Changes = {}
    if first.environment and second.environment:
        changes = differences(first.environment, second.environment)
    if first.device and second.device and first.device != second.device:
        changes["device"] = [first.device, second.device]
    return changes


def _data_change(first: Run, second: Run) -> DataChange:
    """Files are compared by their hashes, wherever they lay."""
    identical = None
    if first.inputs and second.inputs and upgrade.can_compare_hashes(first.inputs, second.inputs):
        identical = _hashes_by_split(first) == _hashes_by_split(second)
    before = {span["name"]: span["sha256"] for span in first.spans}
    after = {span["name"]: span["sha256"] for span in second.spans}
    changed = [name for name in before if name in after and after[name] != before[name]]
    return {
        "identical": identical,
        "removed": _files_only_in(first, second),
        "added": _files_only_in(second, first),
        "rows": differences(
            first.rows | {"rejected": first.rejected_rows}, second.rows | {"rejected": second.rejected_rows}
        ),
        "spans": {**_names_change(before, after), "changed": changed},
    }


def _names_change(before: Collection[str], after: Collection[str]) -> NamesChange:
    return {
        "removed": [name for name in before if name not in after],
        "added": [name for name in after if name not in before],
    }


def _hashes_by_split(run: Run) -> list[tuple[str, str]]:
    return [(file["split"], file["sha256"]) for file in run.inputs]


def _files_only_in(run: Run, other: Run) -> list[InputFile]:
    other_hashes = {file["sha256"] for file in other.inputs}
    return [file for file in run.inputs if file["sha256"] not in other_hashes]


def _schema_changes(first: Run, second: Run) -> dict[str, Changes] | None:
    """By column. For `values`, the pair is what was lost and what was gained. None if a schema is gone."""
    if "schema" not in first.outputs or "schema" not in second.outputs:
        return None
    if first.outputs["schema"]["content_hash"] == second.outputs["schema"]["content_hash"]:
        return {}
    try:
        before = _schema_columns(first)
        after = _schema_columns(second)
    except (OSError, ValueError):
        return None
    changed: dict[str, Changes] = {}
    for name in before | after:
        if name not in before:
            changed[name] = {"type": [None, after[name]["type"]]}
        elif name not in after:
            changed[name] = {"type": [before[name]["type"], None]}
        elif before[name] != after[name]:
            changed[name] = differences(before[name], after[name])
            if "values" in changed[name]:
                old, new = map(set, changed[name]["values"])
                changed[name]["values"] = [sorted(old - new), sorted(new - old)]
    return changed


def _schema_columns(run: Run) -> dict[str, dict[str, Any]]:
    """What the run's schema says of each column, as plain data."""
    from tensorflow_metadata.proto.v0 import schema_pb2  # Protobuf classes alone: it does not load TensorFlow.

    from ...components.formats.schema import read_schema

    schema = read_schema(os.path.join(run.outputs["schema"]["uri"], "schema.pbtxt"))
    domains = {domain.name: domain.value for domain in schema.string_domain}
    return {
        feature.name: {
            "type": schema_pb2.FeatureType.Name(feature.type).lower(),
            "shape": [dimension.size for dimension in feature.shape.dim] or None,
            "required": feature.presence.min_fraction == 1,
            "values": sorted(domains.get(feature.domain, feature.string_domain.value)),
        }
        for feature in schema.feature
    }


def _inputs_change(first: Run, second: Run) -> NamesChange | None:
    """The columns that only one of the models takes. None if either run's preprocessing is not there."""
    if "transform_graph" not in first.paths or "transform_graph" not in second.paths:
        return None
    folders = [first.paths["transform_graph"], second.paths["transform_graph"]]
    if not all(map(Preprocessing.is_in, folders)):
        return None
    before, after = ([feature.name for feature in Preprocessing.load(folder).inputs] for folder in folders)
    return _names_change(before, after)


def _code_changes(first: Run, second: Run) -> dict[str, CodeChange]:
    """A unified diff of each file that the configs name besides the data, by config key."""
    changed: dict[str, CodeChange] = {}
    for key in first.attached | second.attached:
        old = first.attached.get(key, {})
        new = second.attached.get(key, {})
        if old.get("sha256") != new.get("sha256"):
            lines = difflib.unified_diff(_code_lines(old), _code_lines(new), n=2, lineterm="")
            changed[key] = {"sha256": [old.get("sha256"), new.get("sha256")], "diff": list(lines)[2:]}
    return changed


def _code_lines(file: Attachment) -> list[str]:
    """A recorded file, followed by the modules that it imports. A binary file has no lines."""
    lines = []
    if "encoding" not in file:
        lines = file.get("content", "").splitlines()
    for path, module in file.get("modules", {}).items():
        lines += [f"# {path}", *_code_lines(module)]
    return lines


def weights_distance(first: Run, second: Run) -> WeightsChange | None:
    """Euclidean distances between two runs' weights, in all and by layer. None if either run has no weights."""
    if "weights" not in first.hashes or "weights" not in second.hashes:
        return None
    change: WeightsChange = {"identical": False, "distance": None, "layers": None}
    if first.hashes["weights"] == second.hashes["weights"]:
        change = {"identical": True, "distance": 0.0, "layers": None}
    before = _read_layers(first)
    after = _read_layers(second)
    if not before or not after:
        return change
    layers = {name: _layer_change(before[name], after[name]) for name in before | after}
    change["layers"] = layers
    if all("distance" in layer for layer in layers.values()):
        change["distance"] = math.hypot(*(layer["distance"] for layer in layers.values()))
    return change


def _read_layers(run: Run) -> dict[str, list[np.ndarray]]:
    """Each layer's tensors by its name, and none for any other name. Empty if weights.csv is not as it was exported."""
    layers: dict[str, list[np.ndarray]] = defaultdict(list)
    path = run.paths["weights"]
    if files.is_file(path) and files.sha256(path) == run.hashes["weights"]:
        for (layer, _), tensor in read_tensors(path).items():
            layers[layer].append(tensor.astype(np.float64))
    return layers


def _layer_change(before: list[np.ndarray], after: list[np.ndarray]) -> LayerChange:
    old_shapes = [list(tensor.shape) for tensor in before]
    new_shapes = [list(tensor.shape) for tensor in after]
    if old_shapes != new_shapes:
        return {"shapes": [old_shapes or None, new_shapes or None]}
    old = np.concatenate([tensor.ravel() for tensor in before])
    new = np.concatenate([tensor.ravel() for tensor in after])
    distance = float(np.linalg.norm(new - old))
    size = float(np.linalg.norm(old))
    relative = None
    if size:
        relative = distance / size
    return {"distance": distance, "relative": relative, "largest": float(np.abs(new - old).max(initial=0))}
