"""The custom properties through which a step's artifacts speak to whatever runs the graph."""

MANIFEST, CONTENT_HASH = "manifest", "content_hash"
# JSON: `RecordFields`.
RECORD = "record"
# JSON: a gate's reasons for saying no. The step succeeds and keeps its findings, and the run ends as rejected.
REFUSAL = "refusal"
# The execution property that names a folder which outlives a failed attempt, and is the same for the next.
CHECKPOINTS = "checkpoints"
# The content hash of the artifact that a verdict or a push is about.
SUBJECT = "subject"
# On anomalies: `max_drift` as JSON, and the content hash of the previous statistics.
SETTINGS, COMPARED_WITH = "settings", "compared_with"
# On a TransformGraph: the hash of its fitted constants alone. `reproduce` compares it.
CONSTANTS_HASH = "constants_hash"
