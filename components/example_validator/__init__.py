"""ExampleValidator: checks the data against a pinned schema, and against earlier spans or the last accepted run."""
