"""Fills a run's record from the artifacts that its steps made."""

import json
import os
from typing import Any

from ...components.executors import properties
from ...components.executors.manifests import saved_model_hash
from ...components.formats.examples import REJECTS_FILE
from ...components.formats.record_fields import RecordFields
from ...components.inference.signatures import SAVED_MODEL_FOLDER
from ...components.storage import files
from ..config.steps import STEPS
from .executions import artifact_uses
from .record import OutputRecord, Run
from .root import Store, manifest_of, string_property

INPUT_FILES = "input_files"  # A custom property of ExampleGen's execution, and of its output.
_HASH_NAMES = {"examples": "examples", "transform_graph": "transform", "blocks": "blocks"}  # By output key.


def record_outputs(run: Run, step: str, execution: Any, store: Store) -> None:
    """Adds the outputs of a step's finished `execution` to `run`: their paths, hashes, gate failures and facts."""
    for use in artifact_uses([execution.id], store):
        if not use.is_output:
            continue
        artifact = use.artifact
        key = use.key
        if step not in STEPS:
            key = f"{step}.{key}"
        content_hash = string_property(artifact, properties.CONTENT_HASH)
        run.paths[key] = artifact.uri
        run.outputs[key] = OutputRecord(step=step, artifact_id=artifact.id, uri=artifact.uri, content_hash=content_hash)
        run.reasons += json.loads(string_property(artifact, properties.GATE_FAILURES) or "[]")
        if step in STEPS:
            _record_hashes(run, key, artifact)
            if key == "examples":
                _record_examples(run, artifact, execution)
            _record_fields(run, artifact)
    if step == "Pusher" and "pushed" in run.paths and execution.last_known_state == execution.CACHED:
        run.pushed_before = True


def _record_hashes(run: Run, key: str, artifact: Any) -> None:
    """Adds the hashes that `reproduce` and `diff` compare."""
    if key in _HASH_NAMES:
        constants_hash = string_property(artifact, properties.CONSTANTS_HASH)
        run.hashes[_HASH_NAMES[key]] = constants_hash or run.outputs[key]["content_hash"]
    elif key == "weights":
        run.hashes["weights"] = manifest_of(artifact).hashes["weights.csv"]
    elif key == "model":
        hashes = manifest_of(artifact).hashes
        saved_model = {name.removeprefix(f"{SAVED_MODEL_FOLDER}/"): digest for name, digest in hashes.items()}
        run.hashes["model"] = saved_model_hash(saved_model)
        if "model.keras" in hashes:  # Keras cannot save every model of a user's.
            run.hashes["keras"] = hashes["model.keras"]


def _record_examples(run: Run, examples: Any, execution: Any) -> None:
    # The execution's list comes first: cached examples may have been made from the same bytes at another path.
    run.inputs = json.loads(string_property(execution, INPUT_FILES) or string_property(examples, INPUT_FILES))
    splits = json.loads(examples.properties["split_names"].string_value)
    run.rows = {split: examples.custom_properties[f"rows_{split}"].int_value for split in splits}
    run.rejected_rows = examples.custom_properties["rejected_rows"].int_value
    if run.rejected_rows:
        run.paths["rejects"] = os.path.join(examples.uri, REJECTS_FILE)
    run.spans = json.loads(string_property(examples, properties.SPANS) or "[]")
    if string_property(examples, "run_id") != run.run_id:
        for span in run.spans:
            span["cached"] = True


def _record_fields(run: Run, artifact: Any) -> None:
    """Copies the fields of the record that the step has put on its artifact."""
    fields = RecordFields.parse(string_property(artifact, properties.RECORD))
    for name, path in fields.paths.items():
        if files.is_local(path):
            path = os.path.join(artifact.uri, path)
        run.paths[name] = path
    for name, value in fields:
        if name != "paths" and value is not None:
            setattr(run, name, value)
    run.device = run.training.get("device", "")
