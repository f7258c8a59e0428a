"""`rowmill diff`: how two runs differ in what went in and in what came out."""

import difflib
import os
from collections import defaultdict
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from ...components.formats import upgrade
from ...components.formats.examples import InputFile
from ...components.formats.weights import read_tensors
from ..config.settings import Changes, differences, flattened
from ..store.record import Attachment, Run


class SpansChange(TypedDict):
    removed: list[str]
    added: list[str]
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


class Comparison(TypedDict):
    runs: list[str]
    data: DataChange
    schema: dict[str, Changes] | None
    config: Changes
    code: dict[str, CodeChange]
    versions: Changes
    metrics: Changes
    weights: WeightsChange | None


def compare(first: Run, second: Run) -> Comparison:
    """Each pair of values is the first run's, then the second's. A part that can no longer be compared is None."""
    both = (first, second)
    metrics = [flattened(run.metrics) for run in both]
    return {
        "runs": [run.run_id for run in both],
        "data": _data(first, second),
        "schema": _schema(first, second),
        "config": differences(first.resolved_config, second.resolved_config),
        "code": _code(first, second),
        "versions": machine_differences(first, second) | differences({"git": first.git}, {"git": second.git}),
        "metrics": {key: [own.get(key) for own in metrics] for key in metrics[0] | metrics[1]},
        "weights": weights_distance(first, second),
    }


def machine_differences(first: Run, second: Run) -> Changes:
    """Of the versions, the processor and the device, as far as both runs have recorded them."""
    found = differences(first.environment, second.environment) if first.environment and second.environment else {}
    return found | ({"device": [first.device, second.device]} if "" != first.device != second.device != "" else {})


def _data(first: Run, second: Run) -> DataChange:
    def only_in(one: Run, other: Run) -> list[InputFile]:
        hashes = {file["sha256"] for file in other.inputs}
        return [file for file in one.inputs if file["sha256"] not in hashes]

    contents = [[(file["split"], file["sha256"]) for file in run.inputs] for run in (first, second)]
    before, after = ({span["name"]: span["sha256"] for span in run.spans} for run in (first, second))
    is_comparable = all(contents) and upgrade.can_compare_hashes(first.inputs, second.inputs)
    return {
        "identical": contents[0] == contents[1] if is_comparable else None,
        "removed": only_in(first, second),
        "added": only_in(second, first),
        "rows": differences(*({**run.rows, "rejected": run.rejected_rows} for run in (first, second))),
        "spans": {
            "removed": [name for name in before if name not in after],
            "added": [name for name in after if name not in before],
            "changed": [name for name in before if after.get(name, before[name]) != before[name]],
        },
    }


def _schema(first: Run, second: Run) -> dict[str, Changes] | None:
    if not all("schema" in run.outputs for run in (first, second)):
        return None
    outputs = first.outputs["schema"], second.outputs["schema"]
    if outputs[0]["content_hash"] == outputs[1]["content_hash"]:
        return {}
    paths = [os.path.join(output["uri"], "schema.pbtxt") for output in outputs]
    try:
        before, after = map(_features, paths)
    except (OSError, ValueError):
        return None
    changed: dict[str, Changes] = {}
    for name in before | after:
        if name not in before or name not in after:
            changed[name] = {"type": [own.get(name, {}).get("type") for own in (before, after)]}
        elif found := differences(before[name], after[name]):
            if "values" in found:  # Only those that the other lacks.
                old, new = map(set, found["values"])
                found["values"] = [sorted(old - new), sorted(new - old)]
            changed[name] = found
    return changed


def _features(path: str) -> dict[str, dict[str, Any]]:
    from tensorflow_metadata.proto.v0 import schema_pb2  # Protobuf classes alone: it does not load TensorFlow.

    from ...components.formats.schema import read_schema

    schema = read_schema(path)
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


def _code(first: Run, second: Run) -> dict[str, CodeChange]:
    changed: dict[str, CodeChange] = {}
    for key in first.attached | second.attached:
        old, new = (run.attached.get(key, {}) for run in (first, second))
        if old.get("sha256") != new.get("sha256"):
            lines = difflib.unified_diff(_code_lines(old), _code_lines(new), n=2, lineterm="")
            changed[key] = {"sha256": [old.get("sha256"), new.get("sha256")], "diff": list(lines)[2:]}
    return changed


def _code_lines(file: Attachment) -> list[str]:
    """A recorded file, followed by the modules that it imports. A binary file has no lines."""
    lines = [] if "encoding" in file else file.get("content", "").splitlines()
    for path, module in file.get("modules", {}).items():
        lines += [f"# {path}", *_code_lines(module)]
    return lines


def weights_distance(first: Run, second: Run) -> WeightsChange | None:
    """Euclidean distances, in all and by layer."""
    if not all("weights" in run.hashes for run in (first, second)):
        return None
    identical = first.hashes["weights"] == second.hashes["weights"]
    unknown: WeightsChange = {"identical": identical, "distance": 0.0 if identical else None, "layers": None}
    try:
        before, after = (_layers(run.paths["weights"]) for run in (first, second))
    except (OSError, ValueError):
        return unknown
    layers: dict[str, LayerChange] = {}
    for name in before | after:
        shapes = [[list(tensor.shape) for tensor in own[name]] if name in own else None for own in (before, after)]
        if shapes[0] != shapes[1]:
            layers[name] = {"shapes": shapes}
            continue
        old, new = (np.concatenate([tensor.ravel() for tensor in own[name]]) for own in (before, after))
        distance, size = float(np.linalg.norm(new - old)), float(np.linalg.norm(old))
        largest = float(np.abs(new - old).max(initial=0))
        layers[name] = {"distance": distance, "relative": distance / size if size else None, "largest": largest}
    if any("shapes" in layer for layer in layers.values()):
        return unknown | {"layers": layers}
    return unknown | {"distance": sum(layer["distance"] ** 2 for layer in layers.values()) ** 0.5, "layers": layers}


def _layers(path: str) -> dict[str, list[np.ndarray]]:
    layers = defaultdict(list)
    for (layer, _), tensor in read_tensors(path).items():
        layers[layer].append(tensor.astype(np.float64))
    return dict(layers)
