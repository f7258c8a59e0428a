"""`rowmill diff`: how two runs differ in what went in and in what came out."""

import difflib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..components import files
from ..components.errors import counted, listing
from .changes import differences, flattened, spelled
from .runs import Run
from .screen import aligned, number


def compare(first: Run, second: Run) -> dict[str, Any]:
    """Each pair of values is the first run's, then the second's. A part that can no longer be compared is None."""
    both = (first, second)
    resolved = all(run.resolved_config for run in both)
    metrics = [flattened(run.metrics) for run in both]
    return {
        "runs": [run.run_id for run in both],
        "data": _data(first, second),
        "schema": _schema(first, second),
        "config": differences(*(run.resolved_config if resolved else run.config for run in both)),
        "code": _code(first, second),
        "versions": machine_differences(first, second) | differences({"git": first.git}, {"git": second.git}),
        "metrics": {key: [own.get(key) for own in metrics] for key in metrics[0] | metrics[1]},
        "weights": weights_distance(first, second),
    }


def machine_differences(first: Run, second: Run) -> dict[str, list[Any]]:
    """Of the versions, the processor and the device, as far as both runs have recorded them."""
    found = differences(first.environment, second.environment) if first.environment and second.environment else {}
    return found | ({"device": [first.device, second.device]} if "" != first.device != second.device != "" else {})


def _data(first: Run, second: Run) -> dict[str, Any]:
    def only_in(one: Run, other: Run) -> list[dict[str, Any]]:
        hashes = {file["sha256"] for file in other.inputs}
        return [file for file in one.inputs if file["sha256"] not in hashes]

    contents = [[(file["split"], file["sha256"]) for file in run.inputs] for run in (first, second)]
    return {
        "identical": contents[0] == contents[1] if all(contents) else None,
        "removed": only_in(first, second),
        "added": only_in(second, first),
        "rows": differences(*({**run.rows, "rejected": run.rejected_rows} for run in (first, second))),
    }


def _schema(first: Run, second: Run) -> dict[str, Any] | None:
    if not all("schema" in run.outputs for run in (first, second)):
        return None
    outputs = first.outputs["schema"], second.outputs["schema"]
    if outputs[0]["content_hash"] == outputs[1]["content_hash"]:
        return {}
    paths = [os.path.join(output["uri"], "schema.pbtxt") for output in outputs]
    from google.protobuf.text_format import ParseError

    try:
        before, after = map(_features, paths)
    except (OSError, ValueError, ParseError):
        return None
    changed = {}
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
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2  # Protobuf classes alone: it does not load TensorFlow.

    schema = text_format.Parse(files.read(path).decode(), schema_pb2.Schema())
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


def _code(first: Run, second: Run) -> dict[str, Any]:
    changed = {}
    for key in first.attached | second.attached:
        old, new = (run.attached.get(key, {}) for run in (first, second))
        if old.get("sha256") != new.get("sha256"):
            texts = ["" if "encoding" in file else file.get("content", "") for file in (old, new)]
            lines = difflib.unified_diff(texts[0].splitlines(), texts[1].splitlines(), n=2, lineterm="")
            changed[key] = {"sha256": [old.get("sha256"), new.get("sha256")], "diff": list(lines)[2:]}
    return changed


def weights_distance(first: Run, second: Run) -> dict[str, Any] | None:
    """Euclidean distances, in all and by layer. `relative` divides by the size of the first run's weights.

    A layer whose shapes differ has only `shapes`. `layers` is None if either run's files are gone or damaged.
    """
    if not all("weights" in run.hashes for run in (first, second)):
        return None
    identical = first.hashes["weights"] == second.hashes["weights"]
    unknown = {"identical": identical, "distance": 0.0 if identical else None, "layers": None}
    try:
        before, after = (_layers(os.path.dirname(run.paths["weights"])) for run in (first, second))
    except (OSError, ValueError):
        return unknown
    import numpy as np

    layers: dict[str, dict[str, Any]] = {}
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


def _layers(folder: str) -> dict[str, list[Any]]:
    import numpy as np

    def tensor(weight: Mapping[str, Any]) -> Any:
        lines = files.read(os.path.join(folder, weight["file"])).decode().splitlines()
        return np.loadtxt(lines, np.float32, delimiter=",").astype(np.float64).reshape(weight["shape"])

    layers = json.loads(files.read(os.path.join(folder, "manifest.json")))["layers"]
    return {layer["name"]: list(map(tensor, layer["weights"])) for layer in layers if layer["weights"]}


def pairs_lines(pairs: Mapping[str, Sequence[Any]]) -> list[str]:
    return aligned((key, spelled(old), "→", spelled(new)) for key, (old, new) in pairs.items())


def weights_lines(weights: Mapping[str, Any]) -> list[str]:
    if weights["identical"]:
        return []
    if weights["layers"] is None:
        return ["  They differ. By how much is unknown, as the files of one run are gone."]
    rows = []
    for name, layer in weights["layers"].items():
        if "shapes" in layer:
            rows.append([name, "shapes " + " → ".join(map(spelled, layer["shapes"]))])
            continue
        share = "" if layer["relative"] is None else f"{100 * layer['relative']:.3g}% of its size"
        rows.append([name, f"moved {layer['distance']:.4g}", share, f"one weight by at most {layer['largest']:.4g}"])
    return aligned([*rows, *([["in all", f"moved {weights['distance']:.4g}"]] if weights["distance"] else [])])


def _schema_lines(schema: Mapping[str, Any]) -> list[str]:
    rows = []
    for name, changed in schema.items():
        for aspect, (old, new) in changed.items():
            if aspect == "values":
                parts = [f"{verb} {listing(values)}" for verb, values in (("lost", old), ("gained", new)) if values]
                rows.append((name, "; ".join(parts)))
            elif aspect == "type" and None in (old, new):
                rows.append((name, f"added, as {new}" if new else "removed"))
            else:
                rows.append((name, f"{aspect} {spelled(old)} → {spelled(new)}"))
    return aligned(rows)


def _data_lines(data: Mapping[str, Any]) -> list[str]:
    rows = [
        (sign, file["path"], counted(file["bytes"], "byte"), f"sha256 {file['sha256'][:12]}")
        for sign, key in (("-", "removed"), ("+", "added"))
        for file in data[key]
    ]
    lines = aligned(rows) or ([] if data["identical"] else ["  The same files, in another order or other splits."])
    return lines + pairs_lines({f"{split} rows": counts for split, counts in data["rows"].items()})


def comparison_lines(found: Mapping[str, Any]) -> list[str]:
    metrics = [
        (key.replace(".", " ", 1), number(old), "→", number(new), "" if None in (old, new) else f"{new - old:+.4g}")
        for key, (old, new) in found["metrics"].items()
    ]
    code = [
        line
        for key, file in found["code"].items()
        for line in (*pairs_lines({key: file["sha256"]}), *(f"    {line}" for line in file["diff"]))
    ]
    sections = {
        "Data": None if found["data"]["identical"] is None else _data_lines(found["data"]),
        "Schema": None if found["schema"] is None else _schema_lines(found["schema"]),
        "Config": pairs_lines(found["config"]),
        "Code": code,
        "Versions": pairs_lines(found["versions"]),
        "Metrics": aligned(metrics) or None,
        "Weights": None if found["weights"] is None else weights_lines(found["weights"]),
    }
    lines = [" → ".join(found["runs"])]
    for heading, body in sections.items():
        lines += [heading, *body] if body else [f"{heading}: {'not there to compare' if body is None else 'the same'}"]
    return lines
