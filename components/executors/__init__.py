"""What the TFX components share: the base executor, artifact types, manifests, users' code and the span cache."""
