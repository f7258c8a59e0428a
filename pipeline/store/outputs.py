"""Fills a run's record from the artifacts that its steps made."""

import json
import os
from typing import Any

from ...components.executors import properties
from ...components.executors.manifests import Manifest, of_saved_model
from ...components.formats.examples import REJECTS
from ...components.formats.record_fields import RecordFields
from ...components.inference.signatures import SERVED
from ...components.storage import files
from ..config.steps import STEPS
from .record import Run
from .root import Store, channels, text_of

_HASHED = {"examples": "examples", "transform_graph": "transform", "blocks": "blocks"}
INPUT_FILES = "input_files"  # On the execution of ExampleGen, and on its output.


def note_outputs(run: Run, step: str, execution: Any, store: Store) -> None:
    for _, is_output, key, artifact in channels(store, [execution.id]):
        if is_output:
            name = key if step in STEPS else f"{step}.{key}"
            run.paths[name] = artifact.uri
            _note_artifact(run, step, name, artifact, execution)
            run.reasons += json.loads(text_of(artifact, properties.REFUSAL) or "[]")
            if step in STEPS:
                _note_fields(run, key, artifact)


def _note_artifact(run: Run, step: str, key: str, artifact: Any, execution: Any) -> None:
    content = text_of(artifact, properties.CONTENT_HASH)
    run.outputs[key] = {"step": step, "artifact_id": artifact.id, "uri": artifact.uri, "content_hash": content}
    hashes = Manifest.parse(text_of(artifact, properties.MANIFEST)).hashes
    if key in _HASHED:
        run.hashes[_HASHED[key]] = text_of(artifact, properties.CONSTANTS_HASH) or content
    if key == "examples":  # If they are cached, they may have been made from the same bytes at another path.
        run.inputs = json.loads(text_of(execution, INPUT_FILES) or text_of(artifact, INPUT_FILES))
    elif key == "weights":
        run.hashes["weights"] = hashes["weights.csv"]
    elif key == "model":
        served = {name.removeprefix(f"{SERVED}/"): digest for name, digest in hashes.items()}
        run.hashes |= {"model": of_saved_model(served), "keras": hashes["model.keras"]}


def _note_fields(run: Run, key: str, artifact: Any) -> None:
    if key == "examples":
        counts, splits = artifact.custom_properties, json.loads(artifact.properties["split_names"].string_value)
        run.rows = {name: counts[f"rows_{name}"].int_value for name in splits}
        run.rejected_rows = counts["rejected_rows"].int_value
        run.paths |= {"rejects": os.path.join(artifact.uri, REJECTS)} if run.rejected_rows else {}
        is_reused = text_of(artifact, "run_id") != run.run_id
        run.spans = [
            one | {"cached": one["cached"] or is_reused}
            for one in json.loads(text_of(artifact, properties.SPANS) or "[]")
        ]
    fields = RecordFields.parse(text_of(artifact, properties.RECORD))
    for name, path in fields.paths.items():
        run.paths[name] = os.path.join(artifact.uri, path) if files.is_local(path) else path
    for name, value in fields:
        if name != "paths" and value is not None:
            setattr(run, name, value)
    run.device = run.training.get("device", "")
