"""ExampleValidator: checks the data against a pinned schema, and against the previous run for drift."""
