"""ML Metadata, and the typed record of a run. Reading it needs no TensorFlow."""
