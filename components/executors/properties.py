"""The names of the custom properties that steps set on artifacts, for runners to read. Stores hold these names."""

import json
from collections.abc import Mapping
from typing import Any

from ..system.options import Options

# JSON: the `ArtifactManifest`.
MANIFEST = "manifest"
# The manifest's `content_hash`.
CONTENT_HASH = "content_hash"
# JSON: `RecordFields`.
RECORD = "record"
# JSON: a list of a gate's failures. The step succeeds and keeps its findings, and the run ends as rejected.
GATE_FAILURES = "refusal"
# The execution property that names a folder which outlives a failed attempt, and is the same for the next.
CHECKPOINTS = "checkpoints"
# The execution property that gives the Pusher, as JSON, the part of the run's record that goes with a version.
PUSHED_RECORD = "pushed_record"
# On a PushedModel: the run that its version names, which is an earlier one if the model was there already.
PUSHED_BY = "pushed_by"
# The content hash of the artifact that a verdict or a push is about.
SUBJECT = "subject"
# On anomalies and blessings: the gates' settings.
SETTINGS = "settings"
# On anomalies and blessings: the content hash of the earlier statistics, or of the serving model.
COMPARED_WITH = "compared_with"
# On anomalies and blessings: the content hash of the examples.
EXAMPLES = "examples"
# On a blessing: the content hash of the serving model's blessing, which holds its training history.
BASELINE_HISTORY = "baseline_experience"
# On a blessing: the folder of the serving model's blessing.
BASELINE_BLESSING = "baseline_blessing"
# On a Model or a ModelBlessing whose folder is a version in a serving folder, which no step of this store has made.
IMPORTED = "imported"
# On such a blessing: why no model can be compared with that version.
WHY_NOT_COMPARABLE = "obstacle"
# On a TransformGraph: the hash of its fitted constants alone. `reproduce` compares it.
CONSTANTS_HASH = "constants_hash"
# On the examples of a window, as JSON: the `SpanFacts` of the run that made them.
SPANS = "spans"
# On an entry of the span cache: the name of its span.
SPAN_NAME = "span_name"


def as_parameter(model: type[Options], given: Options | Mapping[str, Any] | None) -> str:
    """Validates a config section, and returns it as an execution property: JSON without the default values."""
    return json.dumps(model.model_validate(given or {}).model_dump(mode="json", exclude_defaults=True))


def set_properties(artifact: Any, given: Mapping[str, int | str]) -> None:
    """Sets custom properties of a TFX artifact, and those that its type declares. Stock code reads `span` as both."""
    for name, value in given.items():
        if name in (artifact.PROPERTIES or ()):
            setattr(artifact, name, value)
        if name == "split_names":
            continue
        if isinstance(value, int):
            artifact.set_int_custom_property(name, value)
        else:
            artifact.set_string_custom_property(name, value)
