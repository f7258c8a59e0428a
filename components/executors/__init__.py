"""What the TFX components share: the base executor, artifact types, manifests and users' code."""
