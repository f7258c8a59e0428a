"""The custom properties through which a step's artifacts speak to whatever runs the graph."""

from collections.abc import Mapping
from typing import Any

MANIFEST, CONTENT_HASH = "manifest", "content_hash"
# JSON: `RecordFields`.
RECORD = "record"
# JSON: a gate's reasons for saying no. The step succeeds and keeps its findings, and the run ends as rejected.
GATE_FAILURES = "refusal"
# The execution property that names a folder which outlives a failed attempt, and is the same for the next.
CHECKPOINTS = "checkpoints"
# The content hash of the artifact that a verdict or a push is about.
SUBJECT = "subject"
# On anomalies and blessings: the gates' settings, and the content hashes of the baseline and of the examples.
SETTINGS, COMPARED_WITH, EXAMPLES = "settings", "compared_with", "examples"
# On a blessing: the content hash of its baseline's blessing.
BASELINE_HISTORY = "baseline_experience"
# On a blessing: the folder of its baseline's blessing.
BASELINE_BLESSING = "baseline_blessing"
# On a Model or a ModelBlessing whose folder is a version in a serving folder, which no step of this store has made.
IMPORTED = "imported"
# On such a blessing: why no model can be compared with that version.
WHY_NOT_COMPARABLE = "obstacle"
# On a TransformGraph: the hash of its fitted constants alone. `reproduce` compares it.
CONSTANTS_HASH = "constants_hash"
# On the examples of a window, as JSON: the `SpanFacts` of the run that made them.
SPANS = "spans"
# On a part that a step keeps on the shelf: the name of the span that it is of.
SPAN_NAME = "span_name"


def set_properties(artifact: Any, given: Mapping[str, int | str]) -> None:
    """Sets custom properties of a TFX artifact, and those that its type declares. Stock code reads `span` as both."""
    for name, value in given.items():
        if name in (artifact.PROPERTIES or ()):
            setattr(artifact, name, value)
        if name != "split_names":
            (artifact.set_int_custom_property if isinstance(value, int) else artifact.set_string_custom_property)(
                name, value
            )
