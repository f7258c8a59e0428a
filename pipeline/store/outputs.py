"""Fills a run's record from the artifacts that its steps made."""

import json
import os
from typing import Any

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest, saved_model_hash
from ...components.formats.examples import REJECTS_FILE
from ...components.formats.record_fields import RecordFields
from ...components.inference.signatures import SAVED_MODEL_FOLDER
from ...components.storage import files
from ..config.steps import STEPS
from .record import Run
from .root import Store, channels, string_property

_HASHED = {"examples": "examples", "transform_graph": "transform", "blocks": "blocks"}
INPUT_FILES = "input_files"  # On the execution of ExampleGen, and on its output.


def note_outputs(run: Run, step: str, execution: Any, store: Store) -> None:
    for _, is_output, key, artifact in channels(store, [execution.id]):
        if is_output:
            name = key if step in STEPS else f"{step}.{key}"
            run.paths[name] = artifact.uri
            _note_artifact(run, step, name, artifact, execution)
            run.reasons += json.loads(string_property(artifact, properties.GATE_FAILURES) or "[]")
            if step in STEPS:
                _note_fields(run, key, artifact)


def _note_artifact(run: Run, step: str, key: str, artifact: Any, execution: Any) -> None:
    content = string_property(artifact, properties.CONTENT_HASH)
    run.outputs[key] = {"step": step, "artifact_id": artifact.id, "uri": artifact.uri, "content_hash": content}
    hashes = ArtifactManifest.parse(string_property(artifact, properties.MANIFEST)).hashes
    if key in _HASHED:
        run.hashes[_HASHED[key]] = string_property(artifact, properties.CONSTANTS_HASH) or content
    if key == "examples":  # If they are cached, they may have been made from the same bytes at another path.
        run.inputs = json.loads(string_property(execution, INPUT_FILES) or string_property(artifact, INPUT_FILES))
    elif key == "weights":
        run.hashes["weights"] = hashes["weights.csv"]
    elif key == "model":
        served = {name.removeprefix(f"{SAVED_MODEL_FOLDER}/"): digest for name, digest in hashes.items()}
        run.hashes |= {"model": saved_model_hash(served), "keras": hashes["model.keras"]}


def _note_fields(run: Run, key: str, artifact: Any) -> None:
    if key == "examples":
        counts, splits = artifact.custom_properties, json.loads(artifact.properties["split_names"].string_value)
        run.rows = {name: counts[f"rows_{name}"].int_value for name in splits}
        run.rejected_rows = counts["rejected_rows"].int_value
        run.paths |= {"rejects": os.path.join(artifact.uri, REJECTS_FILE)} if run.rejected_rows else {}
        is_reused = string_property(artifact, "run_id") != run.run_id
        run.spans = [
            one | {"cached": one["cached"] or is_reused}
            for one in json.loads(string_property(artifact, properties.SPANS) or "[]")
        ]
    fields = RecordFields.parse(string_property(artifact, properties.RECORD))
    for name, path in fields.paths.items():
        run.paths[name] = os.path.join(artifact.uri, path) if files.is_local(path) else path
    for name, value in fields:
        if name != "paths" and value is not None:
            setattr(run, name, value)
    run.device = run.training.get("device", "")
