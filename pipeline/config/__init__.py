"""The typed config, and its YAML. Checking it imports neither TensorFlow nor TFX, and opens no data."""
